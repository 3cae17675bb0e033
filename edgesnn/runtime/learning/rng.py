"""Random numbers that are the same on every engine and machine."""

from __future__ import annotations

import numpy as np

from edgesnn.runtime.engines.jit import inlined


@inlined
def random_bits(counters: np.ndarray) -> int:
    """32 bits, from a linear congruential generator."""
    state = (counters[0]["random"] * 1664525 + 1013904223) & 0xFFFFFFFF
    counters[0]["random"] = state
    return state


@inlined
def random_below(counters: np.ndarray, count: int) -> int:
    return (random_bits(counters) * count) >> 32
