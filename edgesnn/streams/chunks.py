"""Small operations on chunks that every reader shares."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from edgesnn.streams.limits import CHUNK_VALUES, MAX_CHANNELS, MAX_CLASSES
from edgesnn.streams.problems import Unreadable
from edgesnn.streams.stream import Chunk


def samples_per_chunk(channels: int) -> int:
    if not 1 <= channels <= MAX_CHANNELS:
        raise Unreadable(
            f"has {channels} values a sample, and 1 to {MAX_CHANNELS} can be read. "
            "Time must be the first axis."
        )
    return CHUNK_VALUES // channels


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


def part(chunk: Chunk, start: int, stop: int) -> Chunk:
    """Samples `start` to `stop` of a chunk, with what belongs to them."""
    return replace(
        chunk,
        samples=chunk.samples[start:stop],
        labels=None if chunk.labels is None else chunk.labels[start:stop],
        times=None if chunk.times is None else chunk.times[start:stop],
        ends_recording=chunk.ends_recording and stop == len(chunk.samples),
    )


def ending_a_recording(chunks: Iterator[Chunk]) -> Iterator[Chunk]:
    """The same chunks, with `ends_recording` set on the last."""
    held = next(chunks, None)
    while held is not None:
        following = next(chunks, None)
        yield replace(held, ends_recording=True) if following is None else held
        held = following


class ClassIndex:
    """Numbers class names in the order in which they are met."""

    def __init__(self) -> None:
        self.names: list[str] = []
        self._numbers: dict[str | None, int] = {None: -1}

    def number(self, name: str | None) -> int:
        if name is not None and name not in self._numbers:
            check_class_count(len(self.names) + 1)
            self._numbers[name] = len(self.names)
            self.names.append(name)
        return self._numbers[name]


def check_class_count(count: int) -> None:
    if count > MAX_CLASSES:
        raise Unreadable(
            f"has more than {MAX_CLASSES} classes. "
            "Check that its labels are classes, not measurements or serial numbers."
        )
