"""Activity in the two orders that a graph holds it in.

The runtime's is flat, [row, column, channel]. ONNX convolves planes, [channel, row, column].
"""

from __future__ import annotations

import math
from typing import NamedTuple

from edgesnn.export.operators import FloatNodes
from edgesnn.model.geometry import Size

Planes = tuple[int, int, int]  # channels, rows, columns


class Activity(NamedTuple):
    name: str
    planes: Planes | None = None  # if set, it is [time, *planes], and otherwise [time, width]


def as_planes(graph: FloatNodes, x: Activity, channels: int, grid: Size) -> str:
    if x.planes == (channels, *grid):
        return x.name
    flat = as_flat(graph, x)
    if _has_one_order((channels, *grid)):
        return graph.reshaped(flat, -1, channels, *grid)
    return graph.add("Transpose", graph.reshaped(flat, -1, *grid, channels), perm=(0, 3, 1, 2))


def as_flat(graph: FloatNodes, x: Activity) -> str:
    if x.planes is None:
        return x.name
    if _has_one_order(x.planes):
        return graph.add("Flatten", x.name)
    return graph.add("Flatten", graph.add("Transpose", x.name, perm=(0, 2, 3, 1)))


def dense_operands(graph: FloatNodes, x: Activity, weights: str) -> tuple[str, str]:
    """For a matrix product. The weights are reordered, once at loading, and not the planes."""
    if x.planes is None:
        return x.name, weights
    channels, *grid = x.planes
    by_site = graph.reshaped(weights, math.prod(grid), channels, -1)
    by_channel = graph.add("Transpose", by_site, perm=(1, 0, 2))
    return graph.add("Flatten", x.name), graph.reshaped(by_channel, math.prod(x.planes), -1)


def kernels(graph: FloatNodes, weights: str, size: Size, channels: int) -> str:
    """A layer's weights as [channel, input channel, kernel row, kernel column]."""
    return graph.add("Transpose", graph.reshaped(weights, *size, -1, channels), perm=(3, 2, 0, 1))


def _has_one_order(planes: Planes) -> bool:
    return planes[0] in (1, math.prod(planes))
