"""The arithmetic of an int8 model: `floats.py` in saturating fixed point, bit for bit.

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
from edgesnn.model.network import SURROGATE_HEIGHT
from edgesnn.runtime.marking import inlined
from edgesnn.runtime.views import Value

NO_TARGET = -(2**15)
SURROGATE_BITS, POST_BITS, JITTER_BITS = 10, 12, 12
_ONE, _SPIKE, _FRAME_SCALE = 1 << VALUE_BITS, 1 << INPUT_BITS, np.float32(1 << INPUT_BITS)
_HEIGHT = round(SURROGATE_HEIGHT * 2 ** (FACTOR_BITS + SURROGATE_BITS - VALUE_BITS))
_PRE_LIMIT = 2**12 - 1
_LOG2_E = 369  # with VALUE_BITS
_GOLDEN = 0x9E3779B1  # 2 ** 32 over the golden ratio


@inlined
def _within(x: Value, limit: Value) -> Value:
    return np.minimum(np.maximum(x, -limit), limit)


@inlined
def _rounded(x: Value, bits: int) -> Value:
    return (x + (1 << (bits - 1))) >> bits


def wide(x: Value) -> Value:
    return np.int64(x)


def product(x: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """float64 holds these sums exactly, and NumPy multiplies only floats quickly."""
    return np.matmul(x, matrix, dtype=np.float64).astype(np.int64)


def as_input(like: Value, frame: Value) -> Value:
    return _within(np.int64(np.rint(frame * _FRAME_SCALE)), 127)


def stored(x: Value) -> Value:
    return x


def recalled(shift: Value, remembered: Value) -> Value:
    return _within(np.int64(remembered) + shift, 127)


def shaken(jitter: Value, noise: Value, strength: int) -> Value:
    return _rounded(np.int64(noise) * _rounded(np.int64(jitter) * strength, 8), JITTER_BITS)


def drive(total: Value, bias: Value, shift: int) -> Value:
    return _within(_rounded((np.int64(total) << shift) + bias, BIAS_BITS - VALUE_BITS), VALUE_LIMIT)


def drive_all(
    x: np.ndarray, matrix: np.ndarray, bias: np.ndarray, shift: int, out: np.ndarray
) -> None:
    out[...] = drive(product(x, matrix), bias, shift)


def added(a: Value, b: Value) -> Value:
    return _within(np.int64(a) + b, VALUE_LIMIT)


@inlined
def scaled(x: Value, factor: Value) -> Value:
    return _rounded(np.int64(x) * factor, FACTOR_BITS)


def fraction(like: Value, part: int, whole: int) -> Value:
    return (np.int64(part) << FACTOR_BITS) // whole


def integrate(state: Value, leak: Value, drive: Value) -> Value:
    return _within(scaled(state, leak) + drive, VALUE_LIMIT)


def flushed(x: Value) -> Value:
    return x


def spike(potential: Value, threshold: Value) -> Value:
    return np.int64(potential > threshold) * _SPIKE


def after_reset(potential: Value, spike: Value, drop: Value, to_zero: bool) -> Value:
    lost = np.int64(potential) if to_zero else np.int64(drop)
    return _within(np.int64(potential) - (spike != 0) * lost, VALUE_LIMIT)


def pooled(total: Value, size: int, by_max: bool) -> Value:
    return np.minimum(np.int64(total), _SPIKE) if by_max else (np.int64(total) + size // 2) // size


def surrogate(potential: Value, threshold: Value) -> Value:
    return scaled(np.maximum(0, _ONE - np.abs(np.int64(potential) - threshold)), _HEIGHT)


def centred(x: Value, centre: Value) -> Value:
    return (np.int64(x) << (VALUE_BITS - INPUT_BITS)) - centre


def bounded(pre: Value) -> Value:
    return _within(pre, _PRE_LIMIT)


def less_overlap(unit: Value, overlap: Value) -> Value:
    return _within(unit - _rounded(overlap, VALUE_BITS), _PRE_LIMIT)


def falloff(lag: Value) -> Value:
    """A parabola gives 2 ** -part within 0.3%, with FACTOR_BITS; a shift gives the rest."""
    halvings = (np.int64(lag) * _LOG2_E) >> VALUE_BITS
    whole, part = np.minimum(halvings >> VALUE_BITS, 15), halvings & (_ONE - 1)
    return (16384 - ((part * (10976 - ((part * 2784) >> 8))) >> 8)) >> whole


def share(power: Value, total: Value) -> Value:
    return ((np.int64(power) << VALUE_BITS) + (total >> 1)) // total


def is_missing(target: Value) -> Value:
    return target == NO_TARGET


def error(output: Value, target: Value, limit: Value) -> Value:
    return _within(np.int64(output) - target, np.int64(limit))


def modulated(sensitivity: Value, signal: Value, alpha: Value) -> Value:
    product = np.int64(sensitivity) * _within(np.int64(signal), VALUE_LIMIT) * alpha
    return _within(_rounded(product, SURROGATE_BITS + VALUE_BITS - POST_BITS), VALUE_LIMIT)


def paced(post: Value, rate: Value, rows: int) -> Value:
    """The limit keeps the sum of the products below 2 ** 30."""
    return _within(-scaled(post, rate), min(VALUE_LIMIT, 2**18 // rows))


def moved(weight: Value, change: Value, position: Value, seed: int, shift: int) -> Value:
    """Rounds stochastically. A fresh seed makes each weight's dither uniform."""
    dither = ((seed + position * _GOLDEN) & 0xFFFFFFFF) >> (32 - shift)
    return _within(weight + ((change + dither) >> shift), 127)


def moved_bias(bias: Value, change: Value, shift: int) -> Value:
    return _within(bias + _rounded(np.int64(change), shift), BIAS_LIMIT)
