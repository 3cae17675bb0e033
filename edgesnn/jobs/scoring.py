"""Compares decisions with labels as a stream goes by, in constant memory."""

from __future__ import annotations

from typing import Any

import numpy as np

from edgesnn.frontend import Frames, LabelAligner
from edgesnn.jobs.decider import Decider
from edgesnn.runtime import Decisions


class Scorer:
    """Judges each decision by the latest label since the decision before."""

    def __init__(self, runtime: Decider) -> None:
        self._runtime, self._aligner = runtime, LabelAligner(runtime.head.loss.no_label)
        self.metrics, self.decisions = runtime.head.metrics(), 0

    def add(self, decisions: Decisions, labels: np.ndarray | None, first: int) -> np.ndarray:
        """`labels` has a row for each sample from number `first` on. Returns as `Metrics.add`."""
        self.decisions += len(decisions)
        if labels is None:
            return np.full(len(decisions), np.nan)
        moments = Frames(labels, decisions.sample, np.ones(len(decisions), bool))
        return self.metrics.add(decisions, self._aligner.align(labels, first, moments))

    def summary(self) -> dict[str, Any]:
        return self.metrics.summary(self._runtime.names)
