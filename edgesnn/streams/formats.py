"""The registry of file formats.

A format is a module with `read(file, options, expected) -> Stream`, and a row in `FORMATS`.
"""

from __future__ import annotations

from typing import NamedTuple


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
