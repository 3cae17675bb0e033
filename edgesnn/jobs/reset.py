"""Takes learning back."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from edgesnn.errors import EdgeSNNError
from edgesnn.jobs.history import History, Moved, Stack
from edgesnn.runtime import load
from edgesnn.runtime.state.learned_state import require_state_file, starts_blank
from edgesnn.storage import locked

_HEADER_VARIATION = 512  # bytes by which names and counters may change the size of a state


def reset(state: Path) -> bool:
    """Returns to the pretrained model, in a way that an undo reverses. False if it was there."""
    with locked(state):  # first, as a running `adapt` may not have saved yet
        if not state.exists():
            return False
        _require_replaceable(state)
        History(state).remove_state()
    return True


def undo_or_redo(state: Path, which: Stack) -> Moved:
    with locked(state):
        if state.exists():
            _require_replaceable(state)
        return History(state).move(which)


def remove_classes(bundle: Path, state: Path, names: Sequence[str]) -> tuple[str, ...]:
    """Removes all of these added classes or none. Returns the classes that are left."""
    with locked(state):
        runtime = load(bundle, state, engine="numpy")
        for name in dict.fromkeys(names):
            runtime.remove_class(name)
        with History(state).replacing(runtime.state(), labelled=True):
            runtime.save(consolidate=False)
    return tuple(name for name in runtime.names if name not in runtime.unshown_classes)


def _require_replaceable(state: Path) -> None:
    """Passes a state, even a damaged one, and nothing else."""
    size = state.stat().st_size
    if state.is_file() and not size:  # a copy that was cut short may leave an empty file
        return
    if not starts_blank(state):
        require_state_file(state)
    elif not any(abs(size - good) <= _HEADER_VARIATION for good in History(state).good_sizes()):
        raise EdgeSNNError(
            f"{state}: not an edgesnn state file, as far as can be told, so it is left as it is. "
            "If it is a damaged one, move it away and try again."
        )
