"""Reads a sensor on a serial port, and detects whether it sends packets or lines."""

from __future__ import annotations

import contextlib
import queue
import threading
import time
from collections.abc import Iterator
from itertools import chain

from edgesnn.streams.errors import ReadError
from edgesnn.streams.options import Expected, ReadOptions
from edgesnn.streams.serial import lines, packets
from edgesnn.streams.stream import Stream
from edgesnn.wire import port as ports
from edgesnn.wire.packets import Parser

_MAX_QUEUED_READS = 1 << 16  # while the consumer is busy
_BATCH_BYTES = 1 << 15
_IDLE_S = 0.2
_START_S = 30.0  # for the first samples
_MAX_UNDECIDED = 64  # lines or packets that are kept until the format is known
_BREAK = b"\0\n"
_UNPLUGGED = "The port was unplugged. What the sensor sent meanwhile is lost."


class PortReader:
    """Reads a port on its own thread, since the system's buffer fills in under a second."""

    def __init__(self, address: str) -> None:
        self.port = ports.Port(address)
        self._reads: queue.SimpleQueue[bytes] = queue.SimpleQueue()  # safe under signal handlers
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._read_port, daemon=True)
        self._thread.start()

    def close(self) -> None:
        self._stop.set()
        self._thread.join()

    def reads(self, notes: list[str]) -> Iterator[bytes]:
        """Yields empty bytes while the port is idle, and ends if it stays unplugged."""
        while self._thread.is_alive() or not self._reads.empty():
            data = bytearray()
            with contextlib.suppress(queue.Empty):
                data += self._reads.get(timeout=_IDLE_S)
                while len(data) < _BATCH_BYTES:
                    data += self._reads.get_nowait()
            if self.port.unplugged and _UNPLUGGED not in notes:
                notes.append(_UNPLUGGED)
            yield bytes(data)
        notes.append(f"The port did not return in {ports.TIMEOUT_S:g} s, which ended the stream.")

    def _read_port(self) -> None:
        with contextlib.closing(self.port):
            unplugged = 0
            while not self._stop.is_set() and self.port.unplugged_for < ports.TIMEOUT_S:
                data = self.port.read()
                if self.port.unplugged != unplugged:  # end the interrupted line or packet
                    data, unplugged = _BREAK, self.port.unplugged
                if data and self._reads.qsize() < _MAX_QUEUED_READS:  # else it shows as a loss
                    self._reads.put(data)


def read(reader: PortReader, options: ReadOptions, expected: Expected | None) -> Stream:
    notes: list[str] = []
    reads = reader.reads(notes)
    parser, splitter = Parser(), lines.LineSplitter()
    messages: packets.Batch = []
    texts: list[str] = []
    deadline = time.monotonic() + _START_S
    for data in reads:
        messages = messages[-_MAX_UNDECIDED:] + parser.feed(data)
        if description := packets.last_description(messages):
            batches = chain([messages], map(parser.feed, reads))
            return packets.Receiver(description, options, notes, live=True).stream(batches)
        texts = texts[-_MAX_UNDECIDED:] + splitter.feed(data)
        if not any(messages) and lines.first_sample_line(texts) is not None:
            later = map(splitter.feed, reads)
            return lines.stream_of(texts, later, options, expected, notes)
        if time.monotonic() > deadline:
            break
    port, last_line = reader.port, f" Its last line was {texts[-1][:60]!r}." if texts else ""
    raise ReadError(
        f"sent neither packets nor lines of numbers at {port.baud} baud.{last_line} "
        f"For another baud rate, write serial:{port.name}@9600."
    )
