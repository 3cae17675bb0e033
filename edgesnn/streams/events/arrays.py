"""A `.npz` archive of events, with a label and a subject for each recording."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from edgesnn.streams.binary.npy import Archive, StoredArray
from edgesnn.streams.errors import ReadError
from edgesnn.streams.events.binning import Events, bin_events
from edgesnn.streams.options import Expected, ReadOptions
from edgesnn.streams.stream import CHUNK_VALUES, Chunk, Stream

COLUMNS = ("ev_t_us", "ev_x", "ev_y", "ev_p")  # in the order of `Events`


def read(archive: Archive, options: ReadOptions, expected: Expected | None) -> Stream:
    columns = [column for key in COLUMNS if (column := archive.get(key))]
    same_shape = all(
        each.shape == (columns[0].length,) and each.dtype.kind in "biu" for each in columns
    )
    if len(columns) < len(COLUMNS) or not same_shape:
        raise ReadError(f"{', '.join(COLUMNS)} must each be integers of the shape [events].")
    starts, y = archive.get("ev_start"), archive.get("y")
    counts = _event_counts(starts, columns[0].length)
    subjects = archive.names("subject", len(counts))
    if y and (y.length != len(counts) or y.dtype.kind not in "biu"):
        raise ReadError(f"y must be {len(counts)} class numbers, one for each recording.")
    class_names = archive.class_names(y) if y else []
    labels = np.concatenate(list(y.blocks(CHUNK_VALUES)))[:, 0] if y else None

    def batches(count: int) -> Iterator[Events]:
        for first in range(0, count, CHUNK_VALUES):
            yield Events(
                *(column.read_next(min(CHUNK_VALUES, count - first)) for column in columns)
            )

    def recordings() -> Iterator[Iterator[Events]]:
        for column in columns:
            column.rewind()
        return map(batches, counts)

    def with_labels(chunks: Iterator[Chunk]) -> Iterator[Chunk]:
        recording = 0
        for chunk in chunks:
            if labels is not None:
                chunk = replace(chunk, labels=np.full(len(chunk.samples), labels[recording], "i4"))
            yield replace(chunk, subject=subjects[recording] if subjects else None)
            recording += chunk.ends_recording

    marked = bool(starts or y)
    stream = bin_events(recordings, options.sensor_size, options, expected, marks_recordings=marked)
    chunks = with_labels(stream.chunks)
    return replace(stream, chunks=chunks, class_names=class_names, has_labels=bool(y))


def _event_counts(stored: StoredArray | None, events: int) -> list[int]:
    """Of each recording. The number of events may follow the last recording's start."""
    if stored is None:
        return [events]
    starts = stored.read_all()
    if starts.dtype.kind in "iu" and starts.size and starts[0] == 0:
        bounds = starts.astype(np.int64)
        counts = np.diff(bounds if bounds[-1] == events else np.append(bounds, events))
        if (counts >= 0).all():
            return counts.tolist()
    raise ReadError(
        f"ev_start must give each recording's first event: integers that rise from 0 to {events}."
    )
