"""NOR flash that can lose power in the middle of any operation."""

from __future__ import annotations

import random
from collections.abc import Sequence
from itertools import accumulate, pairwise
from pathlib import Path

import numpy as np

from edgesnn.errors import EdgeSNNError
from edgesnn.link.payloads import FLASH_UNIT

ERASED = 0xFF
_IMAGE_MARK = b"edgesnn flash 1\n"


class PowerCut(Exception):
    """Everything in RAM is gone."""


class Flash:
    """Erasing sets a sector's bits, and programming can only clear them.

    With a `file`, the content outlives the process. `cut_at` is the number, from 1, of the
    operation during which the power fails; that operation changes only some of its bits.
    """

    def __init__(
        self, sectors: Sequence[int], file: Path | None = None, cut_at: int | None = None
    ) -> None:
        self.sectors = [range(*ends) for ends in pairwise(accumulate(sectors, initial=0))]
        self.cells = _mapped(file, sum(sectors)) if file else _blank(sum(sectors))
        self.operations, self.cut_at = 0, cut_at

    def read(self, address: int, length: int) -> bytes:
        return self.cells[address : address + length].tobytes()

    def erase(self, sector: range) -> None:
        self._change(self.cells[sector.start : sector.stop], _blank(len(sector)))

    def program(self, address: int, data: bytes) -> None:
        if address % FLASH_UNIT or len(data) % FLASH_UNIT:
            raise ValueError(f"{len(data)} bytes at {address} are not whole units of flash")
        cells = self.cells[address : address + len(data)]
        self._change(cells, cells & np.frombuffer(data, np.uint8))

    def _change(self, cells: np.ndarray, wanted: np.ndarray) -> None:
        self.operations += 1
        if self.operations != self.cut_at:
            cells[:] = wanted
            return
        chance = random.Random(self.operations)
        done = chance.randint(0, len(cells))
        torn = np.frombuffer((b"\xff" * done) + chance.randbytes(len(cells) - done), np.uint8)
        cells[:] = wanted & torn | cells & ~torn
        raise PowerCut


def _blank(size: int) -> np.ndarray:
    return np.full(size, ERASED, np.uint8)


def _mapped(file: Path, size: int) -> np.ndarray:
    """The file starts with a mark, so that no other file is ever erased by mistake."""
    if not file.exists():
        file.write_bytes(_IMAGE_MARK + _blank(size).tobytes())
    with file.open("rb") as image:
        if (
            image.read(len(_IMAGE_MARK)) != _IMAGE_MARK
            or image.seek(0, 2) != len(_IMAGE_MARK) + size
        ):
            raise EdgeSNNError(f"{file}: not this board's flash image. Name another with --flash.")
    return np.memmap(file, np.uint8, "r+", offset=len(_IMAGE_MARK))
