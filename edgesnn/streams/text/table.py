"""The parser of text rows: CSV, TSV and similar tables, from a file, a pipe or a serial port."""

from __future__ import annotations

import math
import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import partial
from io import BufferedReader
from itertools import chain, groupby
from typing import NamedTuple

import numpy as np

from edgesnn.streams.errors import ReadError
from edgesnn.streams.limits import samples_per_chunk
from edgesnn.streams.options import Expected, ReadOptions
from edgesnn.streams.stream import (
    Chunk,
    ClassIndex,
    Stream,
    as_float32,
    mark_recording_end,
    slice_chunk,
)
from edgesnn.streams.text.clock import Clock
from edgesnn.streams.text.columns import Columns, choose_columns
from edgesnn.streams.text.layout import GAPS, Layout, detect_layout, number_recordings
from edgesnn.streams.text.lines import Line, is_data, parse_label, parse_number, read_line_batches

MIN_ROWS_FOR_RATE = 16  # rows that are awaited from a live source with a time column
MAX_BAD_LINES = 100  # consecutive, on a pipe; more than this means a wrong format
_INVALID_BYTE = "\N{REPLACEMENT CHARACTER}"
_GARBLED = "Garbled lines count as gaps."


class Rows(NamedTuple):
    values: np.ndarray  # [rows, channels and then targets]
    cells: dict[int | None, list[str]]  # of the time, label and subject columns, by position


def read(file: BufferedReader, options: ReadOptions, expected: Expected | None) -> Stream:
    live = not file.seekable()
    batches = read_line_batches(file, errors="replace" if live else "strict")
    layout = detect_layout(batches, live)
    columns = choose_columns(layout, options, expected)
    parser = RowParser(layout, columns, batches, options, expected, [columns.summary()], live)
    stream = parser.stream
    if columns.time is not None and not (options.rate_hz or stream.rate_hz):
        stream.notes.append(
            f"The column {columns.names[columns.time]!r} gives no rate. "
            "Give --rate, or put its unit in its heading, as in time_ms."
        )
    parser.check_first_lines()
    if not live:
        head_chars = sum(len(line.text) + 1 for line in layout.body)
        stream.rough_length = len(layout.rows) * os.fstat(file.fileno()).st_size // head_chars
    return stream


