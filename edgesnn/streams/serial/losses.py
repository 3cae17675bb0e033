"""Counts the samples, packets and labels that a serial stream loses."""

from __future__ import annotations

from collections import Counter


class Losses:
    """Keeps one note up to date, since a live stream can be interrupted at any time."""

    def __init__(self, notes: list[str]) -> None:
        self._notes, self._counts = notes, Counter[str]()
        self._at: int | None = None

    def count(self, what: str, times: int = 1) -> None:
        if not times:
            return
        self._counts[what] += times
        if self._at is None:
            self._at = len(self._notes)
            self._notes.append("")
        counts = "; ".join(f"{what}: {times:,}" for what, times in self._counts.items())
        self._notes[self._at] = f"Losses so far ({counts})."
