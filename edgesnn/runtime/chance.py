"""Random numbers that are the same on every engine and machine."""

from __future__ import annotations

import numpy as np

from edgesnn.runtime.marking import kernel


@kernel
def random_bits(tally: np.ndarray) -> int:
    """32 bits, from a linear congruential generator."""
    state = (tally[0]["random"] * 1664525 + 1013904223) & 0xFFFFFFFF
    tally[0]["random"] = state
    return state


@kernel
def draw(tally: np.ndarray, count: int) -> int:
    """A number below `count`."""
    return (random_bits(tally) * count) >> 32
