"""Learned state as a board holds it: counters, added names, and the plan's saved buffers."""

from __future__ import annotations

from typing import Any

import numpy as np

from edgesnn.budget import plan
from edgesnn.errors import EdgeSNNError
from edgesnn.model import Model
from edgesnn.runtime.state.learned_state import State
from edgesnn.wire.payloads import NAME_BYTES

_COUNTERS = ("pending_replays", "replayed", "random")


def layout(model: Model) -> np.dtype:
    """The state as one packed, little-endian record."""
    added = ("added", f"S{NAME_BYTES}", (model.outputs.spare,))
    head = [("counters", "i8", (len(_COUNTERS),)), ("classes", "u4"), ("padding", "u4"), added]
    buffers = [(each.name, each.dtype, each.shape) for each in plan(model).buffers if each.saved]
    return np.dtype([("head", head), *buffers]).newbyteorder("<")


def size(model: Model) -> int:
    return layout(model).itemsize


def offset(model: Model, name: str) -> int:
    fields: Any = layout(model).fields
    return fields[name][1]


def pack(model: Model, state: State) -> bytes:
    record: Any = np.zeros((), layout(model))
    head, added = record["head"], state.names[len(model.outputs.names) :]
    head["counters"] = [state.counters[name] for name in _COUNTERS]
    head["classes"], head["added"][: len(added)] = len(state.names), list(map(pack_name, added))
    for name in record.dtype.names[1:]:
        record[name] = state.tensors[name]
    return record.tobytes()


def unpack(model: Model, checksum: str, raw: bytes) -> State:
    """It does not validate the values. `Runtime.restore` does."""
    record: Any = np.frombuffer(raw, layout(model), count=1).reshape(())
    counters = dict(zip(_COUNTERS, record["head"]["counters"].tolist(), strict=True))
    tensors = {name: record[name] for name in record.dtype.names[1:]}
    return State(checksum, unpack_names(model, record["head"]), counters, tensors)


def unpack_names(model: Model, head: np.ndarray) -> tuple[str, ...]:
    outputs, classes = model.outputs, int(head["classes"])
    if not len(outputs.names) <= classes <= outputs.capacity:
        raise EdgeSNNError(f"The board's state has {classes} classes, an invalid count.")
    return (*outputs.names, *map(unpack_name, head["added"]))[:classes]


def pack_name(name: str) -> bytes:
    if len(name.encode()) > NAME_BYTES or "\0" in name:
        raise EdgeSNNError(
            f"On a board, a class name has at most {NAME_BYTES} bytes and no NUL, unlike {name!r}."
        )
    return name.encode().ljust(NAME_BYTES, b"\0")


def unpack_name(field: bytes) -> str:
    return field.partition(b"\0")[0].decode(errors="replace")
