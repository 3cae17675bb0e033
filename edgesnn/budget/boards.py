"""The microcontrollers that a model can be planned for."""

from __future__ import annotations

from dataclasses import dataclass

from edgesnn.errors import EdgeSNNError

KIB = 1024
ON_CHIP_ERASES, SERIAL_FLASH_ERASES = 10_000, 100_000


@dataclass(frozen=True)
class Board:
    """A board without sectors is a bare RAM budget, and its flash is not checked."""

    name: str
    ram: int
    sectors: tuple[int, ...] = ()  # the size of each erase sector, in the order of their addresses
    erases: int = ON_CHIP_ERASES  # that a sector is rated for

    @property
    def flash(self) -> int:
        return sum(self.sectors)


def ram_budget(size: int) -> Board:
    return Board("the budget", size)


def _sectors(*sizes_in_kib: int, times: int = 1) -> tuple[int, ...]:
    return tuple(size * KIB for size in sizes_in_kib) * times


BOARDS = {
    board.name: board
    for board in (
        Board("stm32f401", 64 * KIB, _sectors(16, 16, 16, 16, 64, 128)),  # the CC
        Board("stm32f411", 128 * KIB, _sectors(16, 16, 16, 16, 64, 128, 128, 128)),  # the RE
        Board("stm32h743", 512 * KIB, _sectors(128, times=16)),  # its largest bank of RAM
        Board("nrf52840", 256 * KIB, _sectors(4, times=256)),
        Board("nano33ble", 256 * KIB, _sectors(4, times=240)),  # an nRF52840, less its bootloader
        Board("rp2040", 264 * KIB, _sectors(4, times=512), SERIAL_FLASH_ERASES),  # the Pico
        Board("rp2350", 520 * KIB, _sectors(4, times=1024), SERIAL_FLASH_ERASES),  # the Pico 2
        # Of its 512 KiB, PlatformIO leaves a program 320.
        Board("esp32s3", 320 * KIB, _sectors(4, times=2048), SERIAL_FLASH_ERASES),
    )
}


def board_named(name: str) -> Board:
    if name.lower() not in BOARDS:
        raise EdgeSNNError(f"There is no board {name!r}. The boards are {', '.join(BOARDS)}.")
    return BOARDS[name.lower()]
