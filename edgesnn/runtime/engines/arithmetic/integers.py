"""The arithmetic of an int8 model: `floats.py` in saturating fixed point.

`edgesnn.model.fixed_point` gives the binary points. Every shift rounds down, so half is added
first where the nearest number is wanted.
"""

from __future__ import annotations

import numpy as np

from edgesnn.model.fixed_point import (
    BIAS_BITS,
    BIAS_LIMIT,
    FACTOR_BITS,
    INPUT_BITS,
    VALUE_BITS,
    VALUE_LIMIT,
)
from edgesnn.runtime.engines.jit import Value, inlined

NO_TARGET = -(2**15)
SURROGATE_BITS, POST_BITS, JITTER_BITS = 10, 12, 12
_ONE, _SPIKE = 1 << VALUE_BITS, 1 << INPUT_BITS
_TRACE_LIMIT = 2**12 - 1
_LOG2_E = 369  # with VALUE_BITS
GOLDEN = 0x9E3779B1  # 2 ** 32 over the golden ratio


@inlined
def _clip(x: Value, limit: Value) -> Value:
    return np.minimum(np.maximum(x, -limit), limit)


@inlined
def _round_off(x: Value, bits: int) -> Value:
    return (x + (1 << (bits - 1))) >> bits


def widen(x: Value) -> Value:
    return np.int64(x)


def saturate(x: Value) -> Value:
    return _clip(x, VALUE_LIMIT)


def matmul(x: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """float64 holds these sums exactly, and NumPy multiplies only floats quickly."""
    return np.matmul(x, matrix, dtype=np.float64).astype(np.int64)


def quantize_input(one: Value, frame: Value) -> Value:
    return _clip(np.int64(np.rint(frame * np.float32(one))), 127)


def quantize(x: Value) -> Value:
    return x


def dequantize(noise: Value, stored: Value) -> Value:
    return _clip(np.int64(stored) + noise, 127)


def scale_noise(jitter: Value, noise: Value, strength: int) -> Value:
    return _round_off(np.int64(noise) * _round_off(np.int64(jitter) * strength, 8), JITTER_BITS)


def add_bias(total: Value, bias: Value, shift: int) -> Value:
    return _clip(_round_off((np.int64(total) << shift) + bias, BIAS_BITS - VALUE_BITS), VALUE_LIMIT)


def add(a: Value, b: Value) -> Value:
    return _clip(np.int64(a) + b, VALUE_LIMIT)


@inlined
def scale(x: Value, factor: Value) -> Value:
    return _round_off(np.int64(x) * factor, FACTOR_BITS)


def scale_by_ratio(x: Value, numerator: int, denominator: int) -> Value:
    return scale(x, (np.int64(numerator) << FACTOR_BITS) // denominator)


def integrate(state: Value, leak: Value, x: Value) -> Value:
    return _clip(scale(state, leak) + x, VALUE_LIMIT)


def flush_to_zero(x: Value) -> Value:
    return x


def spike(potential: Value, threshold: Value) -> Value:
    return np.int64(potential > threshold) * _SPIKE


def reset(potential: Value, spike: Value, drop: Value, to_zero: bool) -> Value:
    lost = np.int64(potential) if to_zero else np.int64(drop)
    return _clip(np.int64(potential) - (spike != 0) * lost, VALUE_LIMIT)


def pool(total: Value, size: int, by_max: bool) -> Value:
    return np.minimum(np.int64(total), _SPIKE) if by_max else (np.int64(total) + size // 2) // size


def centre(x: Value, mean: Value) -> Value:
    return (np.int64(x) << (VALUE_BITS - INPUT_BITS)) - mean


def saturate_trace(x: Value) -> Value:
    return _clip(x, _TRACE_LIMIT)


def subtract_dot(trace: Value, dot: Value) -> Value:
    return _clip(trace - _round_off(dot, VALUE_BITS), _TRACE_LIMIT)


def negative_exp(x: Value) -> Value:
    """With FACTOR_BITS. A parabola gives 2 ** -part within 0.3%, and a shift gives the rest."""
    halvings = (np.int64(x) * _LOG2_E) >> VALUE_BITS
    whole, part = np.minimum(halvings >> VALUE_BITS, 15), halvings & (_ONE - 1)
    return (16384 - ((part * (10976 - ((part * 2784) >> 8))) >> 8)) >> whole


def divide(part: Value, total: Value) -> Value:
    return ((np.int64(part) << VALUE_BITS) + (total >> 1)) // total


def subtract_target(target: Value, limit: Value, output: Value) -> Value:
    return _clip(np.int64(output) - target, np.int64(limit)) * (target != NO_TARGET)


def multiply(surrogate: Value, signal: Value) -> Value:
    product = np.int64(surrogate) * signal
    return _clip(_round_off(product, SURROGATE_BITS + VALUE_BITS - POST_BITS), VALUE_LIMIT)


def scale_by_learning_rate(rate: Value, rows: int, post: Value) -> Value:
    """The limit keeps the sum of the products below 2 ** 30."""
    return _clip(-scale(post, rate), min(VALUE_LIMIT, 2**18 // rows))


def update_weight(weight: Value, change: Value, position: Value, seed: int, shift: int) -> Value:
    """Rounds stochastically. A fresh seed makes each weight's dither uniform."""
    dither = ((seed + position * GOLDEN) & 0xFFFFFFFF) >> (32 - shift)
    return _clip(weight + ((change + dither) >> shift), 127)


def update_bias(bias: Value, change: Value, shift: int) -> Value:
    return _clip(bias + _round_off(np.int64(change), shift), BIAS_LIMIT)
