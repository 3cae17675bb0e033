"""Raw binary: interleaved little-endian samples with no header."""

from __future__ import annotations

from collections.abc import Iterator
from io import SEEK_END, BufferedReader

import numpy as np

from edgesnn.streams.errors import ReadError
from edgesnn.streams.formats import RECORDING_MAGIC
from edgesnn.streams.limits import samples_per_chunk
from edgesnn.streams.options import Expected, ReadOptions
from edgesnn.streams.stream import Chunk, Stream, as_float32


def read(file: BufferedReader, options: ReadOptions, expected: Expected | None) -> Stream:
    if file.peek(len(RECORDING_MAGIC)).startswith(RECORDING_MAGIC):
        from edgesnn.streams.serial import recorded

        file.read(len(RECORDING_MAGIC))
        return recorded.read(file, options)
    channels = options.channels or (expected.channels if expected else None)
    dtype = options.dtype or (expected.dtype if expected else None)
    if channels is None or dtype is None:
        raise ReadError(
            "raw binary has no header. "
            "Give --channels and --dtype, such as --channels 6 --dtype int16. "
            "For N-MNIST's events, give --sensor events or --format nmnist."
        )
    stored = np.dtype(dtype).newbyteorder("<")
    sample_bytes = channels * stored.itemsize
    chunk_bytes = samples_per_chunk(channels) * sample_bytes
    length = None
    if file.seekable():
        start = file.tell()
        length = (file.seek(0, SEEK_END) - start) // sample_bytes
        file.seek(start)
    notes: list[str] = []

    def chunks() -> Iterator[Chunk]:
        data = b""
        while arrived := file.read1(chunk_bytes - len(data)):  # never waits for a full chunk
            data += arrived
            if whole := len(data) // sample_bytes:
                values = np.frombuffer(data, stored, whole * channels)
                yield Chunk(as_float32(values.reshape(whole, channels), options.missing))
                data = data[whole * sample_bytes :]
        if data:
            notes.append(
                f"The last sample is incomplete ({len(data)} of {sample_bytes} bytes) and is left "
                f"out. If the recording was not cut short, check that it is {channels} x {dtype}."
            )

    return Stream("", chunks(), channels, dtype, length=length, notes=notes)
