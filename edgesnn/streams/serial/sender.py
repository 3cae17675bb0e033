"""A stream as the packets that a sensor would send for it."""

from __future__ import annotations

from collections.abc import Iterator

from edgesnn.errors import EdgeSNNError
from edgesnn.streams.stream import Chunk, Stream
from edgesnn.wire import runs
from edgesnn.wire.packets import Kind, Message, next_sequence
from edgesnn.wire.payloads import LATE_LABEL, READINGS, SAMPLE_NUMBERS, U32, Description

_PACKET_BYTES = 4096  # of samples; one damaged byte loses a whole packet


class Sender:
    def __init__(self, stream: Stream) -> None:
        self._stream, self._sequence, self._samples = stream, 0, 0
        self._described_classes: int | None = None
        self._max_bytes = _PACKET_BYTES + 4 * (stream.channels + len(stream.target_names))

    def describe_again(self) -> None:
        self._described_classes = None

    def packets(self, chunk: Chunk) -> Iterator[bytes]:
        if self._described_classes != len(self._stream.class_names):
            yield self._description()
        values = runs.to_smallest_type(chunk.samples)
        last = self._samples + len(values)
        pieces = list(runs.pack(values, chunk.labels, self._max_bytes))
        for count, payload in pieces or [(0, b"")]:
            ends = chunk.ends_recording and self._samples + count == last
            head = READINGS.pack(self._samples % SAMPLE_NUMBERS, ends, values.itemsize)
            self._samples += count
            yield self._packet(Kind.READINGS, head + payload)
        for late in chunk.late_labels:
            yield self._packet(Kind.LATE_LABEL, LATE_LABEL.pack(late.label, late.begins, late.ends))

    def last_packets(self) -> Iterator[bytes]:
        yield self._description()  # again, in case the first is damaged
        yield self._packet(Kind.FINISHED, U32.pack(self._samples % SAMPLE_NUMBERS))

    def _description(self) -> bytes:
        stream = self._stream
        description = Description(
            stream.channels,
            runs.sample_type(stream.dtype),
            stream.rate_hz,
            stream.marks_recordings,
            stream.has_labels,
            stream.channel_names,
            tuple(stream.class_names),
            stream.target_names,
        )
        self._described_classes = len(description.class_names)
        try:
            return self._packet(Kind.DESCRIPTION, description.pack())
        except ValueError as error:
            raise EdgeSNNError(f"{stream.name}: cannot be described: {error}.") from None

    def _packet(self, kind: Kind, payload: bytes) -> bytes:
        sequence, self._sequence = self._sequence, next_sequence(self._sequence)
        return Message(kind, sequence, payload).packet()
