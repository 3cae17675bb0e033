"""A model's constants in the number format that it runs in."""

from __future__ import annotations

import functools
import math

import numpy as np
from numpy.typing import ArrayLike

from edgesnn.model import Layer, Readout
from edgesnn.model.fixed_point import (
    BIAS_BITS,
    BIAS_LIMIT,
    FACTOR_BITS,
    INPUT_BITS,
    MOST_WEIGHT_BITS,
    VALUE_BITS,
    VALUE_LIMIT,
)
from edgesnn.runtime.arithmetic.integers import JITTER_BITS, NO_TARGET, POST_BITS
from edgesnn.runtime.views import Value

_NOISE_SPREAD = 148  # of `noise`
_MOST_STEP_SHIFT = 30
_FLOAT = np.dtype(np.float32)


class Floats:
    """Each method takes a number or an array, and gives the same back."""

    unit = 1.0  # what one of a value stands for
    spike: Value = np.float32(1)

    def encode(self, x: ArrayLike, bits: int, dtype: type, limit: int) -> Value:
        return np.asarray(x, np.float32)[()]

    def decode(self, x: np.ndarray, bits: int = VALUE_BITS) -> np.ndarray:
        return np.asarray(x, _FLOAT)

    def value(self, x: ArrayLike) -> Value:
        return self.encode(x, VALUE_BITS, np.int16, VALUE_LIMIT)

    def factor(self, x: ArrayLike) -> Value:
        return self.encode(x, FACTOR_BITS, np.int16, 1 << FACTOR_BITS)

    def whole(self, x: ArrayLike, dtype: type = np.int32) -> Value:
        return self.encode(x, 0, dtype, VALUE_LIMIT)

    def bias(self, x: ArrayLike) -> Value:
        return self.encode(x, BIAS_BITS, np.int32, BIAS_LIMIT)

    def evidence(self, x: float) -> Value:
        return self.encode(x, VALUE_BITS, np.int32, 2**30)

    def gain(self, x: float) -> Value:
        """The factor from a sum of spikes to a value."""
        return self.encode(x, FACTOR_BITS + VALUE_BITS - INPUT_BITS, np.int32, 2**30)

    def jitter(self, x: np.ndarray) -> Value:
        """The factor from `noise` to an input."""
        return self.encode(x / _NOISE_SPREAD, INPUT_BITS + JITTER_BITS, np.int16, VALUE_LIMIT)

    def targets(self, x: ArrayLike) -> Value:
        """NaN is no target."""
        return self.value(x)

    def decode_targets(self, x: np.ndarray) -> np.ndarray:
        return self.decode(x)

    def step(self, size: float, of: Layer | Readout) -> tuple[Value, int, int]:
        """A factor, and the shifts from an update's sums to weights and to biases."""
        return np.float32(size), 0, 0

    def mean(self, x: np.ndarray) -> np.ndarray:
        """Over the last axis."""
        return x.mean(-1)


class Integers(Floats):
    unit, spike = 2.0**-VALUE_BITS, np.int32(1 << INPUT_BITS)

    def encode(self, x: ArrayLike, bits: int, dtype: type, limit: int) -> Value:
        return np.clip(np.rint(np.asarray(x, np.float64) * 2**bits), -limit, limit).astype(dtype)

    def decode(self, x: np.ndarray, bits: int = VALUE_BITS) -> np.ndarray:
        return np.asarray(x / 2**bits, np.float32)

    def targets(self, x: ArrayLike) -> Value:
        return np.where(np.isnan(x), NO_TARGET, self.value(np.nan_to_num(x))).astype(np.int32)[()]

    def decode_targets(self, x: np.ndarray) -> np.ndarray:
        return np.where(x == NO_TARGET, np.float32("nan"), self.decode(x))

    def step(self, size: float, of: Layer | Readout) -> tuple[Value, int, int]:
        assert of.weight_bits is not None
        # The shift is chosen so that a factor near 1 suits postsynaptic factors with POST_BITS.
        # A readout's are errors, with fewer bits, so its factor makes up for those.
        missing_bits = POST_BITS - VALUE_BITS if isinstance(of, Readout) else 0
        in_weights = math.ldexp(size, of.weight_bits - VALUE_BITS - POST_BITS)
        to_bias = BIAS_BITS - of.weight_bits
        shift = min(max(-math.frexp(in_weights)[1], to_bias + 1), _MOST_STEP_SHIFT)
        factor = self.encode(in_weights, shift + FACTOR_BITS + missing_bits, np.int32, 2**30)
        return factor, shift, shift - to_bias

    def mean(self, x: np.ndarray) -> np.ndarray:
        return x.sum(-1, np.int64) // x.shape[-1]


ENCODINGS = {"float32": Floats(), "int8": Integers()}


def weight_shift(of: Layer | Readout) -> int:
    """From a sum of inputs times weights to the binary point of a bias."""
    return 0 if of.weight_bits is None else MOST_WEIGHT_BITS - of.weight_bits


@functools.cache
def noise(length: int) -> np.ndarray:
    """Bell-shaped noise that is the same on every machine: the sum of four hashed bytes."""
    mixed = np.arange(1, length + 1, dtype=np.uint32)
    for multiplier in (0x9E3779B1, 0x85EBCA6B, 0xC2B2AE35):
        mixed *= np.uint32(multiplier)
        mixed ^= mixed >> np.uint32(15)
    return mixed.view(np.uint8).reshape(length, 4).sum(1, dtype=np.int16) - np.int16(510)
