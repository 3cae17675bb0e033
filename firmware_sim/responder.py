"""The board's half of the exchange: which requests are new, and which are only repeated."""

from __future__ import annotations

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait

from edgesnn.link.packets import REPLY, REQUESTS, VERSION, Kind, Message, Parser, following
from firmware_sim.learner import Learner, Refuse

BUSY_EVERY_S = 0.25


class Responder:
    def __init__(self, learner: Learner, send: Callable[[bytes], object]) -> None:
        self.learner, self._send = learner, send
        self._parser = Parser(learner.request_bytes)
        self._kept: Message | None = None  # the last reply; none until a host has said HELLO

    def receive(self, data: bytes) -> None:
        for request in self._parser.feed(data):
            if reply := self._reply_to(request):
                self._send(reply.packet())

    def _reply_to(self, request: Message | None) -> Message | None:
        if request is None:
            self.learner.damaged += 1
            return Message(Kind.DAMAGED, self._kept.sequence if self._kept else 0)
        if request.kind not in REQUESTS:
            return None
        if request.version != VERSION:
            return Message(Kind.LOST, request.sequence)
        is_next = self._kept and request.sequence == following(self._kept.sequence)
        if request.kind == Kind.HELLO or is_next:
            self._kept = self._work_on(request)
        elif self._kept and request.sequence == self._kept.sequence:
            self.learner.repeated += 1
        else:
            return Message(Kind.LOST, request.sequence)
        return self._kept

    def _work_on(self, request: Message) -> Message:
        # The runtime has no hook between replays, so another thread works while this one says so.
        with ThreadPoolExecutor(1) as worker:
            work = worker.submit(self.learner.work, request.kind, request.payload)
            while wait([work], BUSY_EVERY_S).not_done:
                self._send(Message(Kind.BUSY, request.sequence).packet())
        try:
            return Message(request.kind + REPLY, request.sequence, work.result())
        except Refuse as refuse:
            return Message(Kind.REFUSED, request.sequence, bytes([refuse.refusal]))
