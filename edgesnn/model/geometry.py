"""Where a convolution's neurons lie, and what each of them sees.

Activity is always a flat vector in the order [row, column, channel]. A site is one place on the
grid, with all its channels. Every size is (rows, columns), and a 1-D convolution has one row.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Literal, get_args

import numpy as np

from edgesnn.model.checks import MAX_SITES, require

Size = tuple[int, int]
Pooling = Literal["average", "max"]
PADDING = -1  # in place of a site


@dataclass(frozen=True)
class Convolution:
    """Slides a layer's weights over a grid. Their rows are [kernel row, kernel column, channel].

    Both kinds of pool are windows that do not overlap, and leave out what does not fill one.
    """

    input_grid: Size
    kernel: Size
    stride: Size = (1, 1)
    padding: Size = (0, 0)  # zeros on both sides
    pool: Size = (1, 1)  # of the spikes, on their way to the next layer
    pooling: Pooling = "average"
    b_pool: Size = (1, 1)  # B sees the spikes averaged over windows of this size

    def __post_init__(self) -> None:
        sizes = (*self.input_grid, *self.kernel, *self.stride, *self.pool, *self.b_pool)
        require(min(sizes) >= 1 and min(self.padding) >= 0, "a convolution's sizes are positive")
        require(min(*self.output_grid, *self.b_grid) >= 1, "kernels and pools fit their grid")
        require(self.pooling in get_args(Pooling), f"{self.pooling!r} is not a kind of pooling")
        padded = math.prod(self.input_grid[i] + 2 * self.padding[i] for i in range(2))
        require(max(padded, *self.stride) <= MAX_SITES, f"no grid has over {MAX_SITES:,} sites")
        require(max(padded, self.sites) * self.taps <= 64 * MAX_SITES, "the kernel is not so large")

    @property
    def grid(self) -> Size:
        """Of the neurons."""
        return _slid(self.input_grid, self.kernel, self.stride, self.padding)

    @property
    def output_grid(self) -> Size:
        return _slid(self.grid, self.pool, self.pool)

    @property
    def b_grid(self) -> Size:
        return _slid(self.grid, self.b_pool, self.b_pool)

    @property
    def sites(self) -> int:
        return math.prod(self.grid)

    @property
    def taps(self) -> int:
        return math.prod(self.kernel)

    @property
    def b_cells(self) -> np.ndarray:
        """[sites] int32: which of B's windows each lies in, or -1."""
        covered = windows(self.grid, self.b_pool, self.b_pool)
        cells = np.full(self.sites, -1, np.int32)
        cells[covered] = np.arange(len(covered))[:, None]
        return cells

    def mean_by_tap(self, values: np.ndarray) -> np.ndarray:
        """From one for each of the layer's inputs to one for each of a neuron's."""
        return np.tile(values.reshape(math.prod(self.input_grid), -1).mean(0), self.taps)


def shortcut_stride(first: Convolution, second: Convolution) -> Size:
    """Between the sites of a residual block's input that reach its output."""
    rows, columns = (first.stride[i] * first.pool[i] * second.stride[i] for i in range(2))
    return rows, columns


def windows(grid: Size, size: Size, stride: Size, padding: Size = (0, 0)) -> np.ndarray:
    """[windows, taps] int32: the sites that each window covers.

    >>> windows((1, 4), (1, 3), (1, 2), (0, 1)).tolist()
    [[-1, 0, 1], [1, 2, 3]]
    """
    sites = np.arange(math.prod(grid), dtype=np.int32).reshape(grid)
    padded = np.pad(sites, [(each, each) for each in padding], constant_values=PADDING)
    covered = np.lib.stride_tricks.sliding_window_view(padded, size)[:: stride[0], :: stride[1]]
    return covered.reshape(-1, math.prod(size)).copy()


def _slid(grid: Size, size: Size, stride: Size, padding: Size = (0, 0)) -> Size:
    rows, columns = ((grid[i] + 2 * padding[i] - size[i]) // stride[i] + 1 for i in range(2))
    return rows, columns


DENSE = Convolution((1, 1), (1, 1))  # a dense layer is a convolution with a single site
