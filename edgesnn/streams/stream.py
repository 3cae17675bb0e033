"""Every source becomes a `Stream`: a description, and chunks of samples with their labels."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from edgesnn.streams.limits import check_class_count


@dataclass(frozen=True)
class LateLabel:
    """A label that became known after its samples were read."""

    begins: int  # samples before the end of the chunk that carries it
    ends: int  # likewise; 0 reaches up to the latest sample
    label: int  # index into the stream's `class_names`


@dataclass(frozen=True)
class Chunk:
    """Consecutive samples of one recording."""

    samples: np.ndarray  # [time, channels] float32; NaN marks a gap
    # [time] int32 indices into `class_names`, -1 for none; or [time, targets] float32, NaN for none
    labels: np.ndarray | None = None
    ends_recording: bool = False
    subject: str | None = None
    late_labels: tuple[LateLabel, ...] = ()  # known once this chunk's last sample has arrived
    times: np.ndarray | None = None  # [time] float64 seconds from the start, if a column gives them


@dataclass
class Stream:
    """An open source. Its chunks can be read once."""

    name: str
    chunks: Iterator[Chunk]
    channels: int
    dtype: str  # the number type that the source stores, such as "int16"
    rate_hz: float | None = None
    length: int | None = None  # samples, where that is known without reading them
    channel_names: tuple[str, ...] | None = None
    class_names: list[str] = field(default_factory=list)  # may grow while chunks are read
    target_names: tuple[str, ...] = ()  # a regression's targets
    marks_recordings: bool = False  # if so, each recording's last chunk has `ends_recording`
    notes: list[str] = field(default_factory=list)  # for the user; complete after the last chunk
    has_labels: bool = False  # its chunks carry `labels`, even if no class has appeared yet
    live: bool = False  # a pipe or a device: it may pause, and cannot be read again
    shape: tuple[int, ...] | None = None  # of one sample before it was flattened, unless it is flat
    rough_length: int | None = None  # an estimate, where `length` is not known
    sensor: str | None = None  # "events" or "image", if the format implies it


def as_float32(values: np.ndarray | list, missing: float | None, scale: float = 1) -> np.ndarray:
    """A float32 copy in which every kind of gap is NaN: `missing`, infinity and overflow."""
    with np.errstate(over="ignore", invalid="ignore"):
        floats = np.array(values, dtype=np.float32, order="C")
        if scale != 1:
            floats *= scale
        if not (isinstance(values, np.ndarray) and values.dtype.kind in "biu"):
            floats[np.isinf(floats)] = np.nan
        if missing is not None:
            floats[floats == np.float32(missing)] = np.nan
    return floats


def slice_chunk(chunk: Chunk, start: int, stop: int, **changes: Any) -> Chunk:
    """Samples `start` to `stop` of a chunk, with their labels and times, and other `changes`."""
    changes.setdefault("ends_recording", chunk.ends_recording and stop == len(chunk.samples))
    labels, times = (None if x is None else x[start:stop] for x in (chunk.labels, chunk.times))
    return replace(chunk, samples=chunk.samples[start:stop], labels=labels, times=times, **changes)


def mark_recording_end(chunks: Iterator[Chunk]) -> Iterator[Chunk]:
    """The same chunks, with `ends_recording` set on the last."""
    current = next(chunks, None)
    while current is not None:
        upcoming = next(chunks, None)
        yield replace(current, ends_recording=True) if upcoming is None else current
        current = upcoming


class ClassIndex:
    """Numbers class names in the order in which they first appear."""

    def __init__(self) -> None:
        self.names: list[str] = []
        self._numbers: dict[str | None, int] = {None: -1}

    def number(self, name: str | None) -> int:
        if name is not None and name not in self._numbers:
            check_class_count(len(self.names) + 1)
            self._numbers[name] = len(self.names)
            self.names.append(name)
        return self._numbers[name]
