"""Where compiled code is kept. This module does not import Numba."""

from __future__ import annotations

import contextlib
import functools
import hashlib
import os
from pathlib import Path

from edgesnn.runtime.engines.jit import Function


class NotCached(Exception):
    """A kernel would have to be compiled."""


@functools.cache
def folder() -> Path:
    """In the user's cache, as the package's own folder may be read-only.

    Numba watches only a kernel's own file, so the folder is named after all the sources.
    """
    package = Path(__file__).parents[2]
    patterns = ("runtime/**/*.py", "model/*.py", "frontend/framer.py")
    sources = sorted(path for pattern in patterns for path in package.glob(pattern))
    digest = hashlib.sha256(b"".join(map(Path.read_bytes, sources))).hexdigest()[:16]
    users = os.environ.get("NUMBA_CACHE_DIR") or os.environ.get("XDG_CACHE_HOME")
    try:
        return Path(users or Path.home() / ".cache", "edgesnn", digest)
    except RuntimeError:  # a service may have no home
        return package / "__pycache__" / digest


def is_writable() -> bool:
    with contextlib.suppress(OSError):
        folder().mkdir(parents=True, exist_ok=True)
    return os.access(folder(), os.W_OK)


def note_compiled(kernel: Function, precision: str) -> None:
    with contextlib.suppress(OSError):
        _marker(kernel, precision).touch()


def was_compiled(kernel: Function, precision: str) -> bool:
    """Only a hint: Numba compiles again after an upgrade, or on another processor."""
    return os.access(_marker(kernel, precision), os.F_OK)


def _marker(kernel: Function, precision: str) -> Path:
    return folder() / f"{kernel.__name__}.{precision}"
