"""What firmware needs besides the arena: the rest of its RAM, and its flash."""

from __future__ import annotations

import numpy as np

from edgesnn.model import FrontEnd, Layer, Matching, Model
from edgesnn.runtime.engines.number_formats import FORMATS
from edgesnn.runtime.memory.buffers import Buffer
from edgesnn.runtime.memory.plan import plan

Sizes = dict[str, tuple[int, int]]  # by role: bytes for inference alone, and with learning

_REQUEST, _REPLY, _OVERHEAD = 1024, 512, 8
_SAMPLES_HEAD = 5  # the sample type, and a run's count and label
# Of the C library on a Cortex-M, with a margin. The firmware's tests compare them with its images.
_STACK, _CODE = 768, 35 * 1024
_CONTEXT, _LAYER = 384, 100  # the records of the core, storage and the link; and one for each layer
_MATCHING_CODE, _MATCHING_RECORD = 8 * 1024, 96  # which only a model with prototypes has
_NOISE = 2 * 2048  # the table of the noise that is added to replays
_NAME = 32  # of a class that is added on the board
_RECORD_HEADER, _STATE_HEAD, _FLASH_UNIT = 64, 32, 32
_FLOAT = 4
_SCRATCH = {"pre", "post", "potentials", "spikes", "events", "sums", "errors"}


def core_buffers(model: Model) -> list[Buffer]:
    """The arrays of the C core's arena. The plan's records are structures of the core's own."""
    buffers = (*_extra_buffers(model), *plan(model, "int8").buffers)
    return [each for each in buffers if each.nbytes and not np.dtype(each.dtype).names]


def is_scratch(buffer: Buffer) -> bool:
    """Whether it is free between blocks of rehearsal, so that the front end can use its bytes."""
    is_temporary = buffer.role == "templates" or buffer.name.rpartition(".")[2] in _SCRATCH
    return is_temporary and not buffer.saved


def front_end_scratch(model: Model) -> int:
    """Bytes for a complex spectrum and four moments of each channel, and then for the frame."""
    front_end = model.front_end
    for_features = 2 * front_end.window + 4 * front_end.channels if front_end.analysis else 0
    return _FLOAT * max(for_features, front_end.width)


def message_bytes(model: Model) -> tuple[int, int]:
    """The buffers for a request and a reply: at least one labelled sample, and two decisions."""
    targets = _FLOAT * _targets(model)
    sample = max(_FLOAT * model.signal.channels, model.front_end.width) + targets
    return (
        max(_REQUEST, _OVERHEAD + _SAMPLES_HEAD + sample),
        max(_REPLY, _OVERHEAD + 2 * (2 + targets)),
    )


