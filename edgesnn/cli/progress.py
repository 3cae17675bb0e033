"""What a streaming command shows on standard error while it runs."""

from __future__ import annotations

import contextlib
import os
import sys
import time
from typing import TYPE_CHECKING, Any

import click

from edgesnn.cli import text
from edgesnn.jobs.playback import Playback, Watcher

if TYPE_CHECKING:
    import numpy as np

    from edgesnn.jobs.calibrate import Cue
    from edgesnn.runtime import Decision, Decisions
    from edgesnn.streams import Chunk

_REDRAW_S, _LOG_S = 0.1, 60.0


class StatusLine(contextlib.AbstractContextManager):
    """One line that is redrawn on a terminal. Anywhere else, each is a plain line of its own."""

    def __init__(self) -> None:
        self.on_terminal, self._width = sys.stderr.isatty(), 0

    def show(self, line: str) -> None:
        if self.on_terminal:
            with contextlib.suppress(OSError):
                line = line[: (os.get_terminal_size(sys.stderr.fileno()).columns or 80) - 1]
            _say(f"\r{line.ljust(self._width)}")
            self._width = len(line)
        else:
            _say(f"{line}\n")

    def clear(self) -> None:
        if self._width:
            _say(f"\r{' ' * self._width}\r")
            self._width = 0

    def __exit__(self, *exception: object) -> None:
        self.clear()


class Progress(StatusLine, Watcher):
    """Says each note as it arises and, unless `quiet`, how far the stream has come."""

    def __init__(self, *, quiet: bool = False) -> None:
        super().__init__()
        self._quiet, self._every_s = quiet, _REDRAW_S if self.on_terminal else _LOG_S
        self._due = time.monotonic() + (0 if self.on_terminal else _LOG_S)
        self._latest: Decision | None = None
        self._stream_notes = 0
        self._said: set[str] = set()  # the first notes, which the summary repeats

    def begin(self, playback: Playback) -> None:
        notes = playback.stream.notes
        for note in notes[self._stream_notes :]:
            self.noted(note)
        self._stream_notes = len(notes)

    def tick(self, playback: Playback) -> None:
        self.begin(playback)
        if not self._quiet and (now := time.monotonic()) >= self._due:
            self._due = now + self._every_s
            self.show("  ".join(self._facts(playback)))

    def played(self, chunk: Chunk, labels: np.ndarray | None, decisions: Decisions) -> None:
        if len(decisions):
            self._latest = decisions[-1]

    def noted(self, note: str) -> None:
        self.clear()
        _say(f"{note}\n")
        if len(self._said) < 1000:
            self._said.add(note)

    def finish(self, summary: dict[str, Any]) -> None:
        self.clear()
        text.warn(note for note in summary["notes"] if note not in self._said)

    def _facts(self, playback: Playback) -> list[str]:
        samples, length = playback.runtime.samples, playback.stream.length
        rate, latest = playback.runtime.model.signal.rate_hz, self._latest
        facts = [f"{samples / length:4.0%}"] if length else []
        facts.append(f"{samples / rate:,.1f} s" if rate else f"{samples:,} samples")
        if latest and latest.label is not None:
            facts.append(f"now {latest.label} ({latest.confidence:.0%} sure)")
        elif latest:
            facts.append("now " + ", ".join(f"{value:.4g}" for value in latest.values))
        if (accuracy := playback.scorer.summary().get("accuracy")) is not None:
            facts.append(f"accuracy {accuracy:.1%}")
        if samples and playback.busy_s:
            speed = samples / playback.busy_s
            facts.append(f"{speed / rate:,.1f}x real time" if rate else f"{speed:,.0f} samples/s")
        return facts


class Prompter(StatusLine):
    """The countdowns of `calibrate`."""

    _purpose = ""

    def __call__(self, cue: Cue) -> None:
        if cue.purpose != self._purpose:
            self.clear()
            _say(
                "Show each class when it says GO. Ctrl-C leaves the model as it is.\n"
                if cue.purpose == "teach"
                else "Now once more, to measure the gain.\n"
            )
            self._purpose = cue.purpose
        doing = f"GO  {cue.name}" if cue.recording else f"get ready for {cue.name}"
        if cue.seconds_left:
            self.show(f"{cue.number}/{cue.takes}  {doing}  {cue.seconds_left}")
        else:
            self.show("That is all. Learning...")


def _say(characters: str) -> None:
    with contextlib.suppress(OSError):  # a terminal that has hung up must not stop the learning
        click.echo(characters, err=True, nl=False)
