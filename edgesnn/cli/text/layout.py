"""Rows, tables and phrases that every summary is made of, and how one is printed."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import click

Summary = dict[str, Any]
Lines = Iterator[str]


def show(
    summary: Summary, words: Callable[[Summary], Lines], as_json: bool, *, err: bool = False
) -> None:
    click.echo(json.dumps(summary) if as_json else "\n".join(words(summary)), err=err)


def warn(notes: Iterable[str]) -> None:
    for note in notes:
        click.echo(note, err=True)


def row(title: str, content: str) -> str:
    return f"{title:<11}{content}"


def table(header: list[str], body: list[list[str]]) -> Lines:
    widths = [max(map(len, column)) for column in zip(header, *body, strict=True)]
    for first, *cells in (header, *body):
        padded = map(str.rjust, cells, widths[1:])
        yield "  ".join([first.ljust(widths[0]), *padded])


def decision_times(s: Summary) -> str:
    if s["sensor"] == "image":
        return "for each picture"
    if s["latency"] is None:
        return "at the end of each recording"
    return f"continuously, with a latency of {s['latency']:g} {s['time_unit']}"


def widths(s: Summary) -> str:
    return " -> ".join(map(str, s["widths"]))


def counts_by_name(counts: dict[str, int]) -> str:
    return ", ".join(f"{name} {count:,}" for name, count in counts.items())


def percent(share: float | None) -> str:
    return "-" if share is None else f"{share:.1%}"


def kib(size: int) -> str:
    return f"{size / 1024:,.1f} KiB"
