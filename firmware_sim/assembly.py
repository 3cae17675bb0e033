"""From a user's choices to a simulated board."""

from __future__ import annotations

from pathlib import Path

from edgesnn.jobs.opening import open_for
from edgesnn.link import raw_state
from edgesnn.model.bundle import read_bundle
from edgesnn.streams import ReadOptions, open_stream
from firmware_sim.board import SimulatedBoard
from firmware_sim.faults import Faults
from firmware_sim.flash import Flash
from firmware_sim.sensor import SimulatedSensor
from firmware_sim.slots import record_size

_SECTOR = 4096


def learning_board(
    bundle_path: Path, name: str | None, image: Path | None, cut_at: int | None, faults: Faults
) -> SimulatedBoard:
    """Without a `name`, the board is just large enough."""
    bundle = read_bundle(bundle_path)
    sectors = 2 * [_SECTOR] * -(-record_size(raw_state.size(bundle.model)) // _SECTOR)
    return SimulatedBoard(bundle, Flash(sectors, image, cut_at), faults)


def sensor(
    source: str, reading: ReadOptions, bundle: Path, faults: Faults, *, lines: bool, speed: float
) -> SimulatedSensor:
    """The bundle is optional. It gives raw binary its channels, type and rate."""
    if bundle.is_dir():
        stream = open_for(read_bundle(bundle).model, source, reading, scale=[1])
    else:
        stream = open_stream(source, reading)
    return SimulatedSensor(stream, faults, lines=lines, speed=speed)
