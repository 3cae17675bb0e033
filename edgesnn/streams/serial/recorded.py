"""The sensor.bin that `edgesnn record` writes: a magic string, and then a sensor's packets."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from io import BufferedReader
from itertools import chain

from edgesnn.streams.errors import ReadError
from edgesnn.streams.options import ReadOptions
from edgesnn.streams.serial.packets import Batch, Receiver, last_description
from edgesnn.streams.stream import Chunk, Stream
from edgesnn.wire.packets import Parser

_READ_BYTES = 1 << 16


def read(file: BufferedReader, options: ReadOptions) -> Stream:
    """`file` is positioned after the magic string."""
    start = file.tell() if file.seekable() else None
    description, batches = None, _batches(file)
    for batch in batches:  # a file is read ahead for its last description, which names every class
        description = last_description(batch) or description
        if description and start is None:
            return Receiver(description, options, [], live=True).stream(chain([batch], batches))
    if description is None or start is None:
        raise ReadError("holds no undamaged description of its samples. Copy or record it again.")

    def from_start() -> Stream:
        file.seek(start)
        return Receiver(description, options, [], live=False).stream(_batches(file))

    late: list[tuple[int, int, int]] = []  # start, stop, label
    length = 0
    for chunk in from_start().chunks:
        length += len(chunk.samples)
        if options.hindsight:
            late += [(length - x.begins, length - x.ends, x.label) for x in chunk.late_labels]
    stream = from_start()
    chunks = _apply_late_labels(stream.chunks, late) if late else stream.chunks
    if not (description.class_names or description.target_names):  # no label was ever sent
        chunks, stream.has_labels = (replace(chunk, labels=None) for chunk in chunks), False
    return replace(stream, chunks=chunks, length=length)


def _apply_late_labels(
    chunks: Iterator[Chunk], late: list[tuple[int, int, int]]
) -> Iterator[Chunk]:
    seen = 0
    for chunk in chunks:
        for start, stop, label in late:
            if chunk.labels is not None and stop > seen:
                chunk.labels[max(start - seen, 0) : stop - seen] = label
        seen += len(chunk.samples)
        yield replace(chunk, late_labels=())


def _batches(file: BufferedReader) -> Iterator[Batch]:
    parser = Parser()
    while data := file.read1(_READ_BYTES):
        yield parser.feed(data)
