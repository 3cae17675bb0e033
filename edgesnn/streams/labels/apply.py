"""Applies a label table to a stream."""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from edgesnn.streams.errors import error_context, join_names
from edgesnn.streams.labels.table import Interval, read_intervals
from edgesnn.streams.stream import Chunk, ClassIndex, LateLabel, Stream, slice_chunk


def with_label_table(stream: Stream, path: Path, hindsight: bool) -> Stream:
    """The stream with the table's labels in place of its own."""
    classes = ClassIndex()
    with error_context(path):
        rows = read_intervals(path, stream.rate_hz)
        intervals = [row for row in rows if row.start < row.end]
        for interval in sorted(intervals, key=lambda interval: interval.line):
            classes.number(interval.label)
    if hindsight:
        intervals = [interval._replace(at=None) for interval in intervals]
    on_time = _OnTimeLabels([each for each in intervals if each.at is None], classes)
    late = _LateLabels([each for each in intervals if each.at is not None], classes)

    def note(what: str, affected: list[Interval]) -> None:
        if affected:
            lines = join_names(map(str, sorted(interval.line for interval in affected)), limit=5)
            stream.notes.append(f"{path}: {what} (line {lines}).")

    note("intervals shorter than a sample are left out", [r for r in rows if r.start == r.end])
    if not rows:
        stream.notes.append(f"{path} holds no labels.")
    elif stream.rate_hz is None:
        stream.notes.append(f"With no known rate, the times in {path} count samples.")

    def chunks() -> Iterator[Chunk]:
        consumed, reached = 0, 0.0
        for chunk in stream.chunks:
            if not len(chunk.samples):  # a live sensor's end of a recording
                yield replace(chunk, labels=np.empty(0, np.int32), late_labels=())
                continue
            # Where the middle of each sample lies on the table's axis. A time column is
            # preferred to the count, since loggers drift and drop samples.
            if chunk.times is not None and stream.rate_hz:
                positions = chunk.times * stream.rate_hz + 0.5
            else:
                positions = np.arange(len(chunk.samples)) + (consumed + 0.5)
            labelled = replace(chunk, labels=on_time.at(positions))
            yield from late.attach(labelled, positions, consumed)
            consumed, reached = consumed + len(positions), positions[-1] + 1
        past_end = [each for each in intervals if (each.at or each.end) > reached]
        note(f"labels lie past the end of the stream's {consumed} samples", past_end)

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

    def at(self, positions: np.ndarray) -> np.ndarray:
        latest = np.searchsorted(self._starts, positions, side="right") - 1
        return np.where(positions < self._ends[latest], self._labels[latest], -1).astype(np.int32)


class _LateLabels:
    def __init__(self, intervals: list[Interval], classes: ClassIndex) -> None:
        self._classes = classes
        self._known_at: dict[int | None, list[Interval]] = defaultdict(list)
        for interval in intervals:
            self._known_at[interval.at].append(interval)
        edges = {edge for each in intervals for edge in (each.start, each.end, each.at or 0)}
        self._edges_ahead = deque(sorted(edges))
        self._sample_at: dict[int, int] = {}  # for each edge that the stream has passed

    def attach(self, chunk: Chunk, positions: np.ndarray, consumed: int) -> Iterator[Chunk]:
        """The chunk, split wherever a label becomes known. `consumed` samples precede it."""
        cuts: dict[int, list[Interval]] = defaultdict(list)
        while self._edges_ahead and self._edges_ahead[0] <= positions[-1] + 1:
            edge = self._edges_ahead.popleft()
            offset = int(np.searchsorted(positions, edge))
            self._sample_at[edge] = consumed + offset
            if edge in self._known_at:
                cuts[max(offset, 1)] += self._known_at[edge]
        cuts.setdefault(len(positions), [])
        start = 0
        for stop, intervals in cuts.items():
            known = tuple(self._late_label(interval, consumed + stop) for interval in intervals)
            yield slice_chunk(chunk, start, stop, late_labels=known)
            start = stop

    def _late_label(self, interval: Interval, now: int) -> LateLabel:
        begins, ends = now - self._sample_at[interval.start], now - self._sample_at[interval.end]
        return LateLabel(begins, ends, self._classes.number(interval.label))
