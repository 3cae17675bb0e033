"""Labels by sample, as labels by frame.

Labels are [time] classes with -1 for none, or [time, targets] with NaN for none.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from edgesnn.frontend.framer import Frames


def is_labelled(labels: np.ndarray) -> np.ndarray:
    """[time] bool, for classes or for real-valued targets."""
    return labels >= 0 if labels.ndim == 1 else ~np.isnan(labels).all(1)


def segment_starts(labels: np.ndarray, times: np.ndarray, label: int, start: int) -> np.ndarray:
    """When each of `labels` took over from another. Before them, `label` held from `start` on."""
    changes = np.diff(labels, prepend=label) != 0
    return np.maximum.accumulate(np.where(changes, times, start))


class LabelAligner:
    """Gives each frame the latest label since the frame before, so sparse labels are not lost."""

    def __init__(self, none: np.ndarray) -> None:
        """`none` is the absence of a label: a scalar -1, or NaN for each target."""
        self.none = self._pending = none

    def align(self, labels: np.ndarray | None, first: int, frames: Frames) -> Any:
        """`labels` has a row for each sample from number `first` on. Gaps get no label.

        Without `labels` it returns None, unless one is left from after the last call's frames.
        """
        if labels is None:
            if self._pending is self.none:
                return None
            labels = self.none[None][:0]
        at = np.flatnonzero(is_labelled(labels))
        known = np.concatenate([self._pending[None], labels[at]])
        latest = np.searchsorted(at, frames.ends - first, "right")  # index into `known`
        aligned = known[latest]
        aligned[(np.diff(latest, prepend=-1) == 0) | ~frames.valid] = self.none
        used = latest[-1] == len(at) if len(latest) else not len(at) and self._pending is self.none
        self._pending = self.none if used else known[-1, ...]
        return aligned

    def take_pending(self) -> np.ndarray:
        """Removes and returns the label, if any, that came after the last frame."""
        pending, self._pending = self._pending, self.none
        return pending
