"""NOR flash that can lose power during any operation, and the two record slots in it."""

from __future__ import annotations

import random
import struct
import zlib
from collections.abc import Callable, Sequence
from itertools import accumulate, pairwise
from pathlib import Path

import numpy as np

from edgesnn.errors import EdgeSNNError
from edgesnn.wire.payloads import FLASH_UNIT, U32

ERASED = 0xFF
_IMAGE_MAGIC = b"edgesnn flash 1\n"


class PowerCut(Exception):
    """The simulated power failed, which clears the RAM."""


class Flash:
    """Erasing sets a sector's bits, and programming can only clear them.

    With a `file`, the content outlives the process. `cut_at` is the number, from 1, of the
    operation during which the power fails; that operation changes only some of its bits.
    """

    def __init__(
        self, sectors: Sequence[int], file: Path | None = None, cut_at: int | None = None
    ) -> None:
        self.sectors = [range(*ends) for ends in pairwise(accumulate(sectors, initial=0))]
        self.cells = _map_image(file, sum(sectors)) if file else _erased(sum(sectors))
        self.operations, self.cut_at = 0, cut_at

    def read(self, address: int, length: int) -> bytes:
        return self.cells[address : address + length].tobytes()

    def erase(self, sector: range) -> None:
        self._change(self.cells[sector.start : sector.stop], _erased(len(sector)))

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
        rng = random.Random(self.operations)
        done = rng.randint(0, len(cells))
        changed_bits = np.frombuffer((b"\xff" * done) + rng.randbytes(len(cells) - done), np.uint8)
        cells[:] = wanted & changed_bits | cells & ~changed_bits
        raise PowerCut


def _erased(size: int) -> np.ndarray:
    return np.full(size, ERASED, np.uint8)


def _map_image(file: Path, size: int) -> np.ndarray:
    """The file starts with a magic string, so that no other file is ever erased by mistake."""
    if not file.exists():
        file.write_bytes(_IMAGE_MAGIC + _erased(size).tobytes())
    with file.open("rb") as image:
        if (
            image.read(len(_IMAGE_MAGIC)) != _IMAGE_MAGIC
            or image.seek(0, 2) != len(_IMAGE_MAGIC) + size
        ):
            raise EdgeSNNError(f"{file}: not this board's flash image. Name another with --flash.")
    return np.memmap(file, np.uint8, "r+", offset=len(_IMAGE_MAGIC))


MAGIC, VERSION = b"edgesnnF", 1
_FIELDS = struct.Struct("<8sII32sII4x")  # magic, version, generation, bundle, size, the state's CRC
HEADER_BYTES = _FIELDS.size + U32.size
_PAGE = 1024  # bytes that one operation programs


class FlashFailed(Exception):
    """The flash did not read back as written."""


class Slots:
    """Two record slots, so that a power cut during a save leaves the old state or the new.

    Each takes as few consecutive sectors as hold a record.
    """

    def __init__(self, flash: Flash, bundle: bytes, state_bytes: int) -> None:
        self._flash, self._bundle, self._size = flash, bundle, state_bytes
        self._sectors: tuple[list[range], list[range]] = ([], [])
        unused = iter(flash.sectors)
        for slot in self._sectors:
            while sum(map(len, slot)) < HEADER_BYTES + state_bytes:
                slot.append(next(unused))
        self.generation, self._spare = 0, 0

    def load(self, try_restore: Callable[[bytes], bool]) -> None:
        """Passes the valid records to `try_restore`, newest first, until it returns True."""
        self.generation, self._spare = 0, 0
        for generation, slot in sorted(
            ((self._read_generation(s), s) for s in (0, 1)), reverse=True
        ):
            if generation and try_restore(self._read_state(slot)):
                self.generation, self._spare = generation, 1 - slot
                return

    def save(self, state: bytes) -> None:
        self.erase_spare()
        self.write_spare(0, state)
        if not self.spare_matches_crc(zlib.crc32(state)):
            raise FlashFailed
        self.commit_spare()

    def erase_spare(self) -> None:
        for sector in self._sectors[self._spare]:
            self._flash.erase(sector)

    def write_spare(self, offset: int, data: bytes) -> None:
        data += bytes([ERASED]) * (-len(data) % FLASH_UNIT)
        address = self._address(self._spare) + HEADER_BYTES + offset
        for at in range(0, len(data), _PAGE):
            self._flash.program(address + at, data[at : at + _PAGE])

    def spare_matches_crc(self, crc: int) -> bool:
        return zlib.crc32(self._read_state(self._spare)) == crc

    def commit_spare(self) -> None:
        """Writes the header, which makes the spare slot the current one."""
        generation = self.generation + 1
        self._flash.program(self._address(self._spare), self._header(self._spare, generation))
        if self._read_generation(self._spare) != generation:
            raise FlashFailed
        self.generation, self._spare = generation, 1 - self._spare

    def _read_generation(self, slot: int) -> int:
        """0 unless the slot holds a valid record of this bundle."""
        header = self._flash.read(self._address(slot), HEADER_BYTES)
        generation = _FIELDS.unpack_from(header)[2]
        return generation if header == self._header(slot, generation) else 0

    def _header(self, slot: int, generation: int) -> bytes:
        crc = zlib.crc32(self._read_state(slot))
        fields = _FIELDS.pack(MAGIC, VERSION, generation, self._bundle, self._size, crc)
        return fields + U32.pack(zlib.crc32(fields))

    def _read_state(self, slot: int) -> bytes:
        return self._flash.read(self._address(slot) + HEADER_BYTES, self._size)

    def _address(self, slot: int) -> int:
        return self._sectors[slot][0].start
