"""The lines of numbers that most Arduino sketches print, among banners and noise, as a stream.

Unlike a file, a line cannot be mended and read again. So a bad line is counted, not refused.
"""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import NamedTuple

import numpy as np

from edgesnn.streams.chunks import ClassIndex, as_float32
from edgesnn.streams.clock import Clock
from edgesnn.streams.headings import names_label
from edgesnn.streams.limits import MAX_LINE_CHARS
from edgesnn.streams.options import Expected, ReadOptions
from edgesnn.streams.serial_losses import Losses
from edgesnn.streams.stream import Chunk, Stream
from edgesnn.streams.table import ROWS_FOR_A_RATE
from edgesnn.streams.table_columns import Columns, choose_columns
from edgesnn.streams.table_head import Head
from edgesnn.streams.text import label_in

STEADY_LINES = 5  # so many alike in a row are samples, not a banner
_NUMBER = r"[-+]?(?:(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?|nan|inf|ovf)"  # Arduino prints 1e10 as ovf
_CELL = re.compile(rf"\s*(?:([^\W\d][\w.]*)\s*[:=]\s*)?({_NUMBER})(?:\s*[,;]|\s+|$)", re.IGNORECASE)


class Row(NamedTuple):
    names: tuple[str, ...]  # for each number: as in the Serial Plotter's "ax:0.5", or empty
    cells: list[str]
    word: str  # what follows the numbers, which is a label


_Sample = tuple[list[float], str | None]  # values, and a label


def row_in(line: str) -> Row | None:
    """None for a line that is not numbers with at most one word after them.

    >>> row_in("ax:1.5\\tay:-2\\twalk")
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


class Lines:
    """Cuts bytes into lines, and leaves out the blank ones."""

    def __init__(self) -> None:
        self._rest = b""

    def feed(self, data: bytes) -> list[str]:
        *lines, rest = re.split(rb"[\r\n]", self._rest + data)
        self._rest = rest[:MAX_LINE_CHARS]
        return [line.decode(errors="replace") for line in lines if line.strip(b"\0\t ")]


def steady_from(lines: list[str]) -> int | None:
    """Where the samples start, if they have."""
    shapes = [row.names if (row := row_in(line)) else None for line in lines]
    for start, shape in enumerate(shapes):
        if shape and shapes[start : start + STEADY_LINES] == [shape] * STEADY_LINES:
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
    start = steady_from(lines) or 0
    rows = [row for line in lines[start : start + STEADY_LINES] if (row := row_in(line))]
    shape = rows[0].names
    header = list(shape) if all(shape) else _header(lines[start - 1] if start else "", len(shape))
    head = Head(",", header, len(shape), list(range(len(shape))), rows=[row.cells for row in rows])
    columns = choose_columns(head, options, expected)
    notes.append(columns.summary())
    # With nothing above it, the first line may be the end of one that began before the opening.
    lines, rate_hz = lines[start or 1 :], None
    if columns.time is not None and options.rate_hz is None:
        while len(lines) < ROWS_FOR_A_RATE and (batch := next(later, None)) is not None:
            lines += batch
        times = [
            row.cells[columns.time] for row in map(row_in, lines) if row and row.names == shape
        ]
        likely_hz = expected.rate_hz if expected else None
        rate_hz = Clock(columns.names[columns.time], times, likely_hz).rate_hz
    body = _Body(shape, columns, options.missing, Losses(notes))
    return Stream(
        "",
        body.chunks(chain([lines], later)),
        len(columns.channels),
        "float32",
        rate_hz=rate_hz,
        channel_names=columns.names_of(columns.channels) if header else None,
        class_names=body.classes.names,
        target_names=columns.names_of(columns.targets),
        notes=notes,
        has_labels=True,  # any later line may bring one
    )


def _header(line: str, width: int) -> list[str] | None:
    """The line above the samples, if it names each column. Spaces part words, not names."""
    names = [name.strip() for name in re.split(r"[,;\t]", line.strip().rstrip(",;"))]
    if len(names) == width + 1 and names_label(names[-1]):
        names.pop()
    are_names = all(re.fullmatch(r"[^\W\d][\w .()/^%°\[\]-]*", name) for name in names)
    return names if are_names and len(names) == width > 1 else None


class _Body:
    def __init__(
        self, shape: tuple[str, ...], columns: Columns, missing: float | None, losses: Losses
    ) -> None:
        self._shape, self._columns, self._missing, self._losses = shape, columns, missing, losses
        self._numeric = columns.channels + columns.targets
        self.classes = ClassIndex()

    def chunks(self, batches: Iterable[list[str]]) -> Iterator[Chunk]:
        held: list[_Sample] = []
        for batch in batches:
            rows = held + [row for row in map(self._parsed, batch) if row]
            # A new class waits for the next line, which tells it from a damaged word.
            held = [rows.pop()] if rows and self._is_new(rows[-1][1], rows[-2:-1]) else []
            if rows:
                yield self._chunk(rows, held)
        if held:
            yield self._chunk(held, [])

    def _is_new(self, label: str | None, before: list[_Sample]) -> bool:
        return label not in (None, *self.classes.names, *(name for _, name in before))

    def _parsed(self, line: str) -> _Sample | None:
        row = row_in(line)
        if row and row.names == self._shape:
            values = [float(row.cells[at].lower().replace("ovf", "nan")) for at in self._numeric]
            word = row.word if self._columns.label is None else row.cells[self._columns.label]
            return values, label_in(word)
        if not re.match(r"\W*[-+.\d]", line) and not (self._shape[0] and self._shape[0] in line):
            self._losses.count("lines of text, which were skipped")
            return None
        self._losses.count("damaged lines, which became gaps")
        return [math.nan] * len(self._numeric), None

    def _chunk(self, rows: list[_Sample], held: list[_Sample]) -> Chunk:
        values = as_float32([values for values, _ in rows], self._missing)
        samples, targets = np.hsplit(values, [len(self._columns.channels)])
        if self._columns.targets:
            return Chunk(np.ascontiguousarray(samples), targets)
        names = [name for _, name in rows + held]
        labels = list(map(self._number, names[: len(rows)], [*names[1:], None]))
        return Chunk(samples, np.array(labels, np.int32))

    def _number(self, name: str | None, following: str | None) -> int:
        if name in (None, following) or name in self.classes.names:
            return self.classes.number(name)
        self._losses.count("new labels that did not stand on two lines in a row")
        return -1
