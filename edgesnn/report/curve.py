"""A running score over a stream of any length, in a fixed number of bins."""

from __future__ import annotations

import numpy as np

BINS = 128
_SMOOTHING = 16  # bins; one alone holds so few decisions that it reads 0% or 100%


class Curve:
    def __init__(self) -> None:
        self._sums = np.zeros((2, BINS))  # each bin's total and count
        self._width = 1  # samples in a bin

    def add(self, samples: np.ndarray, scores: np.ndarray) -> None:
        """`samples` ascend, and say where in the stream each score belongs."""
        if not len(samples):
            return
        while samples[-1] >= BINS * self._width:
            merged = self._sums.reshape(2, -1, 2).sum(2)
            self._sums = np.hstack([merged, np.zeros_like(merged)])
            self._width *= 2
        bins = (samples // self._width).astype(np.intp)
        self._sums += [np.bincount(bins, scores, BINS), np.bincount(bins, None, BINS)]

    def points(self) -> tuple[np.ndarray, np.ndarray]:
        """The middle sample of each bin that has scores, and the mean of the latest ones.

        >>> curve = Curve()
        >>> curve.add(np.array([0, 1, 200]), np.array([0.0, 1.0, 1.0]))
        >>> [axis.tolist() for axis in curve.points()]
        [[1.0, 201.0], [0.5, 1.0]]
        """
        totals, counts = self._sums
        bins = np.flatnonzero(counts)
        totals, counts = (np.convolve(sums, np.ones(_SMOOTHING)) for sums in (totals, counts))
        return (bins + 0.5) * self._width, totals[bins] / counts[bins]
