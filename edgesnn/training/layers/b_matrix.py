"""A layer's first B, and the windows through which it sees a convolution."""

from __future__ import annotations

import math

import numpy as np

from edgesnn.model import Convolution, square_waves
from edgesnn.model.geometry import Size

_WIDEST_B = 2048


def b_matrix_for(rows: int, channels: int, geometry: Convolution) -> np.ndarray:
    windows = math.prod(geometry.b_grid)
    waves = square_waves(rows, windows * channels)
    if windows == 1:
        return waves
    # The waves repeat within a few columns, so in order they would be the same in every window.
    return waves[:, np.random.default_rng(channels).permutation(waves.shape[1])]


def b_pool_for(grid: Size, channels: int) -> Size:
    """The smallest windows that keep B narrow, and leave little of the grid out."""
    for length in range(1, max(grid)):
        rows, columns = (min(length, side) for side in grid)
        left_out = max((grid[0] % rows) / grid[0], (grid[1] % columns) / grid[1])
        width = grid[0] // rows * (grid[1] // columns) * channels
        if width <= _WIDEST_B and left_out < 1 / 16:
            return rows, columns
    return grid
