"""A board that is a sensor, whether it sends packets or prints lines."""

from __future__ import annotations

import contextlib
import queue
import threading
import time
from collections.abc import Iterator
from itertools import chain

from edgesnn.streams import serial_lines, serial_packets
from edgesnn.streams.options import Expected, ReadOptions
from edgesnn.streams.problems import Unreadable
from edgesnn.streams.stream import Stream
from edgesnn.wire import port as ports
from edgesnn.wire.packets import Parser

_MOST_READS = 1 << 16  # that may wait for a busy host
_BATCH_BYTES = 1 << 15
_QUIET_S = 0.2
_START_S = 30.0  # for the first samples
_KEPT = 64  # lines or packets, while it is not known which they are
_BREAK = b"\0\n"
_UNPLUGGED = "The port was unplugged. What the sensor sent meanwhile is lost."


class Listener(contextlib.AbstractContextManager["Listener"]):
    """Drains a port on its own thread: the system's buffer lasts well under a second of work."""

    def __init__(self, address: str) -> None:
        self.port = ports.Port(address)
        self._reads: queue.SimpleQueue[bytes] = queue.SimpleQueue()  # safe under signal handlers
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._listen, daemon=True)
        self._thread.start()

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        self._stop.set()
        self._thread.join()

    def arrivals(self) -> Iterator[bytes]:
        """Empty while the port is quiet. It ends once the port has been gone for too long."""
        while self._thread.is_alive() or not self._reads.empty():
            data = bytearray()
            with contextlib.suppress(queue.Empty):
                data += self._reads.get(timeout=_QUIET_S)
                while len(data) < _BATCH_BYTES:
                    data += self._reads.get_nowait()
            yield bytes(data)

    def _listen(self) -> None:
        with contextlib.closing(self.port):
            unplugged = 0
            while not self._stop.is_set() and self.port.unplugged_for < ports.TIMEOUT_S:
                data = self.port.read()
                if self.port.unplugged != unplugged:  # spoil the line or packet that it cut
                    data, unplugged = _BREAK, self.port.unplugged
                if data and self._reads.qsize() < _MOST_READS:  # else it shows as a loss
                    self._reads.put(data)


def read(listener: Listener, options: ReadOptions, expected: Expected | None) -> Stream:
    notes: list[str] = []
    arrivals = _noting_absence(listener, notes)
    parser, lines = Parser(), serial_lines.Lines()
    messages: serial_packets.Batch = []
    texts: list[str] = []
    deadline = time.monotonic() + _START_S
    for data in arrivals:
        messages = messages[-_KEPT:] + parser.feed(data)
        if description := serial_packets.description_in(messages):
            batches = chain([messages], map(parser.feed, arrivals))
            return serial_packets.stream_of(description, batches, options, notes, live=True)
        texts = texts[-_KEPT:] + lines.feed(data)
        if not any(messages) and serial_lines.steady_from(texts) is not None:
            later = map(lines.feed, arrivals)
            return serial_lines.stream_of(texts, later, options, expected, notes)
        if time.monotonic() > deadline:
            break
    port, heard = listener.port, f" It last said {texts[-1][:60]!r}." if texts else ""
    raise Unreadable(
        f"sent neither packets nor lines of numbers at {port.baud} baud.{heard} "
        f"Another rate is given as serial:{port.name}@9600."
    )


def _noting_absence(listener: Listener, notes: list[str]) -> Iterator[bytes]:
    for data in listener.arrivals():
        if listener.port.unplugged and _UNPLUGGED not in notes:
            notes.append(_UNPLUGGED)
        yield data
    notes.append(f"The port did not return within {ports.TIMEOUT_S:g} s, which ended the stream.")
