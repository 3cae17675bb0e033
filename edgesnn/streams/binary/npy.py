"""A `.npy` file, alone or in an archive, read a block of rows at a time.

`np.load` reads an archive's member whole, and the pages of a memory map count as resident.
"""

from __future__ import annotations

import math
import os
import shutil
import tempfile
import tokenize
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import AbstractContextManager
from io import BufferedReader
from typing import IO

import numpy as np
from numpy.lib import format as npy_format

from edgesnn.streams.errors import ReadError, library_errors
from edgesnn.streams.limits import MAX_WHOLE_BYTES, samples_per_chunk
from edgesnn.streams.options import Expected, ReadOptions
from edgesnn.streams.stream import Chunk, Stream, as_float32

MAX_HEADER_BYTES = 10_000  # NumPy's own limit, which it applies only after reading the header


def numpy_errors() -> AbstractContextManager[None]:
    header_errors = (ValueError, TypeError, SyntaxError, tokenize.TokenError)
    archive_errors = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError)
    return library_errors("a NumPy file", *header_errors, *archive_errors)


class StoredArray:
    """An array of `size` bytes, header included, that starts at the beginning of `file`."""

    def __init__(self, name: str, file: IO[bytes], size: int) -> None:
        self.name, self._file = name, file
        with numpy_errors():
            self.shape, self._column_major, self.dtype = _read_header(file)
        self._start = file.tell()
        if self.dtype.kind not in "biufUS" or self.dtype.itemsize == 0:
            raise ReadError(
                f"{name} holds {self.dtype.name} values, and only numbers and text are read. "
                "Convert it with astype(float), astype(int) or astype(str) before saving."
            )
        self._bytes = math.prod(self.shape) * self.dtype.itemsize
        if min(self.shape, default=0) < 0 or self._start + self._bytes != size:
            raise ReadError(
                f"{name} claims the shape {self.shape}, but holds {size - self._start} bytes. "
                "The file is cut short or damaged: copy or save it again."
            )
        self.length = self.shape[0] if self.shape else 1
        self.width = math.prod(self.shape[1:])

    def read_all(self) -> np.ndarray:
        """Every value of a small array, flat."""
        if self._bytes > MAX_WHOLE_BYTES:
            raise ReadError(f"{self.name} is over {MAX_WHOLE_BYTES >> 20} MiB. Split the file.")
        return self.values(0, math.prod(self.shape))

    def values(self, first: int, count: int) -> np.ndarray:
        """Flat, in the order in which they are stored. Only reading in that order is quick."""
        with numpy_errors():
            self._file.seek(self._start + first * self.dtype.itemsize)
            return np.frombuffer(self._file.read(count * self.dtype.itemsize), self.dtype, count)

    def blocks(self, rows: int) -> Iterator[np.ndarray]:
        """The array from its start, as blocks of [at most `rows`, width]."""
        spans = ((first, min(rows, self.length - first)) for first in range(0, self.length, rows))
        if not self._column_major or self.width == 1:
            for first, count in spans:
                yield self.values(first * self.width, count * self.width).reshape(count, self.width)
            return
        # Each block needs a piece of every column, and compressed data cannot be read out of order.
        with tempfile.TemporaryFile() as file:
            with numpy_errors():
                self._file.seek(0)
                shutil.copyfileobj(self._file, file)
                file.seek(0)
            unpacked = StoredArray(self.name, file, self._start + self._bytes)
            for first, count in spans:
                starts = range(first, self.length * self.width, self.length)
                columns = [unpacked.values(start, count) for start in starts]
                yield np.reshape(columns, (*self.shape[:0:-1], count)).T.reshape(count, self.width)


def _read_header(file: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype]:
    if npy_format.read_magic(file) == (1, 0):
        return npy_format.read_array_header_1_0(file)
    start = file.tell()
    if int.from_bytes(file.read(4), "little") > MAX_HEADER_BYTES:
        raise ValueError("its header is too long")
    file.seek(start)
    return npy_format.read_array_header_2_0(file)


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
