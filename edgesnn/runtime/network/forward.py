"""The forward pass: from frames, through the spiking layers, to scores."""

from __future__ import annotations

from typing import Annotated

from numpy import ndarray

from edgesnn.runtime.engines import arithmetic as a
from edgesnn.runtime.engines import primitives as p
from edgesnn.runtime.engines.jit import Value, elementwise, kernel
from edgesnn.runtime.network.records import LIVE, Convolution, Network, Synapses

FrameArray = Annotated[ndarray, "const float32[time, width]"]
ScoreArray = Annotated[ndarray, "total[time, capacity]"]
# How many classes had been taught before each frame. A decision's confidence depends on it.
TaughtArray = Annotated[ndarray, "int32[time]"]
_quantize = elementwise(a.quantize)


@kernel
def forward(network: Network, state: int, scores: ndarray) -> None:
    """Runs the batch in `network.inputs`, from and into the neurons' LIVE or REPLAY `state`."""
    count = len(scores)
    for layer in network.layers:
        x, u = layer.inputs[:count], layer.potentials[:count]
        if layer.convolution is None:
            p.linear(x, layer.synapses, False, u)
        else:
            convolve(x, layer.synapses, layer.convolution)
        if layer.shortcut is not None:
            p.add_shortcut(layer.shortcut, u)
        p.integrate_and_fire(layer, state, count)
        if layer.pooling is not None:
            p.pool(layer.pooling, layer.outputs[:count])
    p.linear(network.layers[-1].outputs[:count], network.readout, False, scores)
    if network.direct is not None:
        p.linear(network.inputs[:count], network.direct, True, scores)


@kernel
def convolve(x: ndarray, synapses: Synapses, convolution: Convolution) -> None:
    """A convolution is a dense layer on the patch of the input that each site sees."""
    if p.try_scatter(x, synapses, convolution):
        return
    sites = len(x) * len(convolution.windows)
    for first in range(0, sites, len(convolution.patches)):
        patches = convolution.patches[: sites - first]
        u = convolution.potentials[first : first + len(patches)]
        p.unfold(x, convolution.padding, convolution, first, patches)
        p.linear(patches, synapses, False, u)


@kernel
def infer(network: Network, frames: FrameArray, scores: ScoreArray, taught: TaughtArray) -> None:
    """Runs the stream's next frames, a batch at a time."""
    counters = network.counters[0]
    p.copy(p.count_nonzero(network.seen), taught)
    for start in range(0, len(frames), len(network.inputs)):
        count = min(len(network.inputs), len(frames) - start)
        x = network.inputs[:count]
        quantize_input(frames[start : start + count], network.offset, network.input_one, x)
        if network.history is not None:
            _write_ring(x, counters["clock"], network.history.frames)
        forward(network, LIVE, scores[start : start + count])
        counters["clock"] += count
        for each in network.spike_counts:
            p.count_spikes(each.values[:count], each.counts)


@elementwise
def quantize_input(frame: Value, offset: Value, one: Value) -> Value:
    return a.quantize_input(one, frame - offset)


@kernel
def _write_ring(x: ndarray, clock: int, ring: ndarray) -> None:
    while len(x):
        rows = ring[clock % len(ring) :][: len(x)]
        _quantize(x[: len(rows)], rows)
        x, clock = x[len(rows) :], clock + len(rows)


@kernel
def reset_state(network: Network, state: int) -> None:
    for layer in network.layers:
        p.copy(0, layer.membrane[state])
        p.copy(0, layer.last_spikes[state])
        if layer.synaptic is not None:
            p.copy(0, layer.synaptic.current[state])
