"""The head that names a class, with the chance that it is right."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Annotated, Any, NamedTuple

import numpy as np
from numpy import ndarray

from edgesnn.frontend.labels import segment_starts
from edgesnn.model import Decoding, Model
from edgesnn.model.checks import require
from edgesnn.model.fixed_point import VALUE_BITS
from edgesnn.runtime.engines import primitives as p
from edgesnn.runtime.engines.engine import Engine
from edgesnn.runtime.engines.jit import Constant, Value, elementwise, kernel
from edgesnn.runtime.heads.decisions import Decisions
from edgesnn.runtime.heads.decoders import Names
from edgesnn.runtime.heads.head import Head
from edgesnn.runtime.learning.losses import CrossEntropy
from edgesnn.runtime.memory.arena import Arena
from edgesnn.runtime.network.forward import ScoreArray, TaughtArray

_INT32, _FLOAT32 = np.dtype(np.int32), np.dtype(np.float32)


class PlattScaling(NamedTuple):
    """The line from a margin to a logit, before any class is taught and after all are."""

    frozen_slope: float
    frozen_intercept: float
    adapted_slope: float
    adapted_intercept: float


class Evidence(NamedTuple):
    """`edgesnn.model.Decoding` describes it."""

    totals: Annotated[ndarray, "total[capacity]"]
    decay: Constant
    bound: Constant
    unit: float  # of a score, in nats
    platt: PlattScaling


@elementwise
def platt_scale(margin: Value, taught: Value, classes: int, line: PlattScaling) -> Value:
    frozen = line.frozen_slope * margin + line.frozen_intercept
    adapted = line.adapted_slope * margin + line.adapted_intercept
    logit = frozen + (adapted - frozen) * (np.float32(taught) / np.float32(classes))
    return np.float32(1) / (np.float32(1) + np.exp(-logit))


@kernel
def classify_frames(
    evidence: Evidence,
    scores: ScoreArray,
    taught: TaughtArray,
    classes: int,
    labels: Annotated[ndarray, "int32[time]"],
    confidences: Annotated[ndarray, "float32[time]"],
    margins: Annotated[ndarray, "float32[time]"],
) -> None:
    p.accumulate_evidence(scores, evidence.totals[:classes], evidence.decay, evidence.bound)
    p.top_two(scores, classes, evidence.unit, labels, margins)
    platt_scale(margins, taught, classes, evidence.platt, confidences)


class EvidenceDecoder:
    def __init__(self, evidence: Evidence, engine: Engine) -> None:
        self._totals, self._classify = evidence.totals, engine.bind(classify_frames, evidence)

    def decode(self, ends: ndarray, scores: ndarray, taught: ndarray, names: Names) -> Decisions:
        labels, confidences, margins = _empty(len(ends))
        self._classify.run(scores, taught, len(names), labels, confidences, margins)
        return Decisions(ends, names, labels, confidences, margins)

    def end_recording(self, last_sample: int, names: Names) -> None:
        self._totals.fill(0)


def _empty(count: int) -> tuple[ndarray, ndarray, ndarray]:
    return np.empty(count, _INT32), np.empty(count, _FLOAT32), np.empty(count, _FLOAT32)


class Classify(Head):
    loss_type, follows_drift = CrossEntropy, True

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        require(not model.network.direct, "classes need no direct path")
        has_two = len(model.outputs.names) > 1
        require(has_two or not model.continuous, "a model with a latency has two classes or more")
        decoding = model.decoding
        self._platt = PlattScaling(*decoding.frozen_confidence, *decoding.adapted_confidence)
        self._unit = float(self.format.decode(np.array(1)))

    def decide(
        self, samples: ndarray, sums: ndarray, frames: int, taught: ndarray, names: Names
    ) -> Decisions:
        labels, confidences, margins = _empty(len(samples))
        p.top_two(sums, len(names), self._unit / frames, labels, margins)
        platt_scale(margins, taught, len(names), self._platt, confidences)
        return Decisions(samples, names, labels, confidences, margins)

    def frame_decoder(self, arena: Arena, engine: Engine) -> EvidenceDecoder:
        decay = self.format.encode_factor(self.model.decoding.decay)
        bound = self.format.encode_constant(self.model.decoding.bound, VALUE_BITS)
        evidence = Evidence(arena["evidence"], decay, bound, self._unit, self._platt)
        return EvidenceDecoder(evidence, engine)

    def merged_decoding(self, arena: Arena, outputs: int) -> Decoding:
        decoding, share = self.model.decoding, np.count_nonzero(arena["seen"]) / outputs
        ends = zip(decoding.frozen_confidence, decoding.adapted_confidence, strict=True)
        slope, intercept = (frozen + share * (adapted - frozen) for frozen, adapted in ends)
        return replace(decoding, frozen_confidence=(slope, intercept))

    def columns(self, names: Sequence[str]) -> Sequence[str]:
        return ("label", "confidence")

    def cells(self, decisions: Decisions, names: Sequence[str]) -> Iterable[Iterable[str]]:
        assert decisions.label is not None and decisions.confidence is not None
        labels = map(names.__getitem__, decisions.label.tolist())
        return labels, map("%.3f".__mod__, decisions.confidence.tolist())

    def wire_fields(self) -> list[tuple[Any, ...]]:
        return [("label", "<u2"), ("margin", "<f4"), ("confidence", "<f4")]

    def metrics(self) -> Accuracy:
        return Accuracy(self.model)


class Accuracy:
    title, is_share = "Accuracy", True

    def __init__(self, model: Model) -> None:
        # [label, decision]; the last row is for no label, and the last column for "unsure"
        self._confusion = np.zeros((model.outputs.capacity + 1,) * 2, np.int64)
        self._latency = (model.decoding.latency or 0) * model.signal.samples_per_unit
        self._label, self._label_start = -1, 0
        self._settled = np.zeros(2, np.int64)  # wrong and right, from one latency after a change

    def add(self, decisions: Decisions, labels: ndarray) -> ndarray:
        np.add.at(self._confusion, (labels, np.asarray(decisions.label)), 1)
        right, known = labels == decisions.label, labels >= 0
        if known.any():
            classes, samples = labels[known], decisions.sample[known]
            starts = segment_starts(classes, samples, self._label, self._label_start)
            self._label, self._label_start = classes[-1], starts[-1]
            self._settled += np.bincount(right[known][samples - starts >= self._latency], None, 2)
        return np.where(known, right, np.nan)

    def summary(self, names: Sequence[str]) -> dict[str, Any]:
        labelled = self._confusion[: len(names)]
        right, counts = np.diag(labelled), labelled.sum(1)
        return {
            "scored_decisions": int(counts.sum()),
            "accuracy": _share(right.sum(), counts.sum()),
            "settled_accuracy": _share(self._settled[1], self._settled.sum()),
            "recall": dict(zip(names, map(_share, right, counts), strict=True)),
            "precision": dict(zip(names, map(_share, right, labelled.sum(0)), strict=True)),
            "confusion": labelled[:, : len(names)].tolist(),
            "decided": dict(zip(names, self._confusion.sum(0).tolist(), strict=False)),
            "unsure": int(self._confusion[:, -1].sum()),
        }


def _share(part: Any, whole: Any) -> float | None:
    return float(part / whole) if whole else None
