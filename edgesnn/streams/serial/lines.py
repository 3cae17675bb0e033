"""Reads the lines of numbers that Arduino sketches print, skipping banners and noise.

A serial line cannot be corrected and read again, so a bad one is counted, not refused.
"""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import NamedTuple

import numpy as np

from edgesnn.streams.options import Expected, ReadOptions
from edgesnn.streams.serial.losses import Losses
from edgesnn.streams.stream import MAX_LINE_CHARS, Chunk, ClassIndex, Stream, as_float32
from edgesnn.streams.text.clock import Clock
from edgesnn.streams.text.columns import Columns, choose_columns
from edgesnn.streams.text.headings import is_label_heading
from edgesnn.streams.text.layout import Layout
from edgesnn.streams.text.lines import parse_label
from edgesnn.streams.text.table import MIN_ROWS_FOR_RATE

MIN_MATCHING_LINES = 5  # consecutive lines with equal columns are samples, not a banner
_NUMBER = r"[-+]?(?:(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?|nan|inf|ovf)"  # Arduino prints 1e10 as ovf
_CELL = re.compile(rf"\s*(?:([^\W\d][\w.]*)\s*[:=]\s*)?({_NUMBER})(?:\s*[,;]|\s+|$)", re.IGNORECASE)


class Row(NamedTuple):
    names: tuple[str, ...]  # for each number: as in the Serial Plotter's "ax:0.5", or empty
    cells: list[str]
    word: str  # what follows the numbers, which is a label


_Sample = tuple[list[float], str | None]  # values, and a label


def parse_row(line: str) -> Row | None:
    """None for a line that is not numbers with at most one word after them.

    >>> parse_row("ax:1.5\\tay:-2\\twalk")
    Row(names=('ax', 'ay'), cells=['1.5', '-2'], word='walk')
    """
    found, at = [], 0
    while cell := _CELL.match(line, at):
        found.append(cell)
        at = cell.end()
    word = line[at:].strip()
    if not found or not word.isprintable() or not re.fullmatch(r'"[^"]*"|[^\W\d][^,;]*|', word):
        return None
    return Row(tuple(each[1] or "" for each in found), [each[2] for each in found], word.strip('"'))


class LineSplitter:
    """Splits bytes into lines, and leaves out the blank ones."""

    def __init__(self) -> None:
        self._rest = b""

    def feed(self, data: bytes) -> list[str]:
        *lines, rest = re.split(rb"[\r\n]", self._rest + data)
        self._rest = rest[:MAX_LINE_CHARS]
        return [line.decode(errors="replace") for line in lines if line.strip(b"\0\t ")]


def first_sample_line(lines: list[str]) -> int | None:
    """The index of the first sample's line, or None if the samples have not started."""
    shapes = [row.names if (row := parse_row(line)) else None for line in lines]
    for start, shape in enumerate(shapes):
        if shape and shapes[start : start + MIN_MATCHING_LINES] == [shape] * MIN_MATCHING_LINES:
            return start
    return None


def stream_of(
    lines: list[str],
    later: Iterator[list[str]],
    options: ReadOptions,
    expected: Expected | None,
    notes: list[str],
) -> Stream:
    """`lines` are those so far, in which the samples have started."""
    start = first_sample_line(lines) or 0
    rows = [row for line in lines[start : start + MIN_MATCHING_LINES] if (row := parse_row(line))]
    shape = rows[0].names
    header = list(shape) if all(shape) else _header(lines[start - 1] if start else "", len(shape))
    layout = Layout(
        ",", header, len(shape), list(range(len(shape))), rows=[row.cells for row in rows]
    )
    columns = choose_columns(layout, options, expected)
    notes.append(columns.summary())
    # With nothing above it, the first line may be the end of one that began before the opening.
    lines, rate_hz = lines[start or 1 :], None
    if columns.time is not None and options.rate_hz is None:
        while len(lines) < MIN_ROWS_FOR_RATE and (batch := next(later, None)) is not None:
            lines += batch
        times = [
            row.cells[columns.time] for row in map(parse_row, lines) if row and row.names == shape
        ]
        expected_hz = expected.rate_hz if expected else None
        rate_hz = Clock(columns.names[columns.time], times, expected_hz).rate_hz
    parser = _LineParser(shape, columns, options.missing, Losses(notes))
    return Stream(
        "",
        parser.chunks(chain([lines], later)),
        len(columns.channels),
        "float32",
        rate_hz=rate_hz,
        channel_names=columns.names_of(columns.channels) if header else None,
        class_names=parser.classes.names,
        target_names=columns.names_of(columns.targets),
        notes=notes,
        has_labels=True,  # any later line may bring one
    )


def _header(line: str, width: int) -> list[str] | None:
    """The line above the samples, if it names each column. A name may hold spaces."""
    names = [name.strip() for name in re.split(r"[,;\t]", line.strip().rstrip(",;"))]
    if len(names) == width + 1 and is_label_heading(names[-1]):
        names.pop()
    are_names = all(re.fullmatch(r"[^\W\d][\w .()/^%°\[\]-]*", name) for name in names)
    return names if are_names and len(names) == width > 1 else None


class _LineParser:
    def __init__(
        self, shape: tuple[str, ...], columns: Columns, missing: float | None, losses: Losses
    ) -> None:
        self._shape, self._columns, self._missing, self._losses = shape, columns, missing, losses
        self._numeric = columns.channels + columns.targets
        self.classes = ClassIndex()

    def chunks(self, batches: Iterable[list[str]]) -> Iterator[Chunk]:
        pending: list[_Sample] = []
        for batch in batches:
            rows = pending + [row for row in map(self._parse, batch) if row]
            # A new class waits for the next line, to rule out a damaged word.
            pending = [rows.pop()] if rows and self._is_new(rows[-1][1], rows[-2:-1]) else []
            if rows:
                yield self._chunk(rows, pending)
        if pending:
            yield self._chunk(pending, [])

    def _is_new(self, label: str | None, before: list[_Sample]) -> bool:
        return label not in (None, *self.classes.names, *(name for _, name in before))

    def _parse(self, line: str) -> _Sample | None:
        row = parse_row(line)
        if row and row.names == self._shape:
            values = [float(row.cells[at].lower().replace("ovf", "nan")) for at in self._numeric]
            word = row.word if self._columns.label is None else row.cells[self._columns.label]
            return values, parse_label(word)
        if not re.match(r"\W*[-+.\d]", line) and not (self._shape[0] and self._shape[0] in line):
            self._losses.count("lines of text, which were skipped")
            return None
        self._losses.count("damaged lines, which became gaps")
        return [math.nan] * len(self._numeric), None

    def _chunk(self, rows: list[_Sample], pending: list[_Sample]) -> Chunk:
        values = as_float32([values for values, _ in rows], self._missing)
        samples, targets = np.hsplit(values, [len(self._columns.channels)])
        if self._columns.targets:
            return Chunk(np.ascontiguousarray(samples), targets)
        names = [name for _, name in rows + pending]
        labels = list(map(self._number, names[: len(rows)], [*names[1:], None]))
        return Chunk(samples, np.array(labels, np.int32))

    def _number(self, name: str | None, next_name: str | None) -> int:
        if name in (None, next_name) or name in self.classes.names:
            return self.classes.number(name)
        self._losses.count("new labels that were not on two consecutive lines")
        return -1
