"""What every source becomes: a description, and chunks of samples with their labels."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np


@dataclass(frozen=True)
class LateLabel:
    """A label that became known after its samples had gone by."""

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
    has_labels: bool = False  # its chunks carry `labels`, even if no class has been met yet
    live: bool = False  # a pipe or a device: it may fall silent, and cannot be read again
    shape: tuple[int, ...] | None = None  # of one sample before it was flattened, unless it is flat
    rough_length: int | None = None  # an estimate, where `length` is not known
    sensor: str | None = None  # "events" or "image", if the format tells
