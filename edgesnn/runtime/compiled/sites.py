"""The inner loops of convolutions and pools. A site's channels are a run of neighbouring values."""

from __future__ import annotations

from typing import Any

import numpy as np

from edgesnn.runtime.compiled import lanes
from edgesnn.runtime.compiled.products import find_events
from edgesnn.runtime.marking import inlined, kernel
from edgesnn.runtime.views import Neurons


@kernel
def scatter(x: np.ndarray, layer: Neurons, out: np.ndarray) -> None:
    """A convolution of one frame, from its events. `out` is [sites + 1, channels]."""
    events, channels = layer.synapses.events, layer.grid.input_channels
    for j in range(out.size):
        out.flat[j] = 0
    part = len(events) // channels  # of the input sites
    for first in range(0, len(layer.grid.reach), part):
        factors = x[first * channels : (first + part) * channels]
        found = events[: find_events(factors, 0, len(factors), events)]
        start = _scatter_strips(lanes.zeros(out, 32), factors, found, first, layer, out, 0)
        start = _scatter_strips(lanes.zeros(out, 16), factors, found, first, layer, out, start)
        start = _scatter_strips(lanes.zeros(out, 4), factors, found, first, layer, out, start)
        _scatter_strips(lanes.zeros(out, 1), factors, found, first, layer, out, start)


@inlined
def _scatter_strips(
    like: Any,
    factors: np.ndarray,
    events: np.ndarray,
    first_site: int,
    layer: Neurons,
    out: np.ndarray,
    start: int,
) -> int:
    reach, channels, width = layer.grid.reach[first_site:], layer.grid.input_channels, out.shape[1]
    while start + lanes.length(like) <= width:
        for event in events:
            site = np.uint32(event) // np.uint32(channels)
            factor, channel = factors[event], event - np.intp(site) * channels
            for k in range(reach.shape[1]):
                row, place = (
                    reach[site, k, 0] * channels + channel,
                    reach[site, k, 1] * width + start,
                )
                weights = lanes.load(like, layer.synapses.weights, row * width + start)
                totals = lanes.add_product(lanes.load(like, out, place), factor, weights)
                lanes.store(totals, out, place)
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
            totals = lanes.add(totals, lanes.load(zeros, source, run * len(out) + start))
        lanes.store(totals, out, start)
        start += lanes.length(zeros)
    return start
