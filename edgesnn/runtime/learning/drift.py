"""Learning without labels: which frames may teach, and when what they show takes effect.

Unlabelled frames are summed over episodes, by a tracker of templates or of an offset. Frames of a
sensor at rest are left out, and a label or a stuck channel ends the episode.
"""

from __future__ import annotations

from typing import NamedTuple, Protocol

import numpy as np

from edgesnn.frontend import Frames, StuckChannels
from edgesnn.frontend.features import is_energy
from edgesnn.model import FRAME_STEP, Model
from edgesnn.runtime.heads import Decisions, head_for
from edgesnn.runtime.memory.arena import Arena

_PERIOD = 32  # frames between updates, counted from the start of the stream
_SUSPECT_FRAMES = 4  # for which a channel is constant before an update waits for it to vary
_REST_SPREADS = 3  # below the quietest class


def can_drift(model: Model) -> bool:
    """It takes plain features, anchors, and classes that a stream may hold in fair shares."""
    if model.matching and model.matching.log_shares is not None:
        return False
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


class Tracker(Protocol):
    def add(self, frames: np.ndarray, decisions: Decisions, counted: np.ndarray) -> None:
        """The frames that may teach, and the latest decisions, of which `counted` may."""

    def restart(self) -> None: ...

    def update(self, class_means: np.ndarray, *, is_last: bool) -> None:
        """`class_means` is [classes, width]. The stream may end after the last update."""


class Drift:
    def __init__(self, arena: Arena, tracker: Tracker) -> None:
        model, self._tracker = arena.model, tracker
        self._arena, self._offset = arena, arena["offset"]
        self._anchor_means = model.rehearsal.anchors.mean((1, 2), dtype=np.float32)
        self._recording_votes = False
        self.stuck, self._loudness = StuckChannels(model), loudness_of(model)
        self._least_loudness, self._can_rest = self._loudness.least, self._loudness.weights.any()

    @staticmethod
    def periods(clock: int, labels: np.ndarray) -> list[slice]:
        """Cuts the coming frames wherever an update may come."""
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
        votes = counted[np.searchsorted(frames.ends, decisions.sample)]
        self._tracker.add(frames.values[counted], decisions, votes)
        if clock % _PERIOD == 0:
            self._update(classes, ahead, is_last=False)

    def end_recording(self, decisions: Decisions) -> None:
        no_frames = np.empty((0, len(self._offset)), np.float32)
        self._tracker.add(no_frames, decisions, np.full(len(decisions), self._recording_votes))
        self._recording_votes = False

    def restart(self) -> None:
        self._least_loudness = self._loudness.least
        self._tracker.restart()

    def consolidate(self, classes: int) -> None:
        """The stream may end here, before a constant channel could show that it is not stuck."""
        if self.stuck.ages()[0] >= _SUSPECT_FRAMES:
            self.restart()
        self._update(classes, 0, is_last=True)

    def _update(self, classes: int, ahead: int, *, is_last: bool) -> None:
        """Waits while a channel is constant, so a stuck one's frames never take effect."""
        constant_for, since_stuck = self.stuck.ages(ahead)
        class_means = self._class_means(classes)
        if since_stuck < _PERIOD:
            self.restart()
        elif constant_for < _SUSPECT_FRAMES:
            self._tracker.update(class_means, is_last=is_last)
        if self._can_rest:  # the user's own classes may be quieter than the anchors'
            quietest = (class_means @ self._loudness.weights).min()
            self._least_loudness = float(quietest) - self._loudness.margin

    def _class_means(self, classes: int) -> np.ndarray:
        """[classes, width]: from the user's examples where there are any, else from anchors."""
        means = np.zeros((classes, len(self._offset)), np.float32)
        means[: len(self._anchor_means)] = self._anchor_means
        for label, filled in enumerate(self._arena["filled"][:classes]):
            if filled:
                means[label] = self._arena["examples"][label, :filled].mean((0, 1))
        return means * FRAME_STEP
