"""A `.npy` file: samples and nothing else."""

from __future__ import annotations

import os
from io import BufferedReader

from edgesnn.streams.binary.arrays import StoredArray
from edgesnn.streams.errors import ReadError
from edgesnn.streams.options import Expected, ReadOptions
from edgesnn.streams.stream import Chunk, Stream, as_float32, samples_per_chunk


def read(file: BufferedReader, options: ReadOptions, expected: Expected | None) -> Stream:
    x = StoredArray("the array", file, os.fstat(file.fileno()).st_size)
    return array_stream(x, samples_per_chunk(x.width), options.missing)


def array_stream(x: StoredArray, rows: int, missing: float | None) -> Stream:
    """The samples of `x [time, ...]`, each flattened, in chunks of `rows`."""
    if not x.shape or x.dtype.kind in "US":
        raise ReadError(f"{x.name} must be numbers of shape [time, channels].")
    chunks = (Chunk(as_float32(block, missing)) for block in x.blocks(rows))
    shape = x.shape[1:] if len(x.shape) > 2 else None
    return Stream("", chunks, x.width, x.dtype.name, length=x.length, shape=shape)
