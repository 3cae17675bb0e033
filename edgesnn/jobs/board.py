"""Jobs on a board that learns: opening a stream for it, and moving its state."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from edgesnn.jobs.history import History
from edgesnn.jobs.opening import open_for
from edgesnn.link.board import RemoteRuntime, connect
from edgesnn.model.bundle import read_bundle
from edgesnn.runtime import Runtime
from edgesnn.runtime.state.learned_state import read_state, require_state_file
from edgesnn.storage import StateFile, locked
from edgesnn.streams import ReadOptions, Stream


@contextlib.contextmanager
def open_board_job(
    address: str,
    bundle_path: Path,
    source: str | Path,
    reading: ReadOptions,
    scale: Sequence[float] | None = None,
    **options: Any,
) -> Iterator[tuple[RemoteRuntime, Stream]]:
    """`options` are those of `RemoteRuntime.open`."""
    bundle = read_bundle(bundle_path)
    with connect(address, bundle) as board:
        stream = open_for(bundle.model, source, reading, scale)
        board.open(marks_recordings=stream.marks_recordings, **options)
        try:
            yield board, stream
        finally:
            if options.get("pretrained"):  # or the board would go on without what it has learned
                board.open(learn="none")


def describe(board: RemoteRuntime) -> dict[str, Any]:
    identity, groups = board.identity, board.head.loss.group_names(board.names)
    return {
        "port": board.port.name,
        "checksum": board.checksum,
        "outputs": board.names,
        "examples": dict(zip(groups, board.pull_buffer("filled").tolist(), strict=False)),
        "saves": identity.generation,
        "arena_bytes": identity.arena_bytes,
        "state_bytes": identity.state_bytes,
        "statistics": board.statistics()._asdict(),
    }


@contextlib.contextmanager
def claimed(path: Path) -> Iterator[None]:
    """Makes sure, before any work is done, that a state may be written there."""
    with locked(path):
        if path.exists():
            require_state_file(path)
        yield


def pull(board: RemoteRuntime, path: Path) -> None:
    """Copies the board's state to a file. `edgesnn reset --undo` brings back what was there."""
    with claimed(path):
        state = board.pull()
        with History(path).replacing(state):
            StateFile(path).write(state.to_bytes())


def push(board: RemoteRuntime, path: Path) -> None:
    board.push(read_state(path), path)


def drop_unshown_classes(board: RemoteRuntime) -> tuple[str, ...]:
    """Frees the outputs of the added classes that were never shown, and returns their names."""
    if board.pull_buffer("seen")[len(board.model.outputs.names) : len(board.names)].all():
        return ()
    runtime = Runtime(board.model, engine="numpy", checksum=board.checksum)
    runtime.restore(board.pull(), Path(board.port.name))
    for name in (unshown := runtime.unshown_classes):
        runtime.remove_class(name)
    board.push(runtime.state())
    return unshown


def reset(board: RemoteRuntime) -> None:
    board.open(pretrained=True)
    board.save(consolidate=False)
