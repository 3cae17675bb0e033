"""Learned state: taken from an arena, put back into one, and stored in a file.

The file has a JSON header, then raw tensors, then a checksum of both.
"""

from __future__ import annotations

import json
import struct
import zlib
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from edgesnn.errors import EdgeSNNError
from edgesnn.model import Model
from edgesnn.model.checks import MAX_ARENA_BYTES, PARSING_ERRORS, require_version
from edgesnn.runtime.memory.arena import Arena

MAGIC, VERSION = b"edgesnnS", 1
_PREFIX = struct.Struct("<8sII")  # magic, version, the header's length
_CRC = struct.Struct("<I")
_COUNTER_LIMITS = {"pending_replays": 2**31, "replayed": 2**62, "random": 2**32}
_STORED_NAMES = {"seen": "offered", "pending_replays": "due"}  # as format version 1 has them
_OWN_NAMES = {stored: own for own, stored in _STORED_NAMES.items()}


@dataclass(frozen=True)
class State:
    bundle: str  # the checksum of the bundle that it was learned on
    names: tuple[str, ...]  # of the outputs, with the classes that were added
    counters: dict[str, int]
    tensors: dict[str, np.ndarray]

    def to_bytes(self) -> bytes:
        layout = [
            [_STORED_NAMES.get(name, name), x.dtype.str, x.shape]
            for name, x in self.tensors.items()
        ]
        counters = {_STORED_NAMES.get(name, name): n for name, n in self.counters.items()}
        fields = {"bundle": self.bundle, "names": self.names, "counters": counters}
        header = json.dumps({**fields, "tensors": layout}).encode()
        data = (tensor.tobytes() for tensor in self.tensors.values())
        body = b"".join([_PREFIX.pack(MAGIC, VERSION, len(header)), header, *data])
        return body + _CRC.pack(zlib.crc32(body))


def capture(arena: Arena, checksum: str, names: tuple[str, ...]) -> State:
    counters = {name: int(arena["counters"][0][name]) for name in _COUNTER_LIMITS}
    tensors = {name: view.copy() for name, view in arena.saved.items()}
    return State(checksum, names, counters, tensors)


def restore(arena: Arena, checksum: str, state: State, source: Path) -> None:
    """Changes nothing unless all of the state fits."""
    if state.bundle != checksum:
        raise EdgeSNNError(
            f"{source}: this state was learned on another bundle. Use that one (an export that "
            f"replaces MODEL keeps it as .MODEL.earlier/{state.bundle[:12]}), or name a new state "
            "file with --state."
        )
    if problem := _first_problem(arena, state):
        raise damaged(source, problem)
    for name, view in arena.saved.items():
        view[...] = state.tensors[name]
    arena["recent_examples"].fill(0)
    for name in _COUNTER_LIMITS:
        arena["counters"][name] = state.counters[name]


def tensor_limits(model: Model) -> dict[str, int]:
    """The int32 tensors that must lie from 0 to a highest value, here and on a board."""
    limits = {"filled": model.rehearsal.slots}
    if model.matching:
        limits |= {
            "template_sizes": model.rehearsal.slots,
            "template_gains": 2**16 - 1,  # above the similarity of any distance
            "lesson.findings": 2**30,
            "lesson.progress": 2**30,
        }
        if model.matching.log_shares is None:
            limits["drift.weights"] = 2**24
    return limits


def _first_problem(arena: Arena, state: State) -> str | None:
    outputs, settings = arena.model.outputs, arena.model.rehearsal
    for name, view in arena.saved.items():
        tensor = state.tensors.get(name)
        if tensor is None or (tensor.shape, tensor.dtype) != (view.shape, view.dtype):
            return f"{name} is missing or misshapen"
        if name != "example_targets" and not np.isfinite(tensor).all():
            return f"{name} is not finite"
    if state.names[: len(outputs.names)] != outputs.names or len(state.names) > outputs.capacity:
        return "its classes are not the bundle's"
    if len(set(state.names)) < len(state.names):
        return "two of its classes have one name"
    for name, highest in tensor_limits(arena.model).items():
        if not 0 <= state.tensors[name].min() <= state.tensors[name].max() <= highest:
            is_count = name == "filled"
            return (
                "it counts more examples than it holds" if is_count else f"{name} is out of range"
            )
    limits = _COUNTER_LIMITS | {"pending_replays": settings.replays + 1}
    if not all(0 <= state.counters.get(name, -1) < limit for name, limit in limits.items()):
        return "a counter is out of range"
    return None


def require_state_file(path: Path) -> None:
    """Looks only at its start, so that a wrong file is neither read whole nor replaced."""
    if path.is_dir():
        raise EdgeSNNError(f"{path}: a folder, not a state file. Name another with --state.")
    with path.open("rb") as file:
        prefix = file.read(_PREFIX.size)
    if len(prefix) < _PREFIX.size or not prefix.startswith(MAGIC):
        raise EdgeSNNError(f"{path}: not an edgesnn state file. Name another with --state.")


def starts_blank(path: Path) -> bool:
    """Whether a file starts as a lost or an erased sector does."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(_PREFIX.size) in (bytes(_PREFIX.size), b"\xff" * _PREFIX.size)


def read_state(path: Path) -> State:
    if starts_blank(path):
        raise damaged(path, "its start is blank, or it is not an edgesnn state file")
    require_state_file(path)
    if path.stat().st_size > MAX_ARENA_BYTES:
        raise damaged(path, "it is over 2 GiB")
    content = path.read_bytes()
    _, version, header_length = _PREFIX.unpack_from(content)
    body = memoryview(content)[: -_CRC.size]
    if _CRC.pack(zlib.crc32(body)) != content[-_CRC.size :]:
        raise damaged(path, "it does not match its checksum")
    require_version(path, "state", version, VERSION)
    try:
        return _parse(body[_PREFIX.size :], header_length)
    except PARSING_ERRORS as error:
        raise damaged(path, error) from error


def _parse(body: memoryview, start: int) -> State:
    header = json.loads(bytes(body[:start]))
    tensors = {}
    for stored, dtype, shape in header["tensors"]:
        if dtype not in ("|i1", "<i2", "<i4", "<f4"):
            raise ValueError(f"{dtype!r} is not a number type of a state")
        name = _OWN_NAMES.get(stored, stored)
        tensors[name] = np.ndarray(shape, dtype, body, start)
        start += tensors[name].nbytes
    counters = {
        _OWN_NAMES.get(name, name): int(value) for name, value in header["counters"].items()
    }
    return State(str(header["bundle"]), tuple(map(str, header["names"])), counters, tensors)


def damaged(path: Path, cause: object) -> EdgeSNNError:
    return EdgeSNNError(
        f"{path}: the state is damaged ({cause}). `edgesnn reset --undo` goes back to the one "
        "before, and `edgesnn reset` to the pretrained model."
    )
