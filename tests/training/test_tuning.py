"""What `train` decides from its trials, and the peer that `check` shows."""

from dataclasses import asdict, replace

import numpy as np
import pytest
from builders import NAMES, synthetic_recordings

from edgesnn.cli import text
from edgesnn.streams import Recording, Recordings
from edgesnn.training import Recipe, train
from edgesnn.training.losses import Outcome
from edgesnn.training.tuning import search
from edgesnn.training.tuning.discriminant import discriminant_accuracy
from edgesnn.training.tuning.trials import Trial
from edgesnn.training.workflow import fit, prepare_for_recipe

BRIEF = Recipe(hidden=(16,), steps=1, device="cpu")
DATA = synthetic_recordings(subjects=0, takes=8, length=24)


def untuned(data, recipe=BRIEF):
    return fit(prepare_for_recipe(data, recipe), recipe)


def trained_with(monkeypatch, accuracy):
    """Each trial's result is `accuracy(has prototypes, factor on the rates or None if frozen)`."""
    factors, apply = [], search.Tuning.apply

    def noted(tuning, model):
        factors.extend(tuning.factors.values())
        return apply(tuning, model)

    def run_trial(model, trial, learn, rule):
        share = accuracy(bool(model.matching), None if learn == "none" else factors[-1])
        return Outcome(1.0 * (np.arange(100) < 100 * share), np.ones(100))

    monkeypatch.setattr(search.Tuning, "apply", noted)
    monkeypatch.setattr(search, "run_trial", run_trial)
    trained = train(DATA, BRIEF)
    return trained.model, " ".join(text.training._tuning_notes(asdict(trained.validation)))


def rates(model):
    return np.array(model.learning.step_sizes["rehearsal"])


def test_prototypes_stay_unless_the_network_alone_is_clearly_better(monkeypatch):
    kept, notes = trained_with(monkeypatch, lambda matches, factor: 0.75)
    assert kept.matching and not notes
    plain, notes = trained_with(monkeypatch, lambda matches, factor: 0.5 if matches else 0.75)
    assert not plain.matching and "the model has none" in notes
    assert (kept.rehearsal.replays, plain.rehearsal.replays) == (3000 // 24, 60_000 // 24)
    assert rates(kept) == pytest.approx(4 * rates(plain))


@pytest.mark.parametrize(("safe", "words"), [(0.1, "0.1 of the usual"), (0, "will not learn")])
def test_rates_that_do_harm_are_lowered(monkeypatch, safe, words):
    model, notes = trained_with(
        monkeypatch, lambda _, factor: 0.5 if (factor or 0) > safe else 0.75
    )
    assert rates(model) == pytest.approx(safe * rates(untuned(DATA)))
    assert words in notes and "every rate" not in notes


@pytest.mark.parametrize("alone", [0.25, 0.625])
def test_prototypes_that_do_harm_stay_only_if_the_network_alone_is_worse(monkeypatch, alone):
    def accuracy(matches, factor):
        if matches:
            return 0.75 if factor is None else 0.5
        return 0.25 if factor == 1 else alone

    model, notes = trained_with(monkeypatch, accuracy)
    assert bool(model.matching) == ("every rate" in notes) == (alone < 0.5)
    assert rates(model).all()


def levels(means, seed, length):
    """One channel of noise about each class's mean, which no shift in time changes."""
    rng = np.random.default_rng(seed)
    return [
        Recording(rng.normal(mean, 1, (length, 1)).astype(np.float32), np.full(length, label))
        for label, mean in enumerate(means)
        for _ in range(1000 // length)
    ]


def test_the_discriminant_reaches_the_best_possible_accuracy():
    data = Recordings(levels([0, 1], 0, 4), NAMES[:2], marks_recordings=True)
    trial = Trial(None, levels([0, 1], 1, 4), levels([0, 1], 2, 4))
    found = discriminant_accuracy(untuned(data), data.recordings, trial)
    assert found == pytest.approx(0.841, abs=0.035)  # the means are two standard errors apart


def test_the_discriminant_is_refitted_and_gathers_evidence():
    data = Recordings(levels([0, 1], 0, 200), NAMES[:2])
    model, swapped = untuned(data, replace(BRIEF, latency=20)), levels([1, 0], 2, 200)
    for calibration, accuracy in ((levels([1, 0], 1, 200), 1), (data.recordings, 0)):
        found = discriminant_accuracy(model, data.recordings, Trial(None, calibration, swapped))
        assert found == pytest.approx(accuracy, abs=0.01)


def test_check_shows_the_discriminant_only_where_there_is_one():
    scores = {"frozen": 0.5, "readout_only": 0.6, "adapted": 0.7, "discriminant": 0.8}
    subjects = {"a": scores, "b": scores | {"discriminant": 0.9}, "c": dict.fromkeys(scores)}
    header, *_, mean, _ = text.checked({"regression": False, "subjects": subjects})
    assert header.endswith("linear discriminant") and mean.endswith("85.0%")
    subjects = {"a": scores | {"discriminant": None}}
    assert "linear" not in next(text.checked({"regression": True, "subjects": subjects}))
