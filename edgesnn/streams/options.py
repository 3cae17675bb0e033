"""What the user says about a source, and what a model needs from it."""

from __future__ import annotations

import math
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from edgesnn.errors import EdgeSNNError, check_choice
from edgesnn.streams.formats import FORMATS
from edgesnn.streams.limits import MAX_CHANNELS, MAX_SIDE

LABEL_SOURCES = ("folder", "file", "none")
DTYPES = (
    *("int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"),
    *("float16", "float32", "float64", "bool"),
)


class Size(NamedTuple):
    """Of a picture, a sensor or a frame, in pixels."""

    width: int
    height: int

    def __str__(self) -> str:
        return f"{self.width}x{self.height}"

    def holds(self, other: Size) -> bool:
        return other.width <= self.width and other.height <= self.height


@dataclass(frozen=True)
class ReadOptions:
    """Settings that a source does not contain. A column is given by name, or by number from 1."""

    rate_hz: float | None = None
    channels: int | None = None  # of raw binary
    dtype: str | None = None  # of raw binary; one of DTYPES
    labels: str | Path | None = None  # a label table, which replaces the source's own labels
    missing: float | None = None  # the value that stands for a gap
    format: str | None = None  # one of FORMATS, where the file's extension does not show it
    columns: tuple[str, ...] | None = None  # a table's channels, in order
    time_column: str | None = None
    label_column: str | None = None
    subject_column: str | None = None
    target_columns: tuple[str, ...] | None = None  # a regression's targets
    labels_from: str | None = None  # which name labels each of many files; one of LABEL_SOURCES
    hindsight: bool | None = None  # treat late labels as known all along, to train or to score
    sensor: str | None = None  # "events" or "image" selects the files, and how they are read
    frame_size: Size | None = None  # to scale pictures and events to, where no model gives one
    sensor_size: Size | None = None  # of an event camera whose file does not state it

    def __post_init__(self) -> None:
        if self.rate_hz is not None and not 0 < self.rate_hz < math.inf:
            raise EdgeSNNError(f"--rate must be a positive number of Hz, not {self.rate_hz}.")
        if self.channels is not None and not 1 <= self.channels <= MAX_CHANNELS:
            raise EdgeSNNError(f"--channels must be 1 to {MAX_CHANNELS}, not {self.channels}.")
        for flag, size in (("--frame-size", self.frame_size), ("--sensor-size", self.sensor_size)):
            if size is not None and not 1 <= min(size) <= max(size) <= MAX_SIDE:
                raise EdgeSNNError(f"{flag} takes sides of 1 to {MAX_SIDE} pixels, not {size}.")
        if self.target_columns and (self.label_column or self.labels):
            raise EdgeSNNError("Give class labels or --target-columns, not both.")
        for flag, value, choices in (
            ("--dtype", self.dtype, DTYPES),
            ("--format", self.format, FORMATS),
            ("--labels-from", self.labels_from, LABEL_SOURCES),
        ):
            if value is not None:
                check_choice(flag, value, choices)


@dataclass(frozen=True)
class Expected:
    """The signal that a model was trained on, which a stream must match."""

    channels: int
    dtype: str
    rate_hz: float | None = None
    channel_names: tuple[str, ...] | None = None
    shape: tuple[int, ...] | None = None  # of one sample, unless it is flat
