"""The runtime's arithmetic in standard ONNX operators, for each number format.

The runtime's activity is flat, in the order [row, column, channel]. ONNX convolves planes,
[channel, row, column], so `as_planes` and `as_flat` convert between the two.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np
import onnx
from numpy.typing import ArrayLike
from onnx import TensorProto, helper, numpy_helper

from edgesnn.model import Convolution, Layer, Readout
from edgesnn.model import fixed_point as fixed
from edgesnn.model.geometry import Size
from edgesnn.runtime.engines.number_formats import weight_shift

FLOAT = TensorProto.FLOAT
Planes = tuple[int, int, int]  # channels, rows, columns


class Activity(NamedTuple):
    name: str
    planes: Planes | None = None  # if set, it is [time, *planes], and otherwise [time, width]


class FloatNodes:
    """The nodes of one graph. Each method adds some, and returns the name of their result."""

    element = FLOAT

    def __init__(self, prefix: str) -> None:
        self.prefix = prefix
        self.nodes: list[onnx.NodeProto] = []
        self.tensors: list[TensorProto] = []

    def node(self, operator: str, *inputs: str, named: str = "", **attributes: Any) -> str:
        output = named or f"{self.prefix}.{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, inputs, [output], **attributes))
        return output

    def constant(self, value: ArrayLike, element: int | None = None) -> str:
        dtype = helper.tensor_dtype_to_np_dtype(element or self.element)
        return self.node("Constant", value=numpy_helper.from_array(np.array(value, dtype)))

    def indices(self, *values: int) -> str:
        return self.constant(values, TensorProto.INT64)

    def reshape(self, x: str, *shape: int) -> str:
        return self.node("Reshape", x, self.indices(*shape))

    def as_planes(self, x: Activity, channels: int, grid: Size) -> str:
        if x.planes == (channels, *grid):
            return x.name
        flat = self.as_flat(x)
        if channels == 1 or grid == (1, 1):  # both orders are the same
            return self.reshape(flat, -1, channels, *grid)
        return self.node("Transpose", self.reshape(flat, -1, *grid, channels), perm=(0, 3, 1, 2))

    def as_flat(self, x: Activity) -> str:
        if x.planes is None:
            return x.name
        if x.planes[0] == 1 or x.planes[1:] == (1, 1):
            return self.node("Flatten", x.name)
        return self.node("Flatten", self.node("Transpose", x.name, perm=(0, 2, 3, 1)))

    def encode(self, x: str, bits: int, limit: int) -> str:
        """Converts float32 to the graph's number format."""
        return x

    def decode(self, x: str, bits: int, named: str) -> str:
        return self.node("Identity", x, named=named)

    def weights(self, stored: str) -> str:
        return stored

    def drive(self, x: str, weights: str, bias: str | None, part: Layer | Readout) -> str:
        return self.node("Gemm", x, weights, bias) if bias else self.node("MatMul", x, weights)

    def convolve(self, x: str, kernels: str, bias: str, part: Layer) -> str:
        return self.node("Conv", x, kernels, bias, **_sliding(part.geometry))

    def as_drive(self, x: str) -> str:
        """Converts an input to the format of a drive, for a shortcut."""
        return x

    def saturate(self, x: str) -> str:
        return x

    def scale(self, x: str, factor: str) -> str:
        return self.node("Mul", x, factor)

    def add(self, a: str, b: str) -> str:
        return self.saturate(self.node("Add", a, b))

    def spikes(self, fired: str) -> str:
        """Converts ones and zeros to the format of an input."""
        return fired

    def pool(self, fired: str, geometry: Convolution) -> str:
        operator = "MaxPool" if geometry.pooling == "max" else "AveragePool"
        return self.node(operator, fired, kernel_shape=geometry.pool, strides=geometry.pool)


