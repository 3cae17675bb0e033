"""Whether a model fits a board: its RAM and flash by buffer, and where its state is saved."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import accumulate

from edgesnn.budget import firmware
from edgesnn.budget.boards import ON_CHIP_ERASES, Board
from edgesnn.budget.firmware import Sizes
from edgesnn.model import Model
from edgesnn.runtime.memory.plan import plan

SLOTS = 2  # saves take turns, so that a power cut leaves one whole
_DAY_S = 24 * 60 * 60


@dataclass(frozen=True)
class FlashLayout:
    slots: tuple[range, range]  # sector numbers
    program: range  # sector 0 keeps the vector table, even if the program lies after the slots
    program_room: int


@dataclass(frozen=True)
class Fit:
    board: Board | None
    precision: str
    ram: Sizes
    program: Sizes
    record_bytes: int  # in each slot

    @property
    def ram_bytes(self) -> int:
        return sum(learning for _, learning in self.ram.values())

    @property
    def program_bytes(self) -> int:
        return sum(learning for _, learning in self.program.values())

    @property
    def flash(self) -> Sizes:
        return self.program | {"saved state, twice": (0, SLOTS * self.record_bytes)}

    @property
    def layout(self) -> FlashLayout | None:
        """The last place for the slots that leaves the program room, or else the roomiest."""
        layouts = _layouts(self.board.sectors if self.board else (), self.record_bytes)
        return max(layouts, key=lambda x: min(x.program_room, self.program_bytes), default=None)

    @property
    def shortfall(self) -> str | None:
        """Why it does not fit, or None if it does."""
        if self.board is None:
            return None
        if (over := self.ram_bytes - self.board.ram) > 0:
            return f"it needs {self.ram_bytes:,} bytes of RAM, which is {over:,} over"
        if not self.board.sectors:
            return None
        if (layout := self.layout) is None:
            return f"the flash has no sectors for two states of {self.record_bytes:,} bytes"
        if (over := self.program_bytes - layout.program_room) > 0:
            return (
                f"its code and constants need {self.program_bytes:,} bytes of flash, which is "
                f"{over:,} over what two saved states leave"
            )
        return None

    def flash_life_days(self, save_every_s: float) -> float:
        """Each save erases one slot."""
        erases = self.board.erases if self.board else ON_CHIP_ERASES
        return SLOTS * erases * save_every_s / _DAY_S


def fit_report(model: Model, board: Board | None = None, precision: str | None = None) -> Fit:
    """`precision` is by default the model's own."""
    precision = precision or model.precision
    return Fit(
        board,
        precision,
        plan(model, precision).by_role() | firmware.ram_beside_arena(model),
        firmware.program(model, precision),
        firmware.record_bytes(model, precision),
    )


def _layouts(sectors: tuple[int, ...], record_bytes: int) -> Iterator[FlashLayout]:
    """Each way to put two slots side by side, from the end of the flash down to sector 1."""
    addresses, count = list(accumulate(sectors, initial=0)), len(sectors)

    def end_of_slot(start: int) -> int:
        return bisect_left(addresses, addresses[min(start, count)] + record_bytes)

    def size(run: range) -> int:
        return addresses[run.stop] - addresses[run.start]

    for first in range(count - 1, 0, -1):
        second = end_of_slot(first)
        if (end := end_of_slot(second)) <= count:
            program = max(range(first), range(end, count), key=size)
            yield FlashLayout((range(first, second), range(second, end)), program, size(program))
