"""The product of many rows of spikes with a wide matrix, by the method of four Russians.

Four inputs can fire in only sixteen patterns. With the sum of weights for each pattern in a table,
four inputs cost one addition, however many of them fire, and no branch depends on a spike.
"""

from __future__ import annotations

import numpy as np

from edgesnn.budget.scratch import TILE
from edgesnn.runtime.compiled import lanes
from edgesnn.runtime.marking import inlined, kernel
from edgesnn.runtime.views import Tables

_LEAST_ROWS, _LEAST_FIRING = 32, 1 / 16  # below either, adding each event's row is quicker


@kernel
def try_multiply(spikes: np.ndarray, matrix: np.ndarray, tables: Tables, out: np.ndarray) -> bool:
    """out = spikes @ matrix, if it pays. The matrix is taken a square tile at a time."""
    count, patterns, totals = len(spikes), tables.patterns, tables.totals
    if not _LEAST_ROWS <= count <= len(totals):
        return False
    tiles, fired = len(matrix) // TILE, 0
    for t in range(count):
        for tile in range(tiles):
            bits = lanes.nonzero(lanes.load(lanes.zeros(spikes, TILE), spikes[t], tile * TILE))
            patterns[tile, t] = bits
            fired += (bits & 1) + (bits >> 13 & 1)  # a sample is enough
    if fired < _LEAST_FIRING * 2 * tiles * count:
        return False

    zeros = lanes.zeros(out, TILE)
    for column in range(0, matrix.shape[1], TILE):
        for tile in range(tiles):
            _tabulate(matrix[tile * TILE :], column, tables)
            for t in range(count):
                total = lanes.load(zeros, totals, t * TILE) if tile else zeros
                bits = patterns[tile, t]
                for group in range(TILE // 4):
                    entry = 16 * group + (bits >> 4 * group & 15)
                    total = lanes.add(total, lanes.load(zeros, tables.sums, entry * TILE))
                lanes.store(total, totals, t * TILE)
        for t in range(count):
            lanes.store(lanes.load(zeros, totals, t * TILE), out[t], column)
    return True


@inlined
def _tabulate(rows: np.ndarray, column: int, tables: Tables) -> None:
    """Each pattern's sum is that of a pattern with one spike less, and that spike's weights."""
    sums, zeros = tables.sums, lanes.zeros(tables.sums, TILE)
    for group in range(TILE // 4):
        first = 16 * group * TILE
        lanes.store(zeros, sums, first)
        for bit in range(4):
            weights = lanes.load(zeros, rows[4 * group + bit], column)
            for lower in range(1 << bit):
                before = lanes.load(zeros, sums, first + lower * TILE)
                total = lanes.add_product(before, tables.spike, weights)
                lanes.store(total, sums, first + (lower + (1 << bit)) * TILE)
