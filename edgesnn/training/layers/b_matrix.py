"""Chooses a layer's B, and the windows over which a convolution's spikes are averaged for it."""

from __future__ import annotations

import math

import numpy as np

from edgesnn.model import Convolution, square_waves
from edgesnn.model.geometry import Size

_MAX_B_WIDTH = 2048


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
        if width <= _MAX_B_WIDTH and left_out < 1 / 16:
            return rows, columns
    return grid


def b_from_rates(rates: np.ndarray, classes: np.ndarray, count: int) -> np.ndarray:
    """[classes, width]: +1 for the neurons that prefer each class, and -1 for the others.

    B has no bias, so each row is split where its two halves fire equally on average.
    """
    mean = rates.mean(0)
    rows = np.ones((count, len(mean)), np.int8)
    for index in np.unique(classes):
        preference = (rates[classes == index].mean(0) - mean) / (mean + 1e-6)
        order = preference.argsort()
        rows[index, order[mean[order].cumsum() - mean[order] / 2 < mean.sum() / 2]] = -1
    return rows
