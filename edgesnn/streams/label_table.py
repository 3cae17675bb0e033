"""Reads a table of labelled intervals: `start,end,label` and perhaps `at`."""

from __future__ import annotations

import math
import re
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

from edgesnn.streams.headings import names_label, unit_seconds
from edgesnn.streams.limits import MAX_LABEL_ROWS
from edgesnn.streams.problems import Unreadable
from edgesnn.streams.text import (
    Line,
    arriving_lines,
    find_delimiter,
    is_data,
    label_in,
    number_in,
    words_of,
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
        lines = chain.from_iterable(arriving_lines(file))
        head = list(islice(lines, HEAD_LINES))
        delimiter = find_delimiter(head)
        skip, columns = _find_columns([line.cells(delimiter) for line in head], rate_hz)
        intervals = []
        for line in chain(head[skip:], lines):
            if line.number > MAX_LABEL_ROWS:
                raise Unreadable(f"has over {MAX_LABEL_ROWS} lines. Use a label column instead.")
            cells = line.cells(delimiter)
            # Audacity gives a label's frequencies on a line that starts with a backslash.
            is_row = is_data(cells) and cells[0] != "\\"
            if is_row and (interval := _interval(line, cells, columns)):
                intervals.append(interval)
    intervals.sort(key=lambda interval: interval.start)
    _refuse_conflicts(intervals)
    return intervals


def _find_columns(head: list[list[str]], rate_hz: float | None) -> tuple[int, dict[str, Column]]:
    """How many lines precede the first interval, and which column has which role."""
    for index, cells in enumerate(head):
        roles = list(map(_role, cells))
        named = {role: roles.index(role) for role in roles if role}
        if "start" in named and named.keys() & {"end", "duration"}:
            if "label" not in named:  # then it is the one column that is not a time
                if roles.count("other") != 1:
                    raise Unreadable(f"line {index + 1} must name one of its columns 'label'.")
                named["label"] = named["other"]
            return index + 1, {
                role: Column(position, _samples_per_unit(cells[position], rate_hz))
                for role, position in named.items()
            }
    skip = 0
    for cells in head:  # titles, then at most one header in words that are not known here
        if is_data(cells) and any(_time_in(cell) is not None for cell in cells[:3]):
            break
        skip += 1
        if is_data(cells) and len(cells) >= 3 and skip < len(head):
            break
    if skip == len(head) and any(head):
        raise Unreadable(f"line {skip} has no times. Write each row as start,end,label.")
    if any(is_data(cells) and len(cells) > len(UNNAMED_ROLES) for cells in head[skip:]):
        raise Unreadable("has more columns than start,end,label,at. Name them in a header.")
    return skip, {
        role: Column(position, rate_hz or 1.0) for position, role in enumerate(UNNAMED_ROLES)
    }


def _role(heading: str) -> str | None:
    if not heading:
        return None
    role = next(filter(None, map(TIME_ROLES.get, words_of(heading))), "other")
    return "label" if names_label(heading) or words_of(heading) == ["name"] else role


def _samples_per_unit(heading: str, rate_hz: float | None) -> float:
    if rate_hz is None and (unit_seconds(heading) is not None):
        raise Unreadable(f"{heading!r} is a time, but the stream has no known rate. Give --rate.")
    if rate_hz is None or {"sample", "samples", "index"} & set(words_of(heading)):
        return 1.0
    return rate_hz * (unit_seconds(heading) or 1.0)


def _time_in(cell: str) -> float | None:
    """A number, or [hours:]minutes:seconds as seconds."""
    if clock := re.fullmatch(r"(?:(\d{1,6}):)?(\d{1,6}):(\d\d(?:[.,]\d+)?)", cell):
        hours, minutes, seconds = (number_in(field) or 0.0 for field in clock.groups("0"))
        return 3600 * hours + 60 * minutes + seconds
    return number_in(cell)


def _interval(line: Line, cells: list[str], columns: dict[str, Column]) -> Interval | None:
    def samples(role: str) -> float:
        cell = columns[role].cell(cells)
        time = _time_in(cell)
        if time is None or not 0 <= time < math.inf:
            raise line.problem(
                f"has {cell[:40]!r} for {role!r}, which must be a time of 0 or more. "
                "Write each row as start,end,label, such as 1.5,4,walk."
            )
        return time * columns[role].samples_per_unit

    start = samples("start")
    end = samples("end") if "end" in columns else start + samples("duration")
    if end < start:
        raise line.problem("ends before it starts. Write each row as start,end,label.")
    at = _nearest(samples("at")) if "at" in columns and columns["at"].cell(cells) else None
    if at is not None and at < _nearest(end):
        raise line.problem("has an 'at' before its end. Leave it empty if the label is not late.")
    if not columns["label"].cell(cells):
        raise line.problem("has no label. Name the interval, or delete the line.")
    label = label_in(columns["label"].cell(cells))
    return Interval(_nearest(start), _nearest(end), label, at, line.number) if label else None


def _nearest(samples: float) -> int:
    return math.ceil(min(samples, LAST_SAMPLE) - 0.5)


def _refuse_conflicts(intervals: list[Interval]) -> None:
    furthest = None
    for interval in intervals:
        if interval.start == interval.end:
            continue
        if furthest and interval.start < furthest.end and interval.label != furthest.label:
            raise Unreadable(
                f"line {interval.line} ({interval.label}) overlaps line {furthest.line} "
                f"({furthest.label}). A sample has one label: shorten one of the two."
            )
        if furthest is None or interval.end > furthest.end:
            furthest = interval
