"""Prints results as Markdown tables."""

from __future__ import annotations

from collections.abc import Iterable, Sequence


def print_rows(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """Prints each row as soon as it is known."""
    print(f"| {' | '.join(header)} |\n{'|---' * len(header)}|")
    for cells in rows:
        print(f"| {' | '.join(cells)} |", flush=True)
    print()


def print_table(header: Sequence[str], rows: dict[str, Sequence[float]], digits: int = 1) -> None:
    """Each row is a name and its numbers."""
    print_rows(header, ([name, *(f"{x:.{digits}f}" for x in row)] for name, row in rows.items()))
