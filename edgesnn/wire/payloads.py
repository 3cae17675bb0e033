"""The payloads of messages: first a learning board's, and then a sensor's."""

from __future__ import annotations

import math
import struct
from enum import IntEnum
from typing import NamedTuple

from edgesnn.wire.packets import LARGEST_MESSAGE
from edgesnn.wire.runs import SAMPLE_TYPES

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

READINGS = struct.Struct("<I?B")  # the first sample's number, whether a recording ends, sample type
SAMPLE_NUMBERS = 1 << 32
_DESCRIPTION = struct.Struct("<HBBf")
_MARKS, _LABELLED, _REGRESSION, _NAMED = 1, 2, 4, 8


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
    has_targets: bool  # its labels are real values, not classes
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


class Description(NamedTuple):
    channels: int
    sample_type: int
    rate_hz: float | None
    marks_recordings: bool = False
    has_labels: bool = False
    channel_names: tuple[str, ...] | None = None
    class_names: tuple[str, ...] = ()
    target_names: tuple[str, ...] = ()

    def pack(self) -> bytes:
        flags = _MARKS * self.marks_recordings | _LABELLED * self.has_labels
        flags |= _REGRESSION * bool(self.target_names) | _NAMED * bool(self.channel_names)
        names = (*(self.channel_names or ()), *(self.target_names or self.class_names))
        text = b"".join(name.encode() + b"\0" for name in names)
        if text.count(0) != len(names) or len(text) > LARGEST_MESSAGE // 2 or self.channels >> 16:
            raise ValueError("a name holds a zero byte, or there are too many names or channels")
        return _DESCRIPTION.pack(self.channels, self.sample_type, flags, self.rate_hz or 0) + text

    @staticmethod
    def unpack(payload: bytes) -> Description:
        """Raises ValueError or struct.error if it is malformed."""
        channels, sample_type, flags, rate = _DESCRIPTION.unpack_from(payload)
        *names, trailing = payload[_DESCRIPTION.size :].decode().split("\0")
        named = channels if flags & _NAMED else 0
        if not channels or sample_type not in SAMPLE_TYPES or not 0 <= rate < math.inf:
            raise ValueError(f"it has {channels} channels of type {sample_type} at {rate:g} Hz")
        outputs = tuple(names[named:])
        if trailing or len(names) < named or len(set(outputs)) < len(outputs):
            raise ValueError("names are missing or repeated")
        return Description(
            channels,
            sample_type,
            float(f"{rate:.7g}") or None,  # 0.1, not float32's 0.10000000149
            bool(flags & _MARKS),
            bool(flags & _LABELLED),
            tuple(names[:named]) or None,
            *(((), outputs) if flags & _REGRESSION else (outputs, ())),
        )

    def extends(self, earlier: Description) -> bool:
        """Whether it differs from an earlier one at most by added classes."""
        return self._replace(class_names=self.class_names[: len(earlier.class_names)]) == earlier
