"""Follows a sensor's offset and gain without labels, in a model that has no prototypes.

A stream's mean says little about the sensor while one class dominates it. So an episode moves the
offset only as far as the model's own decisions show that it holds every class.
"""

from __future__ import annotations

import numpy as np

from edgesnn.runtime.heads import Decisions
from edgesnn.runtime.memory.arena import Arena

_NO_TRUST, _FULL_TRUST = 0.5, 0.7  # of balance, which is 1 if all classes are decided equally
_BALANCE_TOLERANCE = 0.02  # within which a balance counts as the episode's best
_CALIBRATION_NOISE = 0.5  # a short calibration's means may be this far off with no drift at all
_LEAST_FRAMES_PER_CLASS = 16
_EPISODE_PER_CLASS_S, _LEAST_EPISODE_PER_CLASS = 30, 256  # the second is in frames
_FRAMES, _BEST_BALANCE = 0, 1


class OffsetTracker:
    def __init__(self, arena: Arena) -> None:
        self._offset, self._filled = arena["offset"], arena["filled"]
        self._base = arena["drift.base"]  # the offset when the episode began
        self._total, self._votes = arena["drift.total"], arena["drift.votes"]
        self._progress = arena["drift.progress"]
        frame_rate = (arena.model.signal.rate_hz or 0) / arena.model.front_end.hop
        self._episode_per_class = max(_EPISODE_PER_CLASS_S * frame_rate, _LEAST_EPISODE_PER_CLASS)

    def add(self, frames: np.ndarray, decisions: Decisions, counted: np.ndarray) -> None:
        assert decisions.label is not None
        self._total += frames.sum(0)
        self._progress[_FRAMES] += len(frames)
        self._votes += np.bincount(decisions.label[counted], minlength=len(self._votes))

    def restart(self) -> None:
        self._base[:] = self._offset
        for buffer in (self._total, self._votes, self._progress):
            buffer.fill(0)

    def update(self, class_means: np.ndarray, *, is_last: bool) -> None:
        classes = len(class_means)
        frames, votes = self._progress[_FRAMES], self._votes[:classes]
        if frames < _LEAST_FRAMES_PER_CLASS * classes or not votes.any():
            return
        shares = votes / votes.sum()
        balance = float(np.minimum(shares, 1 / classes).sum())
        # Only the episode's best balance counts, or a long-lasting class would bias the mean.
        best = self._progress[_BEST_BALANCE]
        if balance > _NO_TRUST and balance >= best - _BALANCE_TOLERANCE:
            self._progress[_BEST_BALANCE] = max(balance, best)
            trust = min(1.0, (balance - _NO_TRUST) / (_FULL_TRUST - _NO_TRUST))
            # The true mix of classes lies between an even one and the one that was decided.
            expected = (shares + 3 / classes) / 4 @ class_means
            change = self._total / frames - expected - self._base
            if self._filled.any():
                change -= np.clip(change, -_CALIBRATION_NOISE, _CALIBRATION_NOISE)
            self._offset[:] = self._base + trust * change
        if frames >= self._episode_per_class * classes:
            self.restart()
