"""Lays out every buffer that a model needs, from the model alone."""

from __future__ import annotations

from collections.abc import Iterator

from edgesnn.budget.buffers import COUNTERS, FORMATS, RUN, Buffer, Format, Plan
from edgesnn.budget.scratch import scratch, span_of
from edgesnn.frontend import Framer
from edgesnn.model import Layer, Model, Readout

LANES = 2  # neuron state is kept apart for the live stream and for replays


def plan(model: Model, precision: str | None = None, block: int | None = None) -> Plan:
    """`precision` and `block` are by default the model's own."""
    form, block = FORMATS[precision or model.precision], block or model.learning.block
    span = span_of(model, form, block)
    shapes = Framer.buffer_shapes(model.signal, model.front_end.analysis)
    buffers = [Buffer(name, "front end", shape, "float32") for name, shape in shapes.items()]
    frozen = [f"layers.{index}" for index in model.learning.frozen_layers]
    for owner, part in model.network.parts.items():
        buffers += _synapses(model, form, owner, part, block * (owner not in frozen))
        if isinstance(part, Layer):
            buffers += _neurons(part, form, owner, span, block)
    buffers += scratch(model, form, span, block)
    buffers += _stream(model, form, span)
    buffers += _rehearsal(model, form)
    return Plan(tuple(buffers), form.alignment)


def _synapses(
    model: Model, form: Format, owner: str, part: Layer | Readout, block: int
) -> Iterator[Buffer]:
    """A block's update waits as outer products, two a frame for TESS, never as a weight matrix.

    A `block` of 0 stands for a frozen layer.
    """
    outputs, fan_in = model.outputs.capacity, len(part.input_mean)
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


def _stream(model: Model, form: Format, span: int) -> Iterator[Buffer]:
    width, outputs = model.front_end.width, model.outputs.capacity
    levels = width if model.front_end.encoder.kind == "delta" else 0
    yield Buffer("counters", "neurons", (1,), COUNTERS)
    yield Buffer("frames", "neurons", (span, width), form.spike)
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
    settings, width, outputs = model.rehearsal, model.front_end.width, model.outputs.capacity
    groups, targets = (1, outputs) if model.outputs.regression else (outputs, 0)
    recent = 0 if targets else min(settings.history, groups * settings.slots)
    for name, shape, dtype, saved in (
        ("examples", (groups, settings.slots, settings.rows, width), "int8", True),
        ("example_targets", (groups, settings.slots, targets), form.total, True),
        ("filled", (groups,), "int32", True),
        ("seen", (groups,), "int32", True),
        ("history", (settings.history, width), "int8", False),
        ("recent_examples", (recent, 2), "uint32", False),
        ("runs", (2,), RUN, False),
        ("run_target", (targets,), form.total, False),
        ("replay_targets", (model.learning.block, outputs), form.total, False),
        ("replay_noise", (width,), form.value, False),
    ):
        yield Buffer(name, "rehearsal", shape, dtype, learning=True, saved=saved)
