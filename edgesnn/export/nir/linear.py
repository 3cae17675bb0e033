"""The nodes between two layers of neurons, folded into one set of weights.

Whatever its shape in the graph, activity is held flat in [row, column, channel] order.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import Any

import nir
import numpy as np

from edgesnn.errors import EdgeSNNError
from edgesnn.export.operators import Planes
from edgesnn.model import Convolution
from edgesnn.model.checks import MAX_TENSOR_BYTES
from edgesnn.model.geometry import DENSE, PADDING, Size, windows

POOLS = (nir.SumPool2d, nir.AvgPool2d)
_MAX_WEIGHTS = MAX_TENSOR_BYTES // 4


@dataclass(frozen=True)
class Linear:
    """Weights and biases in float64, laid out as a `Layer`'s."""

    weights: np.ndarray  # [inputs of one neuron, channels]
    bias: np.ndarray  # [channels]
    planes: Planes  # of its output
    convolution: Convolution | None = None  # without one, each output is a channel

    @classmethod
    def identity(cls, planes: Planes) -> Linear:
        channels, rows, columns = planes
        convolution = Convolution((rows, columns), (1, 1)) if rows * columns > 1 else None
        return cls(_eye(channels), np.zeros(channels), planes, convolution)

    def then(self, second: Linear) -> Linear:
        if merged := _as_one_convolution(self, second):
            return merged
        second = second.dense()
        bias = np.resize(self.bias, len(second.weights)) @ second.weights + second.bias
        return replace(second, weights=self._matmul(second.weights), bias=bias)

    def dense(self) -> Linear:
        if not self.convolution:
            return self
        outputs = math.prod(self.planes)
        return Linear(self._matmul(_eye(outputs)), np.resize(self.bias, outputs), self.planes)

    def dense_if_varying(self, *values: np.ndarray) -> Linear:
        """Itself, or its dense form if any of `values` [outputs] differs between sites."""
        by_site = (each.reshape(-1, len(self.bias)) for each in values)
        return self if all((each == each[0]).all() for each in by_site) else self.dense()

    def scaled(self, factors: np.ndarray) -> Linear:
        """`factors` has one for each output."""
        linear = self.dense_if_varying(factors)
        factors = factors[: len(linear.bias)]
        return replace(linear, weights=linear.weights * factors, bias=linear.bias * factors)

    def _matmul(self, matrix: np.ndarray) -> np.ndarray:
        """[inputs, n]: this map followed by `matrix` [outputs, n], without biases."""
        if not (geometry := self.convolution):
            return self.weights @ matrix
        by_tap = self.weights.reshape(geometry.taps, -1, len(self.bias))
        by_site = matrix.reshape(geometry.sites, len(self.bias), -1)
        product = _zeros(math.prod(geometry.input_grid), by_tap.shape[1], matrix.shape[1])
        seen = windows(geometry.input_grid, geometry.kernel, geometry.stride, geometry.padding)
        for weights, sites in zip(by_tap, seen.T, strict=True):
            product[sites[sites != PADDING]] += weights @ by_site[sites != PADDING]
        return product.reshape(-1, matrix.shape[1])


def append_node(so_far: Linear | None, node: nir.NIRNode, planes: Planes) -> Linear:
    """`so_far`, followed by a node that gets activity of `planes`."""
    if isinstance(node, nir.Scale):
        return (so_far or Linear.identity(planes)).scaled(per_neuron(node.scale, planes))
    if isinstance(node, nir.Affine | nir.Linear):
        linear = _affine(node, planes)
    elif isinstance(node, nir.Conv1d | nir.Conv2d):
        linear = _convolution(node, planes)
    elif isinstance(node, POOLS):
        linear = _pool(node, planes)
    else:
        raise EdgeSNNError("edgesnn has no such node between layers of spiking neurons.")
    return so_far.then(linear) if so_far else linear


def per_neuron(values: Any, planes: Planes) -> np.ndarray:
    """A node's parameter, with one value for each neuron."""
    values = np.asarray(values, np.float64)
    if values.size == math.prod(planes):
        values = values.reshape(planes)
    elif values.size == 1 or (values.size == planes[0] and values.shape[-1] == 1):
        values = np.broadcast_to(values.reshape(-1, 1, 1), planes)
    else:
        raise EdgeSNNError(f"it has {values.size:,} values for {math.prod(planes):,} inputs.")
    return values.transpose(1, 2, 0).ravel()


def pool_window(node: nir.NIRNode) -> tuple[Size, Size, Size]:
    """Its size, stride and padding."""
    return _size(node.kernel_size), _size(node.stride), _size(node.padding)


