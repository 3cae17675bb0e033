"""N-MNIST's files: five bytes an event, and no header."""

from __future__ import annotations

from collections.abc import Iterator
from io import BufferedReader

import numpy as np

from edgesnn.streams.errors import ReadError
from edgesnn.streams.events.binning import Events, bin_events
from edgesnn.streams.limits import CHUNK_VALUES
from edgesnn.streams.options import Expected, ReadOptions, Size
from edgesnn.streams.stream import Stream

SENSOR = Size(34, 34)
# The low 24 bits of "rest" are a polarity and then the time. Its high bits overlap "y".
EVENT = np.dtype(
    {"names": ["x", "y", "rest"], "formats": ["u1", "u1", ">u4"], "offsets": [0, 1, 1]}
)


def read(file: BufferedReader, options: ReadOptions, expected: Expected | None) -> Stream:
    def batches() -> Iterator[Events]:
        file.seek(0)
        while data := file.read(CHUNK_VALUES * EVENT.itemsize):
            if len(data) % EVENT.itemsize:
                raise ReadError("ends in the middle of an event, so it may be cut short.")
            if not options.format and data.count(0) > len(data) * 2 / 3:
                raise ReadError("is mostly zeros, as frames of counts are.")
            events = np.frombuffer(data, EVENT)
            rest = events["rest"]
            yield Events(rest & (2**23 - 1), events["x"], events["y"], rest & 2**23)

    try:
        sensor = options.sensor_size or SENSOR
        return bin_events(lambda: [batches()], sensor, options, expected, marks_recordings=True)
    except ReadError as problem:
        if options.format:
            raise
        raise ReadError(
            f"{problem} It was read as N-MNIST's events; for raw samples, give --format bin."
        ) from None
