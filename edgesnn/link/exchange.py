"""One request, one reply: sequence numbers and retries over a line that loses packets."""

from __future__ import annotations

import random
import time

from edgesnn.errors import EdgeSNNError
from edgesnn.link import port as ports
from edgesnn.link.packets import (
    REPLY,
    SEQUENCES,
    VERSION,
    Kind,
    Message,
    Parser,
    following,
    other_version,
)
from edgesnn.link.payloads import Refusal

RETRY_S = 0.5
_USUAL_REPLY_BYTES = 512
_REASONS: dict[int, str] = {
    Refusal.UNSUPPORTED: "its firmware lacks that",
    Refusal.MALFORMED: "a length or a value is out of range",
    Refusal.REPLY_TOO_LONG: "the reply would not fit its buffer",
    Refusal.OUT_OF_ORDER: "it came out of order",
    Refusal.NO_SUCH_CLASS: "there is no such class, or no spare slot for one",
    Refusal.FLASH_FAILED: "its flash failed, and may be worn out",
    Refusal.UNFIT_STATE: "the state does not fit its model",
}


class Restarted(Exception):
    """The board has forgotten this host, and with it all that it had not saved."""


class Refused(EdgeSNNError):
    """The board understood a request, and did nothing."""


class Exchange:
    def __init__(self, port: ports.Port) -> None:
        self.port, self._parser = port, Parser()
        # At random, so that a late reply to an earlier host is not taken for an answer.
        self._sequence = random.randrange(SEQUENCES)
        self._answered = False
        self.resent = 0
        self.damaged = 0  # pieces that arrived so; a boot banner before the first reply is not one

    def ask(self, kind: Kind, payload: bytes = b"") -> bytes:
        """The reply's payload. The board does the work once, however often the request is sent."""
        self._sequence = following(self._sequence)
        reply = self._reply_to(Message(kind, self._sequence, payload).packet(), kind)
        self._answered = True
        if reply.kind == Kind.LOST:
            raise Restarted
        if reply.kind == Kind.REFUSED:
            code = int.from_bytes(reply.payload, "little")
            reason = _REASONS.get(code, f"code {code}")
            raise Refused(f"{self.port.name}: the board refused {kind.name}: {reason}.")
        return reply.payload

    def _reply_to(self, packet: bytes, kind: Kind) -> Message:
        wait = RETRY_S + self.port.seconds_for(len(packet) + _USUAL_REPLY_BYTES)
        self.port.write(packet)
        alive_at = time.monotonic()
        retry_at = alive_at + wait
        while True:
            for message in self._parser.feed(self.port.read()):
                self._check(message)
                if message is None or message.kind == Kind.DAMAGED:
                    self.damaged += self._answered and message is None
                    # Not at once: one fault can make two pieces, and the reply may still follow.
                    retry_at = min(retry_at, time.monotonic() + ports.TICK_S)
                elif message.kind == Kind.BUSY:
                    alive_at = time.monotonic()
                    retry_at = alive_at + wait
                elif self._answers(message, kind):
                    return message
            if time.monotonic() - alive_at > ports.PATIENCE_S:
                raise EdgeSNNError(f"{self.port.name}: {self._silence()}")
            if self.port.gone_for:
                retry_at = 0  # as soon as it is back
            elif time.monotonic() >= retry_at:
                self.port.write(packet)
                self.resent += self._answered
                retry_at = time.monotonic() + wait

    def _answers(self, message: Message, kind: Kind) -> bool:
        kinds = (kind + REPLY, Kind.REFUSED, Kind.LOST)
        return message.sequence == self._sequence and message.kind in kinds

    def _check(self, message: Message | None) -> None:
        name = self.port.name
        if message and message.version != VERSION:
            raise EdgeSNNError(f"{name}: the board {other_version(message.version)}")
        if message and message.kind in (Kind.DESCRIPTION, Kind.READINGS):
            raise EdgeSNNError(f"{name}: the board is a sensor. Use --stream serial:{name}.")

    def _silence(self) -> str:
        if not self._answered:
            return (
                f"no board answers at {self.port.baud} baud. Check that it runs edgesnn's "
                f"firmware. Another rate is given as {self.port.name}@9600."
            )
        what = "was unplugged and did not return" if self.port.gone_for else "stopped answering"
        return f"the board {what}. Its flash holds what it had learned by its last save."