class RowParser:
    """Makes a `stream` of the layout's first lines and the `later` ones."""

    def __init__(
        self,
        layout: Layout,
        columns: Columns,
        later: Iterator[list[Line]],
        options: ReadOptions,
        expected: Expected | None,
        notes: list[str],
        live: bool,
    ) -> None:
        self._layout, self._columns, self._missing = layout, columns, options.missing
        self._live, self._bad_lines, self._classes = live, 0, ClassIndex()
        self._numeric = columns.channels + columns.targets
        self._textual = [p for p in (columns.time, columns.label, columns.subject) if p is not None]
        self._clock = None
        if columns.time is not None and options.rate_hz is None:
            while len(layout.body) < MIN_ROWS_FOR_RATE and (batch := next(later, None)) is not None:
                layout.extend(batch)
            heading, cells = columns.names[columns.time], layout.column(columns.time)
            self._clock = Clock(heading, cells, expected.rate_hz if expected else None)
        self._decimal_comma = layout.uses_decimal_comma(self._numeric)
        self._max_rows = samples_per_chunk(len(self._numeric))
        batches, spacing = chain([layout.body], later), layout.blank_line_spacing()
        self.stream = Stream(
            "",
            self._recordings(batches, spacing) if spacing else self._chunks(batches),
            len(columns.channels),
            "float32",
            rate_hz=self._clock.rate_hz if self._clock else None,
            channel_names=columns.names_of(columns.channels) if layout.header else None,
            class_names=self._classes.names,
            target_names=columns.names_of(columns.targets),
            marks_recordings=bool(spacing),
            notes=notes,
            has_labels=columns.label is not None or bool(columns.targets),
        )

    def check_first_lines(self) -> None:
        """Parses them ahead, so that their classes and errors are known at opening."""
        self._labels(self._parse(self._layout.body, notes=[]))
        self._bad_lines = 0

    def _recordings(self, batches: Iterable[list[Line]], spacing: int) -> Iterator[Chunk]:
        """A blank line or a new subject ends a recording."""
        numbered = number_recordings(batches, self._layout.delimiter, spacing)
        for _, parts in groupby(numbered, lambda part: part[0]):
            chunks = self._chunks(lines for _, lines in parts)
            for _, recording in groupby(chunks, lambda chunk: chunk.subject):
                yield from mark_recording_end(recording)

    def _chunks(self, batches: Iterable[list[Line]]) -> Iterator[Chunk]:
        columns, clock = self._columns, self._clock
        for batch in batches:
            if not len((rows := self._parse(batch, self.stream.notes)).values):
                continue
            samples = as_float32(rows.values[:, : len(columns.channels)], self._missing)
            times = clock.seconds(rows.cells[columns.time]) if clock and clock.rate_hz else None
            chunk, stop = Chunk(samples, self._labels(rows), times=times), 0
            for subject, run in groupby(rows.cells.get(columns.subject) or [""] * len(samples)):
                start, stop = stop, stop + len(list(run))
                for first in range(start, stop, self._max_rows):
                    last = min(first + self._max_rows, stop)
                    yield slice_chunk(chunk, first, last, subject=subject or None)

    def _labels(self, rows: Rows) -> np.ndarray | None:
        if self._columns.targets:
            return as_float32(rows.values[:, len(self._columns.channels) :], self._missing)
        if (cells := rows.cells.get(self._columns.label)) is None:
            return None
        numbers = {cell: self._classes.number(parse_label(cell)) for cell in dict.fromkeys(cells)}
        return np.array([numbers[cell] for cell in cells], np.int32)

    def _parse(self, lines: list[Line], notes: list[str]) -> Rows:
        with suppress(ValueError):
            return self._parse_in_bulk(lines)
        values, rows = [], []
        for line in lines:
            cells = line.cells(self._layout.delimiter)
            if not is_data(cells) or cells == self._layout.header:  # a restarted board repeats it
                continue
            try:
                values.append(self._values(line, cells))
                self._bad_lines = 0
            except ReadError as error:
                if not line.complete:
                    notes.append(f"The last line ({line.number}) is incomplete and is left out.")
                    continue
                self._count_bad_line(error, notes)
                values.append([math.nan] * len(self._numeric))
                cells = []
            rows.append(cells + [""] * (self._layout.width - len(cells)))
        texts = ([row[position] for row in rows] for position in self._textual)
        table = np.reshape(values, (-1, len(self._numeric)))
        return Rows(table, dict(zip(self._textual, texts, strict=True)))

    def _parse_in_bulk(self, lines: list[Line]) -> Rows:
        """The same result through NumPy. Raises ValueError unless every row is plain."""
        layout, texts = self._layout, [line.text for line in lines]
        delimiter, text = layout.delimiter, "\n".join(texts)
        marks = ['"', "#", _INVALID_BYTE] + ["  ", "\n "] * (delimiter == " ")
        if (
            not text.strip()
            or any(mark in f"\n{text}" for mark in marks)
            or any(row.rstrip(delimiter).count(delimiter) >= layout.width for row in texts)
            or (layout.header and delimiter.join(layout.header) in text)  # it may be all numbers
        ):
            raise ValueError("a line may be a comment, or need its cells corrected")
        load = partial(np.loadtxt, delimiter=delimiter, comments=None, ndmin=2)
        has_commas = self._decimal_comma and delimiter != ","
        numbers = text.replace(",", ".").split("\n") if has_commas else texts
        values = load(numbers, usecols=self._numeric)
        cells = load(texts, object, usecols=self._textual).T if self._textual else ()
        self._bad_lines = 0
        stripped = (list(map(str.strip, column)) for column in cells)
        return Rows(values, dict(zip(self._textual, stripped, strict=True)))

    def _count_bad_line(self, error: ReadError, notes: list[str]) -> None:
        """A bad line of a live stream cannot be corrected, so it becomes a gap."""
        self._bad_lines += 1
        if not self._live or self._bad_lines > MAX_BAD_LINES:
            raise error
        if not any(note.startswith(_GARBLED) for note in notes):
            cause = str(error).rpartition(". ")[0]  # without the advice
            notes.append(f"{_GARBLED} The first: {cause}.")

    def _values(self, line: Line, cells: list[str]) -> list[float]:
        delimiter, width = self._layout.delimiter, self._layout.width
        # An empty cell is a gap, but a row that stops short of a channel is incomplete.
        separators = len(cells) - 1 if delimiter == " " else line.text.count(delimiter)
        if len(cells) > width or separators < max(self._numeric):
            raise line.error(
                f"has {len(cells)} cells, but the table has {width} columns. "
                "Correct or delete the line."
            )
        if self._live and _INVALID_BYTE in line.text:
            raise line.error("is not UTF-8 text. Check the link's speed and format.")
        values = []
        for position in self._numeric:
            cell = cells[position] if position < len(cells) else ""
            value = parse_number(cell) if self._decimal_comma or "," not in cell else None
            if value is None and cell.casefold() not in GAPS:
                raise line.error(
                    f"has {cell[:40]!r} in {self._columns.names[position]}, which is not a plain "
                    "number. Correct it, or leave the cell empty to mark a gap."
                )
            values.append(math.nan if value is None else value)
        return values
