"""Builds a simulated board from the options of `edgesnn simulate`."""

from __future__ import annotations

import math
from pathlib import Path

from edgesnn.budget import BOARDS, fit_report
from edgesnn.errors import EdgeSNNError
from edgesnn.jobs.opening import open_for
from edgesnn.model import Model
from edgesnn.model.bundle import read_bundle
from edgesnn.streams import ReadOptions, open_stream
from firmware_sim.board import SimulatedBoard
from firmware_sim.faults import Faults
from firmware_sim.flash import Flash
from firmware_sim.sensor import SimulatedSensor

_SECTOR = 4096


def learning_board(
    bundle_path: Path, name: str | None, image: Path | None, cut_at: int | None, faults: Faults
) -> SimulatedBoard:
    bundle = read_bundle(bundle_path)
    return SimulatedBoard(bundle, Flash(_slot_sectors(bundle.model, name), image, cut_at), faults)


def _slot_sectors(model: Model, name: str | None) -> list[int]:
    """The sizes of the two slots' sectors. Without a `name`, the board is just large enough."""
    if name is None:
        return 2 * [_SECTOR] * math.ceil(fit_report(model).record_bytes / _SECTOR)
    if name not in BOARDS:
        raise EdgeSNNError(f"There is no board {name!r}. The boards are {', '.join(BOARDS)}.")
    fit = fit_report(model, BOARDS[name])
    if fit.shortfall or fit.layout is None:
        raise EdgeSNNError(
            f"The bundle does not fit {name}: {fit.shortfall}. "
            f"`edgesnn export --precision int8 --board {name}` plans for it."
        )
    return [BOARDS[name].sectors[number] for slot in fit.layout.slots for number in slot]


def sensor(
    source: str, reading: ReadOptions, bundle: Path, faults: Faults, *, lines: bool, speed: float
) -> SimulatedSensor:
    """The bundle is optional. It gives raw binary its channels, type and rate."""
    if bundle.is_dir():
        stream = open_for(read_bundle(bundle).model, source, reading, scale=[1])
    else:
        stream = open_stream(source, reading)
    return SimulatedSensor(stream, faults, lines=lines, speed=speed)
