"""Two slots of flash, so that a power cut during a save leaves the old state or the new."""

from __future__ import annotations

import struct
import zlib
from collections.abc import Callable

from edgesnn.link.payloads import FLASH_UNIT, U32
from firmware_sim.flash import ERASED, Flash

MAGIC, VERSION = b"edgesnnF", 1
_FIELDS = struct.Struct("<8sII32sII4x")  # magic, version, generation, bundle, size, the state's CRC
HEADER_BYTES = _FIELDS.size + U32.size
_PAGE = 1024  # bytes that one operation programs


class FlashFailed(Exception):
    """It does not hold what was written."""


class Slots:
    """Slot 0 is the fewest of the flash's first sectors that hold a record, and slot 1 the next."""

    def __init__(self, flash: Flash, bundle: bytes, state_bytes: int) -> None:
        self._flash, self._bundle, self._size = flash, bundle, state_bytes
        self._sectors: tuple[list[range], list[range]] = ([], [])
        unused = iter(flash.sectors)
        for slot in self._sectors:
            while sum(map(len, slot)) < HEADER_BYTES + state_bytes:
                slot.append(next(unused))
        self.generation, self._spare = 0, 0

    def load(self, adopt: Callable[[bytes], bool]) -> None:
        """Offers the whole records to `adopt`, newest first, until it takes one."""
        self.generation, self._spare = 0, 0
        for generation, slot in sorted(((self._generation_in(s), s) for s in (0, 1)), reverse=True):
            if generation and adopt(self._state_in(slot)):
                self.generation, self._spare = generation, 1 - slot
                return

    def save(self, state: bytes) -> None:
        self.erase_spare()
        self.write_spare(0, state)
        if not self.spare_has(zlib.crc32(state)):
            raise FlashFailed
        self.seal_spare()

    def erase_spare(self) -> None:
        for sector in self._sectors[self._spare]:
            self._flash.erase(sector)

    def write_spare(self, offset: int, data: bytes) -> None:
        data += bytes([ERASED]) * (-len(data) % FLASH_UNIT)
        address = self._address(self._spare) + HEADER_BYTES + offset
        for at in range(0, len(data), _PAGE):
            self._flash.program(address + at, data[at : at + _PAGE])

    def spare_has(self, crc: int) -> bool:
        return zlib.crc32(self._state_in(self._spare)) == crc

    def seal_spare(self) -> None:
        """Writes the header, which is what makes the spare slot the current one."""
        generation = self.generation + 1
        self._flash.program(self._address(self._spare), self._header(self._spare, generation))
        if self._generation_in(self._spare) != generation:
            raise FlashFailed
        self.generation, self._spare = generation, 1 - self._spare

    def _generation_in(self, slot: int) -> int:
        """0 unless the slot holds a whole record of this bundle."""
        header = self._flash.read(self._address(slot), HEADER_BYTES)
        generation = _FIELDS.unpack_from(header)[2]
        return generation if header == self._header(slot, generation) else 0

    def _header(self, slot: int, generation: int) -> bytes:
        crc = zlib.crc32(self._state_in(slot))
        fields = _FIELDS.pack(MAGIC, VERSION, generation, self._bundle, self._size, crc)
        return fields + U32.pack(zlib.crc32(fields))

    def _state_in(self, slot: int) -> bytes:
        return self._flash.read(self._address(slot) + HEADER_BYTES, self._size)

    def _address(self, slot: int) -> int:
        return self._sectors[slot][0].start
