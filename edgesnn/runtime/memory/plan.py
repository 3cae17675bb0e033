"""Lays out every buffer that a model needs, from the model alone."""

from __future__ import annotations

from collections.abc import Iterator

from edgesnn.frontend import Framer
from edgesnn.model import Layer, Matching, Model, Readout
from edgesnn.runtime.engines.number_formats import FORMATS, NumberFormat
from edgesnn.runtime.heads import head_for
from edgesnn.runtime.learning.losses import Loss
from edgesnn.runtime.memory.buffers import COUNTERS, SEGMENT, Buffer, Plan
from edgesnn.runtime.memory.scratch import batch_size, scratch

STATES = 2  # of each neuron: one for the live stream, and one for replays


def plan(model: Model, precision: str | None = None, block: int | None = None) -> Plan:
    """`precision` and `block` are by default the model's own."""
    form, block = FORMATS[precision or model.precision], block or model.learning.block
    head, batch = head_for(model), batch_size(model, form, block)
    shapes = Framer.buffer_shapes(model.signal, model.front_end.analysis)
    buffers = [Buffer(name, "front end", shape, "float32") for name, shape in shapes.items()]
    frozen = [f"layers.{index}" for index in model.learning.frozen_layers]
    for name, part in model.network.parts.items():
        buffers += _synapses(model, form, name, part, block * (name not in frozen))
        if isinstance(part, Layer):
            buffers += _neurons(part, form, name, batch, block)
    buffers += scratch(model, form, batch, block)
    buffers += _stream(model, form, batch)
    buffers += head.buffers(form)
    buffers += _replay_buffer(model, form, head.loss)
    if model.matching:
        buffers += _templates(model, model.matching)
    return Plan(tuple(buffers), form.alignment)


def _synapses(
    model: Model, form: NumberFormat, name: str, part: Layer | Readout, block: int
) -> Iterator[Buffer]:
    """A block's update is kept as outer products, two a frame for TESS, never as a weight matrix.

    A `block` of 0 stands for a frozen layer.
    """
    outputs, fan_in = model.outputs.capacity, len(part.input_mean)
    if isinstance(part, Layer):
        width, pre = part.channels, part.inputs + part.extra_inputs + 1
        traces = {"pre": (2 * block, pre), "post": (2 * block, part.neurons)}
        lengths = {"pre_trace": pre, "post_trace": part.neurons}
        shapes = traces | {field: (length if block else 0,) for field, length in lengths.items()}
    else:
        width, shapes = outputs, {"pre": (block, fan_in + 1), "post": (block, outputs)}
    if block:  # as for inference alone, other weights are read where the bundle has them
        yield Buffer(f"{name}.weights", "weights", (fan_in, width), form.weight, True, True)
        yield Buffer(f"{name}.bias", "weights", (width,), form.total, True, True)
    for field, shape in shapes.items():
        yield Buffer(f"{name}.{field}", "traces", shape, form.value, learning=True)
    yield Buffer(f"{name}.mean_scores", "traces", (outputs,), form.total, learning=True)


def _neurons(
    layer: Layer, form: NumberFormat, name: str, batch: int, block: int
) -> Iterator[Buffer]:
    currents = 0 if layer.current_leak is None else layer.neurons
    for field, shape, dtype in (
        ("membrane", (STATES, layer.neurons), form.value),
        ("current", (STATES, currents), form.value),
        ("last_spikes", (STATES, layer.neurons), form.spike),
        ("potentials", (batch, layer.neurons), form.value),
        ("spikes", (batch + 1, layer.neurons), form.spike),
    ):
        yield Buffer(f"{name}.{field}", "neurons", shape, dtype)
    if layer.outputs < layer.neurons:
        yield Buffer(f"{name}.outputs", "neurons", (batch, layer.outputs), form.spike)
    if layer.b_width < layer.neurons:
        shape = (block, layer.b_width)
        yield Buffer(f"{name}.b_inputs", "traces", shape, form.spike, learning=True)


def _stream(model: Model, form: NumberFormat, batch: int) -> Iterator[Buffer]:
    width, outputs = model.front_end.width, model.outputs.capacity
    levels = width if model.front_end.encoder.kind == "delta" else 0
    yield Buffer("counters", "neurons", (1,), COUNTERS)
    yield Buffer("frames", "neurons", (batch, width), form.spike)
    yield Buffer("levels", "front end", (levels,), "float32")
    yield Buffer("offset", "drift", (width,), "float32", saved=True)
    for name, size in (("base", width), ("total", width), ("votes", outputs), ("progress", 2)):
        yield Buffer(f"drift.{name}", "drift", (size,), "float32", learning=True, saved=True)


def _replay_buffer(model: Model, form: NumberFormat, loss: Loss) -> Iterator[Buffer]:
    settings, width, groups = model.rehearsal, model.front_end.width, loss.groups
    recent = 0 if loss.targets else min(settings.history, groups * settings.slots)
    for name, shape, dtype, saved in (
        ("examples", (groups, settings.slots, settings.rows, width), "int8", True),
        ("example_targets", (groups, settings.slots, loss.targets), form.total, True),
        ("filled", (groups,), "int32", True),
        ("seen", (groups,), "int32", True),
        ("history", (settings.history, width), "int8", False),
        ("recent_examples", (recent, 2), "uint32", False),
        ("segments", (2,), SEGMENT, False),
        ("segment_targets", (loss.targets,), form.total, False),
        ("replay_targets", (model.learning.block, model.outputs.capacity), form.total, False),
        ("replay_noise", (width,), form.value, False),
    ):
        is_matched = name == "history" and model.matching and not model.continuous
        yield Buffer(name, "rehearsal", shape, dtype, learning=not is_matched, saved=saved)


def _templates(model: Model, matching: Matching) -> Iterator[Buffer]:
    classes, embedding = model.outputs.capacity, matching.prototypes.shape[2:]
    tracked = classes * (matching.log_shares is None)
    for name, shape, dtype in (
        ("templates", (classes, 3, *embedding), "int8"),
        ("template_sizes", (classes, 3), "int32"),  # how many examples each was made from
        ("template_gains", (classes, 3), "int32"),  # in score, over the class's prototypes
        ("lesson.fresh", (classes, model.rehearsal.slots), "int8"),
        ("lesson.stale", (classes,), "int8"),
        ("lesson.findings", (classes, 4), "int32"),
        ("lesson.progress", (3,), "int32"),
        ("drift.sums", (tracked, *embedding), "int32"),
        ("drift.weights", (tracked,), "int32"),
    ):
        yield Buffer(name, "templates", shape, dtype, learning=True, saved=True)
