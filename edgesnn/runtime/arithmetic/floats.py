"""The arithmetic of a float32 model. Each function takes single numbers or whole arrays."""

from __future__ import annotations

import numpy as np

from edgesnn.model import FRAME_STEP
from edgesnn.model.network import SURROGATE_HEIGHT
from edgesnn.runtime.views import Value

_ZERO, _ONE, _STEP = np.float32(0), np.float32(1), np.float32(FRAME_STEP)
_HEIGHT, _INT8_LIMIT, _256TH = np.float32(SURROGATE_HEIGHT), np.float32(127), np.float32(1 / 256)
_TINY = np.float32(1e-20)


def wide(x: Value) -> Value:
    """In a type that can hold sums of products."""
    return x


def product(x: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """Of whole arrays only."""
    return x.dot(matrix)


def as_input(like: Value, frame: Value) -> Value:
    """A float32 frame as the network's input."""
    return frame


def stored(x: Value) -> Value:
    """An input as it is remembered, in the range of int8."""
    return np.minimum(np.maximum(np.rint(x / _STEP), -_INT8_LIMIT), _INT8_LIMIT)


def recalled(shift: Value, remembered: Value) -> Value:
    return np.float32(remembered) * _STEP + shift


def shaken(jitter: Value, noise: Value, strength: int) -> Value:
    """`strength` is in 256ths."""
    return np.float32(noise) * (jitter * (np.float32(strength) * _256TH))


def drive(total: Value, bias: Value, shift: int) -> Value:
    """From the sum of inputs times weights."""
    return total + bias


def drive_all(
    x: np.ndarray, matrix: np.ndarray, bias: np.ndarray, shift: int, out: np.ndarray
) -> None:
    """`drive` of a `product`, in place."""
    x.dot(matrix, out)
    out += bias[None]  # NumPy is quicker with equal shapes, which matters for a single frame


def added(a: Value, b: Value) -> Value:
    return a + b


def scaled(x: Value, factor: Value) -> Value:
    return x * factor


def fraction(like: Value, part: int, whole: int) -> Value:
    """As a factor for `scaled`."""
    return np.float32(part / whole)


def integrate(state: Value, leak: Value, drive: Value) -> Value:
    """One step of a membrane, a synaptic current or a trace."""
    total = leak * state
    total += drive
    return total


def flushed(x: Value) -> Value:
    """Decaying state would end in denormal numbers, which are slow."""
    return x * (np.abs(x) > _TINY)


def spike(potential: Value, threshold: Value) -> Value:
    return potential > threshold


def after_reset(potential: Value, spike: Value, drop: Value, to_zero: bool) -> Value:
    return potential - spike * (potential if to_zero else drop)


def pooled(total: Value, size: int, by_max: bool) -> Value:
    """From the sum of `size` spikes."""
    return np.minimum(total, _ONE) if by_max else total * np.float32(1 / size)


def surrogate(potential: Value, threshold: Value) -> Value:
    """Ψ, which stands in for the derivative of the spike."""
    return _HEIGHT * np.maximum(_ZERO, _ONE - np.abs(potential - threshold))


def centred(x: Value, centre: Value) -> Value:
    return x - centre


def bounded(pre: Value) -> Value:
    """A presynaptic factor, within the range that an update's sums can hold."""
    return pre


def less_overlap(unit: Value, overlap: Value) -> Value:
    """The bias's input, less the sum of centres times presynaptic factors."""
    return unit - overlap


def falloff(lag: Value) -> Value:
    """exp(-lag)"""
    power = np.exp(-lag)
    return power * (power > _TINY)


def share(power: Value, total: Value) -> Value:
    return power / total


def is_missing(target: Value) -> Value:
    return np.isnan(target)


def error(output: Value, target: Value, limit: Value) -> Value:
    return np.minimum(np.maximum(output - target, -limit), limit)


def modulated(sensitivity: Value, signal: Value, alpha: Value) -> Value:
    return sensitivity * (signal * alpha)


def paced(post: Value, rate: Value, rows: int) -> Value:
    """A postsynaptic factor times minus the step size, for a sum of `rows` products."""
    return post * -rate


def moved(weight: Value, change: Value, position: Value, seed: int, shift: int) -> Value:
    return weight + change


def moved_bias(bias: Value, change: Value, shift: int) -> Value:
    return bias + change
