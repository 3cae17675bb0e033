"""The inner loops, where most of the time goes. Every row of an array is contiguous.

A product touches only the matrix's rows whose factor is not zero. An event is such a row's number.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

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
            events[np.uintp(count)] = start + trailing_zeros(bits)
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
    part = max(1, _CACHED_BYTES // (64 * matrix.strides[0])) * 64
    for start in range(0, x.shape[1], part):
        for t in range(len(x)):
            count = find_events(x[t], start, min(start + part, x.shape[1]), events)
            add_rows(x[t], matrix, events[:count], start == 0, out[t])


@kernel
def scatter(
    x: np.ndarray, reach: np.ndarray, matrix: np.ndarray, events: np.ndarray, out: np.ndarray
) -> None:
    """A convolution of one frame, from its events. `out` is [sites + 1, channels]."""
    for j in range(out.size):
        out.flat[j] = 0
    channels = len(x) // len(reach)
    part = len(events) // channels  # of the input sites
    for first in range(0, len(reach), part):
        factors, sites = x[first * channels : (first + part) * channels], reach[first:]
        found = events[: find_events(factors, 0, len(factors), events)]
        start = _scatter_strips(
            lanes.zeros(out, 32), factors, found, sites, channels, matrix, out, 0
        )
        start = _scatter_strips(
            lanes.zeros(out, 16), factors, found, sites, channels, matrix, out, start
        )
        start = _scatter_strips(
            lanes.zeros(out, 4), factors, found, sites, channels, matrix, out, start
        )
        _scatter_strips(lanes.zeros(out, 1), factors, found, sites, channels, matrix, out, start)


@inlined
def _scatter_strips(
    like: Any,
    factors: np.ndarray,
    events: np.ndarray,
    reach: np.ndarray,
    channels: int,
    matrix: np.ndarray,
    out: np.ndarray,
    start: int,
) -> int:
    width = out.shape[1]
    while start + lanes.length(like) <= width:
        for event in events:
            site = np.uint32(event) // np.uint32(channels)
            factor, row = factors[event], (event - site * channels) * width + start
            for k in range(reach.shape[1]):
                weights = lanes.load(like, matrix, reach[site, k, 0] * channels * width + row)
                place = reach[site, k, 1] * width + start
                lanes.store(
                    lanes.add_product(lanes.load(like, out, place), factor, weights), out, place
                )
        start += lanes.length(like)
    return start


@inlined
def copy_run(source: np.ndarray, start: int, out: np.ndarray, column: int, count: int) -> None:
    like, done = lanes.zeros(out, 8), 0
    while done + lanes.length(like) <= count:
        lanes.store(lanes.load(like, source, start + done), out, column + done)
        done += lanes.length(like)
    while done < count:
        out[np.uintp(column + done)] = source[np.uintp(start + done)]
        done += 1


@inlined
def sum_runs(source: np.ndarray, runs: np.ndarray, out: np.ndarray) -> None:
    """Sums the given runs of `source`, each as long as `out`."""
    start = _sum_strips(lanes.zeros(out, 8), source, runs, out, 0)
    _sum_strips(lanes.zeros(out, 1), source, runs, out, start)


@inlined
def _sum_strips(
    zeros: Any, source: np.ndarray, runs: np.ndarray, out: np.ndarray, start: int
) -> int:
    while start + lanes.length(zeros) <= len(out):
        totals = zeros
        for run in runs:
            totals = lanes.add_product(totals, 1, lanes.load(zeros, source, run * len(out) + start))
        lanes.store(totals, out, start)
        start += lanes.length(zeros)
    return start
