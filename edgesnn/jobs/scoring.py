"""Compares decisions with labels as a stream goes by, in constant memory."""

from __future__ import annotations

from typing import Any

import numpy as np

from edgesnn.frontend import Frames, LabelAligner
from edgesnn.frontend.labels import run_starts
from edgesnn.jobs.decider import Decider
from edgesnn.runtime import Decisions
from edgesnn.runtime.inputs import no_label


class Scorer:
    """Judges each decision by the latest label since the decision before."""

    def __init__(self, runtime: Decider) -> None:
        model = runtime.model
        self._runtime, self._aligner = runtime, LabelAligner(no_label(model.outputs))
        slots = model.outputs.capacity
        # [label, decision]; the last row is for no label, and the last column for "unsure"
        self._confusion = np.zeros((slots + 1, slots + 1), np.int64)
        self._errors, self._readings = np.zeros(slots), np.zeros(slots, np.int64)
        self._latency = (model.decoding.latency or 0) * model.signal.samples_per_unit
        self._label, self._label_start = -1, 0
        self._settled = np.zeros(2, np.int64)  # wrong, right
        self.decisions = 0

    def add(self, decisions: Decisions, labels: np.ndarray | None, first: int) -> np.ndarray:
        """`labels` has a row for each sample from number `first` on. Returns each decision's."""
        self.decisions += len(decisions)
        if labels is None:
            return np.empty(0)
        moments = Frames(labels, decisions.sample, np.ones(len(decisions), bool))
        truth = self._aligner.align(labels, first, moments)
        if decisions.values is not None:
            known = np.isfinite(truth)
            self._errors += np.abs(decisions.values - truth).sum(0, np.float64, where=known)
            self._readings += known.sum(0)
        elif decisions.label is not None:
            np.add.at(self._confusion, (truth, decisions.label), 1)
            self._add_settled(*(x[truth >= 0] for x in (truth, decisions.label, decisions.sample)))
        return truth

    @property
    def accuracy(self) -> float | None:
        labelled = self._confusion[:-1]
        return _share(labelled.trace(), labelled.sum())

    def _add_settled(self, truth: np.ndarray, said: np.ndarray, samples: np.ndarray) -> None:
        if len(truth):
            starts = run_starts(truth, samples, self._label, self._label_start)
            self._label, self._label_start = truth[-1], starts[-1]
            self._settled += np.bincount(
                (truth == said)[samples - starts >= self._latency], minlength=2
            )

    def summary(self) -> dict[str, Any]:
        names = self._runtime.names
        if self._runtime.model.outputs.regression:
            pairs = zip(names, self._errors, self._readings, strict=True)
            return {"mean_absolute_error": {name: _share(total, n) for name, total, n in pairs}}
        labelled = self._confusion[: len(names)]
        right, counts = np.diag(labelled), labelled.sum(1)
        return {
            "scored_decisions": int(counts.sum()),
            "accuracy": self.accuracy,
            "settled_accuracy": _share(self._settled[1], self._settled.sum()),
            "recall": {name: _share(right[i], counts[i]) for i, name in enumerate(names)},
            "confusion": labelled[:, : len(names)].tolist(),
            "decided": dict(zip(names, self._confusion.sum(0).tolist(), strict=False)),
            "unsure": int(self._confusion[:, -1].sum()),
        }


def _share(part: Any, whole: Any) -> float | None:
    return float(part / whole) if whole else None
