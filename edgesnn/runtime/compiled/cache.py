"""Where compiled code is kept. This module does not import Numba."""

from __future__ import annotations

import functools
import hashlib
import os
from pathlib import Path


@functools.cache
def cache_folder() -> Path:
    """In the user's cache, as the package's own folder may be read-only.

    Numba watches only the file of an entry point, so the folder is named after all the sources.
    """
    package = Path(__file__).parents[2]
    patterns = ("runtime/**/*.py", "model/*.py", "budget/scratch.py", "frontend/framer.py")
    sources = sorted(path for pattern in patterns for path in package.glob(pattern))
    digest = hashlib.sha256(b"".join(map(Path.read_bytes, sources))).hexdigest()[:16]
    users = os.environ.get("NUMBA_CACHE_DIR") or os.environ.get("XDG_CACHE_HOME")
    try:
        return Path(users or Path.home() / ".cache", "edgesnn", digest)
    except RuntimeError:  # a service may have no home
        return package / "__pycache__" / digest


def is_cached(entry_point: str) -> bool:
    return any(cache_folder().glob(f"*/*.{entry_point}-*.nbi"))
