"""Learns from a stream, and keeps what was learned safe on the way."""

from __future__ import annotations

import os
import time
from typing import Any

import numpy as np

from edgesnn.errors import EdgeSNNError
from edgesnn.jobs.interrupts import Interrupts
from edgesnn.jobs.playback import Playback, Sink
from edgesnn.runtime import Runtime
from edgesnn.runtime.storage import undo_path, write_atomically
from edgesnn.streams import Stream

SAVE_EVERY_S = 300.0


def adapt(
    runtime: Runtime,
    stream: Stream,
    sink: Sink | None = None,
    *,
    new_classes: tuple[str, ...] = (),
    save_every_s: float = SAVE_EVERY_S,
) -> dict[str, Any]:
    """Saves at intervals, at the stream's end, and on SIGINT or SIGTERM; not after bad input."""
    saver = _Saver(runtime, save_every_s)
    for name in new_classes:
        runtime.add_class(name)
    playback = Playback(runtime, stream, sink)
    offset = runtime.arena["offset"].copy()
    with Interrupts() as interrupts:
        try:
            playback.play(interrupts, saver.save_if_due)
        except BrokenPipeError:  # the reader of the decisions has left, which ends the stream
            stream.notes.append("The pipe that took the decisions was closed.")
        started = time.perf_counter()
        runtime.consolidate()
        playback.busy_s += time.perf_counter() - started
        saver.save()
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


class _Saver:
    def __init__(self, runtime: Runtime, every_s: float) -> None:
        if runtime.state_path is None:
            raise EdgeSNNError("A runtime with no state file cannot adapt.")
        self.path, self.resumed = runtime.state_path, runtime.state_path.exists()
        if not os.access(self.path.resolve().parent, os.W_OK):  # better now than after an hour
            raise EdgeSNNError(
                f"{self.path}: its folder is missing or read-only. Name another with --state."
            )
        self._runtime, self._every_s, self._last = runtime, every_s, time.monotonic()
        self._before: bytes | None = runtime.state().to_bytes()

    def save_if_due(self) -> None:
        if time.monotonic() - self._last >= self._every_s:
            self.save()

    def save(self) -> None:
        if self._before:
            write_atomically(undo_path(self.path), self._before)
            self._before = None
        # Replays that are still due are saved as due, so the clock never changes the outcome.
        self._runtime.save(consolidate=False)
        self._last = time.monotonic()
