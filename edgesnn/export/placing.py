"""Puts a new bundle in its place without destroying anything but an earlier bundle."""

from __future__ import annotations

import itertools
from pathlib import Path

from edgesnn.errors import EdgeSNNError
from edgesnn.model.bundle import GRAPH, MANIFEST, bundle_files, default_state
from edgesnn.runtime.storage import undo_path


def earlier_bundle(out: Path) -> list[Path]:
    """The files that an export to `out` may replace. Refuses a place that holds something else."""
    if not out.exists() or (out.is_dir() and not any(out.iterdir())):
        return []
    try:
        return bundle_files(out)
    except EdgeSNNError as error:
        raise EdgeSNNError(
            f"{out} exists, and is not a readable bundle, so it is left as it is. Name another "
            f"place with --out, or remove it."
        ) from error


def place(staged: Path, out: Path, *, keep_earlier: bool) -> Path | None:
    """Moves the files of `staged` into `out`. Returns where the earlier bundle was set aside."""
    earlier, state, aside = earlier_bundle(out), default_state(out), None
    if state.exists() or (earlier and (keep_earlier or undo_path(state).exists())):
        aside = _free_name(state.with_suffix(""))
        aside.mkdir()
        for file in earlier:
            file.rename(aside / file.name)
        moved = default_state(aside)
        for old, new in ((state, moved), (undo_path(state), undo_path(moved))):
            if old.exists():
                old.rename(new)
    out.mkdir(exist_ok=True)
    new_files = sorted(staged.iterdir(), key=lambda file: file.name in (GRAPH, MANIFEST))
    for file in new_files:
        file.replace(out / file.name)
    for file in earlier:
        if file.name not in {new.name for new in new_files}:
            file.unlink(missing_ok=True)
    return aside


def _free_name(out: Path) -> Path:
    candidates = (out.with_name(f"{out.name}.old{number}") for number in itertools.count(1))
    return next(path for path in candidates if not (path.exists() or default_state(path).exists()))
