"""Follows a sensor's offset and gain without labels, where that is safe.

A stream's mean says little about the sensor while one class dominates it. So unlabelled frames
are summed over episodes. An episode moves the offset only as far as the model's own decisions
show that it holds every class. Frames of a sensor at rest are left out, and a stuck channel ends
the episode.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from edgesnn.frontend import Frames, StuckChannels
from edgesnn.frontend.features import is_energy
from edgesnn.model import FRAME_STEP, Model
from edgesnn.runtime.heads import Decisions, head_for
from edgesnn.runtime.memory.arena import Arena

_PERIOD = 32  # frames between updates of the offset, counted from the start of the stream
_NO_TRUST, _FULL_TRUST = 0.5, 0.7  # of balance, which is 1 if all classes are decided equally
_BALANCE_TOLERANCE = 0.02  # within which a balance counts as the episode's best
_CALIBRATION_NOISE = 0.5  # a short calibration's means may be this far off with no drift at all
_LEAST_FRAMES_PER_CLASS = 16
_EPISODE_PER_CLASS_S, _LEAST_EPISODE_PER_CLASS = 30, 256  # the second is in frames
_SUSPECT_FRAMES = 4  # for which a channel is constant before the offset waits for it to vary
_REST_SPREADS = 3  # below the quietest class
_FRAMES, _BEST_BALANCE = 0, 1


def can_drift(model: Model) -> bool:
    """An offset suits only plain features, and it is measured against the anchors' means."""
    spatial = model.is_image or any(layer.convolution for layer in model.network.layers)
    plain = not spatial and not model.front_end.encoder.spikes and model.front_end.planes == 1
    return plain and head_for(model).follows_drift and bool(model.rehearsal.anchors.size)


class Loudness(NamedTuple):
    """A frame's place on the line along which a change of gain moves it, in log energy.

    Distance from the anchors cannot tell rest from a sensor that is worn another way. This can.
    """

    weights: np.ndarray  # [width]; zeros if frames hold no energies
    margin: float  # a frame that is quieter by this than every class's mean is rest
    least: float  # that limit, for the anchors' classes


def loudness_of(model: Model) -> Loudness:
    front_end, rehearsal = model.front_end, model.rehearsal
    if front_end.analysis is None or not can_drift(model):
        return Loudness(np.zeros(front_end.width, np.float32), 0.0, 0.0)
    line = np.tile(is_energy(front_end.analysis), front_end.analysis.context) * front_end.scale
    if front_end.projection is not None:
        line = line @ front_end.projection
    # Least squares, with each value weighed by how little it varies within a class.
    weights = line / np.square(np.maximum(rehearsal.jitter, FRAME_STEP))
    weights = (weights / (weights @ line or 1)).astype(np.float32)
    anchors = rehearsal.anchors @ weights * FRAME_STEP  # [classes, anchors, rows]
    variance = max(anchors.var((1, 2)).mean(), np.square(weights * rehearsal.jitter).sum())
    margin = _REST_SPREADS * float(np.sqrt(variance))
    return Loudness(weights, margin, float(anchors.mean((1, 2)).min()) - margin)


class Drift:
    def __init__(self, model: Model, arena: Arena) -> None:
        self._arena, self._offset = arena, arena["offset"]
        self._base = arena["drift.base"]  # the offset when the episode began
        self._total, self._votes = arena["drift.total"], arena["drift.votes"]
        self._progress = arena["drift.progress"]
        self._anchor_means = model.rehearsal.anchors.mean((1, 2), dtype=np.float32)
        frame_rate = (model.signal.rate_hz or 0) / model.front_end.hop
        self._episode_per_class = max(_EPISODE_PER_CLASS_S * frame_rate, _LEAST_EPISODE_PER_CLASS)
        self._recording_votes = False
        self.stuck, self._loudness = StuckChannels(model), loudness_of(model)
        self._least_loudness, self._can_rest = self._loudness.least, self._loudness.weights.any()

    @staticmethod
    def periods(clock: int, labels: np.ndarray) -> list[slice]:
        """Cuts the coming frames wherever the offset may move."""
        if labels.min() >= 0:
            return [slice(0, len(labels))]
        cuts = range(-clock % _PERIOD or _PERIOD, len(labels), _PERIOD)
        return list(map(slice, [0, *cuts], [*cuts, len(labels)]))

    def observe(
        self,
        frames: Frames,
        labels: np.ndarray,
        decisions: Decisions,
        clock: int,
        classes: int,
        ahead: int,
    ) -> None:
        """Takes in one period's frames, or a part of them, which end at `clock`.

        The framer has made `ahead` frames more.
        """
        counted = frames.valid.copy()
        if len(labelled := np.flatnonzero(labels >= 0)):
            self.restart()  # labels move the class means that drift is measured against
            counted[: labelled[-1] + 1] = False
        if self._can_rest:
            loudness = (frames.values - self._offset) @ self._loudness.weights
            is_loud = loudness >= self._least_loudness
            # A rest at its end does not cost a recording its vote.
            if len(telling := counted[is_loud | ~counted]):
                self._recording_votes = bool(telling[-1])
            counted &= is_loud
        else:
            self._recording_votes = bool(counted[-1])
        self._total += frames.values[counted].sum(0)
        self._progress[_FRAMES] += counted.sum()
        self._vote(decisions, counted[np.searchsorted(frames.ends, decisions.sample)])
        if clock % _PERIOD == 0:
            self._update(classes, ahead)

    def end_recording(self, decisions: Decisions) -> None:
        self._vote(decisions, np.full(len(decisions), self._recording_votes))
        self._recording_votes = False

    def _vote(self, decisions: Decisions, counted: np.ndarray) -> None:
        assert decisions.label is not None
        self._votes += np.bincount(decisions.label[counted], minlength=len(self._votes))

    def restart(self) -> None:
        self._base[:], self._least_loudness = self._offset, self._loudness.least
        for buffer in (self._total, self._votes, self._progress):
            buffer.fill(0)

    def consolidate(self, classes: int) -> None:
        """The stream may end here, before a constant channel could show that it is not stuck."""
        if self.stuck.ages()[0] >= _SUSPECT_FRAMES:
            self.restart()
        self._update(classes, 0)

    def _update(self, classes: int, ahead: int) -> None:
        """Waits while a channel is constant, so a stuck one's frames never reach the offset."""
        constant_for, since_stuck = self.stuck.ages(ahead)
        class_means = self._class_means(classes)
        if since_stuck < _PERIOD:
            self.restart()
        elif constant_for < _SUSPECT_FRAMES:
            self._move_offset(class_means)
        if self._can_rest:  # the user's own classes may be quieter than the anchors'
            quietest = (class_means @ self._loudness.weights).min()
            self._least_loudness = float(quietest) - self._loudness.margin

    def _move_offset(self, class_means: np.ndarray) -> None:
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
