"""Reads a table of labelled intervals: `start,end,label` and perhaps `at`."""

from __future__ import annotations

import math
import re
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

from edgesnn.streams.errors import ReadError
from edgesnn.streams.limits import MAX_LABEL_ROWS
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
UNNAMED = ["start", "end", "label", "at"]  # the headings of a table that has none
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


def read_intervals(path: Path, rate_hz: float | None) -> list[Interval]:
    """The table's intervals in order of their start. With no rate, its times count samples."""
    with path.open("rb") as file:
        lines = chain.from_iterable(read_line_batches(file))
        head = list(islice(lines, HEAD_LINES))
        delimiter = find_delimiter(head)
        skip, header = _find_header([line.cells(delimiter) for line in head])
        positions = _positions(header, skip)
        times = {role: header[at] for role, at in positions.items() if role in TIME_ROLES.values()}
        units = {role: _samples_per_unit(heading, rate_hz) for role, heading in times.items()}
        intervals = []
        for line in chain(head[skip:], lines):
            if line.number > MAX_LABEL_ROWS:
                raise ReadError(f"has over {MAX_LABEL_ROWS} lines. Use a label column instead.")
            cells = line.cells(delimiter)
            # Audacity gives a label's frequencies on a line that starts with a backslash.
            if is_data(cells) and cells[0] != "\\":
                cells += [""] * len(header)
                row = {role: cells[position] for role, position in positions.items()}
                intervals.append(_parse_interval(line, row, units))
    intervals = sorted((each for each in intervals if each.label), key=lambda each: each.start)
    _check_overlaps(intervals)
    return intervals


def _find_header(head: list[list[str]]) -> tuple[int, list[str]]:
    """How many lines precede the first interval, and the columns' headings."""
    for number, cells in enumerate(head, 1):
        if "start" in (roles := set(map(_role, cells))) and roles & {"end", "duration"}:
            return number, cells
    skip = 0
    for cells in head:  # skip titles, and at most one header with unknown headings
        if is_data(cells) and any(_parse_time(cell) is not None for cell in cells[:3]):
            break
        skip += 1
        if is_data(cells) and len(cells) >= 3 and skip < len(head):
            break
    if skip == len(head) and any(head):
        raise ReadError(f"line {skip} has no times. Write each row as start,end,label.")
    if any(is_data(cells) and len(cells) > len(UNNAMED) for cells in head[skip:]):
        raise ReadError("has more columns than start,end,label,at. Name them in a header.")
    return skip, UNNAMED


def _positions(header: list[str], line: int) -> dict[str, int]:
    """The first column with each role."""
    roles = list(map(_role, header))
    if "label" not in roles:  # then it is the one column that is not a time
        if roles.count("other") != 1:
            raise ReadError(f"line {line} must name one of its columns 'label'.")
        roles[roles.index("other")] = "label"
    return {role: roles.index(role) for role in roles if role}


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


def _parse_interval(line: Line, row: dict[str, str], units: dict[str, float]) -> Interval:
    """`row` has the cell, and `units` the samples in a unit of time, for each role."""

    def samples(role: str) -> float:
        time = _parse_time(row[role])
        if time is None or not 0 <= time < math.inf:
            raise line.error(
                f"has {row[role][:40]!r} for {role!r}, which must be a time of 0 or more. "
                "Write each row as start,end,label, such as 1.5,4,walk."
            )
        return time * units[role]

    start = samples("start")
    end = samples("end") if "end" in row else start + samples("duration")
    if end < start:
        raise line.error("ends before it starts. Write each row as start,end,label.")
    at = _round_sample(samples("at")) if row.get("at") else None
    if at is not None and at < _round_sample(end):
        raise line.error("has an 'at' before its end. Leave it empty if the label is not late.")
    if not row["label"]:
        raise line.error("has no label. Name the interval, or delete the line.")
    label = parse_label(row["label"]) or ""
    return Interval(_round_sample(start), _round_sample(end), label, at, line.number)


def _round_sample(samples: float) -> int:
    return math.ceil(min(samples, LAST_SAMPLE) - 0.5)


def _check_overlaps(intervals: list[Interval]) -> None:
    last_ending = None
    for interval in (each for each in intervals if each.start < each.end):
        if last_ending and interval.start < last_ending.end and interval.label != last_ending.label:
            raise ReadError(
                f"line {interval.line} ({interval.label}) overlaps line {last_ending.line} "
                f"({last_ending.label}). A sample has one label: shorten one of the two."
            )
        if last_ending is None or interval.end > last_ending.end:
            last_ending = interval
