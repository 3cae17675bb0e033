"""Requests to a board, with retries after lost packets and recovery after the board restarts."""

from __future__ import annotations

import random
import time

from edgesnn.errors import EdgeSNNError
from edgesnn.wire import port as ports
from edgesnn.wire.packets import (
    REPLY,
    SEQUENCES,
    VERSION,
    Kind,
    Message,
    Parser,
    next_sequence,
    version_mismatch,
)
from edgesnn.wire.payloads import IDENTITY, U32, Identity, Refusal

RETRY_S = 0.5
_USUAL_REPLY_BYTES = 512
_REASONS: dict[int, str] = {
    Refusal.UNSUPPORTED: "its firmware does not support it",
    Refusal.MALFORMED: "a length or a value is out of range",
    Refusal.REPLY_TOO_LONG: "the reply would not fit its buffer",
    Refusal.OUT_OF_ORDER: "it came out of order, or before a stream was opened",
    Refusal.NO_SUCH_CLASS: "there is no such class, or no spare slot for one",
    Refusal.FLASH_FAILED: "its flash failed, and may be worn out",
    Refusal.INVALID_STATE: "the state does not fit its model",
}


class Restarted(Exception):
    """The board restarted, and lost everything that it had not saved."""


class Exchange:
    """One request and its reply at a time, matched by sequence number."""

    def __init__(self, port: ports.Port) -> None:
        self.port, self._parser = port, Parser()
        # Random, so that a late reply to an earlier host does not match.
        self._sequence = random.randrange(SEQUENCES)
        self._has_replied = False
        self.resent = 0
        self.damaged = 0  # packets since the first reply, which excludes a boot banner

    def request(self, kind: Kind, payload: bytes = b"") -> bytes:
        """The reply's payload. The board does the work once, however often the request is sent."""
        self._sequence = next_sequence(self._sequence)
        reply = self._reply_to(Message(kind, self._sequence, payload).packet(), kind)
        self._has_replied = True
        if reply.kind == Kind.LOST:
            raise Restarted
        if reply.kind == Kind.REFUSED:
            code = int.from_bytes(reply.payload, "little")
            reason = _REASONS.get(code, f"code {code}")
            raise EdgeSNNError(f"{self.port.name}: the board refused {kind.name}: {reason}.")
        return reply.payload

    def _reply_to(self, packet: bytes, kind: Kind) -> Message:
        wait = RETRY_S + self.port.seconds_for(len(packet) + _USUAL_REPLY_BYTES)
        self.port.write(packet)
        alive_at = time.monotonic()
        retry_at = alive_at + wait
        while True:
            for message in self._parser.feed(self.port.read()):
                self._check_peer(message)
                if message is None or message.kind == Kind.DAMAGED:
                    self.damaged += self._has_replied and message is None
                    # Wait briefly: one fault can split a packet, and the reply may still follow.
                    retry_at = min(retry_at, time.monotonic() + ports.POLL_S)
                elif message.kind == Kind.BUSY:
                    alive_at = time.monotonic()
                    retry_at = alive_at + wait
                elif self._is_reply(message, kind):
                    return message
            if time.monotonic() - alive_at > ports.TIMEOUT_S:
                raise EdgeSNNError(f"{self.port.name}: {self._timeout_message()}")
            if self.port.unplugged_for:
                retry_at = 0  # as soon as it is back
            elif time.monotonic() >= retry_at:
                self.port.write(packet)
                self.resent += self._has_replied
                retry_at = time.monotonic() + wait

    def _is_reply(self, message: Message, kind: Kind) -> bool:
        kinds = (kind + REPLY, Kind.REFUSED, Kind.LOST)
        return message.sequence == self._sequence and message.kind in kinds

    def _check_peer(self, message: Message | None) -> None:
        name = self.port.name
        if message and message.version != VERSION:
            raise EdgeSNNError(f"{name}: the board {version_mismatch(message.version)}")
        if message and message.kind in (Kind.DESCRIPTION, Kind.READINGS):
            raise EdgeSNNError(f"{name}: the board is a sensor. Use --stream serial:{name}.")

    def _timeout_message(self) -> str:
        if not self._has_replied:
            return (
                f"no board answers at {self.port.baud} baud. Check that it runs edgesnn's "
                f"firmware. For another baud rate, write {self.port.name}@9600."
            )
        what = (
            "was unplugged and did not return" if self.port.unplugged_for else "stopped answering"
        )
        return f"the board {what}. Its flash holds what it had learned by its last save."


_MAX_RESTARTS = 5  # during one request


class Session:
    """Logs each change since the board last saved, and resends them if it restarts.

    A board that restarts is back at its last save, so nothing is learned twice or lost.
    """

    def __init__(self, port: ports.Port, checksum: str) -> None:
        self.exchange, self._name, self._checksum = Exchange(port), port.name, checksum
        self._unsaved: list[tuple[Kind, bytes]] = []
        self.unsaved_bytes = self.restarts = 0
        self.identity = self._hello()

    def read(self, kind: Kind, payload: bytes = b"") -> bytes:
        """Sends a request that need not be resent after a restart."""
        return self._request(kind, payload, saves=False)

    def change(self, kind: Kind, payload: bytes = b"") -> bytes:
        reply = self._request(kind, payload, saves=False)
        self._unsaved.append((kind, payload))
        self.unsaved_bytes += len(payload)
        return reply

    def save(self, kind: Kind, payload: bytes = b"") -> None:
        """Sends SAVE or COMMIT."""
        (generation,) = U32.unpack(self._request(kind, payload, saves=True))
        self.identity = self.identity._replace(generation=generation)
        self.set_checkpoint()

    def set_checkpoint(self, *requests: tuple[Kind, bytes]) -> None:
        """Replaces the log with requests that bring a restarted board to its current state."""
        self._unsaved, self.unsaved_bytes = list(requests), 0

    def _request(self, kind: Kind, payload: bytes, *, saves: bool) -> bytes:
        for attempt in range(_MAX_RESTARTS):
            try:
                if attempt:
                    generation = self._hello().generation
                    if saves and generation == self.identity.generation + 1:
                        return U32.pack(generation)  # only the reply was lost
                    self._resend_unsaved(generation)
                return self.exchange.request(kind, payload)
            except Restarted:
                self.restarts += 1
        raise EdgeSNNError(f"{self._name}: the board keeps restarting. Check its power supply.")

    def _resend_unsaved(self, generation: int) -> None:
        if generation != self.identity.generation:
            raise EdgeSNNError(
                f"{self._name}: the board's saved state changed while it was disconnected. "
                "Check that it is the same board."
            )
        for request in self._unsaved:
            self.exchange.request(*request)

    def _hello(self) -> Identity:
        identity = Identity(*IDENTITY.unpack_from(self.exchange.request(Kind.HELLO)))
        if identity.bundle.hex() != self._checksum:
            raise EdgeSNNError(
                f"{self._name}: the board runs the bundle {identity.bundle.hex()[:12]}, not "
                f"{self._checksum[:12]}. Name that bundle with --model, or rebuild the firmware."
            )
        return identity
