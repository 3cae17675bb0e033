"""Reads a table of labelled intervals: `start,end,label` and perhaps `at`."""

from __future__ import annotations

import math
import re
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

from edgesnn.streams.errors import ReadError
from edgesnn.streams.stream import MAX_LABEL_ROWS
from edgesnn.streams.text.headings import is_label_heading, split_words, unit_seconds
from edgesnn.streams.text.lines import (
    Line,
    find_delimiter,
    is_data,
    parse_label,
    parse_number,
    read_line_batches,
)

HEAD_LINES = 50
LAST_SAMPLE = 2**53  # past any stream, and still exact as a float
UNNAMED_ROLES = ("start", "end", "label", "at")
TIME_ROLES = {
    **dict.fromkeys(("start", "begin", "onset", "from"), "start"),
    **dict.fromkeys(("end", "stop", "offset", "to"), "end"),
    **dict.fromkeys(("duration", "length"), "duration"),
    "at": "at",
}


class Interval(NamedTuple):
    start: int  # first sample
    end: int  # one past the last
    label: str
    at: int | None  # samples that had arrived when a late label became known
    line: int


class Column(NamedTuple):
    position: int
    samples_per_unit: float

    def cell(self, cells: list[str]) -> str:
        return cells[self.position] if self.position < len(cells) else ""


def read_intervals(path: Path, rate_hz: float | None) -> list[Interval]:
    """The table's intervals in order of their start. With no rate, its times count samples."""
    with path.open("rb") as file:
        lines = chain.from_iterable(read_line_batches(file))
        head = list(islice(lines, HEAD_LINES))
        delimiter = find_delimiter(head)
        skip, columns = _find_columns([line.cells(delimiter) for line in head], rate_hz)
        intervals = []
        for line in chain(head[skip:], lines):
            if line.number > MAX_LABEL_ROWS:
                raise ReadError(f"has over {MAX_LABEL_ROWS} lines. Use a label column instead.")
            cells = line.cells(delimiter)
            # Audacity gives a label's frequencies on a line that starts with a backslash.
            is_row = is_data(cells) and cells[0] != "\\"
            if is_row and (interval := _parse_interval(line, cells, columns)):
                intervals.append(interval)
    intervals.sort(key=lambda interval: interval.start)
    _check_overlaps(intervals)
    return intervals


def _find_columns(head: list[list[str]], rate_hz: float | None) -> tuple[int, dict[str, Column]]:
    """How many lines precede the first interval, and which column has which role."""
    for index, cells in enumerate(head):
        roles = list(map(_role, cells))
        named = {role: roles.index(role) for role in roles if role}
        if "start" in named and named.keys() & {"end", "duration"}:
            if "label" not in named:  # then it is the one column that is not a time
                if roles.count("other") != 1:
                    raise ReadError(f"line {index + 1} must name one of its columns 'label'.")
                named["label"] = named["other"]
            return index + 1, {
                role: Column(position, _samples_per_unit(cells[position], rate_hz))
                for role, position in named.items()
            }
    skip = 0
    for cells in head:  # skip titles, and at most one header with unknown headings
        if is_data(cells) and any(_parse_time(cell) is not None for cell in cells[:3]):
            break
        skip += 1
        if is_data(cells) and len(cells) >= 3 and skip < len(head):
            break
    if skip == len(head) and any(head):
        raise ReadError(f"line {skip} has no times. Write each row as start,end,label.")
    if any(is_data(cells) and len(cells) > len(UNNAMED_ROLES) for cells in head[skip:]):
        raise ReadError("has more columns than start,end,label,at. Name them in a header.")
    return skip, {
        role: Column(position, rate_hz or 1.0) for position, role in enumerate(UNNAMED_ROLES)
    }


def _role(heading: str) -> str | None:
    if not heading:
        return None
    role = next(filter(None, map(TIME_ROLES.get, split_words(heading))), "other")
    return "label" if is_label_heading(heading) or split_words(heading) == ["name"] else role


def _samples_per_unit(heading: str, rate_hz: float | None) -> float:
    if rate_hz is None and (unit_seconds(heading) is not None):
        raise ReadError(f"{heading!r} is a time, but the stream has no known rate. Give --rate.")
    if rate_hz is None or {"sample", "samples", "index"} & set(split_words(heading)):
        return 1.0
    return rate_hz * (unit_seconds(heading) or 1.0)


def _parse_time(cell: str) -> float | None:
    """A number, or [hours:]minutes:seconds as seconds."""
    if clock := re.fullmatch(r"(?:(\d{1,6}):)?(\d{1,6}):(\d\d(?:[.,]\d+)?)", cell):
        hours, minutes, seconds = (parse_number(field) or 0.0 for field in clock.groups("0"))
        return 3600 * hours + 60 * minutes + seconds
    return parse_number(cell)


def _parse_interval(line: Line, cells: list[str], columns: dict[str, Column]) -> Interval | None:
    def samples(role: str) -> float:
        cell = columns[role].cell(cells)
        time = _parse_time(cell)
        if time is None or not 0 <= time < math.inf:
            raise line.error(
                f"has {cell[:40]!r} for {role!r}, which must be a time of 0 or more. "
                "Write each row as start,end,label, such as 1.5,4,walk."
            )
        return time * columns[role].samples_per_unit

    start = samples("start")
    end = samples("end") if "end" in columns else start + samples("duration")
    if end < start:
        raise line.error("ends before it starts. Write each row as start,end,label.")
    at = _round_sample(samples("at")) if "at" in columns and columns["at"].cell(cells) else None
    if at is not None and at < _round_sample(end):
        raise line.error("has an 'at' before its end. Leave it empty if the label is not late.")
    if not columns["label"].cell(cells):
        raise line.error("has no label. Name the interval, or delete the line.")
    label = parse_label(columns["label"].cell(cells))
    return (
        Interval(_round_sample(start), _round_sample(end), label, at, line.number)
        if label
        else None
    )


def _round_sample(samples: float) -> int:
    return math.ceil(min(samples, LAST_SAMPLE) - 0.5)


def _check_overlaps(intervals: list[Interval]) -> None:
    last_ending = None
    for interval in intervals:
        if interval.start == interval.end:
            continue
        if last_ending and interval.start < last_ending.end and interval.label != last_ending.label:
            raise ReadError(
                f"line {interval.line} ({interval.label}) overlaps line {last_ending.line} "
                f"({last_ending.label}). A sample has one label: shorten one of the two."
            )
        if last_ending is None or interval.end > last_ending.end:
            last_ending = interval