class IntegerNodes(FloatNodes):
    """Gives the bits of `edgesnn.runtime.engines.arithmetic.integers`.

    Products take both factors as uint8 around a zero point: every onnxruntime has kernels for
    those, and unlike its kernels for mixed signs they never saturate.
    """

    element = TensorProto.INT32
    _ZERO_POINT = 128
    _OFFSET = 2**30  # makes any number that is rounded positive, and leaves it in 32 bits

    def encode(self, x: str, bits: int, limit: int) -> str:
        steps = self.node("Round", self.node("Mul", x, self.constant(2**bits, FLOAT)))
        return self.node("Cast", self._clip(steps, limit, FLOAT), to=self.element)

    def decode(self, x: str, bits: int, named: str) -> str:
        steps = self.node("Cast", x, to=FLOAT)
        return self.node("Mul", steps, self.constant(2**-bits, FLOAT), named=named)

    def weights(self, stored: str) -> str:
        return self._unsigned(self.node("Cast", stored, to=self.element))

    def drive(self, x: str, weights: str, bias: str | None, part: Layer | Readout) -> str:
        return self._as_value(self._product("MatMulInteger", x, weights), bias, part)

    def convolve(self, x: str, kernels: str, bias: str, part: Layer) -> str:
        total = self._product("ConvInteger", x, kernels, **_sliding(part.geometry))
        return self._as_value(total, self.reshape(bias, -1, 1, 1), part)

    def as_drive(self, x: str) -> str:
        return self.node("Mul", x, self.constant(2 ** (fixed.VALUE_BITS - fixed.INPUT_BITS)))

    def saturate(self, x: str) -> str:
        return self._clip(x, fixed.VALUE_LIMIT, self.element)

    def scale(self, x: str, factor: str) -> str:
        return self._rounding_shift(super().scale(x, factor), fixed.FACTOR_BITS)

    def spikes(self, fired: str) -> str:
        return self.node("Mul", fired, self.constant(2**fixed.INPUT_BITS))

    def pool(self, fired: str, geometry: Convolution) -> str:
        """ONNX pools no int32, so the spikes of each window are counted in float32."""
        size = 1 if geometry.pooling == "max" else math.prod(geometry.pool)
        share = super().pool(self.node("Cast", fired, to=FLOAT), geometry)
        count = self.node("Round", self.node("Mul", share, self.constant(size, FLOAT)))
        total = self.spikes(self.node("Cast", count, to=self.element))
        raised = self.node("Add", total, self.constant(size // 2))
        return self.node("Div", raised, self.constant(size))

    def _unsigned(self, x: str) -> str:
        raised = self.node("Add", x, self.constant(self._ZERO_POINT))
        return self.node("Cast", raised, to=TensorProto.UINT8)

    def _product(self, operator: str, x: str, weights: str, **attributes: Any) -> str:
        zero = self.constant(self._ZERO_POINT, TensorProto.UINT8)
        return self.node(operator, self._unsigned(x), weights, zero, zero, **attributes)

    def _as_value(self, total: str, bias: str | None, part: Layer | Readout) -> str:
        # A larger sum saturates whatever the bias, and might overflow in the shift.
        total = self._clip(total, (2 * fixed.BIAS_LIMIT) >> weight_shift(part), self.element)
        total = self.node("Mul", total, self.constant(2 ** weight_shift(part)))
        if bias:
            total = self.node("Add", total, bias)
        return self.saturate(self._rounding_shift(total, fixed.BIAS_BITS - fixed.VALUE_BITS))

    def _clip(self, x: str, limit: int, element: int) -> str:
        return self.node("Clip", x, self.constant(-limit, element), self.constant(limit, element))

    def _rounding_shift(self, x: str, bits: int) -> str:
        """ONNX cannot shift a signed number, and Div rounds down only a positive one."""
        raised = self.node("Add", x, self.constant(self._OFFSET + 2 ** (bits - 1)))
        shifted = self.node("Div", raised, self.constant(2**bits))
        return self.node("Sub", shifted, self.constant(self._OFFSET >> bits))


def _sliding(geometry: Convolution) -> dict[str, Any]:
    pads = 2 * geometry.padding  # before both axes, then after them
    return {"kernel_shape": geometry.kernel, "strides": geometry.stride, "pads": pads}
