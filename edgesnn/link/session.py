"""Keeps a conversation with a board going across the board's restarts."""

from __future__ import annotations

from edgesnn.errors import EdgeSNNError
from edgesnn.link.exchange import Exchange, Restarted
from edgesnn.link.packets import Kind
from edgesnn.link.payloads import IDENTITY, U32, Identity
from edgesnn.link.port import Port

_MOST_RESTARTS = 5  # during one request


class Session:
    """Remembers each change since the board last saved, and repeats them if it restarts.

    A board that restarts is back at its last save, so nothing is learned twice or lost.
    """

    def __init__(self, port: Port, checksum: str) -> None:
        self.exchange, self._name, self._checksum = Exchange(port), port.name, checksum
        self._unsaved: list[tuple[Kind, bytes]] = []
        self.unsaved_bytes = self.restarts = 0
        self.identity = self._greet()

    def read(self, kind: Kind, payload: bytes = b"") -> bytes:
        """Sends a request that changes nothing."""
        return self._ask(kind, payload, saves=False)

    def change(self, kind: Kind, payload: bytes = b"") -> bytes:
        reply = self._ask(kind, payload, saves=False)
        self._unsaved.append((kind, payload))
        self.unsaved_bytes += len(payload)
        return reply

    def save(self, kind: Kind, payload: bytes = b"") -> None:
        """Sends SAVE or COMMIT."""
        (generation,) = U32.unpack(self._ask(kind, payload, saves=True))
        self.identity = self.identity._replace(generation=generation)
        self.start_from()

    def start_from(self, *requests: tuple[Kind, bytes]) -> None:
        """Says which requests would bring a restarted board to where this one is now."""
        self._unsaved, self.unsaved_bytes = list(requests), 0

    def _ask(self, kind: Kind, payload: bytes, *, saves: bool) -> bytes:
        for attempt in range(_MOST_RESTARTS):
            try:
                if attempt:
                    generation = self._greet().generation
                    if saves and generation == self.identity.generation + 1:
                        return U32.pack(generation)  # only the reply was lost
                    self._catch_up(generation)
                return self.exchange.ask(kind, payload)
            except Restarted:
                self.restarts += 1
        raise EdgeSNNError(f"{self._name}: the board keeps restarting. Check its power supply.")

    def _catch_up(self, generation: int) -> None:
        if generation != self.identity.generation:
            raise EdgeSNNError(
                f"{self._name}: the board came back with another saved state than it left with. "
                "Check that it is the same board."
            )
        for request in self._unsaved:
            self.exchange.ask(*request)

    def _greet(self) -> Identity:
        identity = Identity(*IDENTITY.unpack_from(self.exchange.ask(Kind.HELLO)))
        if identity.bundle.hex() != self._checksum:
            raise EdgeSNNError(
                f"{self._name}: the board runs the bundle {identity.bundle.hex()[:12]}, not "
                f"{self._checksum[:12]}. Name that bundle with --model, or rebuild the firmware."
            )
        return identity
