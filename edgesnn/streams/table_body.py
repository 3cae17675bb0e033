"""Turns the lines below a table's header into chunks."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from edgesnn.streams.chunks import ClassIndex, as_float32, samples_per_chunk
from edgesnn.streams.clock import Clock
from edgesnn.streams.problems import Unreadable
from edgesnn.streams.stream import Chunk
from edgesnn.streams.table_columns import Columns
from edgesnn.streams.table_head import (
    GAPS,
    Head,
    blank_line_spacing,
    uses_decimal_comma,
    without_stray_blanks,
)
from edgesnn.streams.table_plain import Rows, plain_rows
from edgesnn.streams.text import Line, is_data, label_in, number_in

MOST_GARBLED_LINES = 100  # in a row on a pipe; more is another format, not noise


class Row(NamedTuple):
    values: list[float]  # channels, then targets
    time: str
    label: str | None
    subject: str | None


class Body:
    def __init__(
        self,
        head: Head,
        columns: Columns,
        clock: Clock | None,
        missing: float | None,
        notes: list[str],
        live: bool,
    ) -> None:
        self._live, self._garbled_run, self._met_garbled = live, 0, False
        self._head, self._delimiter, self._width = head, head.delimiter, head.width
        self._columns, self._clock, self._missing, self._notes = columns, clock, missing, notes
        self._numeric = columns.channels + columns.targets
        self._decimal_comma = uses_decimal_comma(head, self._numeric)
        self._most_rows = samples_per_chunk(len(self._numeric))
        # An empty cell is a gap, but a row that stops short of a channel is torn.
        self._fewest_separators = max(self._numeric)
        self._spacing = blank_line_spacing(head)
        self.marks_recordings = self._spacing is not None
        self.classes = ClassIndex()
        # The head is parsed now too, so that its classes and its faults show at opening.
        if plain := self._plain(head.body):
            labels = plain.labels
        else:
            labels = [row.label for line in head.body if (row := self._row(line, note_torn=False))]
        for label in dict.fromkeys(labels):
            self.classes.number(label)
        self._garbled_run = 0

    def chunks(self, batches: Iterator[list[Line]]) -> Iterator[Chunk]:
        rows: list[Row] = []
        if self._spacing:
            batches = without_stray_blanks(batches, self._delimiter, self._spacing)
        for batch in batches:
            if plain := self._plain(batch):
                self._garbled_run = 0
                yield self._chunk(plain, ends_recording=False)
                continue
            for line in batch:
                if row := self._row(line, note_torn=True):
                    new_subject = bool(rows) and row.subject != rows[-1].subject
                    if new_subject or len(rows) == self._most_rows:
                        yield self._chunk(_gathered(rows), new_subject and self.marks_recordings)
                        rows = []
                    rows.append(row)
                elif rows and self.marks_recordings and not line.cells(self._delimiter):
                    yield self._chunk(_gathered(rows), ends_recording=True)
                    rows = []
            # Only the next line can tell whether the latest row ends its recording.
            ready = len(rows) - self.marks_recordings
            if ready > 0:
                yield self._chunk(_gathered(rows[:ready]), ends_recording=False)
                rows = rows[ready:]
        if rows:
            yield self._chunk(_gathered(rows), ends_recording=True)

    def _plain(self, lines: list[Line]) -> Rows | None:
        if self.marks_recordings or len(lines) > self._most_rows:
            return None
        return plain_rows(lines, self._head, self._columns, self._decimal_comma)

    def _row(self, line: Line, note_torn: bool) -> Row | None:
        cells = line.cells(self._delimiter)
        if not is_data(cells) or cells == self._head.header:  # a restarted board repeats it
            return None
        try:
            row = self._parsed(line, cells)
        except Unreadable as problem:
            if line.complete:
                return self._gap_for(problem)
            if note_torn:
                self._notes.append(f"The last line ({line.number}) is torn and is left out.")
            return None
        self._garbled_run = 0
        return row

    def _gap_for(self, problem: Unreadable) -> Row:
        """Nobody can mend a line of a live stream, so noise on the wire only costs its sample."""
        self._garbled_run += 1
        if not self._live or self._garbled_run > MOST_GARBLED_LINES:
            raise problem
        if not self._met_garbled:
            self._met_garbled = True
            cause = str(problem).rpartition(". ")[0]  # without the advice
            self._notes.append(f"Garbled lines count as gaps. The first: {cause}.")
        return Row([math.nan] * len(self._numeric), "", None, None)

    def _parsed(self, line: Line, cells: list[str]) -> Row:
        separators = len(cells) - 1 if self._delimiter == " " else line.text.count(self._delimiter)
        if len(cells) > self._width or separators < self._fewest_separators:
            raise line.problem(
                f"has {len(cells)} cells, but the table has {self._width} columns. "
                "Mend or delete the line."
            )
        if "\N{REPLACEMENT CHARACTER}" in line.text and self._live:
            raise line.problem("is not UTF-8 text. Check the link's speed and format.")
        cells += [""] * (self._width - len(cells))
        time, label, subject = (
            "" if position is None else cells[position]
            for position in (self._columns.time, self._columns.label, self._columns.subject)
        )
        values = [self._value(line, cells, position) for position in self._numeric]
        return Row(values, time, label_in(label) if label else None, subject or None)

    def _value(self, line: Line, cells: list[str], position: int) -> float:
        cell = cells[position]
        value = number_in(cell) if self._decimal_comma or "," not in cell else None
        if value is None and cell.casefold() not in GAPS:
            raise line.problem(
                f"has {cell[:40]!r} in {self._columns.names[position]}, which is not a plain "
                "number. Correct it, or leave the cell empty to mark a gap."
            )
        return math.nan if value is None else value

    def _chunk(self, rows: Rows, ends_recording: bool) -> Chunk:
        values = as_float32(rows.values, self._missing)
        samples, targets = np.hsplit(values, [len(self._columns.channels)])
        labels = targets if self._columns.targets else None
        if self._columns.label is not None:
            labels = np.array(list(map(self.classes.number, rows.labels)), np.int32)
        times = self._clock.seconds(rows.times) if self._clock else None
        samples = np.ascontiguousarray(samples)
        return Chunk(samples, labels, ends_recording, rows.subject, times=times)


def _gathered(rows: list[Row]) -> Rows:
    values, times, labels, subjects = map(list, zip(*rows, strict=True))
    return Rows(values, times, labels, subjects[0])
