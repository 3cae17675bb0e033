"""A simulated learning board: its serial link, which answers each request once, and its power."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait

from edgesnn.model.bundle import Bundle
from edgesnn.wire.packets import REPLY, REQUESTS, VERSION, Kind, Message, Parser, next_sequence
from firmware_sim.faults import BANNER, OFF_S, Faults, Noise
from firmware_sim.flash import Flash, PowerCut
from firmware_sim.requests import RequestHandler, RequestRefused
from firmware_sim.terminal import Terminal

BUSY_EVERY_S = 0.25


class Responder:
    """Handles new requests, and answers a repeated one with the last reply."""

    def __init__(self, handler: RequestHandler, send: Callable[[bytes], object]) -> None:
        self.handler, self._send = handler, send
        self._parser = Parser(handler.request_bytes)
        self._last_reply: Message | None = None  # None until the first HELLO

    def receive(self, data: bytes) -> None:
        for request in self._parser.feed(data):
            if reply := self._reply_to(request):
                self._send(reply.packet())

    def _reply_to(self, request: Message | None) -> Message | None:
        if request is None:
            self.handler.damaged += 1
            return Message(Kind.DAMAGED, self._last_reply.sequence if self._last_reply else 0)
        if request.kind not in REQUESTS:
            return None
        if request.version != VERSION:
            return Message(Kind.LOST, request.sequence)
        is_next = self._last_reply and request.sequence == next_sequence(self._last_reply.sequence)
        if request.kind == Kind.HELLO or is_next:
            self._last_reply = self._handle(request)
        elif self._last_reply and request.sequence == self._last_reply.sequence:
            self.handler.repeated += 1
        else:
            return Message(Kind.LOST, request.sequence)
        return self._last_reply

    def _handle(self, request: Message) -> Message:
        # The runtime has no hook between replays, so it runs on a thread while this sends BUSY.
        with ThreadPoolExecutor(1) as worker:
            work = worker.submit(self.handler.handle, request.kind, request.payload)
            while wait([work], BUSY_EVERY_S).not_done:
                self._send(Message(Kind.BUSY, request.sequence).packet())
        try:
            return Message(request.kind + REPLY, request.sequence, work.result())
        except RequestRefused as refused:
            return Message(Kind.REFUSED, request.sequence, bytes([refused.refusal]))


class SimulatedBoard:
    def __init__(self, bundle: Bundle, flash: Flash, faults: Faults, engine: str = "numpy") -> None:
        self._bundle, self._flash, self.faults, self._engine = bundle, flash, faults, engine
        self.noise = Noise(faults)
        self.handler = RequestHandler(bundle, flash, engine)
        self.packets = 0

    def run(self, terminal: Terminal) -> None:
        """Answers hosts until the terminal is stopped."""
        while True:
            try:
                self._serve(terminal)
            except PowerCut:
                terminal.replug(OFF_S)
                self.handler = RequestHandler(self._bundle, self._flash, self._engine)

    def _serve(self, terminal: Terminal) -> None:
        responder = Responder(self.handler, lambda packet: terminal.write(self.noise(packet)))
        for number, packet in enumerate(_packets_from(terminal)):
            if number == 0:
                terminal.write(BANNER)
            self.packets += 1
            if self.packets == self.faults.power_cut_at:
                raise PowerCut
            if self.packets == self.faults.unplug_at:
                terminal.replug(OFF_S)  # so the request is handled, and its reply is lost
            responder.receive(self.noise(packet))


def _packets_from(terminal: Terminal) -> Iterator[bytes]:
    rest = b""
    while True:
        *pieces, rest = (rest + terminal.read()).split(b"\0")
        yield from (b"\0" + piece + b"\0" for piece in pieces if piece)
