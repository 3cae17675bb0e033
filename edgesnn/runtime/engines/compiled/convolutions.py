"""The inner loops of convolutions and pools. A site's channels are adjacent in memory."""

from __future__ import annotations

from typing import Any

import numpy as np

from edgesnn.runtime.engines.compiled import simd
from edgesnn.runtime.engines.compiled.products import find_events
from edgesnn.runtime.engines.jit import inlined, kernel
from edgesnn.runtime.network.records import Matrix, Scatter


@kernel
def scatter(x: np.ndarray, table: Scatter, channels: int, weights: Matrix, out: np.ndarray) -> None:
    """A convolution of one frame, from its events. `out` is [sites + 1, channels]."""
    events, matrix = weights.events, weights.values
    for j in range(out.size):
        out.flat[j] = 0
    part = len(events) // channels  # of the input sites
    for first in range(0, len(table.receivers), part):
        receivers = table.receivers[first : first + part]
        factors = x[first * channels : (first + part) * channels]
        found = events[: find_events(factors, 0, len(factors), events)]
        start = _scatter_columns(simd.zeros(out, 32), factors, found, receivers, matrix, out, 0)
        start = _scatter_columns(simd.zeros(out, 16), factors, found, receivers, matrix, out, start)
        start = _scatter_columns(simd.zeros(out, 4), factors, found, receivers, matrix, out, start)
        _scatter_columns(simd.zeros(out, 1), factors, found, receivers, matrix, out, start)


@inlined
def _scatter_columns(
    like: Any,
    factors: np.ndarray,
    events: np.ndarray,
    receivers: np.ndarray,
    matrix: np.ndarray,
    out: np.ndarray,
    start: int,
) -> int:
    channels, width = len(factors) // len(receivers), out.shape[1]
    while start + simd.length(like) <= width:
        for event in events:
            site = np.uint32(event) // np.uint32(channels)
            factor, channel = factors[event], event - np.intp(site) * channels
            for k in range(receivers.shape[1]):
                row = receivers[site, k, 0] * channels + channel
                place = receivers[site, k, 1] * width + start
                weights = simd.load(like, matrix, row * width + start)
                totals = simd.add_product(simd.load(like, out, place), factor, weights)
                simd.store(totals, out, place)
        start += simd.length(like)
    return start


@inlined
def copy_channels(source: np.ndarray, start: int, out: np.ndarray, column: int, count: int) -> None:
    like, done = simd.zeros(out, 8), 0
    while done + simd.length(like) <= count:
        simd.store(simd.load(like, source, start + done), out, column + done)
        done += simd.length(like)
    while done < count:
        out[np.uintp(column + done)] = source[np.uintp(start + done)]
        done += 1


@inlined
def sum_sites(source: np.ndarray, sites: np.ndarray, out: np.ndarray) -> None:
    """Sums the channels of the given sites of `source`."""
    start = _sum_columns(simd.zeros(out, 8), source, sites, out, 0)
    _sum_columns(simd.zeros(out, 1), source, sites, out, start)


@inlined
def _sum_columns(
    zeros: Any, source: np.ndarray, sites: np.ndarray, out: np.ndarray, start: int
) -> int:
    while start + simd.length(zeros) <= len(out):
        totals = zeros
        for site in sites:
            totals = simd.add(totals, simd.load(zeros, source, site * len(out) + start))
        simd.store(totals, out, start)
        start += simd.length(zeros)
    return start
