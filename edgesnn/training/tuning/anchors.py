"""Chooses anchors. Each is a mean of similar examples, so that a bundle holds no recording."""

from __future__ import annotations

import math

import numpy as np

from edgesnn.frontend import encode
from edgesnn.runtime.engines.arithmetic import quantize
from edgesnn.training.data.dataset import Dataset
from edgesnn.training.tuning.clusters import cluster

_SMALLEST_CLUSTER = 8  # examples that share no sample
_MOST_CLUSTERED, _MOST_VALUES = 4096, 1 << 23  # examples of a group, and the values in them


def choose_anchors(
    dataset: Dataset,
    span: int,
    rows: int,
    most: int,
    rng: np.random.Generator,
    projection: np.ndarray | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """Anchors [groups, up to `most`, rows, width] int8, and their targets.

    A group with fewer clusters than another repeats them. If a group has a single example there
    are no anchors. With a `projection`, examples are compared by their embeddings.
    """
    targets, front_end = dataset.targets, dataset.front_end
    ends = [_complete(dataset, at, span) for at in dataset.ends]
    means = [_cluster_means(dataset, at, span, rows, most, rng, projection) for at in ends]
    count = max(len(examples) for examples, _ in means) if dataset.counts.min() > 1 else 0
    anchors = np.empty((len(ends), count, rows, front_end.width), np.int8)
    mean_targets = np.empty((len(ends), count, targets.shape[1]), np.float32)
    for group, index in np.ndindex(len(ends), count):
        example, target = (each[index % len(each)] for each in means[group])
        anchors[group, index] = quantize(encode(front_end.encoder, example)[:rows])
        mean_targets[group, index] = target
    return anchors, mean_targets


def _complete(dataset: Dataset, ends: np.ndarray, span: int) -> np.ndarray:
    """Those of the examples that have all their frames and targets, if enough of them do.

    A bundle holds no NaN, so otherwise a missing target becomes the mean.
    """
    complete = ~np.isnan(dataset.targets[ends]).any(1)
    if dataset.timing.continuous:
        complete &= ends - dataset.starts[ends] + 1 >= span
    return ends[complete] if complete.sum() >= _SMALLEST_CLUSTER else ends


def _cluster_means(
    dataset: Dataset,
    ends: np.ndarray,
    span: int,
    rows: int,
    most: int,
    rng: np.random.Generator,
    projection: np.ndarray | None,
) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """Of the examples that end at `ends`, before the encoder; and of their targets."""
    rows, front_end = 1 if dataset.is_image else rows, dataset.front_end
    affordable = min(_MOST_CLUSTERED, _MOST_VALUES // (rows * front_end.width))
    lasts = rng.permutation(ends)[: max(affordable, 2 * _SMALLEST_CLUSTER)]
    examples, smallest = dataset.cut(lasts, span, rows), _SMALLEST_CLUSTER
    if dataset.timing.continuous and front_end.analysis:  # neighbours are nearly one example
        neighbours = front_end.analysis.reach / front_end.hop * len(lasts) / len(ends)
        smallest = math.ceil(smallest * max(neighbours, 1))
    points = examples if projection is None else examples.reshape(-1, len(projection)) @ projection
    clusters = cluster(points.reshape(len(lasts), -1), most, smallest, rng)
    # A prototype must be a plain mean, and so must an anchor whose targets are one.
    is_plain = projection is not None or dataset.spatial or dataset.loss.targets
    means = [examples[at].mean(0) if is_plain else _mean_signal(examples[at]) for at in clusters]
    return means, [np.nan_to_num(dataset.targets[lasts[at]]).mean(0) for at in clusters]


def _mean_signal(examples: np.ndarray) -> np.ndarray:
    """Signals that are out of phase cancel. So their mean is scaled to their usual swing."""
    mean = examples.mean(0)
    level, swing, usual = mean.mean(0), mean.std(0), examples.std(1).mean(0)
    return level + (mean - level) * usual / np.maximum(swing, 1e-3)
