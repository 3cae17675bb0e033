"""Does adaptation do harm when the calibration is shuffled, wrong, partial or lopsided?"""

from __future__ import annotations

import numpy as np
from people import Study, User, accuracy, answers, joined, label_of, print_table, studies, taught

from edgesnn import Runtime
from edgesnn.model import Model

SHUFFLES, WRONG_SHARE, LOPSIDED_S = 3, 0.1, 600


def with_wrong_labels(labels: np.ndarray, piece: float, rng: np.random.Generator) -> np.ndarray:
    """A tenth of the pieces, each `piece` samples long, get the label of another class."""
    labels, length, classes = labels.copy(), round(piece), labels.max() + 1
    pieces = len(labels) // length
    for index in rng.choice(pieces, round(WRONG_SHARE * pieces), replace=False):
        part = slice(index * length, (index + 1) * length)
        labels[part] = (labels[part] + rng.integers(1, classes)) % classes
    return labels


def one_user(model: Model, user: User, rng: np.random.Generator) -> dict[str, float]:
    rate, classes = model.signal.rate_hz, len(model.outputs.names)
    samples, labels = joined(user.calibration)

    def after(samples: np.ndarray, labels: np.ndarray) -> float:
        return accuracy(taught(Runtime(model), samples, labels), user.test)

    frozen, adapted = accuracy(Runtime(model), user.test), after(samples, labels)
    orders = (rng.permutation(len(user.calibration)) for _ in range(SHUFFLES))
    shuffled = [after(*joined([user.calibration[i] for i in order])) for order in orders]
    pairs = [(first, (first + 1) % classes) for first in range(classes)]
    partial = [after(*joined([r for r in user.calibration if label_of(r) in two])) for two in pairs]
    half, _ = joined([r for r in user.calibration if label_of(r) < classes // 2])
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
    for calibrated in (False, True):
        for labelled in (True, False):
            name = f"Ten minutes of one class, {'labelled' if labelled else 'unlabelled'}, "
            name += f"{'after' if calibrated else 'before'} calibration: change in the others"
            changes = [lopsided(model, user, c, calibrated, labelled) for c in range(classes)]
            row[name] = np.mean(changes)
    return row


def lopsided(model: Model, user: User, label: int, calibrated: bool, labelled: bool) -> float:
    runtime = Runtime(model)
    if calibrated:
        taught(runtime, *joined(user.calibration))
    before = accuracy(runtime, user.test, without=label)
    samples, _ = joined([each for each in user.spare if label_of(each) == label])
    looped = samples[np.arange(round(LOPSIDED_S * model.signal.rate_hz)) % len(samples)]
    taught(runtime, looped, np.full(len(looped), label if labelled else -1))
    return accuracy(runtime, user.test, without=label) - before


def new_class_recall(study: Study, label: int) -> float:
    """The class is left out of pretraining, and added at the calibration."""
    model, names, recalls = study.model_without(label), study.data.class_names, []
    for user in study.users:
        runtime = Runtime(model)
        added = runtime.add_class(names[label])
        index = np.array([runtime.names.index(name) for name in names])
        samples, labels = joined(user.calibration)
        truth, said, _ = answers(taught(runtime, samples, index[labels]), user.test)
        recalls.append(100 * np.mean(said[truth == label] == added))
    return float(np.mean(recalls))


def calibration_gap(study: Study, model: Model, adapted: bool) -> float:
    """Expected calibration error: the mean gap between confidence and hit rate, in ten bins."""
    rows = []
    for user in study.users:
        runtime = taught(Runtime(model), *joined(user.calibration)) if adapted else Runtime(model)
        rows.append(answers(runtime, user.test))
    truth, said, confidence = map(np.concatenate, zip(*rows, strict=True))
    gaps = np.bincount((confidence * 10).astype(int), confidence - (truth == said))
    return 100 * float(np.abs(gaps).sum() / len(truth))


def measure(study: Study) -> dict[str, float]:
    model, rng = study.model(), np.random.default_rng(0)
    users = [one_user(model, user, rng) for user in study.users]
    row = {name: float(np.mean([user[name] for user in users])) for name in users[0]}
    recalls = [new_class_recall(study, label) for label in range(len(model.outputs.names))]
    return row | {
        "Recall of a class left out of pretraining, mean": float(np.mean(recalls)),
        "The same, for the worst class": min(recalls),
        "Calibration error of confidences, frozen": calibration_gap(study, model, adapted=False),
        "Calibration error of confidences, adapted": calibration_gap(study, model, adapted=True),
    }


if __name__ == "__main__":
    results = {study.name: measure(study) for study in studies(__doc__)}
    rows = {name: [each[name] for each in results.values()] for name in results["watch"]}
    print_table(["Percent", *results], rows)
