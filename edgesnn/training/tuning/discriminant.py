"""A linear discriminant on a model's features: the peer that `edgesnn check` shows beside it."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from edgesnn.model import Model
from edgesnn.model.matching import MAX_INPUTS, MAX_PARTS
from edgesnn.streams import Recording
from edgesnn.training.data.dataset import labelled_features
from edgesnn.training.data.front_end import covariance, group_means, parts_of
from edgesnn.training.losses import loss_for
from edgesnn.training.tuning.trials import Trial, scored_samples

_OLD_SHARE = 0.3  # of a class's mean after a calibration
_SHRINKAGE, _RIDGE = 0.05, 1e-4
_MOST_FEATURES = 4096  # the covariance grows with their square


class _Moments(NamedTuple):
    counts: np.ndarray  # [classes]
    means: np.ndarray  # [classes, features]
    within: np.ndarray  # [features, features]: the covariance within a class


def discriminant_accuracy(model: Model, training: list[Recording], trial: Trial) -> float | None:
    """Fitted to `training`, refitted with the trial's calibration, and scored as the model is.

    None for a regression, or if there are too many features.
    """
    if loss_for(model.outputs).targets or len(model.front_end.mean) > _MOST_FEATURES:
        return None
    old, new = _moments(model, training), _moments(model, trial.calibration)
    shown = new.counts[:, None] > 0
    means = np.where(shown, _OLD_SHARE * old.means + (1 - _OLD_SHARE) * new.means, old.means)
    within = (old.within + new.within) / 2
    shrinkage = np.clip(len(within) / old.counts.sum(), _SHRINKAGE, 1)
    weights = np.linalg.solve(within + np.diag(shrinkage * np.diag(within) + _RIDGE), means.T)
    bias = -(means.T * weights).sum(0) / 2
    if not model.continuous:  # some classes may be rare
        bias += np.log1p(old.counts)

    hits = []
    for recording in trial.test:
        samples, truth = scored_samples(model, recording)
        scores = _rows(model, recording)[0] @ weights + bias
        for row in range(1, len(scores)):  # evidence fades as the model's does
            scores[row] += model.decoding.decay * scores[row - 1]
        latest = (samples + 1 - model.front_end.window) // model.front_end.hop
        hits.append(scores[latest.clip(0, len(scores) - 1)].argmax(1) == truth)
    return float(np.concatenate(hits).mean())


def _moments(model: Model, recordings: Iterable[Recording]) -> _Moments:
    tables = (_rows(model, each) for each in recordings if len(each.samples))
    rows, labels = map(np.concatenate, zip(*tables, strict=True))
    rows, labels, classes = rows[labels >= 0], labels[labels >= 0], len(model.outputs.names)
    means = group_means(rows, labels, classes)
    within = covariance(rows - means[labels]) if len(rows) else np.zeros((rows.shape[1],) * 2)
    return _Moments(np.bincount(labels, minlength=classes), means, within)


def _rows(model: Model, recording: Recording) -> tuple[np.ndarray, np.ndarray]:
    """The standardised features of each decision, and its label.

    With a latency, a row is a mean over the frames within it. Without one, the only row has the
    mean of each part of the recording.
    """
    front_end, loss = model.front_end, loss_for(model.outputs)
    features, labels = labelled_features(
        recording, model.signal, front_end.analysis, loss, model.continuous
    )
    features = (features - front_end.mean) * front_end.scale
    if model.decoding.latency is not None:
        samples = model.decoding.latency * model.signal.samples_per_unit
        frames = max(1, round(samples - front_end.window) // front_end.hop + 1)
        sums, stops = features.cumsum(0, float), np.arange(1, len(features) + 1)
        sums[frames:] -= sums[:-frames].copy()
        return (sums / np.minimum(stops, frames)[:, None]).astype(np.float32), labels
    most = MAX_PARTS if front_end.analysis else max(1, MAX_INPUTS // features.shape[1])
    parts = 1 if model.is_image else min(most, model.decoding.typical_frames)
    features = features.repeat(-(-parts // len(features)), 0)  # so that no part is empty
    means = group_means(features, parts_of(np.zeros(len(features)), parts))
    return means.reshape(1, -1), labels[-1:]
