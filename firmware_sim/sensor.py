"""A board that is only a sensor: it replays a recording, as packets or as lines of text."""

from __future__ import annotations

import time
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from edgesnn.errors import EdgeSNNError
from edgesnn.streams import Chunk, Stream
from edgesnn.streams.serial.sender import Sender
from edgesnn.streams.stream import slice_chunk
from firmware_sim.faults import BANNER, OFF_S, Faults, Noise
from firmware_sim.terminal import Terminal

_BOOT_S = 0.3  # a host discards what arrives while it opens the port
_DRAIN_S = 0.5  # unplugging discards what the host has not read yet
_BATCH_S, _BATCH_VALUES = 0.1, 256  # the most that one packet holds
_DESCRIBE_EVERY = 10  # packets


class SimulatedSensor:
    """`speed` is a multiple of real time. At 0, or with no rate, it goes as fast as it is read."""

    def __init__(self, stream: Stream, faults: Faults, *, lines: bool, speed: float) -> None:
        self._stream, self._faults, self._lines = stream, faults, lines
        self._samples_per_s = speed * (stream.rate_hz or 0)  # samples a second
        self.noise = Noise(faults)
        if lines and stream.target_names:
            raise EdgeSNNError("Regression targets are replayed only as packets. Drop --lines.")

    def run(self, terminal: Terminal) -> None:
        """Starts when a host opens the port, and ends with the recording."""
        self._boot(terminal)
        sender, started, samples = Sender(self._stream), time.monotonic(), 0
        for number, chunk in enumerate(self._batches(), 1):
            if number in (self._faults.unplug_at, self._faults.power_cut_at):
                terminal.sleep(_DRAIN_S)
                terminal.replug(OFF_S)
                self._boot(terminal)
            if number == self._faults.power_cut_at:
                sender = Sender(self._stream)
            if number % _DESCRIBE_EVERY == 0:
                sender.describe_again()
            samples += len(chunk.samples)
            if self._samples_per_s:
                terminal.sleep(started + samples / self._samples_per_s - time.monotonic())
            packets = self._text(chunk, number) if self._lines else sender.packets(chunk)
            terminal.write(b"".join(map(self.noise, packets)))
        if self._lines:  # text has no end marker
            terminal.sleep(_DRAIN_S)
            terminal.unplug()
        else:
            terminal.write(b"".join(sender.last_packets()))
            terminal.wait_for_host(present=False)

    def _boot(self, terminal: Terminal) -> None:
        terminal.wait_for_host()
        terminal.sleep(_BOOT_S)
        terminal.write(BANNER)

    def _batches(self) -> Iterator[Chunk]:
        by_time = _BATCH_S * (self._stream.rate_hz or np.inf)
        batch_length = max(1, int(min(by_time, _BATCH_VALUES / self._stream.channels)))
        for chunk in self._stream.chunks:
            length = len(chunk.samples)
            for start in range(0, length, batch_length):
                stop = min(start + batch_length, length)
                late = chunk.late_labels if stop == length else ()
                yield replace(slice_chunk(chunk, start, stop), late_labels=late)

    def _text(self, chunk: Chunk, number: int) -> Iterator[bytes]:
        if number == 1 and self._stream.channel_names:
            yield _line(*self._stream.channel_names)
        names = [*self._stream.class_names, ""]
        for index, sample in enumerate(chunk.samples.tolist()):
            label = "" if chunk.labels is None else names[chunk.labels[index]]
            # Quoted, so that a class called 3 is not taken for a channel.
            yield _line(*map("{:.9g}".format, sample), *([f'"{label}"'] if label else []))


def _line(*cells: str) -> bytes:
    return ",".join(cells).encode() + b"\r\n"
