"""Learned state as a board holds it: counters, added names, and the plan's saved buffers."""

from __future__ import annotations

import struct
from itertools import accumulate

import numpy as np

from edgesnn.budget import Buffer, plan
from edgesnn.errors import EdgeSNNError
from edgesnn.model import Model
from edgesnn.runtime.state.learned_state import State
from edgesnn.wire.payloads import NAME_BYTES

_COUNTERS = ("pending_replays", "replayed", "random")
_HEAD = struct.Struct("<3qI4x")  # the counters, and the number of classes


def head_size(model: Model) -> int:
    """The bytes before the buffers, which are enough for `unpack_names`."""
    return _HEAD.size + NAME_BYTES * model.outputs.spare


def size(model: Model) -> int:
    return head_size(model) + sum(buffer.nbytes for buffer in _saved_buffers(model))


def layout(model: Model) -> dict[str, tuple[int, Buffer]]:
    """Where each saved buffer starts."""
    saved = _saved_buffers(model)
    starts = accumulate((buffer.nbytes for buffer in saved), initial=head_size(model))
    return {buffer.name: (start, buffer) for start, buffer in zip(starts, saved, strict=False)}


def pack(model: Model, state: State) -> bytes:
    head = _HEAD.pack(*(state.counters[name] for name in _COUNTERS), len(state.names))
    added = b"".join(map(pack_name, state.names[len(model.outputs.names) :]))
    buffers = (
        state.tensors[buffer.name].astype(_wire_dtype(buffer)).tobytes()
        for buffer in _saved_buffers(model)
    )
    return b"".join([(head + added).ljust(head_size(model), b"\0"), *buffers])


def unpack(model: Model, checksum: str, raw: bytes) -> State:
    """It does not validate the values. `Runtime.restore` does."""
    tensors = {
        name: unpack_tensor(buffer, raw[start : start + buffer.nbytes])
        for name, (start, buffer) in layout(model).items()
    }
    counters = dict(zip(_COUNTERS, _HEAD.unpack_from(raw), strict=False))
    return State(checksum, unpack_names(model, raw), counters, tensors)


def unpack_tensor(buffer: Buffer, raw: bytes) -> np.ndarray:
    return np.frombuffer(raw, _wire_dtype(buffer)).reshape(buffer.shape)


def unpack_names(model: Model, raw: bytes) -> tuple[str, ...]:
    outputs, classes = model.outputs, _HEAD.unpack_from(raw)[-1]
    if not len(outputs.names) <= classes <= outputs.capacity:
        raise EdgeSNNError(f"The board's state has {classes} classes, an invalid count.")
    starts = range(_HEAD.size, head_size(model), NAME_BYTES)[: classes - len(outputs.names)]
    return (*outputs.names, *(unpack_name(raw[at : at + NAME_BYTES]) for at in starts))


def pack_name(name: str) -> bytes:
    if len(name.encode()) > NAME_BYTES or "\0" in name:
        raise EdgeSNNError(
            f"On a board, a class name has at most {NAME_BYTES} bytes and no NUL, unlike {name!r}."
        )
    return name.encode().ljust(NAME_BYTES, b"\0")


def unpack_name(field: bytes) -> str:
    return field.partition(b"\0")[0].decode(errors="replace")


def _saved_buffers(model: Model) -> list[Buffer]:
    return [buffer for buffer in plan(model).buffers if buffer.saved]


def _wire_dtype(buffer: Buffer) -> np.dtype:
    return np.dtype(buffer.dtype).newbyteorder("<")