def link_bytes(model: Model) -> int:
    """The link's buffer, in whole floats: a sample, its targets, a request and a reply."""
    messages = -(-sum(message_bytes(model)) // _FLOAT)
    return _FLOAT * (model.signal.channels + _targets(model) + messages)


def ram_beside_arena(model: Model) -> Sizes:
    shared = list(filter(is_scratch, core_buffers(model)))
    missing = front_end_scratch(model) - sum(each.nbytes for each in shared)
    shared_by_learning = sum(each.nbytes for each in shared if each.learning)
    records, extra = _CONTEXT + _LAYER * len(model.network.layers), _extra_buffers(model)
    records += _MATCHING_RECORD * bool(model.matching)
    return {
        "front end scratch": (max(0, missing + shared_by_learning), max(0, missing)),
        "serial buffers": (link_bytes(model), link_bytes(model)),
        "bookkeeping": (
            records + sum(each.nbytes for each in extra if not each.learning),
            records + sum(each.nbytes for each in extra),
        ),
        "stack": (_STACK, _STACK),
    }


def program(model: Model, precision: str) -> Sizes:
    """The flash that is written once: the code, and the model as constants."""
    form, rehearsal = FORMATS[precision], model.rehearsal
    weight, value, total = (np.dtype(x).itemsize for x in (form.weight, form.value, form.total))
    parts = model.network.parts.values()
    weights = neurons = rule = 0
    for part in parts:
        fan_in, width = len(part.input_mean), len(part.bias)
        if isinstance(part, Layer):
            neurons += value * part.neurons * (2 + (part.current_leak is not None))
            rule += part.b_matrix.size
        else:
            width = model.outputs.capacity
        weights += (weight * fan_in + total) * width
        rule += (value + 2) * fan_in  # a centre, and a place in the order of the dithers
    code = _CODE + sum(len(name.encode()) + 5 for name in model.outputs.names)  # zero and pointer
    front_end = _front_end_constants(model.front_end)
    anchors = rehearsal.anchors.size + total * rehearsal.anchor_targets.size
    sizes = {
        "code": (code, code),
        "front end": (front_end, front_end),
        "weights": (weights, weights),
        "neurons": (neurons, neurons),
        "learning rule": (0, rule),
        "rehearsal": (0, anchors + _NOISE + 2 * value * rehearsal.jitter.size),
    }
    if matching := model.matching:
        priors = 0 if matching.log_shares is None else 4 * model.outputs.capacity
        prototypes = matching.projection.nbytes + matching.prototypes.nbytes + priors
        sizes |= {"code": (code + _MATCHING_CODE,) * 2, "prototypes": (prototypes, prototypes)}
    return sizes


def record_bytes(model: Model, precision: str) -> int:
    """What one slot of flash must hold: the learned state, under a header."""
    saved = sum(buffer.nbytes for buffer in plan(model, precision).buffers if buffer.saved)
    state = _STATE_HEAD + _NAME * model.outputs.spare + saved
    return _RECORD_HEADER + state + -state % _FLASH_UNIT


def _targets(model: Model) -> int:
    """The real values in a label."""
    return model.rehearsal.anchor_targets.shape[-1]


def _extra_buffers(model: Model) -> list[Buffer]:
    """What the C core has beyond the plan. In the raw state, the names come before the rest."""
    role, targets = "bookkeeping", (_targets(model),)
    channels, gap_bytes = (model.signal.channels,), -(-model.front_end.reach // 8)
    return [
        Buffer("added_names", role, (model.outputs.spare, _NAME), "uint8", True, saved=True),
        Buffer("timestamps", role, (model.rehearsal.history,), "uint32", learning=True),
        Buffer("largest_inputs", role, (2 * model.learning.block,), "int32", learning=True),
        Buffer("pending_targets", role, targets, "int32", learning=True),
        Buffer("gap_bits", role, (gap_bytes,), "uint8", learning=True),
        Buffer("at_last_frame", role, channels, "float32", learning=True),
        Buffer("constant_for", role, channels, "int32", learning=True),
        Buffer("values", role, targets, "float32"),
        *(_matching_scratch(model, model.matching) if model.matching else ()),
    ]


def _matching_scratch(model: Model, matching: Matching) -> list[Buffer]:
    role, classes = "templates", model.outputs.capacity
    return [
        Buffer("example", role, model.rehearsal.anchors.shape[2:], "int8"),
        Buffer("embedding", role, matching.prototypes.shape[2:], "int8"),
        Buffer("distances", role, (classes,), "int32"),
        Buffer("similarities", role, (classes,), "int32"),
        Buffer("combined", role, (classes,), "int64"),
        Buffer("probe_sums", role, (classes,), "int64", learning=True),
        Buffer("recalls", role, (classes, 3), "int16", learning=True),
        Buffer("contradicted", role, (classes,), "int8", learning=True),
    ]


def _front_end_constants(front_end: FrontEnd) -> int:
    floats = 2 * len(front_end.mean) + front_end.channels + front_end.width
    if front_end.projection is not None:
        floats += front_end.projection.size
    if analysis := front_end.analysis:  # a taper, the FFT's twiddle factors, and the bands
        bands = sum(2 + len(np.trim_zeros(band)) for band in analysis.bands.T)
        floats += 3 * analysis.window + bands + front_end.channels
    return _FLOAT * floats + front_end.channels  # and which channels can count as stuck
