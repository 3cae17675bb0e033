"""Samples and their labels on the wire: runs of samples that share a label."""

from __future__ import annotations

import struct
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

NO_LABEL, INFER_ONLY = -1, -2
SAMPLE_TYPES: dict[int, np.dtype] = {1: np.dtype("i1"), 2: np.dtype("<i2"), 4: np.dtype("<f4")}
_HEADER = struct.Struct("<Hh")  # count, label
_MAX_COUNT = 0xFFFF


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


def to_smallest_type(samples: np.ndarray) -> np.ndarray:
    """The same numbers in the smallest sample type that holds them exactly."""
    with np.errstate(invalid="ignore"):
        for size in (1, 2):
            if np.array_equal(narrow := samples.astype(SAMPLE_TYPES[size]), samples):
                return narrow
    return samples.astype(SAMPLE_TYPES[4])


def pack(
    values: np.ndarray, labels: np.ndarray | None, max_bytes: int, max_samples: int = _MAX_COUNT
) -> Iterator[tuple[int, bytes]]:
    """Splits `values` into payloads within both limits. Yields (sample count, payload).

    `labels` is [time] classes, [time, targets], or None to infer only.
    """
    size, max_samples = values.shape[1] * values.itemsize, min(max_samples, _MAX_COUNT)
    payload, count = bytearray(), 0
    for rest, label, targets in _split_by_label(values, labels):
        target_bytes = b"" if targets is None else targets.tobytes()
        while len(rest):
            space = max_bytes - len(payload) - _HEADER.size - len(target_bytes)
            if (taken := min(len(rest), max_samples - count, space // size)) > 0:
                payload += _HEADER.pack(taken, label) + target_bytes + rest[:taken].tobytes()
                rest, count = rest[taken:], count + taken
            elif count:
                yield count, bytes(payload)
                payload, count = bytearray(), 0
            else:
                raise ValueError(f"a sample and its label take more than {max_bytes} bytes")
    if count:
        yield count, bytes(payload)


def _split_by_label(values: np.ndarray, labels: np.ndarray | None) -> Iterator[Run]:
    if labels is None or not len(values):
        yield Run(values, INFER_ONLY)
        return
    rows = np.ascontiguousarray(labels, "<f4").reshape(len(values), -1)
    bits = rows.view(np.uint32)  # so that NaN compares equal to NaN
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
    runs, offset = [], 0
    while offset < len(payload):
        if len(payload) - offset < _HEADER.size:
            raise ValueError("a run is cut short")
        count, label = _HEADER.unpack_from(payload, offset)
        if count == 0 or label < INFER_ONLY or (targets and label > 0):
            raise ValueError(f"a run has {count} samples and the label {label}")
        offset, row = offset + _HEADER.size, None
        if targets and label == 0:
            row = np.frombuffer(payload, "<f4", targets, offset)
            offset += row.nbytes
        values = np.frombuffer(payload, SAMPLE_TYPES[size], count * width, offset)
        offset += values.nbytes
        runs.append(Run(values.reshape(count, width), label, row))
    return runs
