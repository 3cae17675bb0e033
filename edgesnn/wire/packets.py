"""Messages, and their encoding as packets: COBS framing and a CRC."""

from __future__ import annotations

import struct
import zlib
from enum import IntEnum
from typing import NamedTuple

from cobs import cobs

VERSION = 1
SEQUENCES = 1 << 16
LARGEST_MESSAGE = 1 << 20
_HEADER, _CRC = struct.Struct("<BBH"), struct.Struct("<I")
OVERHEAD = _HEADER.size + _CRC.size  # bytes of a message besides its payload


class Kind(IntEnum):
    # A host's requests. A reply's kind is its request's plus REPLY.
    HELLO = 0x01
    OPEN = 0x02
    SAMPLES = 0x03
    FRAMES = 0x04
    END_RECORDING = 0x05
    LABEL_PAST = 0x06
    ADD_CLASS = 0x07
    CONSOLIDATE = 0x08
    SAVE = 0x09
    STATISTICS = 0x0A
    PULL = 0x0B
    PUSH = 0x0C
    COMMIT = 0x0D
    # What a sensor sends
    DESCRIPTION = 0x41
    READINGS = 0x42
    LATE_LABEL = 0x43
    FINISHED = 0x44
    # A learning board's notices, and its refusal
    BUSY = 0xFC
    DAMAGED = 0xFD
    LOST = 0xFE
    REFUSED = 0xFF


REQUESTS, REPLY = range(0x40), 0x80


class Message(NamedTuple):
    kind: int
    sequence: int
    payload: bytes = b""
    version: int = VERSION

    def packet(self) -> bytes:
        body = _HEADER.pack(self.version, self.kind, self.sequence) + self.payload
        return b"\0" + cobs.encode(body + _CRC.pack(zlib.crc32(body))) + b"\0"


def next_sequence(sequence: int) -> int:
    return (sequence + 1) % SEQUENCES


def version_mismatch(version: int) -> str:
    return (
        f"uses protocol version {version}, and this edgesnn uses version {VERSION}. "
        "Upgrade the older of the two."
    )


class Parser:
    """Extracts messages from a byte stream, however it is split, in bounded memory."""

    def __init__(self, largest: int = LARGEST_MESSAGE) -> None:
        self._max_message_bytes = largest
        self._max_piece_bytes = 2 * largest  # more than COBS needs for the largest message
        self._piece = bytearray()

    def feed(self, data: bytes) -> list[Message | None]:
        """The messages that `data` completes, with None for each damaged piece."""
        *complete, unfinished = data.split(b"\0")
        if complete:
            complete[0] = bytes(self._piece) + complete[0]
            self._piece.clear()
        self._piece += unfinished[: self._max_piece_bytes - len(self._piece)]
        return [self._decode(piece) for piece in complete if piece]

    def _decode(self, piece: bytes) -> Message | None:
        try:
            message = cobs.decode(piece)
        except cobs.DecodeError:
            return None
        body, crc = message[: -_CRC.size], message[-_CRC.size :]
        fits = OVERHEAD <= len(message) <= self._max_message_bytes
        if not fits or crc != _CRC.pack(zlib.crc32(body)):
            return None
        version, kind, sequence = _HEADER.unpack_from(body)
        return Message(kind, sequence, body[_HEADER.size :], version)
