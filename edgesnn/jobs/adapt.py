"""Learns from a stream, and keeps what was learned safe on the way."""

from __future__ import annotations

import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from edgesnn.errors import EdgeSNNError
from edgesnn.jobs.interrupts import Interrupts
from edgesnn.jobs.playback import Playback, Sink, Watcher
from edgesnn.runtime import Runtime
from edgesnn.runtime.storage import locked, undo_path, write_atomically
from edgesnn.streams import Stream

SAVE_EVERY_S = 300.0


def adapt(
    runtime: Runtime,
    stream: Stream,
    sink: Sink | None = None,
    *,
    new_classes: Sequence[str] = (),
    save_every_s: float = SAVE_EVERY_S,
    watchers: Sequence[Watcher] = (),
) -> dict[str, Any]:
    """Saves at intervals, at the stream's end, and on a signal to stop; not after bad input."""
    if runtime.state_path is None:
        raise EdgeSNNError("A runtime with no state file cannot adapt.")
    with locked(runtime.state_path), Interrupts() as interrupts:
        saver = _Saver(runtime, runtime.state_path, save_every_s)
        for name in new_classes:
            runtime.add_class(name)
        playback = Playback(runtime, stream, sink, watchers=[*watchers, saver])
        offset = runtime.arena["offset"].copy()
        try:
            playback.play(interrupts)
        except BrokenPipeError:  # the reader of the decisions has left, which ends the stream
            stream.notes.append("The pipe that took the decisions was closed.")
        except OSError:  # the decisions cannot be written, which is no fault of what was learned
            _finish(playback, saver)
            raise
        _finish(playback, saver)
    labelled = zip(runtime.names, playback.labelled_samples.tolist(), strict=False)
    return {
        **playback.summary(),
        "labelled_samples": dict(labelled),
        "late_labels": playback.late_labels,
        "learn": runtime.learn,
        "rule": runtime.rule,
        "drift": float(np.sqrt(np.mean(np.square(runtime.arena["offset"] - offset)))),
        "state": str(saver.path),
        "resumed": saver.resumed,
    }


def _finish(playback: Playback, saver: _Saver) -> None:
    started = time.perf_counter()
    playback.runtime.consolidate()
    playback.busy_s += time.perf_counter() - started
    saver.save()


class _Saver(Watcher):
    def __init__(self, runtime: Runtime, path: Path, every_s: float) -> None:
        self.path, self.resumed = path, path.exists()
        self._runtime, self._every_s, self._last = runtime, every_s, time.monotonic()
        self._before: bytes | None = runtime.state().to_bytes()
        self._saved_progress = (0, 0)

    def tick(self, playback: Playback) -> None:
        progress = (self._runtime.samples, playback.late_labels)
        if progress == self._saved_progress or time.monotonic() - self._last < self._every_s:
            return
        try:
            self.save()
            self._saved_progress = progress
        except EdgeSNNError as error:  # a full disk may have room again by the next time
            playback.note(f"{error} Learning goes on, and saving will be tried again.")

    def save(self) -> None:
        self._last = time.monotonic()
        if self._before:
            write_atomically(undo_path(self.path), self._before)
            self._before = None
        # Replays that are still due are saved as due, so the clock never changes the outcome.
        self._runtime.save(consolidate=False)
