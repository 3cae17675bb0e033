"""Turns the lines that Arduino sketches print into a table's rows, skipping banners and noise.

A serial line cannot be corrected and read again, so a bad one is counted, not refused.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain
from typing import NamedTuple

from edgesnn.streams.limits import MAX_LINE_CHARS
from edgesnn.streams.options import Expected, ReadOptions
from edgesnn.streams.serial.losses import Losses
from edgesnn.streams.stream import Chunk, Stream
from edgesnn.streams.text.columns import Columns, choose_columns
from edgesnn.streams.text.headings import is_label_heading
from edgesnn.streams.text.layout import Layout
from edgesnn.streams.text.lines import Line, parse_label
from edgesnn.streams.text.table import RowParser

MIN_MATCHING_LINES = 5  # consecutive lines with equal columns are samples, not a banner
_UNCONFIRMED = "new labels that were not on two consecutive lines"
_NUMBER = r"[-+]?(?:(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?|nan|inf|ovf)"  # Arduino prints 1e10 as ovf
_CELL = re.compile(rf"\s*(?:([^\W\d][\w.]*)\s*[:=]\s*)?({_NUMBER})(?:\s*[,;]|\s+|$)", re.IGNORECASE)


class Row(NamedTuple):
    names: tuple[str, ...]  # for each number: as in the Serial Plotter's "ax:0.5", or empty
    cells: list[str]
    word: str  # what follows the numbers, which is a label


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
    width = len(shape)
    first = Layout("\t", header, width, list(range(width)), rows=[row.cells for row in rows])
    columns = choose_columns(first, options, expected)
    notes.append(columns.summary())
    # With nothing above it, the first line may be the end of one that began before the opening.
    batches, losses = chain([lines[start or 1 :]], later), Losses(notes)
    table = _table_lines((_samples(batch, shape, columns, losses) for batch in batches), losses)
    layout, labelled = replace(first, width=width + 1, rows=[]), replace(columns, label=width)
    stream = RowParser(layout, labelled, table, options, expected, notes, live=False).stream
    # A serial port's time column only gives the rate, and its subject column is not used.
    return replace(stream, chunks=(Chunk(chunk.samples, chunk.labels) for chunk in stream.chunks))


def _header(line: str, width: int) -> list[str] | None:
    """The line above the samples, if it names each column. A name may hold spaces."""
    names = [name.strip() for name in re.split(r"[,;\t]", line.strip().rstrip(",;"))]
    if len(names) == width + 1 and is_label_heading(names[-1]):
        names.pop()
    are_names = all(re.fullmatch(r"[^\W\d][\w .()/^%°\[\]-]*", name) for name in names)
    return names if are_names and len(names) == width > 1 else None


def _samples(
    lines: list[str], shape: tuple[str, ...], columns: Columns, losses: Losses
) -> Iterator[tuple[str, str]]:
    """Each sample's tab-separated numbers, and its label or an empty string."""
    for line in lines:
        if (row := parse_row(line)) and row.names == shape:
            word = row.word if columns.label is None else row.cells[columns.label]
            label = None if columns.targets else parse_label(word)
            yield "\t".join(row.cells).lower().replace("ovf", "nan"), label or ""
        elif re.match(r"\W*[-+.\d]", line) or (shape[0] and shape[0] in line):
            losses.count("damaged lines, which became gaps")
            yield "\t".join(["nan"] * len(shape)), ""
        else:
            losses.count("lines of text, which were skipped")


def _table_lines(
    batches: Iterable[Iterator[tuple[str, str]]], losses: Losses
) -> Iterator[list[Line]]:
    """The samples as a table's lines. A new label, which may be damaged, waits for the next."""
    known, waiting, new_label = {""}, "", ""
    for batch in batches:
        texts = []
        for numbers, label in batch:
            if waiting and label == new_label:
                known.add(label)
                texts.append(f"{waiting}\t{label}")
            elif waiting:
                losses.count(_UNCONFIRMED)
                texts.append(f"{waiting}\t")
            waiting, new_label = "" if label in known else numbers, label
            if not waiting:
                texts.append(f"{numbers}\t{label}")
        yield [Line(0, text) for text in texts]
    if waiting:
        losses.count(_UNCONFIRMED)
        yield [Line(0, waiting)]
