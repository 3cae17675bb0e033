"""A whole learning board: power, a line, flash, and the firmware that runs on them."""

from __future__ import annotations

from collections.abc import Iterator

from edgesnn.model.bundle import Bundle
from firmware_sim.faults import BANNER, OFF_S, Faults, Noise
from firmware_sim.flash import Flash, PowerCut
from firmware_sim.learner import Learner
from firmware_sim.responder import Responder
from firmware_sim.terminal import Terminal


class SimulatedBoard:
    def __init__(self, bundle: Bundle, flash: Flash, faults: Faults, engine: str = "numpy") -> None:
        self._bundle, self._flash, self.faults, self._engine = bundle, flash, faults, engine
        self.noise = Noise(faults)
        self.learner = Learner(bundle, flash, engine)
        self.packets = 0

    def run(self, terminal: Terminal) -> None:
        """Answers hosts until the terminal is stopped."""
        while True:
            try:
                self._serve(terminal)
            except PowerCut:
                terminal.replug(OFF_S)
                self.learner = Learner(self._bundle, self._flash, self._engine)

    def _serve(self, terminal: Terminal) -> None:
        responder = Responder(self.learner, lambda packet: terminal.write(self.noise(packet)))
        for number, packet in enumerate(_packets_from(terminal)):
            if number == 0:
                terminal.write(BANNER)
            self.packets += 1
            if self.packets == self.faults.power_cut_at:
                raise PowerCut
            if self.packets == self.faults.unplug_at:
                terminal.replug(OFF_S)  # so the request is worked on, and its reply is lost
            responder.receive(self.noise(packet))


def _packets_from(terminal: Terminal) -> Iterator[bytes]:
    rest = b""
    while True:
        *pieces, rest = (rest + terminal.read()).split(b"\0")
        yield from (b"\0" + piece + b"\0" for piece in pieces if piece)
