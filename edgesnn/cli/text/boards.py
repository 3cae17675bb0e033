"""What `record` and `board` say."""

from __future__ import annotations

from edgesnn.cli.text.layout import Lines, Summary, counts_by_name, kib, row
from edgesnn.jobs.wording import counted


def recorded(s: Summary) -> Lines:
    seconds = f" ({s['seconds']:,.1f} s)" if s["seconds"] else ""
    gaps = f", {s['gaps']:,} with a gap" if s["gaps"] else ""
    samples, channels = counted(s["samples"], "sample"), counted(s["channels"], "channel")
    yield row("Recorded", f"{samples}{seconds} of {channels}{gaps}")
    yield row("Labelled", counts_by_name(s["labelled_samples"]) or "none")
    yield row("Saved", s["out"])


def board_described(s: Summary) -> Lines:
    counts = s["statistics"]
    yield row("Board", f"{s['port']}, with the bundle {s['checksum'][:12]}")
    yield row("Memory", f"{kib(s['arena_bytes'])}, of which {kib(s['state_bytes'])} is saved")
    yield row("Saves", f"{s['saves']:,}")
    yield row("Examples", counts_by_name(s["examples"]))
    yield row("Stream", f"{counts['samples']:,} samples; {counts['replays_due']:,} replays are due")
    yield row("Line", f"{counts['damaged']:,} packets came damaged, {counts['repeated']:,} twice")
