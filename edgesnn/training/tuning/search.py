"""Chooses step sizes, and calibrates confidences, from trials on left-out subjects."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from edgesnn.model import Model
from edgesnn.training.tuning.trials import Outcome, Trial, run_trial

Probes = Sequence[tuple[Model, Trial]]  # each trial with a model that has not seen its subject
_FACTORS = {
    "rehearsal": (0.5, 2.0),
    "readout": (0.3, 3.0, 10.0),
    "online": (0.1, 0.3, 3.0),
    "paper": (0.1, 0.3, 3.0),
}
_LEAST_GAIN = 0.005


@dataclass(frozen=True)
class Tuning:
    factors: dict[str, float]  # by which each rule's step sizes are multiplied
    frozen_confidence: tuple[float, float] = (1.0, 0.0)
    adapted_confidence: tuple[float, float] = (1.0, 0.0)

    def apply(self, model: Model) -> Model:
        old = model.learning
        step_sizes = {
            rule: tuple(self.factors.get(rule, 1) * step for step in steps)
            for rule, steps in old.step_sizes.items()
        }
        readout_step = self.factors.get("readout", 1) * old.readout_only_step
        decoding = replace(
            model.decoding,
            frozen_confidence=self.frozen_confidence,
            adapted_confidence=self.adapted_confidence,
        )
        learning = replace(old, step_sizes=step_sizes, readout_only_step=readout_step)
        return replace(model, learning=learning, decoding=decoding)


@dataclass(frozen=True)
class Validation:
    """Means over the trials: accuracy, or a regression's absolute error in standard deviations."""

    subjects: tuple[str, ...]  # none, if the end of the data was held back instead
    frozen: float
    readout_only: float
    adapted: float


def rounds(search: bool) -> int:
    """How often `tune` goes through its trials."""
    return 1 + sum(1 + search * len(factors) for factors in _FACTORS.values())


def tune(
    probes: Probes, on_trial: Callable[[], object] = lambda: None, *, search: bool = True
) -> tuple[Tuning, Validation]:
    def outcomes(setting: str, factor: float) -> list[Outcome]:
        learn = {"readout": "readout", "frozen": "none"}.get(setting, "all")
        rule = setting if learn == "all" else "rehearsal"
        on_trial()
        tuning = Tuning({setting: factor})
        return [run_trial(tuning.apply(model), trial, learn, rule) for model, trial in probes]

    factors, best = {}, {"frozen": outcomes("frozen", 1)}
    for setting, candidates in _FACTORS.items():
        factors[setting], best[setting] = 1.0, outcomes(setting, 1)
        for factor in candidates if search else ():
            if _clearly_better(tried := outcomes(setting, factor), best[setting]):
                factors[setting], best[setting] = factor, tried
    tuning = Tuning(factors)
    if not probes[0][0].outputs.regression:
        tuning = Tuning(factors, fit_confidence(best["frozen"]), fit_confidence(best["rehearsal"]))
    subjects = tuple(trial.subject for _, trial in probes if trial.subject)
    figures = (abs(_merits(best[name]).mean()) for name in ("frozen", "readout", "rehearsal"))
    return tuning, Validation(subjects, *map(float, figures))


def _merits(outcomes: list[Outcome]) -> np.ndarray:
    return np.array([outcome.quality.mean() for outcome in outcomes])


def _clearly_better(tried: list[Outcome], best: list[Outcome]) -> bool:
    """A few subjects are a small sample, so a gain must exceed its own standard error."""
    gains = _merits(tried) - _merits(best)
    return bool(gains.mean() > _LEAST_GAIN + gains.std() / np.sqrt(len(gains)))


def fit_confidence(outcomes: list[Outcome]) -> tuple[float, float]:
    """Logistic regression of being right on the winner's margin, by Newton's method."""
    right = np.concatenate([outcome.quality for outcome in outcomes])
    margins = np.concatenate([outcome.margins for outcome in outcomes])
    x = np.column_stack([margins, np.ones(len(margins))])
    line = np.zeros(2)
    for _ in range(30):  # the unit ridge keeps the line finite when no decision was wrong
        chance = (1 + np.tanh(x @ line / 2)) / 2
        curvature = (x.T * (chance * (1 - chance))) @ x + np.eye(2)
        line -= np.linalg.solve(curvature, x.T @ (chance - right) + line)
    if line[0] <= 0:  # the margin says nothing here, so give the plain hit rate
        return 0.0, float(np.log((right.sum() + 1) / (len(right) - right.sum() + 1)))
    return float(line[0]), float(line[1])
