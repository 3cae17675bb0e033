"""Samples and their labels on the wire: runs of samples that share a label."""

from __future__ import annotations

import struct
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

NO_LABEL, INFER_ONLY = -1, -2
SAMPLE_TYPES: dict[int, np.dtype] = {1: np.dtype("i1"), 2: np.dtype("<i2"), 4: np.dtype("<f4")}
_HEAD = struct.Struct("<Hh")  # count, label
_LONGEST = 0xFFFF


class Run(NamedTuple):
    values: np.ndarray  # [count, width]
    label: int
    targets: np.ndarray | None = None  # [targets], in a regression's labelled run

    def labels(self, targets: int) -> np.ndarray:
        """A row for each sample: a class or -1; or, given a number of `targets`, those or NaN."""
        if not targets:
            return np.full(len(self.values), max(self.label, NO_LABEL), np.int32)
        row = np.nan if self.targets is None else self.targets
        return np.full((len(self.values), targets), row, np.float32)


def sample_type(dtype: str) -> int:
    return {"int8": 1, "int16": 2}.get(dtype, 4)


def narrowed(samples: np.ndarray) -> np.ndarray:
    """The same numbers in the smallest sample type that holds them exactly."""
    with np.errstate(invalid="ignore"):
        for size in (1, 2):
            if np.array_equal(narrow := samples.astype(SAMPLE_TYPES[size]), samples):
                return narrow
    return samples.astype(SAMPLE_TYPES[4])


def pack(
    values: np.ndarray, labels: np.ndarray | None, room: int, most: int = _LONGEST
) -> Iterator[tuple[int, bytes]]:
    """Cuts `values` into payloads of at most `room` bytes and `most` samples, each with its count.

    `labels` is [time] classes, [time, targets], or None to infer only.
    """
    size, most = values.shape[1] * values.itemsize, min(most, _LONGEST)
    payload, count = bytearray(), 0
    for rest, label, targets in _runs(values, labels):
        after_head = b"" if targets is None else targets.tobytes()
        while len(rest):
            space = room - len(payload) - _HEAD.size - len(after_head)
            if (taken := min(len(rest), most - count, space // size)) > 0:
                payload += _HEAD.pack(taken, label) + after_head + rest[:taken].tobytes()
                rest, count = rest[taken:], count + taken
            elif count:
                yield count, bytes(payload)
                payload, count = bytearray(), 0
            else:
                raise ValueError(f"a sample and its label take more than a message's {room} bytes")
    if count:
        yield count, bytes(payload)


def _runs(values: np.ndarray, labels: np.ndarray | None) -> Iterator[Run]:
    if labels is None or not len(values):
        yield Run(values, INFER_ONLY)
        return
    rows = np.ascontiguousarray(labels, "<f4").reshape(len(values), -1)
    bits = rows.view(np.uint32)  # in which a NaN equals itself
    changes = np.flatnonzero((bits[1:] != bits[:-1]).any(1)) + 1
    for start, stop in pairwise([0, *changes.tolist(), len(values)]):
        if labels.ndim == 1:
            yield Run(values[start:stop], int(labels[start]))
        elif np.isnan(rows[start]).all():
            yield Run(values[start:stop], NO_LABEL)
        else:
            yield Run(values[start:stop], 0, rows[start])


def unpack(payload: bytes, size: int, width: int, targets: int) -> list[Run]:
    """`size` is the sample type, and `targets` is 0 for classes. Raises ValueError if malformed."""
    if size not in SAMPLE_TYPES:
        raise ValueError(f"{size} is not a sample type")
    runs, at = [], 0
    while at < len(payload):
        if len(payload) - at < _HEAD.size:
            raise ValueError("a run is cut short")
        count, label = _HEAD.unpack_from(payload, at)
        if count == 0 or label < INFER_ONLY or (targets and label > 0):
            raise ValueError(f"a run has {count} samples and the label {label}")
        at, row = at + _HEAD.size, None
        if targets and label == 0:
            row = np.frombuffer(payload, "<f4", targets, at)
            at += row.nbytes
        values = np.frombuffer(payload, SAMPLE_TYPES[size], count * width, at)
        at += values.nbytes
        runs.append(Run(values.reshape(count, width), label, row))
    return runs
