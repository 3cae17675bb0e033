"""The earlier and the undone copies of a state file. docs/formats.md describes the folder.

They form two stacks of numbered files, with no index that could disagree with them. A state is
copied onto a stack before it is replaced, so a power cut leaves at worst a copy too many.
Callers hold the state's lock.
"""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np

from edgesnn import storage
from edgesnn.errors import EdgeSNNError
from edgesnn.runtime.state.learned_state import State, read_state

MOST_CHANGES = 8  # on each stack, not counting runs without labels
MOST_COPIES = 20  # on each stack, counting them

Stack = Literal["undo", "redo"]
_NAME = re.compile(r"(undo|redo)-([0-9]+)(-unlabelled)?\.state")
_NO_FILE = b"pretrained\n"  # stands for a state file that did not exist
_FROM_LABELS = ("examples", "example_targets", "filled", "seen")


class Copy(NamedTuple):
    path: Path
    number: int
    unlabelled: bool  # only runs without labels lie between it and the next state


class Moved(NamedTuple):
    unlabelled: bool  # only runs without labels were undone or redone
    damaged: list[Path]  # the copies that were passed over


class History:
    def __init__(self, state: Path) -> None:
        self._state = state
        self._folder, self._released_copy = storage.history_paths(state)

    @contextlib.contextmanager
    def replacing(
        self, new: State, *, labelled: bool = False, pretrained: bytes = _NO_FILE
    ) -> Iterator[bool]:
        """Keeps the state that the caller replaces with `new`. Gives whether that is a change.

        Runs without labels are none: those in a row share one copy, from before the first.
        `labelled` tells of labels that may have left no example. `pretrained` is kept if there
        is no file.
        """
        old, exists = _readable(self._state), self._state.exists()
        if exists:
            is_change = not _same_model(old, new) and (labelled or not _same_examples(old, new))
        else:
            is_change = labelled or bool(new.tensors["seen"].any())
        if is_change or not exists or not self._follows_unlabelled_runs(old):
            content = self._state.read_bytes() if exists else pretrained
            if is_change or content != new.to_bytes():
                self._push("undo", content, unlabelled=not is_change)
        yield is_change
        self._trim()

    def remove_state(self) -> None:
        """Moves the file onto the undo stack, which needs no room on the disk."""
        storage.move(self._state.resolve(), self._place("undo", self._content(), unlabelled=False))
        self._trim()

    def move(self, source: Stack) -> Moved:
        """Undoes or redoes one change, with the runs that left the model as it was."""
        route, damaged = self._route(source)
        if all(copy.path.read_bytes() == self._content() for copy in route):
            what = "earlier state to go back to" if source == "undo" else "undo to reverse"
            cause = f" {damaged[0]} is damaged." if damaged else ""
            raise EdgeSNNError(f"{self._state}: there is no {what}.{cause}")
        for copy in route:
            self._restore(copy, "redo" if source == "undo" else "undo")
        if self._follows_unlabelled_runs(_readable(self._state)):
            # The state was asked for, so the next run without labels must not overwrite it.
            with contextlib.suppress(EdgeSNNError):  # which is no reason to fail now
                self._push("undo", self._content(), unlabelled=True)
        self._trim()
        return Moved(all(copy.unlabelled for copy in route), damaged)

    def good_sizes(self) -> Iterator[int]:
        """Of the copies that can be read."""
        copies = (*self._copies("undo"), *self._copies("redo"))
        return (copy.path.stat().st_size for copy in copies if _readable(copy.path))

    def _route(self, source: Stack) -> tuple[list[Copy], list[Path]]:
        """The copies up to the first of another model, and the damaged ones among them."""
        route, damaged = [], []
        reached, arrived = _readable(self._state), False
        for copy in reversed(self._copies(source)):
            state, content = _readable(copy.path), copy.path.read_bytes()
            is_same = _same_model(state, reached)
            if arrived and not (is_same and source == "redo"):  # a redo passes what its undo did
                break
            if state is None and content != _NO_FILE:
                damaged.append(copy.path)
                continue
            route.append(copy)
            if not is_same and content != self._content():
                reached, arrived = state, True
        return route, damaged

    def _restore(self, copy: Copy, other: Stack) -> None:
        content, current = copy.path.read_bytes(), self._content()
        if content != current:
            self._push(other, current, unlabelled=copy.unlabelled)
        if content not in (current, _NO_FILE):
            storage.move(copy.path, self._state.resolve())
            return
        if content != current:
            storage.remove(self._state.resolve())
        storage.remove(copy.path)

    def _follows_unlabelled_runs(self, state: State | None) -> bool:
        """Whether the newest copy is from before the runs without labels that led to `state`."""
        copies = self._copies("undo")
        # A `save` from Python may have taught the state since, and keeps no copy.
        return any(c.unlabelled and _same_examples(_readable(c.path), state) for c in copies[-1:])

    def _content(self) -> bytes:
        return self._state.read_bytes() if self._state.exists() else _NO_FILE

    def _copies(self, stack: Stack) -> list[Copy]:
        """Oldest first."""
        names = (_NAME.fullmatch(path.name) for path in self._folder.glob(f"{stack}-*"))
        copies = [Copy(self._folder / n[0], int(n[2]), bool(n[3])) for n in names if n]
        if stack == "undo" and self._released_copy.is_file():
            copies.append(Copy(self._released_copy, 0, False))
        return sorted(copies, key=lambda copy: copy.number)

    def _push(self, stack: Stack, content: bytes, *, unlabelled: bool) -> None:
        try:
            path = self._place(stack, content, unlabelled=unlabelled)
        except OSError as error:  # as an EdgeSNNError, which a running `adapt` outlasts
            raise EdgeSNNError(f"{self._folder}: cannot be written ({error.strerror}).") from error
        if not path.exists():
            storage.write_atomically(path, content)

    def _place(self, stack: Stack, content: bytes, *, unlabelled: bool) -> Path:
        """The name for a stack's next copy. The top one takes it, if it has the same content."""
        if not self._folder.is_dir():
            storage.make_folder(self._folder)
        top = max(self._copies(stack), key=lambda copy: copy.number, default=None)
        number = top.number + 1 if top else 1
        path = self._folder / f"{stack}-{number}{'-unlabelled' * unlabelled}.state"
        if top and top.number and top.path.read_bytes() == content:
            storage.move(top.path, path)
        return path

    def _trim(self) -> None:
        """Comes last, so a change that fails costs no copy."""
        surplus = list(self._folder.glob(".*.state.draft"))  # left by a power cut
        for copies in (self._copies("undo"), self._copies("redo")):
            changes = [at for at, copy in enumerate(copies) if not copy.unlabelled]
            first = changes[-MOST_CHANGES] if len(changes) > MOST_CHANGES else 0
            surplus += [copy.path for copy in copies[: max(first, len(copies) - MOST_COPIES)]]
        with contextlib.suppress(OSError):  # the change is made, and the next one tries again
            for path in surplus:
                storage.remove(path)


def _readable(path: Path) -> State | None:
    try:
        return read_state(path)
    except (EdgeSNNError, FileNotFoundError):
        return None


def _same_model(a: State | None, b: State | None) -> bool:
    """Whether they differ at most in counters, and in the sums that drift is estimated from."""
    if a is None or b is None or a.names != b.names:
        return False
    return _same_tensors(a, b, [name for name in a.tensors if not name.startswith("drift.")])


def _same_examples(a: State | None, b: State | None) -> bool:
    return a is not None and b is not None and _same_tensors(a, b, list(_FROM_LABELS))


def _same_tensors(a: State, b: State, names: list[str]) -> bool:
    return a.bundle == b.bundle and all(
        name in a.tensors
        and name in b.tensors
        and np.array_equal(a.tensors[name], b.tensors[name], equal_nan=True)
        for name in names
    )
