"""Takes learning back."""

from __future__ import annotations

from pathlib import Path

from edgesnn.errors import EdgeSNNError
from edgesnn.runtime.state import read_state, require_state_file
from edgesnn.runtime.storage import undo_path, write_atomically


def reset(state: Path) -> bool:
    """Returns to the pretrained model, in a way that `undo` reverses. False if it was there."""
    if not state.exists():
        return False
    require_state_file(state)
    state.resolve().replace(undo_path(state))
    return True


def undo(state: Path) -> None:
    """Returns to the state before the last `adapt` or `reset`. Undoing twice redoes."""
    earlier = undo_path(state)
    if not earlier.exists():
        raise EdgeSNNError(f"{state}: there is no earlier state to go back to.")
    restored = read_state(earlier).to_bytes()
    if not state.exists():
        earlier.replace(state.resolve())
        return
    require_state_file(state)
    current = state.read_bytes()
    write_atomically(state, restored)
    write_atomically(earlier, current)
