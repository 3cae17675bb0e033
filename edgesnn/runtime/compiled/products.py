"""The inner loops of products, where most of the time goes. Every row of an array is contiguous.

A product touches only the matrix's rows whose factor is not zero. An event is such a row's number.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from edgesnn.runtime.compiled import lanes
from edgesnn.runtime.marking import inlined, kernel

_CACHED_BYTES = 2**18  # of a matrix, which stay in a core's own cache while they are reused


@inlined
def find_events(factors: np.ndarray, start: int, stop: int, events: np.ndarray) -> int:
    """Lists where the contiguous `factors[start:stop]` is not zero, and returns the count."""
    start, count = _find_by_lanes(lanes.zeros(factors, 64), factors, start, stop, events, 0)
    start, count = _find_by_lanes(lanes.zeros(factors, 16), factors, start, stop, events, count)
    while start < stop:  # without a branch, which spikes would mispredict
        events[np.uintp(count)] = start
        count += factors[np.uintp(start)] != 0
        start += 1
    return count


@inlined
def _find_by_lanes(
    like: Any, factors: np.ndarray, start: int, stop: int, events: np.ndarray, count: int
) -> tuple[int, int]:
    while start + lanes.length(like) <= stop:
        bits = lanes.nonzero(lanes.load(like, factors, start))
        while bits:
            events[np.uintp(count)] = start + lanes.first(bits)
            bits, count = bits & (bits - 1), count + 1
        start += lanes.length(like)
    return start, count


@inlined
def add_rows(
    factors: np.ndarray, matrix: np.ndarray, events: np.ndarray, fresh: bool, out: np.ndarray
) -> None:
    """Adds the `events`' rows, times their factors, to `out`, or to zero if `fresh`."""
    start = _add_strips(lanes.zeros(out, 64), factors, matrix, events, fresh, out, 0)
    if start < len(out):
        start = _add_strips(lanes.zeros(out, 32), factors, matrix, events, fresh, out, start)
        start = _add_strips(lanes.zeros(out, 16), factors, matrix, events, fresh, out, start)
    if start < len(out):
        start = _add_strips(lanes.zeros(out, 8), factors, matrix, events, fresh, out, start)
        start = _add_strips(lanes.zeros(out, 4), factors, matrix, events, fresh, out, start)
        _add_strips(lanes.zeros(out, 1), factors, matrix, events, fresh, out, start)


@inlined
def _add_strips(
    zeros: Any,
    factors: np.ndarray,
    matrix: np.ndarray,
    events: np.ndarray,
    fresh: bool,
    out: np.ndarray,
    start: int,
) -> int:
    """As many whole strips of columns as there are from `start` on. Returns where they end."""
    while start + lanes.length(zeros) <= len(out):
        totals = zeros if fresh else lanes.load(zeros, out, start)
        for k in range(len(events)):
            row = lanes.load(zeros, matrix, events[k] * matrix.shape[1] + start)
            totals = lanes.add_product(totals, factors[events[k]], row)
        lanes.store(totals, out, start)
        start += lanes.length(zeros)
    return start


@kernel
def multiply(x: np.ndarray, matrix: np.ndarray, events: np.ndarray, out: np.ndarray) -> None:
    """out = x @ matrix[:x.shape[1]]. A large matrix is taken in parts, each for all rows of x."""
    part = x.shape[1]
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
    start = _add_outer_strips(lanes.zeros(out, 16), pre, post, out, 0)
    start = _add_outer_strips(lanes.zeros(out, 8), pre, post, out, start)
    start = _add_outer_strips(lanes.zeros(out, 4), pre, post, out, start)
    _add_outer_strips(lanes.zeros(out, 1), pre, post, out, start)


@inlined
def _add_outer_strips(
    like: Any, pre: np.ndarray, post: np.ndarray, out: np.ndarray, start: int
) -> int:
    """Four rows share each load of `post`."""
    width = out.shape[1]
    stop = width - (width - start) % lanes.length(like)
    for i in range(0, len(out), 4):
        for column in range(start, stop, lanes.length(like)):
            a, b = lanes.load(like, out[i], column), lanes.load(like, out[i + 1], column)
            c, d = lanes.load(like, out[i + 2], column), lanes.load(like, out[i + 3], column)
            for r in range(len(post)):
                row, factors = lanes.load(like, post[r], column), pre[r, i:]
                a, b = lanes.add_product(a, factors[0], row), lanes.add_product(b, factors[1], row)
                c, d = lanes.add_product(c, factors[2], row), lanes.add_product(d, factors[3], row)
            for offset, totals in enumerate((a, b, c, d)):
                lanes.store(totals, out[i + offset], column)
    return stop
