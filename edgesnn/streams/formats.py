"""Tells a file's format, and finds its reader."""

from __future__ import annotations

import re
from collections.abc import Callable
from importlib import import_module
from io import BufferedReader
from pathlib import Path

from edgesnn.streams.options import FORMATS, Expected, ReadOptions
from edgesnn.streams.problems import Unreadable
from edgesnn.streams.stream import Stream

Reader = Callable[[BufferedReader, ReadOptions, Expected | None], Stream]

# Each format's module, which is imported when its `read` is needed, and its extensions.
_FORMATS = {
    "bin": ("raw", ".bin", ".raw", ".pcm"),
    "csv": ("table", ".csv", ".tsv", ".txt"),
    "npy": ("npy", ".npy"),
    "npz": ("npz", ".npz"),
    "wav": ("wav", ".wav"),
    "json": ("edge_impulse", ".json"),
    "image": ("pictures", ".png", ".jpg", ".jpeg"),
    "aedat4": ("events.aedat", ".aedat4", ".aedat"),
    "prophesee": ("events.prophesee", ".dat"),
    "nmnist": ("events.nmnist",),
}
FORMAT_OF_SUFFIX = {suffix: name for name, row in _FORMATS.items() for suffix in row[1:]}
_PIPE_FORMATS = ("bin", "csv", "json")

RECORDED = b"edgesnnR"  # how a file from `edgesnn record` starts, which is not raw
_PROPHESEE = re.compile(rb"% [A-Za-z_]{3,} [ -~]+\r?\n")


def reader_for(path: Path, file: BufferedReader, options: ReadOptions, *, is_pipe: bool) -> Reader:
    suffix = path.suffix.lower()
    found = options.format or FORMAT_OF_SUFFIX.get(suffix, "bin" if is_pipe else None)
    if found is None:
        raise Unreadable(f"its extension names no known format. Give --format {'|'.join(FORMATS)}.")
    if not options.format and found == "bin":
        found = _binary_format(file.peek(), suffix, options)
    elif not options.format and found == "prophesee" and not file.peek().startswith(b"%"):
        raise Unreadable(f"has no Prophesee header. Name its --format: {'|'.join(FORMATS)}.")
    if is_pipe and found not in _PIPE_FORMATS:
        raise Unreadable(f"{found} cannot be read from a pipe. Give a file, or pipe raw samples.")
    return import_module(f"edgesnn.streams.{_FORMATS[found][0]}").read


def _binary_format(start: bytes, suffix: str, options: ReadOptions) -> str:
    """Event cameras have borrowed the extensions of raw samples."""
    if _PROPHESEE.match(start):
        return "prophesee"
    is_samples = options.channels or options.dtype or start.startswith(RECORDED)
    return "nmnist" if suffix == ".bin" and options.sensor == "events" and not is_samples else "bin"
