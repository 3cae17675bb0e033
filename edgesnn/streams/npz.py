"""A `.npz` archive: samples `x`, with optional labels, rate, recordings and subjects."""

from __future__ import annotations

import math
import zipfile
from collections.abc import Iterator
from dataclasses import replace
from io import BufferedReader

import numpy as np

from edgesnn.streams import npy
from edgesnn.streams.chunks import as_float32, check_class_count, part, samples_per_chunk
from edgesnn.streams.limits import CHUNK_VALUES
from edgesnn.streams.options import Expected, ReadOptions
from edgesnn.streams.problems import Unreadable, decoding, listed
from edgesnn.streams.stored_array import StoredArray, decoding_numpy
from edgesnn.streams.stream import Chunk, Stream

KEYS = ("x", "y", "rate_hz", "starts", "subject", "class_names", "target_names", "channel_names")
Arrays = dict[str, StoredArray]


def read(file: BufferedReader, options: ReadOptions, expected: Expected | None) -> Stream:
    arrays = _open_arrays(file)
    x, y = arrays["x"], arrays.get("y")
    rows = min(samples_per_chunk(array.width) for array in (x, y) if array)
    stream = npy.stream_of(x, rows, options.missing)
    stream.rate_hz = _rate_hz(arrays)
    stream.channel_names = _names(arrays, "channel_names", x.width)
    if y:
        stream.has_labels = True
        if y.shape[:1] != x.shape[:1]:
            raise Unreadable(f"x is {x.shape} but y is {y.shape}. Give y one row a sample.")
        if y.dtype.kind == "f":
            numbered = tuple(f"y{target}" for target in range(y.width))
            stream.target_names = _names(arrays, "target_names", y.width) or numbered
            labels = (as_float32(block, options.missing) for block in y.blocks(rows))
        else:
            stream.class_names = _class_names(y, _names(arrays, "class_names"))
            labels = (block[:, 0].astype(np.int32) for block in y.blocks(rows))
        pairs = zip(stream.chunks, labels, strict=True)
        stream.chunks = (replace(chunk, labels=block) for chunk, block in pairs)

    stream.marks_recordings = "starts" in arrays
    ends = _recording_ends(arrays["starts"], x.length) if "starts" in arrays else [x.length]
    subjects = _names(arrays, "subject", len(ends))
    stream.chunks = _by_recording(stream.chunks, ends, subjects, stream.marks_recordings)
    return stream


def _open_arrays(file: BufferedReader) -> Arrays:
    arrays = {}
    with decoding_numpy():
        archive = zipfile.ZipFile(file)
        members = {info.filename.removesuffix(".npy"): info for info in archive.infolist()}
        for key in members.keys() & KEYS:
            # zipfile bounds its output only for the two methods that NumPy writes.
            if members[key].compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                raise ValueError("unknown compression")
            arrays[key] = StoredArray(key, archive.open(members[key]), members[key].file_size)
    if "x" not in arrays:
        raise Unreadable(
            f"has no array named x (it has: {listed(members)}). "
            "Save it with np.savez(path, x=samples, y=labels)."
        )
    return arrays


def _rate_hz(arrays: Arrays) -> float | None:
    if "rate_hz" not in arrays:
        return None
    rate = arrays["rate_hz"].whole()
    if rate.size != 1 or rate.dtype.kind not in "iuf" or not 0 < rate[0] < math.inf:
        raise Unreadable("rate_hz must be one positive number.")
    return float(rate[0])


def _names(arrays: Arrays, key: str, count: int | None = None) -> tuple[str, ...] | None:
    if key not in arrays:
        return None
    names = arrays[key].whole()
    if count is None:
        check_class_count(len(names))
    elif len(names) != count:
        each = "recording in starts" if key == "subject" else key.removesuffix("_names")
        raise Unreadable(f"{key} has {len(names)} entries. It needs {count}, one for each {each}.")
    with decoding(f"text in {key}", ValueError, SystemError):
        return tuple(names.astype(str).tolist())


def _class_names(y: StoredArray, given: tuple[str, ...] | None) -> list[str]:
    """Check every label now, so that nothing is learned from a file that fails half-way."""
    if y.width != 1 or y.dtype.kind in "US":
        raise Unreadable(
            "y must be class numbers [time], with their names in class_names, "
            "or floats [time, targets] for regression."
        )
    lowest = highest = -1
    for block in y.blocks(CHUNK_VALUES):
        lowest, highest = min(lowest, int(block.min())), max(highest, int(block.max()))
    if lowest < -1:
        raise Unreadable(f"y holds {lowest}. Number classes from 0, with -1 for no label.")
    if given is None:
        check_class_count(highest + 1)
        return [str(number) for number in range(highest + 1)]
    if highest >= len(given):
        raise Unreadable(
            f"y holds {highest}, but class_names has {len(given)} names. Number classes from 0."
        )
    return list(given)


def _recording_ends(stored: StoredArray, length: int) -> np.ndarray:
    starts = stored.whole()
    if starts.dtype.kind in "iu" and starts.size and starts[0] == 0 and length < 2**63:
        bounds = np.append(starts.astype(np.int64), length)
        if (bounds[1:] > bounds[:-1]).all():
            return bounds[1:]
    raise Unreadable(
        "starts must give each recording's first sample: "
        f"whole numbers that rise from 0 and stay below {length}."
    )


def _by_recording(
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
                part(chunk, start, stop),
                ends_recording=marked and stop == end,
                subject=subjects[recording] if subjects else None,
            )
            recording += stop == end
            start = stop
        seen += len(chunk.samples)
