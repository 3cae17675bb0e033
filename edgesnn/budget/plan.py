"""Lays out every buffer that a model needs, from the model alone."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from edgesnn.frontend import Framer
from edgesnn.model import Layer, Model, Network, Readout

LANES = 2  # neuron state is kept apart for the live stream and for replays
_SPAN_NEURONS = 2**15  # a span of more would leave the processor's cache
_PATCH_VALUES, _LEAST_PATCHES = 2**16, 192  # what a convolution unfolds at once
_NARROW_CHANNELS, _SCATTERED_INPUTS = 64, 1024
TILE = 32  # rows and columns of the weights that are tabulated at once


@dataclass(frozen=True)
class Format:
    """The number type of each kind of value."""

    weight: str
    spike: str
    value: str  # membranes and traces
    total: str  # biases and sums
    long_total: str  # the sum of a whole recording's scores
    least_span: int  # frames that inference handles at once
    summed_values: int  # of a product, which are worked on at once
    updated_sites: int  # of a convolution, whose changes are summed at once
    alignment: int


FORMATS = {
    # A long span spreads NumPy's cost of a call; 64 bytes is a cache line.
    "float32": Format(
        *("float32", "float32", "float32", "float32", "float64"),
        least_span=32,
        summed_values=2**15,
        updated_sites=512,
        alignment=64,
    ),
    # More sites would leave each less of the range of an update's sum.
    "int8": Format(
        *("int8", "int8", "int16", "int32", "int64"),
        least_span=1,
        summed_values=0,
        updated_sites=64,
        alignment=4,
    ),
}

TALLY = np.dtype(
    [
        ("clock", "i8"),  # frames since the start of the stream
        ("recording_start", "i8"),  # on that clock
        ("due", "i8"),  # replays still to be made
        ("replayed", "i8"),
        ("random", "i8"),  # the generator's state
    ]
)
RUN = np.dtype(  # of frames with one label
    [
        ("label", "i8"),  # -1 while there is no run
        ("first", "i8"),
        ("last", "i8"),
        ("earliest", "i8"),  # the first frame that no earlier run or recording covers
    ]
)


@dataclass(frozen=True)
class Buffer:
    name: str
    role: str
    shape: tuple[int, ...]
    dtype: np.dtype | str
    learning: bool = False  # inference alone does not need it
    saved: bool = False  # part of the learned state

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * np.dtype(self.dtype).itemsize


@dataclass(frozen=True)
class Plan:
    buffers: tuple[Buffer, ...]
    alignment: int

    def padded(self, buffer: Buffer) -> int:
        return -(-buffer.nbytes // self.alignment) * self.alignment

    @property
    def nbytes(self) -> int:
        return sum(map(self.padded, self.buffers))

    def by_role(self) -> dict[str, tuple[int, int]]:
        """Bytes for inference alone, and with learning."""
        roles: dict[str, tuple[int, int]] = {}
        for buffer in self.buffers:
            inferring, learning = roles.get(buffer.role, (0, 0))
            size = self.padded(buffer)
            roles[buffer.role] = (inferring + (0 if buffer.learning else size), learning + size)
        return roles


def plan(model: Model, precision: str | None = None, block: int | None = None) -> Plan:
    """`precision` and `block` are by default the model's own."""
    form, block = FORMATS[precision or model.precision], block or model.learning.block
    cached = max(_SPAN_NEURONS // max(model.network.widths[1:]), model.front_end.encoder.steps)
    span = max(min(form.least_span, cached), block)
    shapes = Framer.buffer_shapes(model.signal, model.front_end.analysis)
    buffers = [Buffer(name, "front end", shape, "float32") for name, shape in shapes.items()]
    frozen = [f"layers.{index}" for index in model.learning.frozen_layers]
    for owner, part in model.network.parts.items():
        buffers += _synapses(model, form, owner, part, block * (owner not in frozen))
        if isinstance(part, Layer):
            buffers += _neurons(part, form, owner, span, block)
    buffers += _scratch(model, form, span, block)
    buffers += _stream(model, form)
    buffers += _rehearsal(model, form)
    return Plan(tuple(buffers), form.alignment)


def is_narrow(layer: Layer) -> bool:
    """Such a convolution is quicker from each input's side than from each site's."""
    return layer.convolution is not None and layer.channels <= _NARROW_CHANNELS


def tabulated(network: Network) -> list[Layer]:
    """The wide convolutions that take plain spikes, and whose weights come in whole tiles."""
    return [
        layer
        for before, layer in pairwise(network.layers)
        if layer.convolution and not is_narrow(layer)
        if before.outputs == before.neurons or before.geometry.pooling == "max"
        if layer.fan_in % TILE == layer.channels % TILE == 0
    ]


def patches_at_once(layer: Layer, form: Format, span: int, block: int) -> tuple[int, int]:
    """How many sites a convolution unfolds at a time: to infer, and to learn."""
    if layer.convolution is None:
        return 0, 0
    most, sites = max(_PATCH_VALUES // layer.fan_in, _LEAST_PATCHES), layer.convolution.sites
    return min(most, span * sites), min(most, 2 * block * sites, form.updated_sites)


def _synapses(
    model: Model, form: Format, owner: str, part: Layer | Readout, block: int
) -> Iterator[Buffer]:
    """A block's update waits as outer products, two a frame for TESS, never as a weight matrix.

    A `block` of 0 stands for a frozen layer.
    """
    outputs, fan_in = model.outputs.slots, len(part.input_mean)
    if isinstance(part, Layer):
        width, pre = part.channels, part.inputs + part.edge + 1
        traces = {"pre": (2 * block, pre), "post": (2 * block, part.neurons)}
        lengths = {"pre_trace": pre, "post_trace": part.neurons}
        shapes = traces | {name: (length if block else 0,) for name, length in lengths.items()}
    else:
        width, shapes = outputs, {"pre": (block, fan_in + 1), "post": (block, outputs)}
    if block:  # as for inference alone, other weights are read where the bundle has them
        yield Buffer(f"{owner}.weights", "weights", (fan_in, width), form.weight, True, True)
        yield Buffer(f"{owner}.bias", "weights", (width,), form.total, True, True)
    for name, shape in shapes.items():
        yield Buffer(f"{owner}.{name}", "traces", shape, form.value, learning=True)
    yield Buffer(f"{owner}.mean_scores", "traces", (outputs,), form.total, learning=True)


def _neurons(layer: Layer, form: Format, owner: str, span: int, block: int) -> Iterator[Buffer]:
    currents = 0 if layer.current_leak is None else layer.neurons
    for name, shape, dtype in (
        ("membrane", (LANES, layer.neurons), form.value),
        ("current", (LANES, currents), form.value),
        ("last_spikes", (LANES, layer.neurons), form.spike),
        ("potentials", (span, layer.neurons), form.value),
        ("spikes", (span + 1, layer.neurons), form.spike),
    ):
        yield Buffer(f"{owner}.{name}", "neurons", shape, dtype)
    if layer.outputs < layer.neurons:
        yield Buffer(f"{owner}.outputs", "neurons", (span, layer.outputs), form.spike)
    if layer.b_width < layer.neurons:
        shape = (block, layer.b_width)
        yield Buffer(f"{owner}.b_inputs", "traces", shape, form.spike, learning=True)


def _scratch(model: Model, form: Format, span: int, block: int) -> Iterator[Buffer]:
    """What the layers share, as they run one at a time."""
    layers, outputs = model.network.layers, model.outputs.slots
    events, sums, patches, pre_patches = max(2 * block, outputs), outputs, 0, 0
    for layer in layers:
        inferred, learned = patches_at_once(layer, form, span, block)
        at_once = min(max(span, inferred) * layer.channels, form.summed_values)
        events = max(events, learned, layer.fan_in, layer.b_width)
        sums = max(sums, at_once, _LEAST_PATCHES * layer.channels * bool(inferred), layer.b_width)
        if is_narrow(layer):
            events, sums = max(events, _SCATTERED_INPUTS), max(sums, layer.neurons + layer.channels)
        patches = max(patches, inferred * layer.fan_in)
        pre_patches = max(pre_patches, learned * (layer.fan_in + 1))
    yield Buffer("tally", "neurons", (1,), TALLY)
    yield Buffer("frames", "neurons", (span, model.front_end.width), form.spike)
    yield Buffer("events", "neurons", (max(events, model.network.readout.inputs),), "uint16")
    yield Buffer("sums", "neurons", (sums,), form.total)
    tiles = max((layer.fan_in // TILE for layer in tabulated(model.network)), default=0)
    rows = _LEAST_PATCHES if tiles else 0
    yield Buffer("tables.sums", "neurons", (4 * TILE if tiles else 0, TILE), form.total)
    yield Buffer("tables.patterns", "neurons", (tiles, rows), "uint32")
    yield Buffer("tables.totals", "neurons", (rows, TILE), form.total)
    yield Buffer("patches", "neurons", (patches,), form.spike)
    yield Buffer("pre_patches", "traces", (pre_patches,), form.value, learning=True)
    yield Buffer("errors", "traces", (block, outputs), form.total, learning=True)


def _stream(model: Model, form: Format) -> Iterator[Buffer]:
    width, outputs = model.front_end.width, model.outputs.slots
    levels = width if model.front_end.encoder.kind == "delta" else 0
    yield Buffer("levels", "front end", (levels,), "float32")
    if model.continuous:
        yield Buffer("evidence", "decisions", (outputs,), form.total)
    else:
        yield Buffer("total", "decisions", (outputs,), form.long_total)
        yield Buffer("recent", "decisions", (model.decoding.typical_frames, outputs), form.total)
    yield Buffer("offset", "drift", (width,), "float32", saved=True)
    for name, size in (("base", width), ("total", width), ("votes", outputs), ("progress", 2)):
        yield Buffer(f"drift.{name}", "drift", (size,), "float32", learning=True, saved=True)


def _rehearsal(model: Model, form: Format) -> Iterator[Buffer]:
    settings, width, outputs = model.rehearsal, model.front_end.width, model.outputs.slots
    groups, targets = (1, outputs) if model.outputs.regression else (outputs, 0)
    for name, shape, dtype, saved in (
        ("examples", (groups, settings.slots, settings.rows, width), "int8", True),
        ("example_targets", (groups, settings.slots, targets), form.total, True),
        ("filled", (groups,), "int32", True),
        ("offered", (groups,), "int32", True),
        ("history", (settings.history, width), "int8", False),
        ("runs", (2,), RUN, False),
        ("run_target", (targets,), form.total, False),
        ("replay_targets", (model.learning.block, outputs), form.total, False),
        ("replay_shift", (width,), form.value, False),
    ):
        yield Buffer(name, "rehearsal", shape, dtype, learning=True, saved=saved)
