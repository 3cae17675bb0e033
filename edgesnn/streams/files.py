"""Opens one file, pipe or serial port with the reader for its format."""

from __future__ import annotations

import sys
import weakref
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from io import BufferedReader
from pathlib import Path
from typing import cast

from edgesnn.streams.formats import reader_for
from edgesnn.streams.matching import matched, same_rate
from edgesnn.streams.options import Expected, ReadOptions
from edgesnn.streams.problems import Unreadable, blame
from edgesnn.streams.stream import Chunk, Stream

STANDARD_INPUT = Path("-")
SERIAL = "serial:"


def open_file(path: Path, options: ReadOptions, expected: Expected | None) -> Stream:
    name = "standard input" if path == STANDARD_INPUT else str(path)
    with blame(name), ExitStack() as on_failure:
        read = _read_port if name.startswith(SERIAL) else _read_file
        stream = _as_told(read(path, options, expected, on_failure), options)
        if expected:
            # Columns that the user lists are taken in that order, whatever they are called.
            by_position = replace(expected, channel_names=None)
            stream = matched(stream, by_position if options.columns else expected, "the model")
        source = on_failure.pop_all()

    def chunks() -> Iterator[Chunk]:
        with blame(name), source:
            yield from stream.chunks

    opened = replace(stream, name=name, chunks=chunks())
    weakref.finalize(opened.chunks, source.close)  # for a stream that is dropped unread
    return opened


def _read_file(
    path: Path, options: ReadOptions, expected: Expected | None, closer: ExitStack
) -> Stream:
    file = cast(BufferedReader, sys.stdin.buffer) if path == STANDARD_INPUT else path.open("rb")
    closer.enter_context(file)
    read = reader_for(path, file, options, is_pipe=path == STANDARD_INPUT or not file.seekable())
    return replace(read(file, options, expected), live=not file.seekable())


def _read_port(
    path: Path, options: ReadOptions, expected: Expected | None, closer: ExitStack
) -> Stream:
    from edgesnn.streams import serial_port

    listener = closer.enter_context(serial_port.Listener(str(path).removeprefix(SERIAL)))
    return replace(serial_port.read(listener, options, expected), live=True)


def _as_told(stream: Stream, options: ReadOptions) -> Stream:
    """Reconcile what the file says of itself with what the user says of it."""
    if stream.length == 0:
        raise Unreadable("holds no samples. Check that the recording was saved.")
    if options.channels not in (None, stream.channels):
        raise Unreadable(f"has {stream.channels} channels, but --channels says {options.channels}.")
    if options.rate_hz and stream.rate_hz and not same_rate(options.rate_hz, stream.rate_hz):
        stream.notes.append(
            f"The file says {stream.rate_hz:g} Hz. It is read as {options.rate_hz:g} Hz, "
            "as --rate says, and is not resampled."
        )
    return replace(stream, rate_hz=options.rate_hz or stream.rate_hz)
