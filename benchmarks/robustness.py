"""Accuracy after calibrations that are shuffled, partly wrong, incomplete or unbalanced."""

from __future__ import annotations

import numpy as np
from scoreboard.studies import Study, adapt, studies_from_arguments
from scoreboard.tasks import Clip, User, joined
from tables import print_table

from edgesnn import Runtime
from edgesnn.model import Model

SHUFFLES, WRONG_SHARE, ONE_CLASS_S = 3, 0.1, 600


def with_wrong_labels(labels: np.ndarray, piece: float, rng: np.random.Generator) -> np.ndarray:
    """A tenth of the pieces, each `piece` samples long, get the label of another class."""
    labels, length, classes = labels.copy(), round(piece), labels.max() + 1
    pieces = len(labels) // length
    for index in rng.choice(pieces, round(WRONG_SHARE * pieces), replace=False):
        part = slice(index * length, (index + 1) * length)
        labels[part] = (labels[part] + rng.integers(1, classes)) % classes
    return labels


def one_user(
    study: Study, model: Model, user: User, untested: list[Clip], rng: np.random.Generator
) -> dict[str, float]:
    rate, classes = model.signal.rate_hz, len(model.outputs.names)
    samples, labels = joined(user.calibration)

    def after(samples: np.ndarray, labels: np.ndarray) -> float:
        return study.accuracy(adapt(Runtime(model), samples, labels), user.test)

    frozen, adapted = study.accuracy(Runtime(model), user.test), after(samples, labels)
    orders = (rng.permutation(len(user.calibration)) for _ in range(SHUFFLES))
    shuffled = [after(*joined([user.calibration[i] for i in order])) for order in orders]
    pairs = [(first, (first + 1) % classes) for first in range(classes)]
    partial = [after(*joined([r for r in user.calibration if r.label in two])) for two in pairs]
    half, _ = joined([r for r in user.calibration if r.label < classes // 2])
    row = {
        "Frozen": frozen,
        "Adapted": adapted,
        "Calibration shuffled": np.mean(shuffled),
        "10% of labels wrong, a second at a time": after(
            samples, with_wrong_labels(labels, rate, rng)
        ),
        "10% of labels wrong, sample by sample": after(samples, with_wrong_labels(labels, 1, rng)),
        "Two classes shown": np.mean(partial),
        "No labels": after(samples, np.full_like(labels, -1)),
        "No labels, and under half of the classes shown": after(half, np.full(len(half), -1)),
    }
    by_class = [[clip for clip in untested if clip.label == label] for label in range(classes)]
    for calibrated in (False, True):
        for labelled in (True, False):
            name = f"Ten minutes of one class, {'labelled' if labelled else 'unlabelled'}, "
            name += f"{'after' if calibrated else 'before'} calibration: change in the others"
            changes = [
                change_after_one_class(study, model, user, clips, calibrated, labelled)
                for clips in by_class
            ]
            row[name] = np.mean(changes)
    return row


def change_after_one_class(
    study: Study, model: Model, user: User, clips: list[Clip], calibrated: bool, labelled: bool
) -> float:
    """In the other classes' accuracy, after ten minutes of `clips` in a loop."""
    runtime, label = Runtime(model), clips[0].label
    if calibrated:
        adapt(runtime, *joined(user.calibration))
    before = study.accuracy(runtime, user.test, without=label)
    samples, _ = joined(clips)
    looped = samples[np.arange(round(ONE_CLASS_S * model.signal.rate_hz)) % len(samples)]
    adapt(runtime, looped, np.full(len(looped), label if labelled else -1))
    return study.accuracy(runtime, user.test, without=label) - before


def new_class_recall(study: Study, label: int) -> float:
    """The class is left out of pretraining, and added at the calibration."""
    model, names, recalls = study.model_without(label), study.task.class_names, []
    for user in study.users:
        runtime = Runtime(model)
        added = runtime.add_class(names[label])
        index = np.array([runtime.names.index(name) for name in names])
        samples, labels = joined(user.calibration)
        truth, predicted, _ = study.answers(adapt(runtime, samples, index[labels]), user.test)
        recalls.append(100 * np.mean(predicted[truth == label] == added))
    return float(np.mean(recalls))


def calibration_error(study: Study, model: Model, adapted: bool) -> float:
    """Expected calibration error: the mean gap between confidence and hit rate, in ten bins."""
    rows = []
    for user in study.users:
        runtime = adapt(Runtime(model), *joined(user.calibration)) if adapted else Runtime(model)
        rows.append(study.answers(runtime, user.test))
    truth, predicted, confidence = map(np.concatenate, zip(*rows, strict=True))
    gaps = np.bincount((confidence * 10).astype(int), confidence - (truth == predicted))
    return 100 * float(np.abs(gaps).sum() / len(truth))


def measure(study: Study) -> dict[str, float]:
    model, rng = study.model(), np.random.default_rng(0)
    users = [
        one_user(study, model, *pair, rng) for pair in zip(study.users, study.untested, strict=True)
    ]
    row = {name: float(np.mean([user[name] for user in users])) for name in users[0]}
    recalls = [new_class_recall(study, label) for label in range(len(model.outputs.names))]
    return row | {
        "Recall of a class left out of pretraining, mean": float(np.mean(recalls)),
        "The same, for the worst class": min(recalls),
        "Calibration error of confidences, frozen": calibration_error(study, model, adapted=False),
        "Calibration error of confidences, adapted": calibration_error(study, model, adapted=True),
    }


if __name__ == "__main__":
    results = {study.name: measure(study) for study in studies_from_arguments(__doc__)}
    rows = {name: [each[name] for each in results.values()] for name in results["watch"]}
    print_table(["Percent", *results], rows)
