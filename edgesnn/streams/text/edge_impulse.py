"""Edge Impulse's data acquisition format: one short recording as JSON."""

from __future__ import annotations

import json
import math
from io import BufferedReader

from edgesnn.streams.errors import ReadError, library_errors
from edgesnn.streams.limits import MAX_WHOLE_BYTES, samples_per_chunk
from edgesnn.streams.options import Expected, ReadOptions
from edgesnn.streams.stream import Chunk, Stream, as_float32

FORMAT = "Edge Impulse JSON, whose payload has interval_ms, sensors and values"


def read(file: BufferedReader, options: ReadOptions, expected: Expected | None) -> Stream:
    data = file.read(MAX_WHOLE_BYTES + 1)
    if len(data) > MAX_WHOLE_BYTES:
        raise ReadError(f"is over {MAX_WHOLE_BYTES >> 20} MiB of JSON. Export it as CSV.")
    with library_errors(FORMAT, ValueError, TypeError, KeyError, ArithmeticError, RecursionError):
        payload = json.loads(data)["payload"]
        names = tuple(str(sensor["name"]) for sensor in payload["sensors"])
        rate_hz = 1000 / float(payload["interval_ms"])
        if not 0 < rate_hz < math.inf:
            raise ValueError("interval_ms is not a positive number")
        values = payload["values"]  # [time, sensors], or [time] for a lone sensor
        samples = as_float32(values, options.missing).reshape(len(values), len(names))
    rows = samples_per_chunk(len(names))
    chunks = (Chunk(samples[first : first + rows]) for first in range(0, len(samples), rows))
    return Stream("", chunks, len(names), "float32", rate_hz, len(samples), names)
