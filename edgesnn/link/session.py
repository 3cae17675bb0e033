"""Requests to a board, with retries after lost packets and recovery after the board restarts."""

from __future__ import annotations

import random
import time
from contextlib import suppress

from edgesnn.errors import EdgeSNNError
from edgesnn.wire import packets
from edgesnn.wire import port as ports
from edgesnn.wire.packets import Kind, Message
from edgesnn.wire.payloads import IDENTITY, U32, Identity, Refusal

RETRY_S = 0.5
_MAX_RESTARTS = 5  # during one request
_USUAL_REPLY_BYTES = 512
_REASONS: dict[int, str] = {
    Refusal.UNSUPPORTED: "its firmware does not support it",
    Refusal.MALFORMED: "a length or a value is out of range",
    Refusal.REPLY_TOO_LONG: "the reply would not fit its buffer",
    Refusal.OUT_OF_ORDER: "it came out of order, or before a stream was opened",
    Refusal.NO_SUCH_CLASS: "there is no such class, or no spare output for one",
    Refusal.FLASH_FAILED: "its flash failed, and may be worn out",
    Refusal.INVALID_STATE: "the state does not fit its model",
}


class Restarted(Exception):
    """The board restarted, and lost everything that it had not saved."""


class Exchange:
    """One request and its reply at a time, matched by sequence number."""

    def __init__(self, port: ports.Port) -> None:
        self.port, self._parser = port, packets.Parser()
        # Random, so that a late reply to an earlier host does not match.
        self._sequence = random.randrange(packets.SEQUENCES)
        self._has_replied = False  # until then, faults are not counted: a boot banner is none
        self.faults = {"requests_resent": 0, "replies_damaged": 0, "restarts": 0}

    def request(self, kind: Kind, payload: bytes = b"") -> bytes:
        """The reply's payload. The board does the work once, however often the request is sent."""
        self._sequence = packets.next_sequence(self._sequence)
        reply = self._reply_to(Message(kind, self._sequence, payload).packet(), kind)
        self._has_replied = True
        if reply.kind == Kind.LOST:
            self.faults["restarts"] += 1
            raise Restarted
        if reply.kind == Kind.REFUSED:
            code = int.from_bytes(reply.payload, "little")
            reason = _REASONS.get(code, f"code {code}")
            raise EdgeSNNError(f"{self.port.name}: the board refused {kind.name}: {reason}.")
        return reply.payload

    def _reply_to(self, packet: bytes, kind: Kind) -> Message:
        wait = RETRY_S + self.port.seconds_for(len(packet) + _USUAL_REPLY_BYTES)
        replies = (kind + packets.REPLY, Kind.REFUSED, Kind.LOST)
        self.port.write(packet)
        alive_at = time.monotonic()
        retry_at = alive_at + wait
        while True:
            for message in self._parser.feed(self.port.read()):
                self._check_peer(message)
                if message is None or message.kind == Kind.DAMAGED:
                    self.faults["replies_damaged"] += self._has_replied and message is None
                    # Wait briefly: one fault can split a packet, and the reply may still follow.
                    retry_at = min(retry_at, time.monotonic() + ports.POLL_S)
                elif message.kind == Kind.BUSY:
                    alive_at = time.monotonic()
                    retry_at = alive_at + wait
                elif message.sequence == self._sequence and message.kind in replies:
                    return message
            if time.monotonic() - alive_at > ports.TIMEOUT_S:
                raise EdgeSNNError(f"{self.port.name}: {self._timeout_message()}")
            if self.port.unplugged_for:
                retry_at = 0  # as soon as it is back
            elif time.monotonic() >= retry_at:
                self.port.write(packet)
                self.faults["requests_resent"] += self._has_replied
                retry_at = time.monotonic() + wait

    def _check_peer(self, message: Message | None) -> None:
        name = self.port.name
        if message and message.version != packets.VERSION:
            raise EdgeSNNError(f"{name}: the board {packets.version_mismatch(message.version)}")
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


class Session:
    """Logs each change since the board last saved, and resends them if it restarts.

    A board that restarts is back at its last save, so nothing is learned twice or lost.
    """

    def __init__(self, port: ports.Port, checksum: str) -> None:
        self._exchange, self._name, self._checksum = Exchange(port), port.name, checksum
        self._unsaved: list[tuple[Kind, bytes]] = []
        self.unsaved_bytes, self.faults = 0, self._exchange.faults
        self.identity = self._hello()

    def request(self, kind: Kind, payload: bytes = b"") -> bytes:
        """Sends a request without logging it."""
        saves = kind in (Kind.SAVE, Kind.COMMIT)
        for attempt in range(_MAX_RESTARTS):
            with suppress(Restarted):
                if attempt:
                    generation = self._hello().generation
                    if saves and generation == self.identity.generation + 1:
                        return U32.pack(generation)  # only the reply was lost
                    self._resend_unsaved(generation)
                return self._exchange.request(kind, payload)
        raise EdgeSNNError(f"{self._name}: the board keeps restarting. Check its power supply.")

    def change(self, kind: Kind, payload: bytes = b"") -> bytes:
        reply = self.request(kind, payload)
        self._unsaved.append((kind, payload))
        self.unsaved_bytes += len(payload)
        return reply

    def save(self, kind: Kind, payload: bytes = b"") -> None:
        """Sends SAVE or COMMIT."""
        (generation,) = U32.unpack(self.request(kind, payload))
        self.identity = self.identity._replace(generation=generation)
        self.set_checkpoint()

    def set_checkpoint(self, *requests: tuple[Kind, bytes]) -> None:
        """Replaces the log with requests that bring a restarted board to its current state."""
        self._unsaved, self.unsaved_bytes = list(requests), 0

    def _resend_unsaved(self, generation: int) -> None:
        if generation != self.identity.generation:
            raise EdgeSNNError(
                f"{self._name}: the board's saved state changed while it was disconnected. "
                "Check that it is the same board."
            )
        for request in self._unsaved:
            self._exchange.request(*request)

    def _hello(self) -> Identity:
        identity = Identity(*IDENTITY.unpack_from(self._exchange.request(Kind.HELLO)))
        if identity.bundle.hex() != self._checksum:
            raise EdgeSNNError(
                f"{self._name}: the board runs the bundle {identity.bundle.hex()[:12]}, not "
                f"{self._checksum[:12]}. Name that bundle with --model, or rebuild the firmware."
            )
        return identity