def _affine(node: nir.NIRNode, planes: Planes) -> Linear:
    weight = np.asarray(node.weight, np.float64)
    if weight.shape[1:] != (math.prod(planes),) or not len(weight):
        raise EdgeSNNError(f"its weights are {weight.shape}, for {math.prod(planes):,} inputs.")
    weights = weight.reshape(-1, *planes).transpose(2, 3, 1, 0).reshape(-1, len(weight))
    outputs = (len(weight), 1, 1)
    return Linear(weights, per_neuron(getattr(node, "bias", 0), outputs), outputs)


def _convolution(node: nir.NIRNode, planes: Planes) -> Linear:
    weight, groups = np.asarray(node.weight, np.float64), int(node.groups)
    one_row = isinstance(node, nir.Conv1d)
    fits = weight.ndim == 4 - one_row and weight.size and not (one_row and planes[1] > 1)
    if not fits or weight.shape[1] * groups != planes[0] or len(weight) % groups:
        raise EdgeSNNError(f"its weights are {weight.shape}, for an input of {planes}.")

    def size(value: Any, in_rows: int) -> Size:
        return (in_rows, _size(value)[1]) if one_row else _size(value)

    weight = weight[:, :, None] if one_row else weight
    dilation, stride = size(node.dilation, 1), size(node.stride, 1)
    span = [(taps - 1) * gap + 1 for taps, gap in zip(weight.shape[2:], dilation, strict=True)]
    if not isinstance(node.padding, str):
        padding = size(node.padding, 0)
    elif node.padding == "valid":
        padding = (0, 0)
    elif span[0] % 2 and span[1] % 2 and stride == (1, 1):
        padding = (span[0] // 2, span[1] // 2)
    else:
        raise EdgeSNNError("its 'same' padding is unequal on the two sides, and edgesnn's is not.")
    geometry = Convolution(planes[1:], (span[0], span[1]), stride, padding)
    # A dilation leaves zeros between the taps, and groups leave zeros between each other.
    kernels = _zeros(*span, planes[0], len(weight))
    for group, block in enumerate(np.split(weight.transpose(2, 3, 1, 0), groups, 3)):
        inputs, outputs = (slice(group * n, (group + 1) * n) for n in block.shape[2:])
        kernels[:: dilation[0], :: dilation[1], inputs, outputs] = block
    bias = per_neuron(node.bias, (len(weight), 1, 1))
    return _from_kernels(kernels, bias, geometry)


def _pool(node: nir.NIRNode, planes: Planes) -> Linear:
    geometry = Convolution(planes[1:], *pool_window(node))
    kernels = _zeros(geometry.taps, planes[0], planes[0])
    kernels += _eye(planes[0]) / (geometry.taps if isinstance(node, nir.AvgPool2d) else 1)
    return _from_kernels(kernels, np.zeros(planes[0]), geometry)


def _from_kernels(kernels: np.ndarray, bias: np.ndarray, geometry: Convolution) -> Linear:
    convolution = None if geometry == DENSE else geometry
    return Linear(kernels.reshape(-1, len(bias)), bias, (len(bias), *geometry.grid), convolution)


def _as_one_convolution(first: Linear, second: Linear) -> Linear | None:
    """None unless both are convolutions, and any padding of the second can move to the first."""
    if not (a := first.convolution) or not (b := second.convolution):
        return None
    tiles = a.kernel == a.stride and not np.remainder(a.input_grid, a.stride).any()
    if any(b.padding) and (not tiles or any(a.padding) or first.bias.any()):
        return None
    geometry = Convolution(
        a.input_grid,
        _size(np.subtract(b.kernel, 1) * a.stride + a.kernel),
        _size(np.multiply(a.stride, b.stride)),
        _size(np.multiply(a.stride, b.padding) + a.padding),
    )
    by_tap = second.weights.reshape(b.taps, len(first.bias), -1)
    kernels = _zeros(geometry.taps, len(first.weights) // a.taps, len(second.bias))
    for taps, weights in zip(windows(geometry.kernel, a.kernel, a.stride), by_tap, strict=True):
        kernels[taps] += (first.weights @ weights).reshape(a.taps, -1, len(second.bias))
    return _from_kernels(kernels, first.bias @ by_tap.sum(0) + second.bias, geometry)


def _size(value: Any) -> Size:
    rows, columns = np.broadcast_to(value, 2)
    return int(rows), int(columns)


def _zeros(*shape: int) -> np.ndarray:
    if (size := math.prod(shape)) > _MAX_WEIGHTS:
        raise EdgeSNNError(f"as one layer's weights it takes {size:,}, over {_MAX_WEIGHTS:,}.")
    return np.zeros(shape)


def _eye(size: int) -> np.ndarray:
    matrix = _zeros(size, size)
    np.fill_diagonal(matrix, 1)
    return matrix
