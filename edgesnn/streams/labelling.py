"""Lays a label table over a stream."""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from edgesnn.streams.chunks import ClassIndex, part
from edgesnn.streams.label_table import Interval, read_intervals
from edgesnn.streams.problems import blame, listed
from edgesnn.streams.stream import Chunk, LateLabel, Stream


def with_label_table(stream: Stream, path: Path, hindsight: bool) -> Stream:
    """The stream with the table's labels in place of its own."""
    classes = ClassIndex()
    with blame(path):
        rows = read_intervals(path, stream.rate_hz)
        intervals = [row for row in rows if row.start < row.end]
        for interval in sorted(intervals, key=lambda interval: interval.line):
            classes.number(interval.label)
    if hindsight:
        intervals = [interval._replace(at=None) for interval in intervals]
    on_time = _OnTimeLabels([each for each in intervals if each.at is None], classes)
    late = _LateLabels([each for each in intervals if each.at is not None], classes)

    def note(what: str, concerned: list[Interval]) -> None:
        if concerned:
            lines = listed(map(str, sorted(interval.line for interval in concerned)), most=5)
            stream.notes.append(f"{path}: {what} (line {lines}).")

    note("intervals shorter than a sample are left out", [r for r in rows if r.start == r.end])
    if not rows:
        stream.notes.append(f"{path} holds no labels.")
    elif stream.rate_hz is None:
        stream.notes.append(f"With no known rate, the times in {path} count samples.")

    def chunks() -> Iterator[Chunk]:
        seen, reached = 0, 0.0
        for chunk in stream.chunks:
            if not len(chunk.samples):  # from a live sensor, the news that a recording has ended
                yield replace(chunk, labels=np.empty(0, np.int32), late_labels=())
                continue
            # Where the middle of each sample lies on the table's axis. A time column knows
            # better than the count does, since real loggers drift and drop samples.
            if chunk.times is not None and stream.rate_hz:
                places = chunk.times * stream.rate_hz + 0.5
            else:
                places = np.arange(len(chunk.samples)) + (seen + 0.5)
            yield from late.deliver(replace(chunk, labels=on_time.at(places)), places, seen)
            seen, reached = seen + len(places), places[-1] + 1
        overlong = [each for each in intervals if (each.at or each.end) > reached]
        note(f"labels lie past the end of the stream's {seen} samples", overlong)

    return replace(
        stream, chunks=chunks(), class_names=classes.names, target_names=(), has_labels=True
    )


class _OnTimeLabels:
    def __init__(self, intervals: list[Interval], classes: ClassIndex) -> None:
        # A first, empty interval stands for everything before the real ones.
        self._starts = np.array([0, *(each.start for each in intervals)], np.float64)
        # Intervals that overlap share their label, so each may reach as far as any before it.
        self._ends = np.maximum.accumulate([0.0, *(each.end for each in intervals)])
        self._labels = np.array([-1, *(classes.number(each.label) for each in intervals)])

    def at(self, places: np.ndarray) -> np.ndarray:
        latest = np.searchsorted(self._starts, places, side="right") - 1
        return np.where(places < self._ends[latest], self._labels[latest], -1).astype(np.int32)


class _LateLabels:
    def __init__(self, intervals: list[Interval], classes: ClassIndex) -> None:
        self._classes = classes
        self._due_at: dict[int | None, list[Interval]] = defaultdict(list)
        for interval in intervals:
            self._due_at[interval.at].append(interval)
        edges = {edge for each in intervals for edge in (each.start, each.end, each.at or 0)}
        self._edges_ahead = deque(sorted(edges))
        self._sample_at: dict[int, int] = {}  # for each edge that the stream has passed

    def deliver(self, chunk: Chunk, places: np.ndarray, seen: int) -> Iterator[Chunk]:
        """The chunk, cut wherever a label becomes known. `seen` samples precede it."""
        cuts: dict[int, list[Interval]] = defaultdict(list)
        while self._edges_ahead and self._edges_ahead[0] <= places[-1] + 1:
            edge = self._edges_ahead.popleft()
            offset = int(np.searchsorted(places, edge))
            self._sample_at[edge] = seen + offset
            if edge in self._due_at:
                cuts[max(offset, 1)] += self._due_at[edge]
        cuts.setdefault(len(places), [])
        start = 0
        for stop, due in cuts.items():
            known = tuple(self._looking_back(interval, seen + stop) for interval in due)
            yield replace(part(chunk, start, stop), late_labels=known)
            start = stop

    def _looking_back(self, interval: Interval, now: int) -> LateLabel:
        begins, ends = now - self._sample_at[interval.start], now - self._sample_at[interval.end]
        return LateLabel(begins, ends, self._classes.number(interval.label))
