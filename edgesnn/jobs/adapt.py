"""Learns from a stream, and keeps what was learned safe on the way."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from edgesnn.errors import EdgeSNNError
from edgesnn.jobs.changes import Changes
from edgesnn.jobs.decider import Decider
from edgesnn.jobs.history import History
from edgesnn.jobs.interrupts import Interrupts
from edgesnn.jobs.playback import Playback, Sink, Watcher
from edgesnn.runtime import Runtime
from edgesnn.runtime.learning.drift import can_drift
from edgesnn.runtime.learning.rules import RULES
from edgesnn.storage import locked
from edgesnn.streams import Stream

if TYPE_CHECKING:
    from edgesnn.link.board import RemoteRuntime

SAVE_EVERY_S = 300.0


def adapt(
    runtime: Decider,
    stream: Stream,
    sink: Sink | None = None,
    *,
    new_classes: Sequence[str] = (),
    save_every_s: float = SAVE_EVERY_S,
    watchers: Sequence[Watcher] = (),
    check: Callable[[], object] = lambda: None,
) -> dict[str, Any]:
    """Saves at intervals, at the stream's end, and on a signal to stop; not after bad input.

    `check` comes before the last save, which it can prevent by raising.
    """
    with _store_of(runtime) as store, Interrupts() as interrupts:
        saver = _Saver(store, save_every_s)
        for name in new_classes:
            runtime.add_class(name)
        playback = Playback(runtime, stream, sink, watchers=[*watchers, saver])
        changes = Changes(runtime)
        try:
            playback.play(interrupts)
        except BrokenPipeError:  # the reader of the decisions has left, which ends the stream
            stream.notes.append("The pipe that took the decisions was closed.")
        except OSError:  # the decisions cannot be written, which is no fault of what was learned
            _consolidate(playback)
            saver.save()
            raise
        _consolidate(playback)
        check()
        saver.save()
        changed = changes.summary()
    rates = RULES[runtime.rule].learning_rates(runtime.model, runtime.learn)
    labelled = zip(runtime.names, playback.labelled_samples.tolist(), strict=False)
    return {
        **playback.summary(),
        "labelled_samples": dict(labelled),
        **playback.learned_from(refused=changed.pop("refused")),
        "late_labels": playback.late_labels,
        "learn": runtime.learn,
        "layers": len(runtime.model.network.layers),
        "frozen_layers": runtime.model.learning.frozen_layers,
        "rule": runtime.rule,
        "learns_weights": any(rates.values()),
        "waiting_for": _waiting_for(runtime),
        **changed,
        "can_drift": can_drift(runtime.model),
        "state": store.name,
        "resumed": store.resumed,
        "classes_not_kept": list(store.drop_unshown()),  # last, as it may renumber a board's
    }


def _waiting_for(runtime: Decider) -> list[str]:
    """The classes that have neither anchors nor examples, without which nothing is replayed."""
    model = runtime.model
    waits = runtime.rule == "rehearsal" and not model.rehearsal.anchors.size
    if not waits or runtime.head.loss.targets or not isinstance(runtime, Runtime):
        return []
    filled = runtime.arena["filled"]
    return [name for name, count in zip(model.outputs.names, filled, strict=False) if not count]


def _consolidate(playback: Playback) -> None:
    started = time.perf_counter()
    playback.runtime.consolidate()
    playback.busy_s += time.perf_counter() - started


class _InFile:
    def __init__(self, runtime: Runtime, path: Path) -> None:
        self._runtime, self._path = runtime, path
        self.name, self.resumed = str(path), path.exists()
        self._at_start, self._has_changed = runtime.state().to_bytes(), False

    def save(self, labelled: bool) -> None:
        """All that a run learns from labels is one change, however often it saves."""
        replacing: contextlib.AbstractContextManager[bool] = contextlib.nullcontext(True)
        if not self._has_changed:
            replacing = History(self._path).replacing(
                self._runtime.state(), labelled=labelled, pretrained=self._at_start
            )
        with replacing as is_change:
            # Replays that are still due are saved as due, so the clock never changes the outcome.
            self._runtime.save(consolidate=False)
            self._has_changed = is_change

    def drop_unshown(self) -> tuple[str, ...]:
        return self._runtime.unshown_classes  # which each save has left out


class _InFlash:
    def __init__(self, board: RemoteRuntime) -> None:
        self._board = board
        self.name, self.resumed = f"the flash of {board.port.name}", board.identity.generation > 0

    def save(self, labelled: bool) -> None:
        self._board.save(consolidate=False)

    def drop_unshown(self) -> tuple[str, ...]:
        from edgesnn.jobs.board import drop_unshown_classes  # here, as most runs need no link

        return drop_unshown_classes(self._board)


@contextlib.contextmanager
def _store_of(runtime: Decider) -> Iterator[_InFile | _InFlash]:
    if not isinstance(runtime, Runtime):
        yield _InFlash(runtime)
    elif runtime.state_path is None:
        raise EdgeSNNError("A runtime with no state file cannot adapt.")
    else:
        with locked(runtime.state_path):
            yield _InFile(runtime, runtime.state_path)


class _Saver(Watcher):
    def __init__(self, store: _InFile | _InFlash, every_s: float) -> None:
        self._store, self._every_s, self._last = store, every_s, time.monotonic()
        self._saved_progress = (0, 0)

    def begin(self, playback: Playback) -> None:
        self._playback = playback

    def tick(self, playback: Playback) -> None:
        progress = (playback.runtime.samples, playback.late_labels)
        if progress == self._saved_progress or time.monotonic() - self._last < self._every_s:
            return
        try:
            self.save()
            self._saved_progress = progress
        except EdgeSNNError as error:  # a full disk may have room again by the next time
            playback.note(f"{error} Learning goes on, and saving will be tried again.")

    def save(self) -> None:
        self._last = time.monotonic()
        self._store.save(labelled=bool(self._playback.labelled_samples.any()))
