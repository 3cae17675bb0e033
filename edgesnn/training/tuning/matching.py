"""Fits a model's prototypes and their embedding, and sets the learner that goes with them."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from edgesnn.model import Model
from edgesnn.model.matching import (
    MAX_DIMENSIONS,
    MAX_INPUTS,
    MAX_PARTS,
    PROJECTION_BITS,
    USUAL_DISTANCE,
    Matching,
)
from edgesnn.runtime.engines.arithmetic import quantize
from edgesnn.training.data.dataset import Dataset
from edgesnn.training.data.front_end import covariance, discriminant_axes, residuals
from edgesnn.training.tuning.anchors import choose_anchors
from edgesnn.training.tuning.replay import slots_within

_ANCHOR_BYTES, _MOST_VALUES = 64 * 1024, 1 << 24  # the values are those that fit a projection
_RIDGE, _ROUNDING_VARIANCE = 1e-3, 0.1
_LOPSIDED = 3  # times the recordings of the smallest class
_EXAMPLES_BYTES = 48 * 1024  # a template is the mean of these; a board's plan keeps fewer
# Class means learn at once, so the network needs only a few replays, at higher rates.
_REPLAYS, _LONG_REPLAYS, _SHORT_STEPS, _MOST_STEPS = 300, 200, 8, 3000
_RATE_FACTOR, _READOUT_ONLY_FACTOR = 4.0, 1.3


class _Shape(NamedTuple):
    rows: int
    parts: int
    dimensions: int
    prototypes: int  # of each class
    shrinkage: float  # of the covariance, towards uncorrelated values


def with_matching(model: Model, dataset: Dataset, seed: int = 0) -> Model:
    """Returns the model itself if prototypes do not suit it."""
    if not (shape := _shape_for(model, dataset)):
        return model
    rng, rehearsal, learning = np.random.default_rng(seed), model.rehearsal, model.learning
    projection = _fit_projection(dataset, rehearsal.span, shape, rng)
    classes, example_bytes = len(dataset.ends), shape.rows * model.front_end.width
    most = int(np.clip(_ANCHOR_BYTES // (classes * example_bytes), 1, shape.prototypes))
    anchors, targets = choose_anchors(dataset, rehearsal.span, shape.rows, most, rng, projection)
    blank = np.zeros((*anchors.shape[:2], shape.parts, projection.shape[1]), np.int8)
    matching = Matching(projection, blank, _log_shares(dataset))
    prototypes = np.stack([matching.embed(each) for each in anchors])

    replays = _REPLAYS if rehearsal.steps <= _SHORT_STEPS else _LONG_REPLAYS
    replays = max(1, min(replays, _MOST_STEPS // rehearsal.steps))
    rates = tuple(_RATE_FACTOR * rate for rate in learning.step_sizes["rehearsal"])
    slots = slots_within(_EXAMPLES_BYTES, model.outputs.capacity * example_bytes)
    anchored = replace(rehearsal, anchors=anchors, anchor_targets=targets)
    return replace(
        model,
        matching=replace(matching, prototypes=prototypes),
        rehearsal=replace(anchored, slots=slots, replays=replays),
        learning=replace(
            learning,
            step_sizes=learning.step_sizes | {"rehearsal": rates},
            readout_only_step=_READOUT_ONLY_FACTOR * learning.readout_only_step,
        ),
    )


def _shape_for(model: Model, dataset: Dataset) -> _Shape | None:
    front_end, span = model.front_end, model.rehearsal.span
    is_dense = not any(layer.convolution for layer in model.network.layers)
    is_plain_stream = not (dataset.spatial or front_end.encoder.spikes)
    has_classes = not dataset.loss.targets and model.rehearsal.anchors.size
    if not (is_dense and is_plain_stream and has_classes):
        return None
    if model.continuous:
        fits = span == 1 and front_end.width <= MAX_INPUTS
        return _Shape(1, 1, MAX_DIMENSIONS, 32, 0.01) if fits else None
    if front_end.analysis:
        parts = min(span, MAX_PARTS)
        return _Shape(parts, parts, 16, 8, 0.05)
    fits = span * front_end.width <= MAX_INPUTS
    return _Shape(span, 1, MAX_DIMENSIONS, 32, 0.5) if fits else None


def _fit_projection(
    dataset: Dataset, span: int, shape: _Shape, rng: np.random.Generator
) -> np.ndarray:
    """`Matching.projection`: it whitens within one person's class."""
    most = _MOST_VALUES // (shape.rows * dataset.front_end.width)
    lasts = rng.permutation(np.concatenate(dataset.ends))[:most]
    examples = quantize(dataset.cut(lasts, span, shape.rows)).reshape(len(lasts), -1)
    groups = dataset.pairs[lasts]
    if len(lasts) < 2 * len(np.unique(groups)):  # one example shows nothing of how a person varies
        groups = dataset.groups[lasts]
    parts = examples.reshape(len(lasts) * shape.parts, -1)
    within = covariance(residuals(examples, groups).reshape(parts.shape))
    variances = np.diag(within)
    added = shape.shrinkage * variances + _RIDGE * variances.mean() + _ROUNDING_VARIANCE
    total = covariance(parts - parts.mean(0))
    axes, _ = discriminant_axes(within + np.diag(added), total, shape.dimensions)

    distance = max(np.trace(axes.T @ within @ axes), 1e-12)
    # Where a class hardly varies, the usual distance would clip the embeddings, or overflow.
    largest = np.percentile(np.abs(parts @ axes.astype(np.float32)).max(1), 90)
    scale = min(math.sqrt(USUAL_DISTANCE / distance), 127 / max(float(largest), 1e-6))
    magnitudes = np.abs(axes)
    limit = min((2**15 - 1) / magnitudes.max(), 2**22 / magnitudes.sum(0).max())
    return np.rint(axes * min(scale * 2**PROJECTION_BITS, limit)).astype(np.int16)


def _log_shares(dataset: Dataset) -> np.ndarray | None:
    """How long a class lasts in a continuous stream says nothing of how likely it is."""
    counts = dataset.counts
    if dataset.timing.continuous or counts.max() <= _LOPSIDED * counts.min():
        return None
    return np.log(counts / counts.sum()).astype(np.float32)
