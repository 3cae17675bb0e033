"""Reads many lines of a table at once, if none of them needs a closer look."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from edgesnn.streams.table_columns import Columns
from edgesnn.streams.table_head import Head
from edgesnn.streams.text import Line, label_in

_NEEDS_CARE = '"#\N{REPLACEMENT CHARACTER}'  # a quote, a comment, noise on the wire


class Rows(NamedTuple):
    """Consecutive rows of one subject."""

    values: np.ndarray | list[list[float]]  # [rows, channels and then targets]
    times: list[str]
    labels: list[str | None]
    subject: str | None


def plain_rows(lines: list[Line], head: Head, columns: Columns, decimal_comma: bool) -> Rows | None:
    """None unless every line is a whole row of numbers, so that no line has to be named."""
    delimiter, texts = head.delimiter, [line.text for line in lines]
    text, counts = delimiter.join(texts), {text.count(delimiter) for text in texts}
    if len(counts) != 1 or not lines[-1].complete or any(mark in text for mark in _NEEDS_CARE):
        return None
    cells, width = text.split(delimiter), counts.pop() + 1
    if width < head.width or (delimiter == " " and not all(map(str.strip, cells))):
        return None

    def column(position: int | None) -> list[str]:
        return [] if position is None else list(map(str.strip, cells[position::width]))

    subjects = set(column(columns.subject)) or {""}
    overflows = any(any(column(position)) for position in range(head.width, width))
    if overflows or len(subjects) > 1 or (head.header and head.header[0] in column(0)):
        return None
    numeric = columns.channels + columns.targets
    values = np.empty((len(numeric), len(lines)))
    for row, position in zip(values, numeric, strict=True):
        numbers = cells[position::width]
        if "_" in text and "_" in "".join(numbers):  # which Python alone takes for a number
            return None
        if decimal_comma:
            numbers = "\n".join(numbers).replace(",", ".").split("\n")
        try:
            row[:] = np.fromiter(map(float, numbers), float, len(lines))
        except ValueError:
            return None
    names = column(columns.label)
    label_of = {name: label_in(name) for name in set(names)}
    labels = [label_of[name] for name in names]
    return Rows(values.T, column(columns.time), labels, subjects.pop() or None)
