"""Moves a new bundle into place, and keeps the earlier one if learned state may depend on it."""

from __future__ import annotations

import itertools
from pathlib import Path

from edgesnn import storage
from edgesnn.errors import EdgeSNNError
from edgesnn.model.bundle import GRAPH, MANIFEST, bundle_files, default_state, read_bundle


def replaceable_files(out: Path) -> list[Path]:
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
    """Moves the files of `staged` into `out`.

    Returns where the earlier bundle and its state were set aside, if it has state or
    `keep_earlier` is set. Nothing is replaced until its copy is synced to disk.
    """
    state, aside = default_state(out), None
    with storage.locked(state):
        earlier, history = replaceable_files(out), storage.history_paths(state)
        if state.exists() or (earlier and (keep_earlier or any(map(Path.exists, history)))):
            aside = _free_name(state.with_suffix(""))
            _copy(earlier, aside)
            moved = default_state(aside)
            if state.exists() or state.is_symlink():
                storage.move(state, moved)
            for old, new in zip(history, storage.history_paths(moved), strict=True):
                if old.exists() and old != new:  # a link's history stays beside its target
                    storage.move(old, new)
        elif (checksum := _checksum(out)) and checksum != _checksum(staged):
            # State that was saved elsewhere, or on another machine, is useless without it.
            archive = state.with_name(f".{state.stem}.earlier")
            _copy(earlier, archive / checksum[:12])
            storage.disk.sync(archive.parent)
        _replace(earlier, staged, out)
    return aside


def _checksum(folder: Path) -> str | None:
    try:
        return read_bundle(folder).checksum
    except EdgeSNNError:
        return None


def _copy(files: list[Path], folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for file in files:
        storage.disk.write(folder / file.name, file.read_bytes())
        storage.disk.sync(folder / file.name)
    storage.disk.sync(folder)
    storage.disk.sync(folder.parent)


def _replace(earlier: list[Path], staged: Path, out: Path) -> None:
    out.mkdir(exist_ok=True)
    new_files = sorted(staged.iterdir(), key=lambda file: file.name in (GRAPH, MANIFEST))
    for file in new_files:
        storage.disk.sync(file)
        storage.disk.rename(file, out / file.name)
    storage.disk.sync(out)
    for file in earlier:
        if file.name not in {new.name for new in new_files}:
            file.unlink(missing_ok=True)


def _free_name(out: Path) -> Path:
    candidates = (out.with_name(f"{out.name}.old{number}") for number in itertools.count(1))
    return next(path for path in candidates if not _is_taken(path))


def _is_taken(bundle: Path) -> bool:
    state = default_state(bundle)
    return any(path.exists() for path in (bundle, state, *storage.history_paths(state)))
