"""Learned state as bytes: a JSON header, then raw tensors, then a checksum of both."""

from __future__ import annotations

import json
import struct
import zlib
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from edgesnn.errors import EdgeSNNError
from edgesnn.model.checks import MAX_ARENA_BYTES, require_version

MAGIC, VERSION = b"edgesnnS", 1
_PREFIX = struct.Struct("<8sII")  # magic, version, the header's length
_CRC = struct.Struct("<I")
_STORED_NAMES = {"seen": "offered", "pending_replays": "due"}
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


def require_state_file(path: Path) -> None:
    """Looks only at its start, so that a wrong file is neither read whole nor replaced."""
    if path.is_dir():
        raise EdgeSNNError(f"{path}: a folder, not a state file. Name another with --state.")
    with path.open("rb") as file:
        prefix = file.read(_PREFIX.size)
    if len(prefix) < _PREFIX.size or not prefix.startswith(MAGIC):
        raise EdgeSNNError(f"{path}: not an edgesnn state file. Name another with --state.")


def read_state(path: Path) -> State:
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
    except (
        ValueError,
        LookupError,
        TypeError,
        AttributeError,
        OverflowError,
        RecursionError,
    ) as error:
        raise damaged(path, error) from error


def _parse(body: memoryview, start: int) -> State:
    header = json.loads(bytes(body[:start]))
    tensors = {}
    for stored, dtype, shape in header["tensors"]:
        name = _OWN_NAMES.get(stored, stored)
        tensors[name] = np.ndarray(shape, _plain(dtype), body, start)
        start += tensors[name].nbytes
    counters = {
        _OWN_NAMES.get(name, name): int(value) for name, value in header["counters"].items()
    }
    return State(str(header["bundle"]), tuple(map(str, header["names"])), counters, tensors)


def _plain(name: str) -> np.dtype:
    if name not in ("|i1", "<i2", "<i4", "<f4"):
        raise ValueError(f"{name!r} is not a number type of a state")
    return np.dtype(name)


def damaged(path: Path, cause: object) -> EdgeSNNError:
    return EdgeSNNError(
        f"{path}: the state is damaged ({cause}). `edgesnn reset --undo` goes back to the one "
        "before, and `edgesnn reset` to the pretrained model."
    )
