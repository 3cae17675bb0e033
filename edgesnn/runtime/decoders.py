"""From each frame's scores to decisions: at every frame, or once a recording."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from edgesnn.model import Model
from edgesnn.runtime import primitives
from edgesnn.runtime.arena import Arena
from edgesnn.runtime.engines import Engine
from edgesnn.runtime.views import Scalar


class Verdicts(NamedTuple):
    """Decisions before they get their names, units and confidences."""

    samples: np.ndarray  # [n]
    evidence: np.ndarray  # [n, outputs]
    winners: np.ndarray  # [n]
    margins: np.ndarray  # [n]


def ranked(samples: np.ndarray, evidence: np.ndarray) -> Verdicts:
    winners, margins = np.zeros(len(samples), np.int32), np.zeros(len(samples), np.float32)
    if evidence.shape[1] > 1:  # a regression may have one output
        primitives.rank(evidence, winners, margins)
    return Verdicts(samples, evidence, winners, margins)


class FrameDecoder:
    """For a model with a latency. A regression's scores are its answer, as they are."""

    def __init__(self, model: Model, arena: Arena, engine: Engine) -> None:
        self._evidence, self._judge = arena["evidence"], engine.judge
        self._decay: Scalar
        self._decay, self._bound = (
            np.float32(model.decoding.decay),
            np.float32(model.decoding.bound),
        )
        self._regression = model.outputs.regression

    def decode(self, scores: np.ndarray, ends: np.ndarray, outputs: int) -> Verdicts:
        count = len(scores)
        totals = np.empty((count, outputs), np.float32)
        if self._regression:
            primitives.trace(scores * (1 - self._decay), self._decay, self._evidence, False, totals)
            return ranked(ends, totals)
        winners, margins = np.empty(count, np.int32), np.empty(count, np.float32)
        evidence = self._evidence[:outputs]
        self._judge(scores, evidence, self._decay, self._bound, totals, winners, margins)
        return Verdicts(ends, totals, winners, margins)

    def end_recording(self, last_sample: int, outputs: int) -> Verdicts | None:
        self._evidence.fill(0)
        return None


class RecordingDecoder:
    """Decides on a recording's mean scores. Where no end comes, it slides a window instead."""

    def __init__(self, model: Model, arena: Arena, marked: bool | None) -> None:
        self._total, self._recent = arena["evidence"], arena["recent"]
        window, longest = model.decoding.typical_frames, model.decoding.longest_frames
        self._slides_from = {True: np.inf, False: window, None: longest + 1}[marked]
        self._frames = 0

    def decode(self, scores: np.ndarray, ends: np.ndarray, outputs: int) -> Verdicts:
        window = len(self._recent)
        ages = self._frames + np.arange(1, len(scores) + 1)
        self._frames += len(scores)
        self._total += scores.sum(0)
        joined = np.concatenate([self._recent, scores])
        self._recent[:] = joined[-window:]
        due = np.flatnonzero((ages >= self._slides_from) & (ages % max(1, window // 4) == 0))
        sums = joined[:, :outputs].cumsum(0, dtype=np.float64)
        return ranked(ends[due], ((sums[due + window] - sums[due]) / window).astype(np.float32))

    def end_recording(self, last_sample: int, outputs: int) -> Verdicts | None:
        if not self._frames:
            return None
        mean = self._total[None, :outputs] / np.float32(self._frames)
        self._frames = 0
        self._total.fill(0)
        self._recent.fill(0)
        return ranked(np.array([last_sample]), mean)
