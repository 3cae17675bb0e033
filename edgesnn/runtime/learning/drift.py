"""Follows a sensor's offset and gain without labels, where that is safe.

A stream's mean says little about the sensor while one class dominates it. So unlabelled frames
are summed over episodes. An episode moves the offset only as far as the model's own decisions
show that it holds every class.
"""

from __future__ import annotations

import numpy as np

from edgesnn.frontend import Frames
from edgesnn.model import FRAME_STEP, Model
from edgesnn.runtime.heads import Decisions, head_for
from edgesnn.runtime.memory.arena import Arena

_PERIOD = 32  # frames between updates of the offset, counted from the start of the stream
_NO_TRUST, _FULL_TRUST = 0.5, 0.7  # of balance, which is 1 if all classes are decided equally
_BALANCE_TOLERANCE = 0.02  # within which a balance counts as the episode's best
_CALIBRATION_NOISE = 0.5  # a short calibration's means may be this far off with no drift at all
_LEAST_FRAMES_PER_CLASS = 16
_EPISODE_PER_CLASS_S, _LEAST_EPISODE_PER_CLASS = 30, 256  # the second is in frames
_FRAMES, _BEST_BALANCE = 0, 1


def can_drift(model: Model) -> bool:
    """An offset suits only plain features, and it is measured against the anchors' means."""
    spatial = model.is_image or any(layer.convolution for layer in model.network.layers)
    plain = not spatial and not model.front_end.encoder.spikes and model.front_end.planes == 1
    return plain and head_for(model).follows_drift and bool(model.rehearsal.anchors.size)


class Drift:
    def __init__(self, model: Model, arena: Arena) -> None:
        self._arena, self._offset = arena, arena["offset"]
        self._base = arena["drift.base"]  # the offset when the episode began
        self._total, self._votes = arena["drift.total"], arena["drift.votes"]
        self._progress = arena["drift.progress"]
        self._anchor_means = model.rehearsal.anchors.mean((1, 2), dtype=np.float32)
        frame_rate = (model.signal.rate_hz or 0) / model.front_end.hop
        self._episode_per_class = max(_EPISODE_PER_CLASS_S * frame_rate, _LEAST_EPISODE_PER_CLASS)
        self._last_frame_counted = False

    @staticmethod
    def periods(clock: int, labels: np.ndarray) -> list[slice]:
        """Cuts the coming frames wherever the offset may move."""
        if labels.min() >= 0:
            return [slice(None)]
        cuts = range(-clock % _PERIOD or _PERIOD, len(labels), _PERIOD)
        return list(map(slice, [0, *cuts], [*cuts, len(labels)]))

    def observe(
        self, frames: Frames, labels: np.ndarray, decisions: Decisions, clock: int, classes: int
    ) -> None:
        """Takes in one period's frames, or a part of them, which end at `clock`."""
        counted = frames.valid.copy()
        if len(labelled := np.flatnonzero(labels >= 0)):
            self.restart()  # labels move the class means that drift is measured against
            counted[: labelled[-1] + 1] = False
        self._total += frames.values[counted].sum(0)
        self._progress[_FRAMES] += counted.sum()
        self._vote(decisions, counted[np.searchsorted(frames.ends, decisions.sample)])
        self._last_frame_counted = bool(counted[-1])
        if clock % _PERIOD == 0:
            self.update_offset(classes)

    def end_recording(self, decisions: Decisions) -> None:
        self._vote(decisions, np.full(len(decisions), self._last_frame_counted))
        self._last_frame_counted = False

    def _vote(self, decisions: Decisions, counted: np.ndarray) -> None:
        assert decisions.label is not None
        self._votes += np.bincount(decisions.label[counted], minlength=len(self._votes))

    def restart(self) -> None:
        self._base[:] = self._offset
        for buffer in (self._total, self._votes, self._progress):
            buffer.fill(0)

    def update_offset(self, classes: int) -> None:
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
            expected = (shares + 3 / classes) / 4 @ self._class_means(classes)
            change = self._total / frames - expected - self._base
            if self._arena["filled"].any():
                change -= np.clip(change, -_CALIBRATION_NOISE, _CALIBRATION_NOISE)
            self._offset[:] = self._base + trust * change
        if frames >= self._episode_per_class * classes:
            self.restart()

    def _class_means(self, classes: int) -> np.ndarray:
        """[classes, width]: from the user's examples where there are any, else from anchors."""
        means = np.zeros((classes, len(self._offset)), np.float32)
        means[: len(self._anchor_means)] = self._anchor_means
        for label, filled in enumerate(self._arena["filled"][:classes]):
            if filled:
                means[label] = self._arena["examples"][label, :filled].mean((0, 1))
        return means * FRAME_STEP
