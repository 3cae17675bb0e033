"""Chooses learning rates, and calibrates confidences, from trials on left-out subjects."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from edgesnn.model import Model
from edgesnn.training.losses import Outcome, loss_for
from edgesnn.training.tuning.trials import Trial, run_trial

Probes = Sequence[tuple[Model, Trial]]  # each trial with a model that has not seen its subject
_FACTORS = {
    "frozen": (1.0,),
    "rehearsal": (1.0, 0.5, 2.0),
    "readout": (1.0, 0.3, 3.0, 10.0),
    "online": (1.0, 0.1, 0.3, 3.0),
    "paper": (1.0, 0.1, 0.3, 3.0),
}
_MIN_GAIN = 0.005


@dataclass(frozen=True)
class Tuning:
    factors: dict[str, float]  # by which each rule's learning rates are multiplied
    frozen_confidence: tuple[float, float] = (1.0, 0.0)
    adapted_confidence: tuple[float, float] = (1.0, 0.0)

    def apply(self, model: Model) -> Model:
        old = model.learning
        step_sizes = {
            rule: tuple(self.factors.get(rule, 1) * rate for rate in rates)
            for rule, rates in old.step_sizes.items()
        }
        readout_rate = self.factors.get("readout", 1) * old.readout_only_step
        decoding = replace(
            model.decoding,
            frozen_confidence=self.frozen_confidence,
            adapted_confidence=self.adapted_confidence,
        )
        learning = replace(old, step_sizes=step_sizes, readout_only_step=readout_rate)
        return replace(model, learning=learning, decoding=decoding)


@dataclass(frozen=True)
class Validation:
    """Means over the trials: accuracy, or the absolute error in standard deviations."""

    subjects: tuple[str, ...]  # none, if the end of the data was held back instead
    frozen: float
    readout_only: float
    adapted: float


def tune(
    probes: Probes, progress: Callable[..., Iterable] = iter, *, search: bool = True
) -> tuple[Tuning, Validation]:
    """Tries each factor for each setting, or only 1 without `search`. `progress` wraps the loop."""
    rounds = [(name, x) for name in _FACTORS for x in _FACTORS[name] if search or x == 1]
    factors, best = {}, dict[str, list[Outcome]]()
    for setting, factor in progress(rounds):
        learn = {"readout": "readout", "frozen": "none"}.get(setting, "all")
        rule = setting if learn == "all" else "rehearsal"
        tuning = Tuning({setting: factor})
        tried = [run_trial(tuning.apply(model), trial, learn, rule) for model, trial in probes]
        if setting not in best or _clearly_better(tried, best[setting]):
            factors[setting], best[setting] = factor, tried
    fit_confidence = loss_for(probes[0][0].outputs).fit_confidence
    tuning = Tuning(factors, fit_confidence(best["frozen"]), fit_confidence(best["rehearsal"]))
    subjects = tuple(trial.subject for _, trial in probes if trial.subject)
    figures = (abs(_mean_quality(best[name]).mean()) for name in ("frozen", "readout", "rehearsal"))
    return tuning, Validation(subjects, *map(float, figures))


def _mean_quality(outcomes: list[Outcome]) -> np.ndarray:
    return np.array([outcome.quality.mean() for outcome in outcomes])


def _clearly_better(tried: list[Outcome], best: list[Outcome]) -> bool:
    """A few subjects are a small sample, so a gain must exceed its own standard error."""
    gains = _mean_quality(tried) - _mean_quality(best)
    return bool(gains.mean() > _MIN_GAIN + gains.std() / np.sqrt(len(gains)))
