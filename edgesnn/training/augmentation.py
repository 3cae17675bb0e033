"""Changes that make training crops look like a stranger's, or a drifted sensor's."""

from __future__ import annotations

import math

import numpy as np

from edgesnn.training.dataset import Dataset

_NOISE = 0.5  # of the spread within one person's class
_SHIFT = 0.4  # of the spread between people
_DRIFT, _DRIFT_SHARE = 1.5, 0.7  # in standard deviations, at most; of a regression's crops


def augmented(
    frames: np.ndarray, labels: np.ndarray, dataset: Dataset, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """`frames` is [time, crops, width]."""
    if dataset.outputs.regression:
        return _drifted(frames, labels, dataset, rng)
    _, crops, width = frames.shape
    steady, changing = (rng.standard_normal(s, np.float32) for s in ((crops, width), frames.shape))
    noise = (steady + changing) * (dataset.within_spread * _NOISE / math.sqrt(2))
    mixture = rng.standard_normal((crops, len(dataset.deviations)), np.float32)
    shift = np.einsum("cp,pw->cw", mixture, dataset.deviations)  # BLAS would wake its threads
    return frames + noise + shift * (_SHIFT / math.sqrt(len(dataset.deviations))), labels


def _drifted(
    frames: np.ndarray, targets: np.ndarray, dataset: Dataset, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Away from the data, the best guess is the best line, as far as that explains the data."""
    _, crops, width = frames.shape
    chosen = rng.random((crops, 1)) < _DRIFT_SHARE * dataset.line.explained
    drift = rng.standard_normal((crops, width)) * rng.uniform(0, _DRIFT, (crops, 1)) * chosen
    drift = drift.astype(np.float32)
    return frames + drift, targets + drift @ dataset.line.weights
