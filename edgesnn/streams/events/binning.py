"""Counts events into frames, a chunk at a time, however long the sensor is silent."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import numpy as np

from edgesnn.streams.errors import ReadError, damaged_file
from edgesnn.streams.limits import samples_per_chunk
from edgesnn.streams.options import Expected, ReadOptions, Size
from edgesnn.streams.stream import Chunk, Stream, mark_recording_end

DEFAULT_RATE_HZ = 100.0
LONGEST_DEFAULT_SIDE = 40  # keeps N-MNIST's 34 pixels, and makes the usual 32 of 128
MAX_DISORDER_US = 10_000  # a sensor's readout may swap events that lie closer than this
MAX_SILENCE_US = 86_400 * 10**6  # no sensor is free of noise for a day: the time is damaged


class Events(NamedTuple):
    """Consecutive events. Each field is [events], of whole numbers."""

    t: np.ndarray  # microseconds
    x: np.ndarray
    y: np.ndarray
    polarity: np.ndarray  # positive where the pixel grew brighter


def bin_events(
    recordings: Callable[[], Iterable[Iterable[Events]]],
    sensor: Size | None,
    options: ReadOptions,
    expected: Expected | None,
    *,
    marks_recordings: bool = False,
) -> Stream:
    """Calls `recordings` twice, so that a damaged file is refused before any of it is used.

    A `sensor` of None is taken to be just large enough.
    """
    rate_hz = options.rate_hz or (expected and expected.rate_hz) or DEFAULT_RATE_HZ
    if rate_hz > 1e6:
        raise ReadError("its times are whole microseconds. Give a --rate of at most 1000000.")
    durations, extent = _scan(recordings())
    wanted = options.frame_size
    match expected and expected.shape:
        case (2, height, width):
            wanted = Size(width, height)
    if sensor is None:
        sensor = Size(*map(max, extent, wanted or extent))
    elif not sensor.holds(extent):
        raise ReadError(
            f"has events up to x={extent.width - 1}, y={extent.height - 1}, outside a sensor of "
            f"{sensor}. If it is not damaged, give the sensor's size with --sensor-size."
        )
    frame = wanted or _default_frame(sensor)
    shape = (2, frame.height, frame.width)
    if expected and expected.channels != math.prod(shape):
        raise ReadError("holds a camera's events, but the model takes no frames of events.")
    if not sensor.holds(frame):
        raise ReadError(
            f"its sensor has {sensor} pixels, too few for frames of {frame}. "
            "--sensor-size places its events in the corner of a larger one."
        )
    rows = samples_per_chunk(math.prod(shape))

    def chunks() -> Iterator[Chunk]:
        for batches in recordings():
            counted = _count_events(_monotonic(batches), sensor, frame, rate_hz, rows)
            yield from mark_recording_end(counted) if marks_recordings else counted

    scaled = f", scaled down from {sensor}" * (frame != sensor)
    return Stream(
        "",
        chunks(),
        math.prod(shape),
        "uint16",
        rate_hz,
        length=int((_frame_numbers(durations, rate_hz) + 1).sum()),
        marks_recordings=marks_recordings,
        notes=[f"Events are counted in frames of {1000 / rate_hz:g} ms and {frame}{scaled}."],
        shape=shape,
        sensor="events",
    )


def stated_size(dimensions: tuple[int, int], options: ReadOptions) -> Size:
    """The sensor's size as the file gives it, unless the user names a larger one."""
    stated = Size(*dimensions)
    if options.sensor_size and not options.sensor_size.holds(stated):
        raise ReadError(f"its sensor has {stated} pixels, more than --sensor-size says.")
    return options.sensor_size or stated


def _default_frame(sensor: Size) -> Size:
    factor = math.ceil(max(sensor) / LONGEST_DEFAULT_SIDE)
    return Size(*(math.ceil(side / factor) for side in sensor))


def _scan(recordings: Iterable[Iterable[Events]]) -> tuple[np.ndarray, Size]:
    """Each recording's microseconds, and the smallest sensor that holds every event."""
    durations, width, height = [], 0, 0
    for batches in recordings:
        duration = 0
        for t, x, y, _ in _monotonic(batches):
            if min(x.min(), y.min()) < 0:
                raise damaged_file("an event's x or y is negative")
            duration = t[-1]
            width, height = max(width, int(x.max()) + 1), max(height, int(y.max()) + 1)
        durations.append(duration)
    if not width:
        raise ReadError("holds no events. Check that the recording was saved.")
    return np.array(durations), Size(width, height)


def _monotonic(batches: Iterable[Events]) -> Iterator[Events]:
    """The non-empty batches, with times that start at zero and never decrease."""
    first, latest = None, 0
    for events in batches:
        if not len(events.t):
            continue
        t = events.t.astype(np.int64)
        first = t[0] if first is None else first
        t -= first
        if t[0] < latest or (t[1:] < t[:-1]).any():
            t, stamped = np.maximum(np.maximum.accumulate(t), latest), t
            if (stamped < t - MAX_DISORDER_US).any():
                raise damaged_file("its events' times run backwards")
        if t[-1] - latest > MAX_SILENCE_US and np.diff(t, prepend=latest).max() > MAX_SILENCE_US:
            raise damaged_file("its events' times jump by more than a day")
        latest = t[-1]
        yield events._replace(t=t)


def _frame_numbers(t: np.ndarray, rate_hz: float) -> np.ndarray:
    return (t * float(rate_hz) / 1e6).astype(np.int64)


def _count_events(
    batches: Iterator[Events], sensor: Size, frame: Size, rate_hz: float, rows: int
) -> Iterator[Chunk]:
    """Chunks of `rows` frames, up to the frame that holds the last event."""
    pixels = frame.width * frame.height
    channels = 2 * pixels
    counts, first, last = np.zeros(rows * channels, np.float32), 0, 0  # from frame `first` on
    for t, x, y, polarity in batches:
        frames = _frame_numbers(t, rate_hz)
        places = frames * channels + (polarity > 0) * pixels
        places += y.astype(np.int64) * frame.height // sensor.height * frame.width
        places += x.astype(np.int64) * frame.width // sensor.width
        last = frames[-1]
        while True:
            fitting = np.searchsorted(frames, first + rows)
            added = np.bincount(places[:fitting] - first * channels)
            counts[: len(added)] += added
            if last < first + rows:
                break
            yield Chunk(counts.reshape(rows, channels))
            counts, first = np.zeros_like(counts), first + rows
            frames, places = frames[fitting:], places[fitting:]
    yield Chunk(counts.reshape(rows, channels)[: last - first + 1])
