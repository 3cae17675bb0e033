"""What firmware needs besides the arena: the rest of its RAM, and its flash."""

from __future__ import annotations

import numpy as np

from edgesnn.budget.buffers import FORMATS, Buffer
from edgesnn.budget.plan import plan
from edgesnn.model import FrontEnd, Layer, Model

Sizes = dict[str, tuple[int, int]]  # by role: bytes for inference alone, and with learning

_REQUEST, _REPLY, _OVERHEAD = 1024, 512, 8
_SAMPLES_HEAD = 5  # the sample type, and a run's count and label
# Of the C core on a Cortex-M, with a margin. The firmware's tests compare them with its images.
_STACK, _BOOKKEEPING, _CODE = 704, 192, 32 * 1024
_STAMP = 4  # for each frame of the history, which late labels are matched with
_NOISE = 2 * 2048  # the table that replays are shaken with
_NAME = 32  # of a class that is added on the board
_RECORD_HEADER, _STATE_HEAD, _FLASH_UNIT = 64, 32, 32
_FLOAT = 4
_SCRATCH = {"pre", "post", "potentials", "spikes", "events", "sums", "errors"}


def is_scratch(buffer: Buffer) -> bool:
    """Whether it is free between blocks of rehearsal, so that the front end can borrow it."""
    return buffer.name.rpartition(".")[2] in _SCRATCH


def front_end_scratch(model: Model) -> int:
    """Bytes for a complex spectrum and four moments of each channel, and then for the frame."""
    front_end = model.front_end
    measuring = 2 * front_end.window + 4 * front_end.channels if front_end.analysis else 0
    return _FLOAT * max(measuring, front_end.width)


def message_bytes(model: Model) -> tuple[int, int]:
    """The buffers for a request and a reply: at least one labelled sample, and two decisions."""
    targets = _target_bytes(model)
    sample = max(_FLOAT * model.signal.channels, model.front_end.width) + targets
    return (
        max(_REQUEST, _OVERHEAD + _SAMPLES_HEAD + sample),
        max(_REPLY, _OVERHEAD + 2 * (2 + targets)),
    )


def ram_beside_arena(model: Model) -> Sizes:
    lent = [buffer for buffer in plan(model, "int8").buffers if is_scratch(buffer)]
    lacking = front_end_scratch(model) - sum(buffer.nbytes for buffer in lent)
    lent_by_learning = sum(buffer.nbytes for buffer in lent if buffer.learning)
    serial, targets = sum(message_bytes(model)), _target_bytes(model)
    names_and_stamps = _NAME * max(model.outputs.spare, 1) + _STAMP * model.rehearsal.history
    stack = _STACK + _FLOAT * model.signal.channels + 3 * targets
    return {
        "front end scratch": (max(0, lacking + lent_by_learning), max(0, lacking)),
        "serial buffers": (serial, serial),
        "bookkeeping": (_BOOKKEEPING, _BOOKKEEPING + names_and_stamps + targets),
        "stack": (stack, stack),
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
        rule += value * fan_in
    front_end = _front_end_constants(model.front_end)
    anchors = rehearsal.anchors.size + total * rehearsal.anchor_targets.size
    return {
        "code": (_CODE, _CODE),
        "front end": (front_end, front_end),
        "weights": (weights, weights),
        "neurons": (neurons, neurons),
        "learning rule": (0, rule),
        "rehearsal": (0, anchors + _NOISE + 2 * value * rehearsal.jitter.size),
    }


def record_bytes(model: Model, precision: str) -> int:
    """What one slot of flash must hold: the learned state, under a header."""
    saved = sum(buffer.nbytes for buffer in plan(model, precision).buffers if buffer.saved)
    state = _STATE_HEAD + _NAME * model.outputs.spare + saved
    return _RECORD_HEADER + state + -state % _FLASH_UNIT


def _target_bytes(model: Model) -> int:
    return _FLOAT * model.outputs.capacity * model.outputs.regression


def _front_end_constants(front_end: FrontEnd) -> int:
    floats = 2 * len(front_end.mean) + front_end.channels
    if front_end.projection is not None:
        floats += front_end.projection.size
    if analysis := front_end.analysis:  # a taper, the transform's complex turns, and the bands
        bands = sum(2 + len(np.trim_zeros(band)) for band in analysis.bands.T)
        floats += 3 * analysis.window + bands + front_end.channels
    return _FLOAT * floats
