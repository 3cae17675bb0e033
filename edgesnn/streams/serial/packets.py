"""A sensor's packets, from a port or a file, as a stream."""

from __future__ import annotations

import struct
from collections.abc import Iterable, Iterator

import numpy as np

from edgesnn.streams.errors import ReadError
from edgesnn.streams.limits import check_class_count, samples_per_chunk
from edgesnn.streams.options import ReadOptions
from edgesnn.streams.serial.losses import Losses
from edgesnn.streams.stream import Chunk, LateLabel, Stream, as_float32
from edgesnn.wire import runs
from edgesnn.wire.packets import SEQUENCES, VERSION, Kind, Message, version_mismatch
from edgesnn.wire.payloads import LATE_LABEL, READINGS, SAMPLE_NUMBERS, U32, Description

Batch = list[Message | None]  # what has arrived together, with None for each damaged piece
_MAX_GAP = 1 << 16  # samples; a longer loss is counted in full, but not filled in full


def last_description(batch: Batch) -> Description | None:
    """The batch's last description, if any."""
    for message in filter(None, reversed(batch)):
        if message.version != VERSION:
            raise ReadError(version_mismatch(message.version))
        if message.kind == Kind.DESCRIPTION:
            try:
                description = Description.unpack(message.payload)
            except (ValueError, struct.error) as error:
                raise _malformed(message, error) from None
            check_class_count(len(description.class_names))
            return description
    return None


class Receiver:
    """A `live` one may start at any sample number, and yields each batch at once."""

    def __init__(
        self, description: Description, options: ReadOptions, notes: list[str], live: bool
    ) -> None:
        self._description, self._missing, self._live = description, options.missing, live
        self._drops_late_labels = live and options.hindsight  # their samples are already out
        self._notes, self._losses = notes, Losses(notes)
        self._targets = len(description.target_names)
        self._max_rows = samples_per_chunk(description.channels)
        self._class_names = list(description.class_names)
        self._next_sample: int | None = None if live else 0
        self._sequence = -1
        self._in_sequence = False  # no packet has been lost since the last readings
        # The next chunk. It is held back, since its end or a late label may follow.
        self._runs: list[runs.Run] = []
        self._length, self._ends = 0, False
        self._late: list[LateLabel] = []

    def stream(self, batches: Iterable[Batch]) -> Stream:
        description = self._description
        return Stream(
            "",
            self._chunks(batches),
            description.channels,
            runs.SAMPLE_TYPES[description.sample_type].name,
            rate_hz=description.rate_hz,
            channel_names=description.channel_names,
            class_names=self._class_names,
            target_names=description.target_names,
            marks_recordings=description.marks_recordings,
            notes=self._notes,
            has_labels=description.has_labels,
        )

    def _chunks(self, batches: Iterable[Batch]) -> Iterator[Chunk]:
        for batch in batches:
            for message in batch:
                if message is None:
                    self._losses.count("damaged packets", self._next_sample is not None)
                    continue
                try:
                    yield from self._receive(message)
                except (ValueError, struct.error) as error:
                    raise _malformed(message, error) from None
                if message.kind == Kind.FINISHED:
                    yield from self._flush()
                    return
            if self._live:
                yield from self._flush()
        if not self._live:
            self._notes.append("The recording was cut short. Its complete packets were read.")
        yield from self._flush()

    def _receive(self, message: Message) -> Iterator[Chunk]:
        self._in_sequence &= (message.sequence - self._sequence) % SEQUENCES == 1
        self._sequence = message.sequence
        if description := last_description([message]):
            if description.extends(self._description):
                self._description, self._class_names[:] = description, description.class_names
            elif not self._description.extends(description):
                raise ReadError("changed its channels, rate or classes midway. Start again.")
        elif message.kind == Kind.READINGS:
            yield from self._readings(message.payload)
        elif message.kind == Kind.LATE_LABEL:
            label, begins, ends = LATE_LABEL.unpack(message.payload)
            is_valid = self._in_sequence and label < len(self._class_names) and ends < begins
            if is_valid and not self._drops_late_labels:
                self._late.append(LateLabel(begins, ends, label))
            else:
                self._losses.count("late labels that could not be placed")
        elif message.kind == Kind.FINISHED:
            yield from self._skip_to(*U32.unpack(message.payload))

    def _readings(self, payload: bytes) -> Iterator[Chunk]:
        first, ends, size = READINGS.unpack_from(payload)
        received = runs.unpack(
            payload[READINGS.size :], size, self._description.channels, self._targets
        )
        yield from self._skip_to(first)
        for run in received:
            if not self._targets and run.label >= len(self._class_names):
                self._losses.count("labels of no described class", len(run.values))
                run = run._replace(label=runs.NO_LABEL)
            yield from self._append(run)
        self._next_sample = first + sum(len(run.values) for run in received)
        self._ends |= ends and self._description.marks_recordings
        self._in_sequence = True

    def _skip_to(self, sample: int) -> Iterator[Chunk]:
        if self._next_sample is None:
            return
        lost = (sample - self._next_sample) % SAMPLE_NUMBERS
        if lost >= SAMPLE_NUMBERS // 2:  # the count went back
            self._losses.count("restarts of the sensor")
            self._ends |= self._description.marks_recordings
            lost = sample
        self._losses.count("samples, which became gaps", lost)
        if lost:
            shape = (min(lost, _MAX_GAP), self._description.channels)
            yield from self._append(runs.Run(np.broadcast_to(np.nan, shape), runs.NO_LABEL))

    def _append(self, run: runs.Run) -> Iterator[Chunk]:
        for start in range(0, len(run.values), self._max_rows):
            values = run.values[start : start + self._max_rows]
            if self._ends or self._late or self._length + len(values) > self._max_rows:
                yield from self._flush()
            self._runs.append(run._replace(values=values))
            self._length += len(values)

    def _flush(self) -> Iterator[Chunk]:
        if not (self._runs or self._ends or self._late):
            return
        pending = self._runs or [runs.Run(np.empty((0, self._description.channels)), runs.NO_LABEL)]
        samples = as_float32(np.concatenate([run.values for run in pending]), self._missing)
        labels = [run.labels(self._targets) for run in pending if self._description.has_labels]
        joined = np.concatenate(labels) if labels else None
        chunk = Chunk(samples, joined, self._ends, late_labels=tuple(self._late))
        self._runs, self._length, self._ends, self._late = [], 0, False, []
        yield chunk


def _malformed(message: Message, cause: Exception) -> ReadError:
    return ReadError(
        f"has an undamaged but malformed message of kind {message.kind:#04x} ({cause}). "
        "Compare what the sensor sends with docs/protocol.md."
    )
