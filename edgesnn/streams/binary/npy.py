"""A `.npy` file, or the arrays in a `.npz` file, read a block of rows at a time.

`np.load` reads an archive's member whole, and the pages of a memory map count as resident.
"""

from __future__ import annotations

import math
import os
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
from edgesnn.streams.options import Expected, ReadOptions
from edgesnn.streams.stream import (
    CHUNK_VALUES,
    MAX_WHOLE_BYTES,
    Chunk,
    Stream,
    as_float32,
    check_class_count,
    samples_per_chunk,
)

MAX_HEADER_BYTES = 10_000  # NumPy's own limit, which it applies only after reading the header


def numpy_errors() -> AbstractContextManager[None]:
    header_errors = (ValueError, TypeError, SyntaxError, tokenize.TokenError)
    archive_errors = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError)
    return library_errors("a NumPy file", *header_errors, *archive_errors)


class StoredArray:
    """An array of `size` bytes, header included, that starts at the beginning of `file`."""

    def __init__(self, name: str, file: IO[bytes], size: int) -> None:
        self.name = name
        self._file = file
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
        return self.read_next(self._bytes // self.dtype.itemsize)

    def rewind(self) -> None:
        with numpy_errors():
            self._file.seek(self._start)

    def read_next(self, count: int) -> np.ndarray:
        """The next values, flat and in the order in which they are stored."""
        return self._values(self._file, count)

    def blocks(self, rows: int) -> Iterator[np.ndarray]:
        """The array from its start, as blocks of [at most `rows`, width]."""
        self.rewind()
        if self._column_major and self.width > 1:
            yield from self._column_major_blocks(rows)
            return
        for first in range(0, self.length, rows):
            count = min(rows, self.length - first)
            yield self.read_next(count * self.width).reshape(count, self.width)

    def _column_major_blocks(self, rows: int) -> Iterator[np.ndarray]:
        import shutil
        import tempfile

        # Each block needs a piece of every column, and compressed data cannot be read out of order.
        with tempfile.TemporaryFile() as unpacked:
            with numpy_errors():
                shutil.copyfileobj(self._file, unpacked)
            for first in range(0, self.length, rows):
                count = min(rows, self.length - first)
                columns = np.empty((self.width, count), self.dtype)
                for column in range(self.width):
                    unpacked.seek((column * self.length + first) * self.dtype.itemsize)
                    columns[column] = self._values(unpacked, count)
                yield columns.reshape(*self.shape[:0:-1], count).T.reshape(count, self.width)

    def _values(self, file: IO[bytes], count: int) -> np.ndarray:
        with numpy_errors():
            return np.frombuffer(file.read(count * self.dtype.itemsize), self.dtype, count)


def _read_header(file: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype]:
    if npy_format.read_magic(file) == (1, 0):
        return npy_format.read_array_header_1_0(file)
    start = file.tell()
    if int.from_bytes(file.read(4), "little") > MAX_HEADER_BYTES:
        raise ValueError("its header is too long")
    file.seek(start)
    return npy_format.read_array_header_2_0(file)


class Archive:
    """The arrays of a `.npz` file, each opened on request."""

    def __init__(self, file: BufferedReader) -> None:
        with numpy_errors():
            self._zip = zipfile.ZipFile(file)
        self.members = {info.filename.removesuffix(".npy"): info for info in self._zip.infolist()}

    def get(self, key: str) -> StoredArray | None:
        if (member := self.members.get(key)) is None:
            return None
        with numpy_errors():
            # zipfile bounds its output only for the two methods that NumPy writes.
            if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                raise ValueError("unknown compression")
            return StoredArray(key, self._zip.open(member), member.file_size)

    def names(self, key: str, count: int | None = None) -> tuple[str, ...] | None:
        if (stored := self.get(key)) is None:
            return None
        names = stored.read_all()
        if count is None:
            check_class_count(len(names))
        elif len(names) != count:
            each = "recording in starts" if key == "subject" else key.removesuffix("_names")
            raise ReadError(
                f"{key} has {len(names)} entries. It needs {count}, one for each {each}."
            )
        with library_errors(f"text in {key}", ValueError, SystemError):
            return tuple(names.astype(str).tolist())

    def class_names(self, y: StoredArray) -> list[str]:
        """Checks every label now, so that nothing is learned from a file that fails half-way."""
        given = self.names("class_names")
        if y.width != 1 or y.dtype.kind in "US":
            raise ReadError(
                "y must be class numbers [time], with their names in class_names, "
                "or floats [time, targets] for regression."
            )
        lowest = highest = -1
        for block in y.blocks(CHUNK_VALUES):
            lowest, highest = min(lowest, int(block.min())), max(highest, int(block.max()))
        if lowest < -1:
            raise ReadError(f"y holds {lowest}. Number classes from 0, with -1 for no label.")
        if given is None:
            check_class_count(highest + 1)
            return [str(number) for number in range(highest + 1)]
        if highest >= len(given):
            raise ReadError(
                f"y holds {highest}, but class_names has {len(given)} names. Number classes from 0."
            )
        return list(given)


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
