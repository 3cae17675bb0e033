"""Parses the lines below a table's header into chunks."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from edgesnn.streams.errors import ReadError
from edgesnn.streams.stream import Chunk, ClassIndex, as_float32, samples_per_chunk
from edgesnn.streams.text.clock import Clock
from edgesnn.streams.text.columns import Columns
from edgesnn.streams.text.layout import (
    GAPS,
    Layout,
    blank_line_spacing,
    uses_decimal_comma,
    without_stray_blanks,
)
from edgesnn.streams.text.lines import Line, is_data, parse_label, parse_number

MAX_BAD_LINES = 100  # consecutive, on a pipe; more than this means a wrong format
_SPECIAL_CHARS = '"#\N{REPLACEMENT CHARACTER}'  # a quote, a comment, an invalid byte


class Block(NamedTuple):
    """Consecutive rows of one subject."""

    values: np.ndarray | list[list[float]]  # [rows, channels and then targets]
    times: list[str]
    labels: list[str | None]
    subject: str | None


def parse_in_bulk(
    lines: list[Line], layout: Layout, columns: Columns, decimal_comma: bool
) -> Block | None:
    """The fast path for many lines. None unless each is a complete row of plain numbers."""
    delimiter, texts = layout.delimiter, [line.text for line in lines]
    text, counts = delimiter.join(texts), {text.count(delimiter) for text in texts}
    if len(counts) != 1 or not lines[-1].complete or any(mark in text for mark in _SPECIAL_CHARS):
        return None
    cells, width = text.split(delimiter), counts.pop() + 1
    if width < layout.width or (delimiter == " " and not all(map(str.strip, cells))):
        return None

    def column(position: int | None) -> list[str]:
        return [] if position is None else list(map(str.strip, cells[position::width]))

    subjects = set(column(columns.subject)) or {""}
    overflows = any(any(column(position)) for position in range(layout.width, width))
    if overflows or len(subjects) > 1 or (layout.header and layout.header[0] in column(0)):
        return None
    numeric = columns.channels + columns.targets
    values = np.empty((len(numeric), len(lines)))
    for row, position in zip(values, numeric, strict=True):
        numbers = cells[position::width]
        if "_" in text and "_" in "".join(numbers):  # float() would accept 1_0
            return None
        if decimal_comma:
            numbers = "\n".join(numbers).replace(",", ".").split("\n")
        try:
            row[:] = np.fromiter(map(float, numbers), float, len(lines))
        except ValueError:
            return None
    names = column(columns.label)
    label_of = {name: parse_label(name) for name in set(names)}
    labels = [label_of[name] for name in names]
    return Block(values.T, column(columns.time), labels, subjects.pop() or None)


class Row(NamedTuple):
    values: list[float]  # channels, then targets
    time: str
    label: str | None
    subject: str | None


class RowParser:
    def __init__(
        self,
        layout: Layout,
        columns: Columns,
        clock: Clock | None,
        missing: float | None,
        notes: list[str],
        live: bool,
    ) -> None:
        self._live, self._bad_lines, self._noted_bad_line = live, 0, False
        self._layout, self._delimiter, self._width = layout, layout.delimiter, layout.width
        self._columns, self._clock, self._missing, self._notes = columns, clock, missing, notes
        self._numeric = columns.channels + columns.targets
        self._decimal_comma = uses_decimal_comma(layout, self._numeric)
        self._max_rows = samples_per_chunk(len(self._numeric))
        # An empty cell is a gap, but a row that stops short of a channel is incomplete.
        self._min_separators = max(self._numeric)
        self._spacing = blank_line_spacing(layout)
        self.marks_recordings = self._spacing is not None
        self.classes = ClassIndex()
        # Parse the first lines now, so that their classes and errors are known at opening.
        if block := self._parse_in_bulk(layout.body):
            labels = block.labels
        else:
            labels = [row.label for line in layout.body if (row := self._row(line, add_note=False))]
        for label in dict.fromkeys(labels):
            self.classes.number(label)
        self._bad_lines = 0

    def chunks(self, batches: Iterator[list[Line]]) -> Iterator[Chunk]:
        rows: list[Row] = []
        if self._spacing:
            batches = without_stray_blanks(batches, self._delimiter, self._spacing)
        for batch in batches:
            if block := self._parse_in_bulk(batch):
                self._bad_lines = 0
                yield self._chunk(block, ends_recording=False)
                continue
            for line in batch:
                if row := self._row(line, add_note=True):
                    new_subject = bool(rows) and row.subject != rows[-1].subject
                    if new_subject or len(rows) == self._max_rows:
                        yield self._chunk(_to_block(rows), new_subject and self.marks_recordings)
                        rows = []
                    rows.append(row)
                elif rows and self.marks_recordings and not line.cells(self._delimiter):
                    yield self._chunk(_to_block(rows), ends_recording=True)
                    rows = []
            # Only the next line can tell whether the latest row ends its recording.
            ready = len(rows) - self.marks_recordings
            if ready > 0:
                yield self._chunk(_to_block(rows[:ready]), ends_recording=False)
                rows = rows[ready:]
        if rows:
            yield self._chunk(_to_block(rows), ends_recording=True)

    def _parse_in_bulk(self, lines: list[Line]) -> Block | None:
        if self.marks_recordings or len(lines) > self._max_rows:
            return None
        return parse_in_bulk(lines, self._layout, self._columns, self._decimal_comma)

    def _row(self, line: Line, add_note: bool) -> Row | None:
        cells = line.cells(self._delimiter)
        if not is_data(cells) or cells == self._layout.header:  # a restarted board repeats it
            return None
        try:
            row = self._parse(line, cells)
        except ReadError as error:
            if line.complete:
                return self._as_gap(error)
            if add_note:
                self._notes.append(f"The last line ({line.number}) is incomplete and is left out.")
            return None
        self._bad_lines = 0
        return row

    def _as_gap(self, error: ReadError) -> Row:
        """A bad line of a live stream cannot be corrected, so it becomes a gap."""
        self._bad_lines += 1
        if not self._live or self._bad_lines > MAX_BAD_LINES:
            raise error
        if not self._noted_bad_line:
            self._noted_bad_line = True
            cause = str(error).rpartition(". ")[0]  # without the advice
            self._notes.append(f"Garbled lines count as gaps. The first: {cause}.")
        return Row([math.nan] * len(self._numeric), "", None, None)

    def _parse(self, line: Line, cells: list[str]) -> Row:
        separators = len(cells) - 1 if self._delimiter == " " else line.text.count(self._delimiter)
        if len(cells) > self._width or separators < self._min_separators:
            raise line.error(
                f"has {len(cells)} cells, but the table has {self._width} columns. "
                "Correct or delete the line."
            )
        if "\N{REPLACEMENT CHARACTER}" in line.text and self._live:
            raise line.error("is not UTF-8 text. Check the link's speed and format.")
        cells += [""] * (self._width - len(cells))
        time, label, subject = (
            "" if position is None else cells[position]
            for position in (self._columns.time, self._columns.label, self._columns.subject)
        )
        values = [self._value(line, cells, position) for position in self._numeric]
        return Row(values, time, parse_label(label) if label else None, subject or None)

    def _value(self, line: Line, cells: list[str], position: int) -> float:
        cell = cells[position]
        value = parse_number(cell) if self._decimal_comma or "," not in cell else None
        if value is None and cell.casefold() not in GAPS:
            raise line.error(
                f"has {cell[:40]!r} in {self._columns.names[position]}, which is not a plain "
                "number. Correct it, or leave the cell empty to mark a gap."
            )
        return math.nan if value is None else value

    def _chunk(self, rows: Block, ends_recording: bool) -> Chunk:
        values = as_float32(rows.values, self._missing)
        samples, targets = np.hsplit(values, [len(self._columns.channels)])
        labels = targets if self._columns.targets else None
        if self._columns.label is not None:
            labels = np.array(list(map(self.classes.number, rows.labels)), np.int32)
        times = self._clock.seconds(rows.times) if self._clock else None
        samples = np.ascontiguousarray(samples)
        return Chunk(samples, labels, ends_recording, rows.subject, times=times)


def _to_block(rows: list[Row]) -> Block:
    values, times, labels, subjects = map(list, zip(*rows, strict=True))
    return Block(values, times, labels, subjects[0])
