"""A `.npz` archive: samples `x`, with optional labels, rate, recordings and subjects."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace
from io import BufferedReader

import numpy as np

from edgesnn.streams.binary.npy import Archive, StoredArray, array_stream
from edgesnn.streams.errors import ReadError, join_names
from edgesnn.streams.events import arrays
from edgesnn.streams.options import Expected, ReadOptions
from edgesnn.streams.stream import Chunk, Stream, as_float32, samples_per_chunk, slice_chunk


def read(file: BufferedReader, options: ReadOptions, expected: Expected | None) -> Stream:
    archive = Archive(file)
    if x := archive.get("x"):
        return _read_samples(archive, x, options.missing)
    if archive.members.keys() & arrays.COLUMNS:
        return arrays.read(archive, options, expected)
    raise ReadError(
        f"has no array named x (it has: {join_names(archive.members)}). "
        "Save it with np.savez(path, x=samples, y=labels)."
    )


def _read_samples(archive: Archive, x: StoredArray, missing: float | None) -> Stream:
    y, starts = archive.get("y"), archive.get("starts")
    rows = min(samples_per_chunk(array.width) for array in (x, y) if array)
    stream = array_stream(x, rows, missing)
    stream.rate_hz = _rate_hz(archive.get("rate_hz"))
    stream.channel_names = archive.names("channel_names", x.width)
    if y:
        stream.has_labels = True
        if y.shape[:1] != x.shape[:1]:
            raise ReadError(f"x is {x.shape} but y is {y.shape}. Give y one row a sample.")
        if y.dtype.kind == "f":
            numbered = tuple(f"y{target}" for target in range(y.width))
            stream.target_names = archive.names("target_names", y.width) or numbered
            labels = (as_float32(block, missing) for block in y.blocks(rows))
        else:
            stream.class_names = archive.class_names(y)
            labels = (block[:, 0].astype(np.int32) for block in y.blocks(rows))
        pairs = zip(stream.chunks, labels, strict=True)
        stream.chunks = (replace(chunk, labels=block) for chunk, block in pairs)

    stream.marks_recordings = starts is not None
    ends = _recording_ends(starts, x.length) if starts else [x.length]
    subjects = archive.names("subject", len(ends))
    stream.chunks = _split_at_recordings(stream.chunks, ends, subjects, stream.marks_recordings)
    return stream


def _rate_hz(stored: StoredArray | None) -> float | None:
    if stored is None:
        return None
    rate = stored.read_all()
    if rate.size != 1 or rate.dtype.kind not in "iuf" or not 0 < rate[0] < math.inf:
        raise ReadError("rate_hz must be one positive number.")
    return float(rate[0])


def _recording_ends(stored: StoredArray, length: int) -> np.ndarray:
    starts = stored.read_all()
    if starts.dtype.kind in "iu" and starts.size and starts[0] == 0 and length < 2**63:
        bounds = np.append(starts.astype(np.int64), length)
        if (bounds[1:] > bounds[:-1]).all():
            return bounds[1:]
    raise ReadError(
        "starts must give each recording's first sample: "
        f"whole numbers that rise from 0 and stay below {length}."
    )


def _split_at_recordings(
    chunks: Iterator[Chunk],
    ends: np.ndarray | list[int],
    subjects: tuple[str, ...] | None,
    marked: bool,
) -> Iterator[Chunk]:
    recording = seen = 0
    for chunk in chunks:
        start = 0
        while start < len(chunk.samples):
            end = int(ends[recording]) - seen
            stop = min(end, len(chunk.samples))
            yield replace(
                slice_chunk(chunk, start, stop),
                ends_recording=marked and stop == end,
                subject=subjects[recording] if subjects else None,
            )
            recording += stop == end
            start = stop
        seen += len(chunk.samples)
