"""The inner loops of products, where most of the time goes. Every row of an array is contiguous.

A product touches only the matrix's rows whose factor is not zero. An event is such a row's number.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from edgesnn.runtime.engines.compiled import simd
from edgesnn.runtime.engines.jit import inlined, kernel
from edgesnn.runtime.network.records import Matrix

_CACHED_BYTES = 2**18  # of a matrix, which stay in a core's own cache while they are reused


@inlined
def find_events(factors: np.ndarray, start: int, stop: int, events: np.ndarray) -> int:
    """Lists where the contiguous `factors[start:stop]` is not zero, and returns the count."""
    start, count = _find_in_vectors(simd.zeros(factors, 64), factors, start, stop, events, 0)
    start, count = _find_in_vectors(simd.zeros(factors, 16), factors, start, stop, events, count)
    while start < stop:  # without a branch, which spikes would mispredict
        events[np.uintp(count)] = start
        count += factors[np.uintp(start)] != 0
        start += 1
    return count


@inlined
def _find_in_vectors(
    like: Any, factors: np.ndarray, start: int, stop: int, events: np.ndarray, count: int
) -> tuple[int, int]:
    while start + simd.length(like) <= stop:
        bits = simd.nonzero(simd.load(like, factors, start))
        while bits:
            events[np.uintp(count)] = start + simd.lowest_bit(bits)
            bits, count = bits & (bits - 1), count + 1
        start += simd.length(like)
    return start, count


@inlined
def add_rows(
    factors: np.ndarray, matrix: np.ndarray, events: np.ndarray, fresh: bool, out: np.ndarray
) -> None:
    """Adds the `events`' rows, times their factors, to `out`, or to zero if `fresh`."""
    start = _add_columns(simd.zeros(out, 64), factors, matrix, events, fresh, out, 0)
    if start < len(out):
        start = _add_columns(simd.zeros(out, 32), factors, matrix, events, fresh, out, start)
        start = _add_columns(simd.zeros(out, 16), factors, matrix, events, fresh, out, start)
    if start < len(out):
        start = _add_columns(simd.zeros(out, 8), factors, matrix, events, fresh, out, start)
        start = _add_columns(simd.zeros(out, 4), factors, matrix, events, fresh, out, start)
        _add_columns(simd.zeros(out, 1), factors, matrix, events, fresh, out, start)


@inlined
def _add_columns(
    zeros: Any,
    factors: np.ndarray,
    matrix: np.ndarray,
    events: np.ndarray,
    fresh: bool,
    out: np.ndarray,
    start: int,
) -> int:
    """As many whole vectors of columns as there are from `start` on. Returns their end."""
    while start + simd.length(zeros) <= len(out):
        totals = zeros if fresh else simd.load(zeros, out, start)
        for k in range(len(events)):
            row = simd.load(zeros, matrix, events[k] * matrix.shape[1] + start)
            totals = simd.add_product(totals, factors[events[k]], row)
        simd.store(totals, out, start)
        start += simd.length(zeros)
    return start


@kernel
def multiply(x: np.ndarray, by: Matrix) -> None:
    """sums = x @ values[:x.shape[1]]. A large matrix is taken in parts, each for all rows of x."""
    matrix, events, out, part = by.values, by.events, by.sums, x.shape[1]
    if len(x) > 1 and matrix.nbytes > _CACHED_BYTES:
        part = max(1, _CACHED_BYTES // (64 * matrix.strides[0])) * 64
    start = 0
    while start < x.shape[1]:
        for t in range(len(x)):
            count = find_events(x[t], start, min(start + part, x.shape[1]), events)
            add_rows(x[t], matrix, events[:count], start == 0, out[t])
        start += part


@kernel
def add_outer(pre: np.ndarray, post: np.ndarray, out: np.ndarray) -> None:
    """out += pre[:, :len(out)].T @ post, for a multiple of four rows of `out`."""
    start = _add_outer_columns(simd.zeros(out, 16), pre, post, out, 0)
    start = _add_outer_columns(simd.zeros(out, 8), pre, post, out, start)
    start = _add_outer_columns(simd.zeros(out, 4), pre, post, out, start)
    _add_outer_columns(simd.zeros(out, 1), pre, post, out, start)


@inlined
def _add_outer_columns(
    like: Any, pre: np.ndarray, post: np.ndarray, out: np.ndarray, start: int
) -> int:
    """Four rows share each load of `post`."""
    width = out.shape[1]
    stop = width - (width - start) % simd.length(like)
    for i in range(0, len(out), 4):
        for column in range(start, stop, simd.length(like)):
            a, b = simd.load(like, out[i], column), simd.load(like, out[i + 1], column)
            c, d = simd.load(like, out[i + 2], column), simd.load(like, out[i + 3], column)
            for r in range(len(post)):
                row, factors = simd.load(like, post[r], column), pre[r, i:]
                a, b = simd.add_product(a, factors[0], row), simd.add_product(b, factors[1], row)
                c, d = simd.add_product(c, factors[2], row), simd.add_product(d, factors[3], row)
            for offset, totals in enumerate((a, b, c, d)):
                simd.store(totals, out[i + offset], column)
    return stop
