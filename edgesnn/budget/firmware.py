"""What firmware needs besides the arena: the rest of its RAM, and its flash."""

from __future__ import annotations

import numpy as np

from edgesnn.budget.plan import FORMATS, plan
from edgesnn.model import Layer, Model

Sizes = dict[str, tuple[int, int]]  # by role: bytes for inference alone, and with learning

_REQUEST, _REPLY, _REQUEST_FRAMING = 1024, 512, 13
_STACK, _BOOKKEEPING, _CODE = 1024, 400, 24 * 1024
_NAME = 32  # of a class that is added on the board
_RECORD_HEADER, _STATE_HEAD, _FLASH_UNIT = 64, 32, 32
_FLOAT = 4


def ram_beside_arena(model: Model) -> Sizes:
    front_end = model.front_end
    scratch = _FLOAT * (front_end.window + len(front_end.mean))
    serial = max(_REQUEST, _FLOAT * model.signal.channels + _REQUEST_FRAMING) + _REPLY
    return {
        "front end scratch": (scratch, scratch),
        "serial buffers": (serial, serial),
        "bookkeeping": (_BOOKKEEPING, _BOOKKEEPING + _NAME * model.outputs.spare),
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
            neurons += value * width * (2 + (part.current_leak is not None))
            rule += part.b_matrix.size
        else:
            width = model.outputs.slots
        weights += (weight * fan_in + total) * width
        rule += value * fan_in
    front_end = _array_bytes(model.front_end) + _array_bytes(model.front_end.analysis)
    anchors = rehearsal.anchors.size + total * rehearsal.anchor_targets.size
    return {
        "code": (_CODE, _CODE),
        "front end": (front_end, front_end),
        "weights": (weights, weights),
        "neurons": (neurons, neurons),
        "learning rule": (0, rule),
        "rehearsal": (0, anchors + value * rehearsal.jitter.size),
    }


def record_bytes(model: Model, precision: str) -> int:
    """What one slot of flash must hold: the learned state, under a header."""
    saved = sum(buffer.nbytes for buffer in plan(model, precision).buffers if buffer.saved)
    state = _STATE_HEAD + _NAME * model.outputs.spare + saved
    return _RECORD_HEADER + state + -state % _FLASH_UNIT


def _array_bytes(holder: object) -> int:
    fields = vars(holder).values() if holder else ()
    return sum(field.nbytes for field in fields if isinstance(field, np.ndarray))
