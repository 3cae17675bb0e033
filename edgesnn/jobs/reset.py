"""Takes learning back."""

from __future__ import annotations

from pathlib import Path

from edgesnn.errors import EdgeSNNError
from edgesnn.runtime.state.learned_state import read_state, require_state_file
from edgesnn.storage import locked, move, undo_path, write_atomically


def reset(state: Path) -> bool:
    """Returns to the pretrained model, in a way that `undo` reverses. False if it was there."""
    with locked(state):  # first, as a running `adapt` may not have saved yet
        if not state.exists():
            return False
        _require_replaceable(state)
        move(state.resolve(), undo_path(state))
    return True


def undo(state: Path) -> None:
    """Returns to the state before the last `adapt` or `reset`. Undoing twice redoes an `adapt`."""
    earlier = undo_path(state)
    if not earlier.exists():
        raise EdgeSNNError(f"{state}: there is no earlier state to go back to.")
    with locked(state):
        restored = read_state(earlier).to_bytes()
        if not state.exists():
            move(earlier, state.resolve())
            return
        _require_replaceable(state)
        current = state.read_bytes()
        write_atomically(state, restored)
        write_atomically(earlier, current)


def _require_replaceable(state: Path) -> None:
    if state.stat().st_size:  # a copy that was cut short may leave an empty file
        require_state_file(state)
