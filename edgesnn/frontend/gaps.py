"""Finds missing samples, and the frames that saw too many of them to be learned from."""

from __future__ import annotations

import numpy as np

LARGEST_SAMPLE = 1e15  # beyond this, a window's energy would overflow float32
SAMPLES_PER_GAP = 5  # a frame is valid with at most one gap in this many samples
_ALL_VALID = np.broadcast_to(True, 2**31 - 1)  # a view of one byte
_NONE = np.empty(0, np.int64)


def is_present(samples: np.ndarray) -> np.ndarray:
    """[time, channels] bool: false for NaN, infinity and what would overflow."""
    return np.abs(samples) <= LARGEST_SAMPLE


class RecentGaps:
    """The gaps that a frame may yet see. Samples are counted from the start of the stream."""

    def __init__(self, reach: int) -> None:
        """A frame sees the last `reach` samples of its recording."""
        self._reach = reach
        self.start_recording(0)

    def start_recording(self, first: int) -> None:
        self._first, self._gaps = first, _NONE

    def add(self, gaps: np.ndarray) -> None:
        self._gaps = np.concatenate([self._gaps, gaps])

    def valid(self, ends: np.ndarray) -> np.ndarray:
        """[frames] bool, for the recording's next frames. `ends` are their last samples."""
        if not len(self._gaps) or not len(ends):
            return _ALL_VALID[: len(ends)]
        firsts = np.maximum(ends + 1 - self._reach, self._first)
        before, until_end = np.searchsorted(self._gaps, [firsts, ends + 1])
        self._gaps = self._gaps[before[-1] :]
        return (until_end - before) * SAMPLES_PER_GAP <= ends + 1 - firsts
