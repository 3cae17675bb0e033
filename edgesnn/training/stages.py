"""A schedule that moves on as the loss levels off."""

from __future__ import annotations

import math
import statistics

_WINDOWS, _SHORTEST_WINDOW = 100, 10  # in a run; steps
_PATIENCE, _LEAST_GAIN = 10, 0.01  # windows; of the stage's best loss


class Stages:
    """A stage ends when its loss has stopped falling, or else when its share of the run is over.

    Those shares are equal, and the last stage begins by `last_by` of the run.
    """

    def __init__(self, count: int, steps: int, last_by: float) -> None:
        self.stage, self._last = 0, count - 1
        self._longest = last_by * steps / max(self._last, 1)
        self._window = max(_SHORTEST_WINDOW, steps // _WINDOWS)
        self._steps, self._losses = 0, list[float]()
        self._best, self._stale = math.inf, 0

    def observe(self, loss: float) -> None:
        self._steps += 1
        self._losses.append(loss)
        if len(self._losses) == self._window:
            mean, self._losses = statistics.fmean(self._losses), []
            if mean < (1 - _LEAST_GAIN) * self._best:
                self._best, self._stale = mean, 0
            else:
                self._stale += 1
        due = max(int(self._steps / self._longest), self.stage + (self._stale >= _PATIENCE))
        if min(due, self._last) > self.stage:
            self.stage = min(due, self._last)
            self._losses, self._best, self._stale = [], math.inf, 0
