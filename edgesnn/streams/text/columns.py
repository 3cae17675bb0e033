"""Decides which of a table's columns are channels, and which give time, labels and subjects."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise

from edgesnn.streams.errors import ReadError, join_names
from edgesnn.streams.options import Expected, ReadOptions
from edgesnn.streams.text.clock import clock_seconds
from edgesnn.streams.text.headings import (
    is_label_heading,
    is_subject_heading,
    is_time_heading,
    normalise_name,
)
from edgesnn.streams.text.layout import Layout
from edgesnn.streams.text.lines import parse_number

COUNTER_HEADINGS = {"id", "index", "no", "row", "sample", "seq", "unnamed:0"}
GROUPED_NUMBER = re.compile(r"-?\d{1,3}((,\d{3})+\.|(\.\d{3})+,)\d+")


@dataclass(frozen=True)
class Columns:
    """Positions in a row, counted from 0."""

    names: list[str]  # of every column
    channels: list[int]
    targets: list[int]
    time: int | None
    label: int | None
    subject: int | None

    def names_of(self, positions: list[int]) -> tuple[str, ...]:
        return tuple(self.names[position] for position in positions)

    def summary(self) -> str:
        roles = {
            "Channels": self.channels,
            "Targets": self.targets,
            "Time": [] if self.time is None else [self.time],
            "Labels": [] if self.label is None else [self.label],
            "Subjects": [] if self.subject is None else [self.subject],
        }
        roles["Left out"] = sorted(set(range(len(self.names))).difference(*roles.values()))
        return " ".join(
            f"{role}: {join_names(self.names_of(at))}." for role, at in roles.items() if at
        )


def choose_columns(layout: Layout, options: ReadOptions, expected: Expected | None) -> Columns:
    header = layout.header or [""] * layout.width
    names = [heading or f"column {number}" for number, heading in enumerate(header, 1)]
    keys = list(map(normalise_name, header))
    listed_channels = [_position(name, keys, names) for name in options.columns or ()]
    targets = [_position(name, keys, names) for name in options.target_columns or ()]
    # A column that the model knows is a channel, whatever it is called and even while it is empty.
    model_keys = set(map(normalise_name, expected.channel_names or ())) if expected else set()
    known = {position for position, key in enumerate(keys) if key in model_keys}
    assigned = {*listed_channels, *targets, *known}
    free = [position for position in range(layout.width) if position not in assigned]

    def with_role(given: str | None, has_role: Callable[[str], bool]) -> list[int]:
        return (
            [_position(given, keys, names)] if given else [p for p in free if has_role(header[p])]
        )

    times = with_role(options.time_column, is_time_heading)
    times = times or [p for p in free if keys[p] == "t" and p == 0 and _rises(layout.column(p))]
    labels = with_role(options.label_column, is_label_heading)
    subjects = with_role(options.subject_column, is_subject_heading)
    taken = {*targets, *times, *labels, *subjects}
    channels = listed_channels or [
        position
        for position in sorted({*layout.numeric, *known} - taken)
        if position in known or not _is_row_counter(layout, position)
    ]
    for position in () if listed_channels else sorted(set(free) - taken - set(channels)):
        if grouped := next(filter(GROUPED_NUMBER.fullmatch, layout.column(position)), None):
            raise ReadError(  # or a channel would be left out as text
                f"has {grouped} in {names[position]}. Save it with no thousands separator, "
                "or leave that column out with --columns."
            )
    if not channels:
        raise ReadError(
            f"has no channel among its columns ({join_names(names)}). Name them with --columns."
        )
    readable_times = [p for p in times if any(map(_is_time, layout.column(p)))]
    return Columns(
        names,
        channels,
        targets,
        time=next(iter(readable_times), None),
        label=None if targets else next(iter(labels), None),
        subject=next(iter(subjects), None),
    )


def _position(name: str, keys: list[str], names: list[str]) -> int:
    if normalise_name(name) in keys:
        return keys.index(normalise_name(name))
    if name.isdecimal() and 1 <= int(name) <= len(keys):
        return int(name) - 1
    raise ReadError(f"has no column {name!r}. Its columns are: {join_names(names)}.")


def _is_time(cell: str) -> bool:
    return parse_number(cell) is not None or clock_seconds(cell) is not None


def _rises(cells: list[str]) -> bool:
    numbers = [number for number in map(parse_number, cells) if number is not None]
    return sum(after > before for before, after in pairwise(numbers)) > 0.9 * (len(numbers) - 1)


def _is_row_counter(layout: Layout, position: int) -> bool:
    if layout.header is None:
        return False
    key = normalise_name(layout.header[position])
    return not key or (key in COUNTER_HEADINGS and _rises(layout.column(position)))
