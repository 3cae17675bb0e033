"""The number types of a float32 and of an int8 model, and how constants are put into them."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod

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
from edgesnn.runtime.engines.arithmetic.integers import NO_TARGET, POST_BITS
from edgesnn.runtime.engines.jit import Value

_LARGEST_UPDATE_SHIFT = 30


class NumberFormat(ABC):
    """Each method takes a number or an array, and gives the same back."""

    weight: str
    spike: str  # spikes, and the network's input
    value: str  # membranes and traces
    total: str  # biases and sums
    long_total: str  # the sum of a whole recording's scores

    alignment: int  # of a buffer, in bytes
    batch: int  # frames that go through a layer at once
    summed_values: int  # of a product, which are worked on at once
    updated_sites: int  # of a convolution, whose changes are summed at once

    @abstractmethod
    def encode(self, x: ArrayLike, bits: int, dtype: type, limit: int) -> Value:
        """In int8, `x` becomes a `dtype` with `bits` after the binary point, within ±`limit`."""

    @abstractmethod
    def decode(self, x: np.ndarray, bits: int = VALUE_BITS) -> np.ndarray: ...

    @abstractmethod
    def encode_targets(self, x: ArrayLike) -> Value:
        """NaN is no target."""

    @abstractmethod
    def encode_learning_rate(self, rate: float, part: Layer | Readout) -> tuple[Value, int, int]:
        """A factor, and the shifts from an update's sums to weights and to biases."""

    def decode_targets(self, x: np.ndarray) -> np.ndarray:
        return np.where(x == self.encode_targets(np.nan), np.float32("nan"), self.decode(x))

    def encode_value(self, x: ArrayLike) -> Value:
        return self.encode(x, VALUE_BITS, np.int16, VALUE_LIMIT)

    def encode_factor(self, x: ArrayLike) -> Value:
        return self.encode(x, FACTOR_BITS, np.int16, 1 << FACTOR_BITS)

    def encode_bias(self, x: ArrayLike) -> Value:
        return self.encode(x, BIAS_BITS, np.int32, BIAS_LIMIT)

    def encode_constant(self, x: float, bits: int) -> Value:
        return self.encode(x, bits, np.int32, 2**30)

    @property
    def input_one(self) -> Value:
        """A spike, or an input of 1."""
        return self.encode_constant(1, INPUT_BITS)


class Float32(NumberFormat):
    weight = spike = value = total = "float32"
    long_total = "float64"
    alignment = 64  # a cache line
    batch, summed_values, updated_sites = 32, 2**15, 512  # enough to spread the cost of a call

    def encode(self, x: ArrayLike, bits: int, dtype: type, limit: int) -> Value:
        return np.asarray(x, np.float32)[()]

    def decode(self, x: np.ndarray, bits: int = VALUE_BITS) -> np.ndarray:
        return np.asarray(x, np.float32)

    def encode_targets(self, x: ArrayLike) -> Value:
        return self.encode_value(x)

    def encode_learning_rate(self, rate: float, part: Layer | Readout) -> tuple[Value, int, int]:
        return np.float32(rate), 0, 0


class Int8(NumberFormat):
    weight, spike, value, total, long_total = "int8", "int8", "int16", "int32", "int64"
    alignment = 4
    batch, summed_values = 1, 0  # as little as a microcontroller needs
    updated_sites = 64  # more would leave each site less of the range of an update's sum

    def encode(self, x: ArrayLike, bits: int, dtype: type, limit: int) -> Value:
        return np.clip(np.rint(np.asarray(x, np.float64) * 2**bits), -limit, limit).astype(dtype)

    def decode(self, x: np.ndarray, bits: int = VALUE_BITS) -> np.ndarray:
        return np.asarray(x / 2**bits, np.float32)

    def encode_targets(self, x: ArrayLike) -> Value:
        values = self.encode_value(np.nan_to_num(x))
        return np.where(np.isnan(x), NO_TARGET, values).astype(np.int32)[()]

    def encode_learning_rate(self, rate: float, part: Layer | Readout) -> tuple[Value, int, int]:
        assert part.weight_bits is not None
        # The shift is chosen so that a factor near 1 suits postsynaptic factors with POST_BITS.
        # A readout's are errors, with fewer bits, so its factor makes up for those.
        missing_bits = POST_BITS - VALUE_BITS if isinstance(part, Readout) else 0
        in_weights = math.ldexp(rate, part.weight_bits - VALUE_BITS - POST_BITS)
        to_bias = BIAS_BITS - part.weight_bits
        shift = min(max(-math.frexp(in_weights)[1], to_bias + 1), _LARGEST_UPDATE_SHIFT)
        factor = self.encode_constant(in_weights, shift + FACTOR_BITS + missing_bits)
        return factor, shift, shift - to_bias


FORMATS = {"float32": Float32(), "int8": Int8()}


def weight_shift(part: Layer | Readout) -> int:
    """From a sum of inputs times weights to the binary point of a bias."""
    return 0 if part.weight_bits is None else MOST_WEIGHT_BITS - part.weight_bits
