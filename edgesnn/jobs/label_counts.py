"""Counts labelled samples, and those of them that gaps keep a runtime from learning."""

from __future__ import annotations

import numpy as np

from edgesnn.frontend.gaps import RecentGaps, is_present
from edgesnn.model import Model


def count_labels(labels: np.ndarray, outputs: int) -> np.ndarray:
    """[outputs]: the samples of each class, or with a value for each target."""
    if labels.ndim == 2:
        return np.isfinite(labels).sum(0)
    return np.bincount(labels + 1, minlength=1 + outputs)[1:]


class LabelsInGaps:
    """A label is lost with the frame that takes it: the next one, or else its recording's last."""

    def __init__(self, model: Model) -> None:
        front_end = model.front_end
        self._window, self._hop = front_end.window, front_end.hop
        self._gaps = RecentGaps(front_end.reach)
        self._lost = np.zeros(model.outputs.capacity, np.int64)
        self._waiting = np.zeros_like(self._lost)  # since the last frame
        self._samples, self._last_is_valid = 0, True  # of this recording

    @property
    def lost(self) -> np.ndarray:
        """[outputs], were the recording to end now."""
        return self._lost + self._waiting * (not self._last_is_valid)

    def add(self, samples: np.ndarray, labels: np.ndarray, has_gaps: bool) -> None:
        first, self._samples = self._samples, self._samples + len(samples)
        if has_gaps:
            self._gaps.add(first + np.flatnonzero(~is_present(samples).all(1)))
        to_next_end = self._window - 1 - first
        ends = np.arange(max(to_next_end, to_next_end % self._hop), len(samples), self._hop)
        if len(ends):
            valid = self._gaps.valid(first + ends)
            taken, labels = np.split(labels, [ends[-1] + 1])
            if not valid.all():
                is_lost = np.repeat(~valid, np.diff(ends, prepend=-1))
                self._lost += count_labels(taken[is_lost], len(self._lost))
                self._lost += self._waiting * (not valid[0])
            self._waiting[:], self._last_is_valid = 0, bool(valid[-1])
        self._waiting += count_labels(labels, len(self._lost))

    def end_recording(self) -> None:
        if 0 < self._samples < self._window:  # it gets one frame, from padded samples
            self._last_is_valid = bool(self._gaps.valid(np.array([self._samples - 1]))[0])
        self._lost = self.lost
        self._waiting[:], self._samples, self._last_is_valid = 0, 0, True
        self._gaps.start_recording(0)
