"""Moves each class's tracked template without labels, to where the stream's examples of it lie.

Each example is shared among the classes by the softmax of its scores. Once an episode holds most
classes in fair shares, each class's mean becomes its tracked template. A stream of a few classes
changes nothing, since its examples would be shared among classes that never occurred.
"""

from __future__ import annotations

import numpy as np

from edgesnn.model.fixed_point import VALUE_BITS
from edgesnn.model.matching import USUAL_DISTANCE
from edgesnn.runtime.engines.arithmetic import integers
from edgesnn.runtime.heads import Decisions
from edgesnn.runtime.learning.templates import CURRENT, TRACKED, Matches, Templates
from edgesnn.runtime.memory.arena import Arena

_ONE = 1 << VALUE_BITS  # the weight of one example
_FARTHEST = 6 * USUAL_DISTANCE  # an example that is further from every class belongs to none
_SHARPNESS = 2  # of the softmax
_FRAMES_A_STRETCH = 16  # which together say as much as one recording
_EPISODE = 16  # stretches or recordings of each class, on average
_LONGEST_EPISODE, _MOST_WEIGHT = 4 * _EPISODE, 1 << 23  # the second keeps the sums within int32
_BALANCE, _BALANCE_IF_TAUGHT = 7, 6  # in tenths; 10 is an equal weight for every class
_LEAST_SHARE = 20  # a class's mean counts if it has over one part in this many of an equal weight


class TemplateTracker:
    def __init__(self, arena: Arena, templates: Templates) -> None:
        self._templates, self._sums = templates, arena["drift.sums"]
        self._weights = arena["drift.weights"]
        self._unit = _ONE * (_FRAMES_A_STRETCH if arena.model.continuous else 1)

    def add(self, frames: np.ndarray, decisions: Decisions, counted: np.ndarray) -> None:
        for matches in self._templates.take_matches():
            own, counted = np.split(counted, [len(matches.distances)])
            if own.any():
                self._add(matches, own & (matches.distances <= _FARTHEST * self._sums.shape[1]))

    def _add(self, matches: Matches, used: np.ndarray) -> None:
        scores = matches.sums[used]
        if scores.dtype.kind == "f":
            scores = np.rint(scores * _ONE).astype(np.int64)
        lags = _SHARPNESS * (scores.max(1, keepdims=True) - scores) // matches.frames
        powers = integers.negative_exp(lags.clip(0, 16 * _ONE))
        shares = integers.divide(powers, powers.sum(1, keepdims=True))  # [examples, classes]
        # Where updates have long had to wait, the episode takes no more.
        shares[self._weights.sum() + (np.cumsum(shares.sum(1)) - shares.sum(1)) >= _MOST_WEIGHT] = 0
        self._weights[: shares.shape[1]] += shares.sum(0)
        self._sums[: shares.shape[1]] += np.tensordot(shares.T, matches.embedded[used], 1)

    def restart(self) -> None:
        self._sums.fill(0)
        self._weights.fill(0)

    def update(self, class_means: np.ndarray, *, is_last: bool) -> None:
        """At the stream's end, a much shorter episode will do."""
        classes, sizes = len(class_means), self._templates.sizes
        weights = self._weights[:classes].astype(np.int64)
        total, unit = weights.sum(), self._unit * classes
        if total < min(unit * (1 if is_last else _EPISODE), _MOST_WEIGHT // 2):
            return
        needed = _BALANCE_IF_TAUGHT if (sizes[:classes, CURRENT] > 0).all() else _BALANCE
        if 10 * np.minimum(weights * classes, total).sum() >= needed * total * classes:
            for label in np.flatnonzero(weights * classes * _LEAST_SHARE > total).tolist():
                mean = (self._sums[label] + weights[label] // 2) // weights[label]
                self._templates.values[label, TRACKED] = mean.clip(-127, 127)
                sizes[label, TRACKED] = 1
            self.restart()
        elif total >= min(unit * _LONGEST_EPISODE, _MOST_WEIGHT):  # its older part counts for less
            self._sums >>= 1
            self._weights >>= 1
