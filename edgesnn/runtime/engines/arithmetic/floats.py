"""The arithmetic of a float32 model. Each function takes single numbers or whole arrays."""

from __future__ import annotations

import numpy as np

from edgesnn.model import FRAME_STEP
from edgesnn.runtime.engines.jit import Value

_ZERO, _ONE, _STEP = np.float32(0), np.float32(1), np.float32(FRAME_STEP)
_INT8_LIMIT, _256TH, _TINY = np.float32(127), np.float32(1 / 256), np.float32(1e-20)


def widen(x: Value) -> Value:
    """To a type that can hold sums of products."""
    return x


def saturate(x: Value) -> Value:
    """To the range of a membrane or a score."""
    return x


def matmul(x: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """Of whole arrays only."""
    return x.dot(matrix)


def quantize_input(one: Value, frame: Value) -> Value:
    """A float32 frame as the network's input, in which 1 is `one`."""
    return frame


def quantize(x: Value) -> Value:
    """An input as the replay buffer stores it, in the range of int8."""
    return np.minimum(np.maximum(np.rint(x / _STEP), -_INT8_LIMIT), _INT8_LIMIT)


def dequantize(noise: Value, stored: Value) -> Value:
    """A stored input, plus noise."""
    return np.float32(stored) * _STEP + noise


def scale_noise(jitter: Value, noise: Value, strength: int) -> Value:
    """`strength` is in 256ths."""
    return np.float32(noise) * (jitter * (np.float32(strength) * _256TH))


def add_bias(total: Value, bias: Value, shift: int) -> Value:
    """`total` is a sum of inputs times weights."""
    return total + bias


def add(a: Value, b: Value) -> Value:
    return a + b


def scale(x: Value, factor: Value) -> Value:
    return x * factor


def scale_by_ratio(x: Value, numerator: int, denominator: int) -> Value:
    return x * np.float32(numerator / denominator)


def integrate(state: Value, leak: Value, x: Value) -> Value:
    """One step of a membrane, a synaptic current or a trace."""
    total = leak * state
    total += x
    return total


def flush_to_zero(x: Value) -> Value:
    """Decaying state would end in denormal numbers, which are slow."""
    return x * (np.abs(x) > _TINY)


def spike(potential: Value, threshold: Value) -> Value:
    return potential > threshold


def reset(potential: Value, spike: Value, drop: Value, to_zero: bool) -> Value:
    return potential - spike * (potential if to_zero else drop)


def pool(total: Value, size: int, by_max: bool) -> Value:
    """From the sum of `size` spikes."""
    return np.minimum(total, _ONE) if by_max else total * np.float32(1 / size)


def centre(x: Value, mean: Value) -> Value:
    """An input less its mean, in the format of a membrane."""
    return x - mean


def saturate_trace(x: Value) -> Value:
    """To the range that an update's sums can hold."""
    return x


def subtract_dot(trace: Value, dot: Value) -> Value:
    """`dot` is a sum of products of two traces."""
    return trace - dot


def negative_exp(x: Value) -> Value:
    """exp(-x), for an x that is not negative."""
    power = np.exp(-x)
    return power * (power > _TINY)


def divide(part: Value, total: Value) -> Value:
    return part / total


def subtract_target(target: Value, limit: Value, output: Value) -> Value:
    """Within ±`limit`, and zero for a missing target: fmax and fmin pass over NaN."""
    difference = np.minimum(np.maximum(output - target, -limit), limit)
    return np.fmax(difference, _ZERO) + np.fmin(difference, _ZERO)


def multiply(surrogate: Value, signal: Value) -> Value:
    """Ψ or h times a learning signal: a postsynaptic factor."""
    return surrogate * signal


def scale_by_learning_rate(rate: Value, rows: int, post: Value) -> Value:
    """A postsynaptic factor times minus the learning rate, for a sum of `rows` products."""
    return post * -rate


def update_weight(weight: Value, change: Value, position: Value, seed: int, shift: int) -> Value:
    return weight + change


def update_bias(bias: Value, change: Value, shift: int) -> Value:
    return bias + change
