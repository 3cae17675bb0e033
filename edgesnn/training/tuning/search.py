"""Chooses a learner and its rates, and calibrates confidences, from trials on left-out subjects."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from edgesnn.model import Model
from edgesnn.training.losses import Outcome, loss_for
from edgesnn.training.tuning.trials import Trial, run_trial

_FACTORS = {
    "frozen": (1.0,),
    "rehearsal": (1.0, 0.5, 2.0),
    "readout": (1.0, 0.3, 3.0, 10.0),
    "online": (1.0, 0.1, 0.3, 3.0),
    "paper": (1.0, 0.1, 0.3, 3.0),
}
# With prototypes, the network's rates matter less.
_MATCHING_FACTORS = _FACTORS | {"rehearsal": (1.0, 0.5), "readout": (1.0, 3.0)}
_LOWER_FACTORS = (0.3, 0.1, 0.03, 0.0)
_MIN_GAIN, _MAX_HARM = 0.005, 0.01
# Larger, since the check on a lesson and most learning without labels go with the prototypes.
_MIN_GAIN_WITHOUT_PROTOTYPES = 0.03


class Probe(NamedTuple):
    """A trial, and a model that has not seen its subject."""

    trial: Trial
    plain: Model
    matched: Model  # the same with prototypes, if they suit it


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
    discriminant: float | None = None  # a calibrated linear discriminant's accuracy, from `check`
    dropped_prototypes: bool = False  # because the network alone did better
    lowered_rates: float | None = None  # their factor, if calibration did harm at the usual ones
    harmful: bool = False  # whether calibration does harm even so


class Search:
    """Runs the probes' trials, each only once with any one setting."""

    def __init__(self, probes: Sequence[Probe]) -> None:
        self._probes, self._outcomes = probes, cache(partial(_run_trials, probes))
        self._can_match = any(probe.matched.matching for probe in probes)
        self._matches = self._can_match and not _clearly_better(
            self._outcomes(False, "rehearsal", 1.0),
            self._outcomes(True, "rehearsal", 1.0),
            _MIN_GAIN_WITHOUT_PROTOTYPES,
        )

    def tune(
        self, progress: Callable[..., Iterable] = iter, *, thorough: bool = True
    ) -> tuple[Tuning, Validation]:
        """If not `thorough`, the usual rates are kept unless they do harm.

        `progress` wraps the loop.
        """
        tuned = self._tune_rates(progress, thorough)
        if tuned[1].harmful and self._matches:  # no rate stops the prototypes from learning
            self._matches = False
            plain = self._tune_rates(progress, thorough)
            if plain[1].adapted >= tuned[1].adapted:
                return plain
            self._matches = True
        return tuned

    def _tune_rates(
        self, progress: Callable[..., Iterable], thorough: bool
    ) -> tuple[Tuning, Validation]:
        table, factors = _MATCHING_FACTORS if self._matches else _FACTORS, dict[str, float]()
        for setting, factor in progress([(name, x) for name in table for x in table[name]]):
            best = factors.setdefault(setting, factor)
            if thorough and _clearly_better(self._run(setting, factor), self._run(setting, best)):
                factors[setting] = factor
        searched = factors["rehearsal"]
        for setting in ("rehearsal", "readout"):
            factors[setting] = self._harmless(setting, factors[setting])
        adapted = factors["rehearsal"]
        fit_confidence = loss_for(self._probes[0].plain.outputs).fit_confidence
        lines = map(fit_confidence, (self._run("frozen"), self._run("rehearsal", adapted)))
        return Tuning(factors, *lines), replace(
            self.validation(slice(None), **factors),
            lowered_rates=None if adapted == searched else adapted,
            harmful=self._harm("rehearsal", adapted) > _MAX_HARM,
        )

    def validation(self, which: slice, **factors: float) -> Validation:
        """Of these probes. A setting without a factor has its usual rates."""
        names = ("frozen", "readout", "rehearsal")
        qualities = (_mean_quality(self._run(name, factors.get(name, 1.0))) for name in names)
        frozen, readout_only, adapted = (abs(float(each[which].mean())) for each in qualities)
        subjects = tuple(filter(None, (probe.trial.subject for probe in self._probes[which])))
        dropped = self._can_match and not self._matches
        return Validation(subjects, frozen, readout_only, adapted, dropped_prototypes=dropped)

    def _harmless(self, setting: str, factor: float) -> float:
        """The highest factor, from this one down, that does no harm; or else the least harmful."""
        candidates = [factor, *(lower for lower in _LOWER_FACTORS if lower < factor)]
        harm = partial(self._harm, setting)
        harmless = next((each for each in candidates if harm(each) <= _MAX_HARM), None)
        if harmless is not None:
            return harmless
        # The prototypes do this harm, and a network that cannot learn would not mend it.
        least = min(map(harm, candidates))
        return next(each for each in candidates if harm(each) <= least + _MIN_GAIN)

    def _harm(self, setting: str, factor: float) -> float:
        frozen, adapted = map(_mean_quality, (self._run("frozen"), self._run(setting, factor)))
        return float(np.mean(frozen - adapted))

    def _run(self, setting: str, factor: float = 1.0) -> list[Outcome]:
        return self._outcomes(self._matches, setting, factor)


def _run_trials(
    probes: Sequence[Probe], matches: bool, setting: str, factor: float
) -> list[Outcome]:
    learn = {"readout": "readout", "frozen": "none"}.get(setting, "all")
    rule, tuning = setting if learn == "all" else "rehearsal", Tuning({setting: factor})
    return [
        run_trial(tuning.apply(matched if matches else plain), trial, learn, rule)
        for trial, plain, matched in probes
    ]


def _mean_quality(outcomes: list[Outcome]) -> np.ndarray:
    return np.array([outcome.quality.mean() for outcome in outcomes])


def _clearly_better(tried: list[Outcome], best: list[Outcome], least: float = _MIN_GAIN) -> bool:
    """A few subjects are a small sample, so a gain must exceed its own standard error."""
    gains = _mean_quality(tried) - _mean_quality(best)
    return bool(gains.mean() > least + gains.std() / np.sqrt(len(gains)))
