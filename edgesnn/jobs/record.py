"""Saves any stream, labels included, as a sensor.bin that describes itself."""

from __future__ import annotations

import os
import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from edgesnn.errors import EdgeSNNError
from edgesnn.jobs.interrupts import Interrupts
from edgesnn.streams import Chunk, ReadOptions, Stream, open_stream
from edgesnn.streams.formats import RECORDING_MAGIC
from edgesnn.streams.serial.sender import Sender
from edgesnn.streams.stream import slice_chunk

_SYNC_EVERY_S = 5.0  # the most that a power cut costs


def record(
    source: str, reading: ReadOptions, out: Path, seconds: float | None = None
) -> dict[str, Any]:
    """Until the stream ends, `seconds` have passed, or a signal comes. It never replaces a file."""
    if os.path.lexists(out):
        raise EdgeSNNError(f"{out} already exists. Name another with --out, or move it away.")
    stream = open_stream(source, reading)
    if seconds and not (stream.rate_hz or stream.live):
        raise EdgeSNNError(f"{stream.name} has no rate to count --seconds by. Give --rate.")
    sender, tally = Sender(stream), _Tally(stream)
    with Interrupts() as interrupts:
        chunks = _limited(interrupts.until_caught(stream.chunks), stream, seconds)
        if (first := next(chunks, None)) is None:
            raise EdgeSNNError(f"{stream.name}: no sample came, so nothing is saved.")
        with out.open("xb") as file:
            file.write(RECORDING_MAGIC)
            synced = time.monotonic()
            for chunk in chain([first], chunks):
                file.writelines(sender.packets(chunk))
                file.flush()
                tally.add(chunk)
                if time.monotonic() - synced > _SYNC_EVERY_S:
                    os.fsync(file.fileno())
                    synced = time.monotonic()
            file.writelines(sender.last_packets())
            file.flush()
            os.fsync(file.fileno())
    return {**tally.summary(), "out": str(out), "interrupted": interrupts.caught}


def _limited(chunks: Iterator[Chunk], stream: Stream, seconds: float | None) -> Iterator[Chunk]:
    """By the count of samples where there is a rate, and otherwise by the clock."""
    left = max(1, round(seconds * stream.rate_hz)) if seconds and stream.rate_hz else np.inf
    deadline = time.monotonic() + seconds if seconds and not stream.rate_hz else np.inf
    for chunk in chunks:
        if len(chunk.samples) > left:
            chunk = replace(slice_chunk(chunk, 0, int(left)), late_labels=())
        yield chunk
        left -= len(chunk.samples)
        if left <= 0 or time.monotonic() >= deadline:
            return


class _Tally:
    def __init__(self, stream: Stream) -> None:
        self._stream, self._labelled = stream, Counter[str]()
        self.samples = self._gaps = 0

    def add(self, chunk: Chunk) -> None:
        stream = self._stream
        self.samples += len(chunk.samples)
        self._gaps += int(np.isnan(chunk.samples).any(1).sum())
        if chunk.labels is not None:
            names = stream.target_names or stream.class_names
            if stream.target_names:
                counts = np.isfinite(chunk.labels).sum(0)
            else:
                counts = np.bincount(chunk.labels + 1)[1:]
            self._labelled.update(dict(zip(names, counts.tolist(), strict=False)))
        for late in chunk.late_labels:
            self._labelled[stream.class_names[late.label]] += late.begins - late.ends

    def summary(self) -> dict[str, Any]:
        stream, notes = self._stream, list(self._stream.notes)
        if stream.rate_hz is None:
            notes.append(
                "The recording has no sample rate. --rate gives one, now or when it is read."
            )
        return {
            "stream": stream.name,
            "samples": self.samples,
            "seconds": self.samples / stream.rate_hz if stream.rate_hz else None,
            "channels": stream.channels,
            "rate_hz": stream.rate_hz,
            "gaps": self._gaps,
            "labelled_samples": dict(+self._labelled),
            "notes": notes,
        }
