"""The registry of file formats, and the choice of one for a file.

A format is a module with `read(file, options, expected) -> Stream`, and a row in `FORMATS`.
"""

from __future__ import annotations

import re
from importlib import import_module
from io import BufferedReader
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from edgesnn.streams.errors import ReadError

if TYPE_CHECKING:
    from edgesnn.streams.options import Expected, ReadOptions
    from edgesnn.streams.stream import Stream


class Format(NamedTuple):
    module: str  # imported on first use, as it may need an optional library
    suffixes: tuple[str, ...] = ()
    reads_pipes: bool = False


FORMATS = {
    "bin": Format("binary.raw", (".bin", ".raw", ".pcm"), reads_pipes=True),
    "csv": Format("text.table", (".csv", ".tsv", ".txt"), reads_pipes=True),
    "npy": Format("binary.npy", (".npy",)),
    "npz": Format("binary.npz", (".npz",)),
    "wav": Format("binary.wav", (".wav",)),
    "json": Format("text.edge_impulse", (".json",), reads_pipes=True),
    "image": Format("binary.images", (".png", ".jpg", ".jpeg")),
    "aedat4": Format("events.aedat", (".aedat4", ".aedat")),
    "prophesee": Format("events.prophesee", (".dat",)),
    "nmnist": Format("events.nmnist"),
}
FORMAT_OF_SUFFIX = {suffix: name for name, row in FORMATS.items() for suffix in row.suffixes}

RECORDING_MAGIC = b"edgesnnR"  # starts a .bin from `edgesnn record`, which holds packets
_PROPHESEE_HEADER = re.compile(rb"% [A-Za-z_]{3,} [ -~]+\r?\n")


def read_file(
    path: Path, file: BufferedReader, options: ReadOptions, expected: Expected | None, is_pipe: bool
) -> Stream:
    name = options.format or _detect_format(path.suffix.lower(), file, options, is_pipe)
    if is_pipe and not FORMATS[name].reads_pipes:
        raise ReadError(f"{name} cannot be read from a pipe. Give a file, or pipe raw samples.")
    return import_module(f"edgesnn.streams.{FORMATS[name].module}").read(file, options, expected)


def _detect_format(suffix: str, file: BufferedReader, options: ReadOptions, is_pipe: bool) -> str:
    name = FORMAT_OF_SUFFIX.get(suffix, "bin" if is_pipe else None)
    if name is None:
        raise ReadError(f"its extension names no known format. Give --format {'|'.join(FORMATS)}.")
    if name == "prophesee" and not file.peek().startswith(b"%"):
        raise ReadError(f"has no Prophesee header. Name its --format: {'|'.join(FORMATS)}.")
    if name != "bin":
        return name
    # Event cameras use the same extensions as raw samples.
    if _PROPHESEE_HEADER.match(start := file.peek()):
        return "prophesee"
    is_samples = options.channels or options.dtype or start.startswith(RECORDING_MAGIC)
    return "nmnist" if suffix == ".bin" and options.sensor == "events" and not is_samples else "bin"
