"""What a plan is made of: buffers, and the number types that they hold."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Format:
    """The number type of each kind of value."""

    weight: str
    spike: str
    value: str  # membranes and traces
    total: str  # biases and sums
    long_total: str  # the sum of a whole recording's scores
    least_span: int  # frames that inference handles at once
    summed_values: int  # of a product, which are worked on at once
    updated_sites: int  # of a convolution, whose changes are summed at once
    alignment: int


FORMATS = {
    # A long span spreads NumPy's cost of a call; 64 bytes is a cache line.
    "float32": Format(
        *("float32", "float32", "float32", "float32", "float64"),
        least_span=32,
        summed_values=2**15,
        updated_sites=512,
        alignment=64,
    ),
    # More sites would leave each less of the range of an update's sum.
    "int8": Format(
        *("int8", "int8", "int16", "int32", "int64"),
        least_span=1,
        summed_values=0,
        updated_sites=64,
        alignment=4,
    ),
}

COUNTERS = np.dtype(
    [
        ("clock", "i8"),  # frames since the start of the stream
        ("recording_start", "i8"),  # on that clock
        ("pending_replays", "i8"),  # replays still to be made
        ("replayed", "i8"),
        ("random", "i8"),  # the generator's state
    ]
)
RUN = np.dtype(  # of frames with one label
    [
        ("label", "i8"),  # -1 while there is no run
        ("first", "i8"),
        ("last", "i8"),
        ("earliest", "i8"),  # the first frame that no earlier run or recording covers
    ]
)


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
