"""Faults to inject into a simulated board: damaged packets, unplugging and power cuts."""

from __future__ import annotations

import random
from dataclasses import dataclass

BANNER = b"\xf8\x80rst:0x1 (POWERON_RESET),boot:0x13\r\nedgesnn simulated board\r\n"
OFF_S = 0.2  # how long the port is gone after a power cut or an unplugging


@dataclass(frozen=True)
class Faults:
    """Packets are counted from 1: those that a learning board gets, or that a sensor sends."""

    damage: float = 0.0  # the share of packets that is damaged, in each direction
    seed: int = 0
    unplug_at: int | None = None  # the port disconnects and returns; the board keeps running
    power_cut_at: int | None = None


class Noise:
    def __init__(self, faults: Faults) -> None:
        self._share, self._rng = faults.damage, random.Random(faults.seed)
        self.damaged = 0

    def __call__(self, packet: bytes) -> bytes:
        """The packet as it arrives: intact, or with a byte changed, lost or doubled."""
        if self._rng.random() >= self._share:
            return packet
        self.damaged += 1
        at = self._rng.randrange(len(packet))
        flipped = bytes([packet[at] ^ 1 << self._rng.randrange(8)])
        replacement = self._rng.choice([flipped, b"", packet[at : at + 1] * 2])
        return packet[:at] + replacement + packet[at + 1 :]
