"""k-means in which no cluster is smaller than a given size."""

from __future__ import annotations

import numpy as np

_POWER_ITERATIONS, _REFINEMENTS = 10, 10


def cluster(
    points: np.ndarray, most: int, smallest: int, rng: np.random.Generator
) -> list[np.ndarray]:
    """Divides points [count, values] into at most `most` clusters, and returns their indices.

    Each has at least `smallest` members, unless there are fewer points.
    """

    def scatter(at: np.ndarray) -> float:
        return len(at) * points[at].var(0).sum() if len(at) >= 2 * smallest else 0

    clusters = [np.arange(len(points))]
    scatters = [scatter(clusters[0])]
    while len(clusters) < most and scatters[widest := int(np.argmax(scatters))] > 0:
        at = clusters.pop(widest)
        halves = [at[half] for half in _bisect(points[at], smallest, rng)]
        clusters += halves
        scatters[widest:] = [*scatters[widest + 1 :], *map(scatter, halves)]
    for _ in range(_REFINEMENTS):
        clusters = _refine(points, clusters, smallest)
    return clusters


def _bisect(points: np.ndarray, smallest: int, rng: np.random.Generator) -> list[np.ndarray]:
    """Splits along the first principal component, as near to its mean as `smallest` allows."""
    centred, projections = points - points.mean(0), rng.standard_normal(len(points), np.float32)
    for _ in range(_POWER_ITERATIONS):
        projections = centred @ (projections @ centred)
        projections /= np.abs(projections).max() or 1
    below = int(np.clip(np.count_nonzero(projections < 0), smallest, len(points) - smallest))
    return np.split(projections.argsort(), [below])


def _refine(points: np.ndarray, clusters: list[np.ndarray], smallest: int) -> list[np.ndarray]:
    """Moves points to the nearest mean. A cluster that would become too small keeps its own."""
    means = np.stack([points[at].mean(0) for at in clusters])
    nearest = (points @ means.T - np.square(means).sum(1) / 2).argmax(1)
    least = min(smallest, len(points))
    while len(small := np.flatnonzero(np.bincount(nearest, minlength=len(means)) < least)):
        for index in small:
            nearest[clusters[index]] = index
    return [np.flatnonzero(nearest == index) for index in range(len(means))]
