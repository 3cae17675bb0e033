"""What a plan is made of."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

COUNTERS = np.dtype(
    [
        ("clock", "i8"),  # frames since the start of the stream
        ("recording_start", "i8"),  # on that clock
        ("outputs", "i8"),  # in use; the rest are spare
        ("pending_replays", "i8"),
        ("replayed", "i8"),
        ("random", "i8"),  # the generator's state
    ]
)
SEGMENT = np.dtype(  # a stretch of frames with one label
    [
        ("label", "i8"),  # -1 while there is no segment
        ("first", "i8"),
        ("last", "i8"),
        ("earliest", "i8"),  # the first frame that no earlier segment or recording covers
    ]
)
RECORD_TYPES = {"counters": COUNTERS, "segment": SEGMENT}  # by their names in annotations


@dataclass(frozen=True)
class Buffer:
    name: str
    role: str
    shape: tuple[int, ...]
    dtype: np.dtype | str
    learning: bool = False  # inference alone does not need it
    saved: bool = False  # part of the learned state

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * np.dtype(self.dtype).itemsize


@dataclass(frozen=True)
class Plan:
    buffers: tuple[Buffer, ...]
    alignment: int

    def padded(self, buffer: Buffer) -> int:
        return -(-buffer.nbytes // self.alignment) * self.alignment

    @property
    def nbytes(self) -> int:
        return sum(map(self.padded, self.buffers))

    def by_role(self) -> dict[str, tuple[int, int]]:
        """Bytes for inference alone, and with learning."""
        roles: dict[str, tuple[int, int]] = {}
        for buffer in self.buffers:
            inferring, learning = roles.get(buffer.role, (0, 0))
            size = self.padded(buffer)
            roles[buffer.role] = (inferring + (0 if buffer.learning else size), learning + size)
        return roles
