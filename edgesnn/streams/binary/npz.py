"""A `.npz` archive of samples or of events, with optional labels, recordings and subjects."""

from __future__ import annotations

import math
import zipfile
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from io import BufferedReader
from itertools import pairwise, starmap

import numpy as np

from edgesnn.streams.binary.npy import StoredArray, array_stream, numpy_errors
from edgesnn.streams.errors import ReadError, join_names, library_errors
from edgesnn.streams.events.binning import Events, bin_events
from edgesnn.streams.limits import CHUNK_VALUES, check_class_count, samples_per_chunk
from edgesnn.streams.options import Expected, ReadOptions
from edgesnn.streams.stream import Chunk, Stream, as_float32, slice_chunk

EVENT_KEYS = ("ev_t_us", "ev_x", "ev_y", "ev_p")  # in the order of `Events`


class Archive:
    """The arrays of a `.npz` file, each opened on request."""

    def __init__(self, file: BufferedReader) -> None:
        with numpy_errors():
            self._zip = zipfile.ZipFile(file)
        self.members = {info.filename.removesuffix(".npy"): info for info in self._zip.infolist()}

    def get(self, key: str) -> StoredArray | None:
        if (member := self.members.get(key)) is None:
            return None
        with numpy_errors():
            # zipfile bounds its output only for the two methods that NumPy writes.
            if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                raise ValueError("unknown compression")
            return StoredArray(key, self._zip.open(member), member.file_size)

    def names(self, key: str, count: int | None = None) -> tuple[str, ...] | None:
        if (stored := self.get(key)) is None:
            return None
        names = stored.read_all()
        if count is None:
            check_class_count(len(names))
        elif len(names) != count:
            each = "recording in starts" if key == "subject" else key.removesuffix("_names")
            raise ReadError(
                f"{key} has {len(names)} entries. It needs {count}, one for each {each}."
            )
        with library_errors(f"text in {key}", ValueError, SystemError):
            return tuple(names.astype(str).tolist())

    def class_names(self, y: StoredArray) -> list[str]:
        """Checks every label now, so that nothing is learned from a file that fails half-way."""
        given = self.names("class_names")
        if y.width != 1 or y.dtype.kind in "US":
            raise ReadError(
                "y must be class numbers [time], with their names in class_names, "
                "or floats [time, targets] for regression."
            )
        lowest = highest = -1
        for block in y.blocks(CHUNK_VALUES):
            lowest, highest = min(lowest, int(block.min())), max(highest, int(block.max()))
        if lowest < -1:
            raise ReadError(f"y holds {lowest}. Number classes from 0, with -1 for no label.")
        if given is not None and highest >= len(given):
            raise ReadError(
                f"y holds {highest}, but class_names has {len(given)} names. Number classes from 0."
            )
        check_class_count(highest + 1)
        return list(given or map(str, range(highest + 1)))

    def bounds(self, key: str, length: int) -> np.ndarray:
        """Where each recording starts, and then `length`. Only one of events may be empty."""
        if (stored := self.get(key)) is None:
            return np.array([0, length])
        starts, of_events = stored.read_all(), key == "ev_start"
        if starts.dtype.kind in "iu" and starts.size and starts[0] == 0 and length < 2**63:
            bounds = starts.astype(np.int64)
            if not (of_events and bounds[-1] == length):  # the number of events may follow
                bounds = np.append(bounds, length)
            if bounds.min() == 0 and (np.diff(bounds) >= (0 if of_events else 1)).all():
                return bounds
        raise ReadError(
            f"{key} must give each recording's first {'event' if of_events else 'sample'}: "
            f"whole numbers that rise from 0 and stay below {length}."
        )


def read(file: BufferedReader, options: ReadOptions, expected: Expected | None) -> Stream:
    archive = Archive(file)
    if x := archive.get("x"):
        return _split_at_recordings(archive, _read_samples(archive, x, options.missing), x.length)
    if archive.members.keys() & EVENT_KEYS:
        return _read_events(archive, options, expected)
    raise ReadError(
        f"has no array named x (it has: {join_names(archive.members)}). "
        "Save it with np.savez(path, x=samples, y=labels)."
    )


def _read_samples(archive: Archive, x: StoredArray, missing: float | None) -> Stream:
    y = archive.get("y")
    rows = min(samples_per_chunk(array.width) for array in (x, y) if array)
    stream = array_stream(x, rows, missing)
    stream.channel_names = archive.names("channel_names", x.width)
    if stored := archive.get("rate_hz"):
        rate = stored.read_all()
        if rate.size != 1 or rate.dtype.kind not in "iuf" or not 0 < rate[0] < math.inf:
            raise ReadError("rate_hz must be one positive number.")
        stream.rate_hz = float(rate[0])
    if y is None:
        return stream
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
    return replace(stream, chunks=(Chunk(c.samples, block) for c, block in pairs), has_labels=True)


def _split_at_recordings(archive: Archive, stream: Stream, length: int) -> Stream:
    bounds, marked = archive.bounds("starts", length), "starts" in archive.members
    subjects = archive.names("subject", len(bounds) - 1)

    def chunks() -> Iterator[Chunk]:
        last = 0
        for chunk in stream.chunks:
            first, last = last, last + len(chunk.samples)
            for recording in range(bisect_right(bounds, first) - 1, bisect_left(bounds, last)):
                start, stop = bounds[recording : recording + 2].tolist()
                span = max(start - first, 0), stop - first
                ends, subject = marked and stop <= last, subjects[recording] if subjects else None
                yield slice_chunk(chunk, *span, ends_recording=ends, subject=subject)

    return replace(stream, chunks=chunks(), marks_recordings=marked)


def _read_events(archive: Archive, options: ReadOptions, expected: Expected | None) -> Stream:
    columns = [column for key in EVENT_KEYS if (column := archive.get(key))]
    fits = all(each.shape == (columns[0].length,) and each.dtype.kind in "biu" for each in columns)
    if len(columns) < len(EVENT_KEYS) or not fits:
        raise ReadError(f"{', '.join(EVENT_KEYS)} must each be integers of the shape [events].")
    y = archive.get("y")
    spans = list(pairwise(archive.bounds("ev_start", columns[0].length).tolist()))
    subjects = archive.names("subject", len(spans))
    if y and (y.length != len(spans) or y.dtype.kind not in "biu"):
        raise ReadError(f"y must be {len(spans)} class numbers, one for each recording.")
    class_names = archive.class_names(y) if y else []
    labels = y.values(0, y.length).astype(np.int32) if y else None

    def batches(start: int, stop: int) -> Iterator[Events]:
        for first in range(start, stop, CHUNK_VALUES):
            yield Events(*(each.values(first, min(CHUNK_VALUES, stop - first)) for each in columns))

    def chunks() -> Iterator[Chunk]:
        recording = 0
        for chunk in stream.chunks:
            each = None if labels is None else labels[recording].repeat(len(chunk.samples))
            yield replace(chunk, labels=each, subject=subjects[recording] if subjects else None)
            recording += chunk.ends_recording

    marked = bool(y) or "ev_start" in archive.members
    recordings = partial(starmap, batches, spans)
    stream = bin_events(recordings, options.sensor_size, options, expected, marks_recordings=marked)
    return replace(stream, chunks=chunks(), class_names=class_names, has_labels=bool(y))
