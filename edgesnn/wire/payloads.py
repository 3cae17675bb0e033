"""The payloads that a host and a learning board exchange."""

from __future__ import annotations

import struct
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from edgesnn.model import Outputs

NAME_BYTES = 32  # of a class that is added on the board
FLASH_UNIT = 32  # flash is programmed in multiples of this
LEARN = ("none", "readout", "all")
MARKS = (False, True, None)

OPEN = struct.Struct("<BBB")  # index into LEARN, index into MARKS, 1 to start pretrained
LATE_LABEL = struct.Struct("<HII")  # class, and how many samples ago it begins and ends
PULL = struct.Struct("<IH")  # offset, length
U16, U32 = struct.Struct("<H"), struct.Struct("<I")
IDENTITY = struct.Struct("<32s6HBBHf3I")
STATISTICS = struct.Struct("<6I")


class Identity(NamedTuple):
    """The reply to HELLO."""

    bundle: bytes  # its checksum
    request_bytes: int
    reply_bytes: int
    channels: int
    width: int
    hop: int
    capacity: int  # outputs and spare classes
    sample_type: int
    regression: bool
    look_back_frames: int
    rate_hz: float  # 0 if unknown
    state_bytes: int
    generation: int  # of the flash record; 0 if there is none
    arena_bytes: int


class Statistics(NamedTuple):
    samples: int
    frames: int
    gaps: int
    replays_due: int
    damaged: int
    repeated: int
    extras: tuple[int, ...] = ()  # further counters, defined by the firmware

    @staticmethod
    def unpack(payload: bytes) -> Statistics:
        extras = tuple(word for (word,) in U32.iter_unpack(payload[STATISTICS.size :]))
        return Statistics._make([*STATISTICS.unpack_from(payload), extras])


class Refusal(IntEnum):
    UNSUPPORTED = 1
    MALFORMED = 2
    REPLY_TOO_LONG = 3
    OUT_OF_ORDER = 4
    NO_SUCH_CLASS = 5
    FLASH_FAILED = 6
    INVALID_STATE = 7


def decision_record(outputs: Outputs) -> np.dtype:
    """After `back`, the fields are named as in `Decisions`."""
    if outputs.regression:
        return np.dtype([("back", "<u2"), ("values", "<f4", (outputs.capacity,))])
    return np.dtype([("back", "<u2"), ("label", "<u2"), ("margin", "<f4"), ("confidence", "<f4")])
