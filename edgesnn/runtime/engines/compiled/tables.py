"""The product of many rows of spikes with a wide matrix, by the method of four Russians.

Four inputs can fire in only sixteen patterns. With the sum of weights for each pattern in a table,
four inputs cost one addition, however many of them fire, and no branch depends on a spike.
"""

from __future__ import annotations

import numpy as np

from edgesnn.runtime.engines.compiled import simd
from edgesnn.runtime.engines.jit import inlined, kernel
from edgesnn.runtime.memory.scratch import TILE
from edgesnn.runtime.network.records import LookupTables, Matrix

_LEAST_ROWS, _LEAST_FIRING = 32, 1 / 16  # below either, adding each event's row is quicker


@kernel
def try_multiply(spikes: np.ndarray, by: Matrix, tables: LookupTables) -> bool:
    """sums = spikes @ values, if that is faster. The matrix is taken a square tile at a time."""
    count, patterns, totals = len(spikes), tables.patterns, tables.totals
    matrix, out = by.values, by.sums
    if count < _LEAST_ROWS:
        return False
    tiles, fired = len(matrix) // TILE, 0
    for t in range(count):
        for tile in range(tiles):
            bits = simd.nonzero(simd.load(simd.zeros(spikes, TILE), spikes[t], tile * TILE))
            patterns[tile, t] = bits
            fired += (bits & 1) + (bits >> 13 & 1)  # a sample is enough
    if fired < _LEAST_FIRING * 2 * tiles * count:
        return False

    zeros = simd.zeros(out, TILE)
    for column in range(0, matrix.shape[1], TILE):
        for tile in range(tiles):
            _tabulate(matrix[tile * TILE :], column, tables)
            for t in range(count):
                total = simd.load(zeros, totals, t * TILE) if tile else zeros
                bits = patterns[tile, t]
                for group in range(TILE // 4):
                    entry = 16 * group + (bits >> 4 * group & 15)
                    total = simd.add(total, simd.load(zeros, tables.sums, entry * TILE))
                simd.store(total, totals, t * TILE)
        for t in range(count):
            simd.store(simd.load(zeros, totals, t * TILE), out[t], column)
    return True


@inlined
def _tabulate(rows: np.ndarray, column: int, tables: LookupTables) -> None:
    """Each pattern's sum is that of a pattern with one spike less, and that spike's weights."""
    sums, zeros = tables.sums, simd.zeros(tables.sums, TILE)
    for group in range(TILE // 4):
        first = 16 * group * TILE
        simd.store(zeros, sums, first)
        for bit in range(4):
            weights = simd.load(zeros, rows[4 * group + bit], column)
            for lower in range(1 << bit):
                before = simd.load(zeros, sums, first + lower * TILE)
                total = simd.add_product(before, tables.spike, weights)
                simd.store(total, sums, first + (lower + (1 << bit)) * TILE)
