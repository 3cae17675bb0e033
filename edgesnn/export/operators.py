"""The runtime's arithmetic in standard ONNX operators, for each number format."""

from __future__ import annotations

from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from edgesnn.model import Layer, Readout
from edgesnn.model.fixed_point import BIAS_BITS, FACTOR_BITS, INPUT_BITS, VALUE_BITS, VALUE_LIMIT
from edgesnn.runtime.encoding import weight_shift


class FloatNodes:
    """The nodes of one graph. Each method adds some, and returns the name of their result."""

    element = TensorProto.FLOAT

    def __init__(self, prefix: str) -> None:
        self.prefix = prefix
        self.nodes: list[onnx.NodeProto] = []

    def add(self, operator: str, *inputs: str, named: str = "", **attributes: Any) -> str:
        output = named or f"{self.prefix}.{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, inputs, [output], **attributes))
        return output

    def constant(self, value: float, element: int | None = None) -> str:
        dtype = helper.tensor_dtype_to_np_dtype(element or self.element)
        return self.add("Constant", value=numpy_helper.from_array(np.array(value, dtype)))

    def encoded(self, x: str, bits: int, limit: int) -> str:
        """From float32."""
        return x

    def decoded(self, x: str, bits: int, named: str) -> str:
        return self.add("Identity", x, named=named)

    def weights(self, stored: str) -> str:
        return stored

    def drive(self, x: str, weights: str, bias: str | None, of: Layer | Readout) -> str:
        return self.add("Gemm", x, weights, bias) if bias else self.add("MatMul", x, weights)

    def saturated(self, x: str) -> str:
        return x

    def scaled(self, x: str, factor: str) -> str:
        return self.add("Mul", x, factor)

    def spikes(self, fired: str) -> str:
        return self.add("Cast", fired, to=self.element)

    def added(self, a: str, b: str) -> str:
        return self.saturated(self.add("Add", a, b))


class IntegerNodes(FloatNodes):
    """Gives the bits of `edgesnn.runtime.arithmetic.integers`."""

    element = TensorProto.INT64

    def encoded(self, x: str, bits: int, limit: int) -> str:
        steps = self.add("Round", self.add("Mul", x, self.constant(2**bits, TensorProto.FLOAT)))
        return self.add("Cast", self._within(steps, limit, TensorProto.FLOAT), to=self.element)

    def decoded(self, x: str, bits: int, named: str) -> str:
        steps = self.add("Cast", x, to=TensorProto.FLOAT)
        return self.add("Mul", steps, self.constant(2**-bits, TensorProto.FLOAT), named=named)

    def weights(self, stored: str) -> str:
        return self.add("Cast", stored, to=self.element)

    def drive(self, x: str, weights: str, bias: str | None, of: Layer | Readout) -> str:
        total = self.add(
            "Mul", self.add("MatMul", x, weights), self.constant(2 ** weight_shift(of))
        )
        if bias:
            total = self.add("Add", total, bias)
        return self.saturated(self._rounded(total, BIAS_BITS - VALUE_BITS))

    def saturated(self, x: str) -> str:
        return self._within(x, VALUE_LIMIT, self.element)

    def scaled(self, x: str, factor: str) -> str:
        return self._rounded(super().scaled(x, factor), FACTOR_BITS)

    def spikes(self, fired: str) -> str:
        return self.add("Mul", super().spikes(fired), self.constant(2**INPUT_BITS))

    def _within(self, x: str, limit: int, element: int) -> str:
        return self.add("Clip", x, self.constant(-limit, element), self.constant(limit, element))

    def _rounded(self, x: str, bits: int) -> str:
        """ONNX cannot shift a signed number, and Div truncates; without a remainder it is exact."""
        step = self.constant(2**bits)
        raised = self.add("Add", x, self.constant(2 ** (bits - 1)))
        return self.add("Div", self.add("Sub", raised, self.add("Mod", raised, step)), step)


NODES = {"float32": FloatNodes, "int8": IntegerNodes}
