"""Writes files so that neither a power cut nor another process can spoil them."""

from __future__ import annotations

import contextlib
import hashlib
import os
import sys
from collections.abc import Iterator
from pathlib import Path

from edgesnn.errors import EdgeSNNError


class Disk:
    """Every change that must outlive a power cut goes through here, so that tests can cut it."""

    def write(self, path: Path, content: bytes) -> None:
        path.write_bytes(content)

    def rename(self, old: Path, new: Path) -> None:
        old.replace(new)

    def remove(self, path: Path) -> None:
        path.unlink()

    def make_folder(self, path: Path) -> None:
        path.mkdir()

    def sync(self, path: Path) -> None:
        """Waits until a file's content, or a folder's names, are on the medium."""
        if sys.platform == "win32" and path.is_dir():  # Windows cannot open a folder
            return
        descriptor = os.open(path, os.O_RDWR if sys.platform == "win32" else os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


disk = Disk()


def write_atomically(path: Path, content: bytes) -> None:
    """A cut at any moment leaves the file's old content or its new, never a mixture."""
    path = path.resolve()  # through a link, not over it
    draft = _hidden(path, "draft")  # always the same, so drafts that were cut short never pile up
    with locked(path):
        try:
            disk.write(draft, content)
            disk.sync(draft)
            move(draft, path)
        except OSError as error:
            raise EdgeSNNError(
                f"{path}: cannot be saved ({error.strerror}). Its last good copy is kept."
            ) from error
        finally:
            with contextlib.suppress(OSError):
                draft.unlink()


def move(old: Path, new: Path) -> None:
    disk.rename(old, new)
    disk.sync(new.parent)  # a rename is durable only once its folder is
    if old.parent != new.parent:
        disk.sync(old.parent)


def remove(path: Path) -> None:
    disk.remove(path)
    disk.sync(path.parent)


def make_folder(path: Path) -> None:
    disk.make_folder(path)
    disk.sync(path.parent)


class StateFile:
    """Refuses to overwrite what anyone else has saved since this object was made."""

    def __init__(self, path: Path) -> None:
        self.path, self._known = path, _digest(path)

    def write(self, content: bytes) -> None:
        with locked(self.path):
            found, new = _digest(self.path), hashlib.sha256(content).digest()
            if found not in (self._known, None):
                raise EdgeSNNError(
                    f"{self.path}: another program has changed it since it was loaded. Save under "
                    "another name, or load it again."
                )
            try:
                if found != new:  # spares an SD card
                    write_atomically(self.path, content)
            finally:
                self._known = _digest(self.path)


@contextlib.contextmanager
def locked(path: Path) -> Iterator[None]:
    """Keeps other processes from writing `path`. The lock dies with its process, and may nest."""
    import filelock  # here, as it takes a third of a short command's time to import

    file = _hidden(path.resolve(), "lock")
    lock = filelock.FileLock(file, blocking=False, is_singleton=True)
    try:
        file.parent.stat()  # or a mistyped folder would be made
        lock.acquire()
    except filelock.Timeout:
        raise EdgeSNNError(
            f"{path} is in use by another edgesnn process. Stop that one, or use another state."
        ) from None
    except OSError as error:
        raise EdgeSNNError(
            f"{path}: its folder cannot be written to ({error.strerror}). Name another place."
        ) from error
    try:
        yield
    finally:
        if lock.lock_counter == 1:
            with contextlib.suppress(OSError):
                file.unlink()
        lock.release()


def history_paths(state: Path) -> tuple[Path, Path]:
    """The folder of a state's copies for undo and redo, and the one copy that 0.2.0 kept."""
    file = state.resolve()  # so that a copy can be renamed into its place
    return file.with_name(file.name + ".history"), state.with_name(state.name + ".undo")


def _hidden(path: Path, suffix: str) -> Path:
    return path.with_name(f".{path.name}.{suffix}")


def _digest(path: Path) -> bytes | None:
    return hashlib.sha256(path.read_bytes()).digest() if path.is_file() else None
