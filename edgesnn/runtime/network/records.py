"""The network as the kernels see it: views into the arena, and constants.

`edgesnn.model.Layer` has the equations. A batch is the frames that go through a layer at once.
A site is one place on a convolution's grid, and a tap is one place in its window.
"""

from __future__ import annotations

from typing import Annotated, NamedTuple

from numpy import ndarray

from edgesnn.runtime.engines.jit import Constant

LIVE, REPLAY = 0, 1  # neurons keep one state for the stream, and another for replays


class LookupTables(NamedTuple):
    """For a wide convolution of spikes: scratch for `compiled/tables.py`."""

    spike: Constant
    sums: Annotated[ndarray, "total[entries, tile]"]
    patterns: Annotated[ndarray, "uint32[tiles, some]"]  # a bit for each spike
    totals: Annotated[ndarray, "total[some, tile]"]


class Matrix(NamedTuple):
    """With scratch for multiplying by it."""

    values: Annotated[ndarray, "weight[rows, width]"]
    events: Annotated[ndarray, "uint16[rows]"]  # the rows whose input is not zero
    sums: Annotated[ndarray, "total[some, width]"]
    tables: LookupTables | None = None


class Synapses(NamedTuple):
    weights: Matrix  # [fan_in, channels]
    bias: Annotated[ndarray, "total[channels]"]
    weight_shift: int  # at int8, from the binary point of a product to that of the bias


class SynapticCurrent(NamedTuple):
    leak: Annotated[ndarray, "value[neurons]"]
    current: Annotated[ndarray, "value[states, neurons]"]


class Scatter(NamedTuple):
    """For a narrow convolution: for each input site, the (tap, site) pairs that see it.

    A short list is filled up with a site past the last.
    """

    receivers: Annotated[ndarray, "int32[input_sites, most, 2]"]


class Convolution(NamedTuple):
    windows: Annotated[ndarray, "int32[sites, taps]"]  # the input sites that each site sees
    input_sites: int
    input_channels: int
    padding: Annotated[ndarray, "spike[batch, input_channels]"]  # zeros
    patches: Annotated[ndarray, "spike[some, fan_in]"]  # scratch: what each site sees
    potentials: Annotated[ndarray, "value[batch * sites, channels]"]  # the layer's, by site
    scatter: Scatter | None


class Pooling(NamedTuple):
    windows: Annotated[ndarray, "int32[output_sites, taps]"]
    by_max: bool
    spikes: Annotated[ndarray, "spike[batch, neurons]"]
    sums: Annotated[ndarray, "total[channels]"]  # scratch


class Shortcut(NamedTuple):
    """The input of a residual block, which is added to its second layer's."""

    inputs: Annotated[ndarray, "spike[batch, inputs]"]
    input_channels: int
    sites: Annotated[ndarray, "int32[sites]"]  # of the input, for each site of the layer


class SpikeCounts(NamedTuple):
    """Of the stream's frames, without replays."""

    values: Annotated[ndarray, "spike[batch, width]"]
    counts: Annotated[ndarray, "int64[width]"]  # how often each was not zero


class Layer(NamedTuple):
    inputs: Annotated[ndarray, "spike[batch, inputs]"]  # x[t]
    synapses: Synapses
    leak: Annotated[ndarray, "value[neurons]"]
    threshold: Annotated[ndarray, "value[neurons]"]
    drop: Annotated[ndarray, "value[neurons]"]  # what a subtractive reset takes off
    resets_to_zero: bool
    membrane: Annotated[ndarray, "value[states, neurons]"]  # v[t], after the reset
    last_spikes: Annotated[ndarray, "spike[states, neurons]"]
    potentials: Annotated[ndarray, "value[batch, neurons]"]  # u[t], before the reset
    spikes: Annotated[ndarray, "spike[1 + batch, neurons]"]  # o[t], from the frame before
    outputs: Annotated[ndarray, "spike[batch, outputs]"]  # o[t], after any pooling
    recurrent: Matrix | None  # the last rows of the weights
    synaptic: SynapticCurrent | None
    convolution: Convolution | None
    pooling: Pooling | None
    shortcut: Shortcut | None


class History(NamedTuple):
    """The stream's latest frames, from which the replay buffer takes its examples."""

    frames: Annotated[ndarray, "int8[history, width]"]  # a ring, on the counters' clock


class Network(NamedTuple):
    offset: Annotated[ndarray, "float32[width]"]  # the drift that is taken off each frame
    input_one: Constant
    inputs: Annotated[ndarray, "spike[batch, width]"]
    layers: tuple[Layer, ...]
    readout: Synapses
    direct: Synapses | None  # from the inputs to the scores
    counters: Annotated[ndarray, "counters[1]"]
    seen: Annotated[ndarray, "int32[groups]"]  # not zero for a class that has been taught
    history: History | None = None
    spike_counts: tuple[SpikeCounts, ...] = ()
