"""Reads an untrusted HDF5 file as nested dicts. `nir.read` has no limits, and follows links."""

from __future__ import annotations

import subprocess
import sys
from pathlib import Path
from typing import Any

import h5py

Fields = dict[str, Any]
_MAX_ENTRIES, _MAX_BYTES = 20_000, 2**30
_TIMEOUT_S, _SLOWEST_BYTES_A_SECOND = 15, 2**20


def read_fields(path: Path) -> Fields:
    """One wrong byte can make libhdf5 loop for ever, so another process tries the file first."""
    timeout = _TIMEOUT_S + path.stat().st_size // _SLOWEST_BYTES_A_SECOND
    command = [sys.executable, __file__, str(path.resolve())]
    try:
        trial = subprocess.run(command, capture_output=True, timeout=timeout, check=False)
    except subprocess.TimeoutExpired:
        raise ValueError(f"reading it did not end in {timeout:g} s") from None
    if trial.returncode not in (0, 1):  # 1 is an exception, which is raised again below
        raise ValueError("it crashes the HDF5 library")
    return _read(path)


def _read(path: Path) -> Fields:
    entries = size = 0

    def content(group: h5py.Group, name: str) -> Any:
        nonlocal entries, size
        if not isinstance(group.get(name, getlink=True), h5py.HardLink):
            raise ValueError(f"{name!r} is a link")
        entry, entries = group[name], entries + 1
        size += getattr(entry, "nbytes", 0)
        if entries > _MAX_ENTRIES or size > _MAX_BYTES:
            raise ValueError(f"it has over {_MAX_ENTRIES:,} entries or {_MAX_BYTES >> 20:,} MiB")
        if isinstance(entry, h5py.Group):
            return {inner: content(entry, inner) for inner in entry}
        if entry.external or entry.is_virtual:
            raise ValueError(f"{name!r} is kept in another file")
        return (entry.asstr() if h5py.check_string_dtype(entry.dtype) else entry)[()]

    with h5py.File(path, "r") as file:
        return {name: content(file, name) for name in file}


if __name__ == "__main__":
    _read(Path(sys.argv[1]))
