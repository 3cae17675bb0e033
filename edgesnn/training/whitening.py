"""Fits the linear part of a front end.

Features are whitened by how they vary within one person's class, and the directions in which
people and classes differ most are kept. A gradient step of the first layer then weighs features
as a linear discriminant would, which is what lets it learn from seconds of data.
"""

from __future__ import annotations

import numpy as np

from edgesnn.model import FeatureConfig, FrontEnd

WIDTH = 32
_SHRINKAGE = 0.05  # towards uncorrelated features
_RIDGE = 1e-3
_FLATTENING = 0.25  # 1 would give every kept direction the same spread


def fit_front_end(
    analysis: FeatureConfig | None, features: np.ndarray, groups: np.ndarray
) -> tuple[FrontEnd, np.ndarray]:
    """`groups` [frames] numbers each pair of subject and class.

    Also returns [width], each frame value's spread within a group.
    """
    mean, spread = features.mean(0, dtype=np.float64), features.std(0, dtype=np.float64)
    scale = 1 / np.where(spread > 1e-6 * np.abs(mean), spread, 1)
    standard = ((features - mean) * scale).astype(np.float32)
    mean, scale = mean.astype(np.float32), scale.astype(np.float32)
    if analysis is None:
        return FrontEnd(mean, scale), spread_within(standard, groups)

    within = _covariance(_residuals(standard, groups))
    within += np.diag(_SHRINKAGE * np.diag(within) + _RIDGE)
    variances, axes = np.linalg.eigh(within)
    whitening = axes / np.sqrt(variances)
    variances, axes = np.linalg.eigh(whitening.T @ _covariance(standard) @ whitening)
    variances, axes = np.maximum(variances[::-1][:WIDTH], 1), axes[:, ::-1][:, :WIDTH]
    gains = variances ** (-_FLATTENING / 2)
    gains /= np.sqrt(np.mean(variances * gains**2))
    projection = np.ascontiguousarray(whitening @ axes * gains, np.float32)
    return FrontEnd(mean, scale, analysis, projection), gains.astype(np.float32)


def spread_within(values: np.ndarray, groups: np.ndarray) -> np.ndarray:
    return _residuals(values, groups).std(0)


def _residuals(values: np.ndarray, groups: np.ndarray) -> np.ndarray:
    return values - group_means(values, groups)[groups]


def group_means(values: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """[groups, columns]; zero for a number that no row has."""
    counts = np.maximum(np.bincount(groups), 1)
    sums = np.stack([np.bincount(groups, column) for column in values.T], 1)
    return (sums / counts[:, None]).astype(np.float32)


def _covariance(centred: np.ndarray) -> np.ndarray:
    return (centred.T @ centred).astype(np.float64) / len(centred)
