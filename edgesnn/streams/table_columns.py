"""Decides which of a table's columns are channels, and which give time, labels and subjects."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise

from edgesnn.streams.clock import clock_seconds
from edgesnn.streams.headings import names_label, names_subject, names_time
from edgesnn.streams.options import Expected, ReadOptions
from edgesnn.streams.problems import Unreadable, listed
from edgesnn.streams.table_head import Head
from edgesnn.streams.text import name_key, number_in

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
        return " ".join(f"{role}: {listed(self.names_of(at))}." for role, at in roles.items() if at)


def choose_columns(head: Head, options: ReadOptions, expected: Expected | None) -> Columns:
    header = head.header or [""] * head.width
    names = [heading or f"column {number}" for number, heading in enumerate(header, 1)]
    keys = list(map(name_key, header))
    listed_channels = [_position(name, keys, names) for name in options.columns or ()]
    targets = [_position(name, keys, names) for name in options.target_columns or ()]
    # A column that the model knows is a channel, whatever it is called and even while it is empty.
    model_keys = set(map(name_key, expected.channel_names or ())) if expected else set()
    known = {position for position, key in enumerate(keys) if key in model_keys}
    spoken_for = {*listed_channels, *targets, *known}
    free = [position for position in range(head.width) if position not in spoken_for]

    def having_role(given: str | None, names_role: Callable[[str], bool]) -> list[int]:
        return (
            [_position(given, keys, names)] if given else [p for p in free if names_role(header[p])]
        )

    times = having_role(options.time_column, names_time)
    times = times or [p for p in free if keys[p] == "t" and p == 0 and _rises(head.column(p))]
    labels = having_role(options.label_column, names_label)
    subjects = having_role(options.subject_column, names_subject)
    taken = {*targets, *times, *labels, *subjects}
    channels = listed_channels or [
        position
        for position in sorted({*head.numeric, *known} - taken)
        if position in known or not _counts_rows(head, position)
    ]
    for position in () if listed_channels else sorted(set(free) - taken - set(channels)):
        if grouped := next(filter(GROUPED_NUMBER.fullmatch, head.column(position)), None):
            raise Unreadable(  # or a channel would be left out as text
                f"has {grouped} in {names[position]}. Save it with no thousands separator, "
                "or leave that column out with --columns."
            )
    if not channels:
        raise Unreadable(
            f"has no channel among its columns ({listed(names)}). Name them with --columns."
        )
    readable_times = [p for p in times if any(map(_tells_time, head.column(p)))]
    return Columns(
        names,
        channels,
        targets,
        time=next(iter(readable_times), None),
        label=None if targets else next(iter(labels), None),
        subject=next(iter(subjects), None),
    )


def _position(name: str, keys: list[str], names: list[str]) -> int:
    if name_key(name) in keys:
        return keys.index(name_key(name))
    if name.isdecimal() and 1 <= int(name) <= len(keys):
        return int(name) - 1
    raise Unreadable(f"has no column {name!r}. Its columns are: {listed(names)}.")


def _tells_time(cell: str) -> bool:
    return number_in(cell) is not None or clock_seconds(cell) is not None


def _rises(cells: list[str]) -> bool:
    numbers = [number for number in map(number_in, cells) if number is not None]
    return sum(after > before for before, after in pairwise(numbers)) > 0.9 * (len(numbers) - 1)


def _counts_rows(head: Head, position: int) -> bool:
    if head.header is None:
        return False
    key = name_key(head.header[position])
    return not key or (key in COUNTER_HEADINGS and _rises(head.column(position)))
