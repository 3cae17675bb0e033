"""The classical peer: textbook features and a linear discriminant, refitted for each user."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import combinations

import numpy as np
from people import Study, joined, probes

from edgesnn.streams import Recording

KEPT_MEANS, SHRINKAGE = 0.3, 0.05


def emg_features(window: np.ndarray) -> np.ndarray:
    """Mean absolute value, waveform length, zero crossings and slope changes. [time, channels]"""
    steps = np.diff(window, axis=0)
    sizes = [np.log1p(np.abs(x).mean(0)) for x in (window, steps)]
    return np.concatenate(sizes + [((x[1:] < 0) != (x[:-1] < 0)).mean(0) for x in (window, steps)])


def motion_features(window: np.ndarray) -> np.ndarray:
    """Means, spreads, energy in octaves, and correlations."""
    moving = window - window.mean(0)
    spread = moving.std(0) + 1
    power = np.abs(np.fft.rfft(moving * np.hanning(len(window))[:, None], axis=0)) ** 2
    octaves = [np.log1p(part.sum(0)) for part in np.split(power, [1, 3, 6, 12, 24])[1:]]
    pairs = [np.mean(a * b) for a, b in combinations((moving / spread).T, 2)]
    return np.concatenate([window.mean(0), np.log(spread), *octaves, pairs])


class Discriminant:
    def __init__(self, study: Study) -> None:
        self._rate, self._window = study.rate, round(study.recipe.latency * study.rate)
        self._features = emg_features if study.recipe.sensor == "emg" else motion_features
        self._means, self._scatter = self._fit(study.data.recordings)

    def accuracy(self, calibration: Sequence[Recording], test: Sequence[Recording]) -> float:
        means, scatter = self._means, self._scatter
        if calibration:
            own_means, own_scatter = self._fit(calibration)
            means = KEPT_MEANS * means + (1 - KEPT_MEANS) * own_means
            scatter = (scatter + own_scatter) / 2 if own_scatter.any() else scatter
        inverse = np.linalg.inv(scatter * (1 + SHRINKAGE * np.eye(len(scatter))))
        x, truth = self._rows(test)
        gaps = x[:, None] - means
        return 100 * float(np.mean(((gaps @ inverse) * gaps).sum(-1).argmin(1) == truth))

    def _rows(self, recordings: Sequence[Recording]) -> tuple[np.ndarray, np.ndarray]:
        (samples, labels), ends = joined(recordings), probes(recordings, self._window, self._rate)
        windows = (samples[end + 1 - self._window : end + 1].astype(float) for end in ends)
        return np.array([self._features(window) for window in windows]), labels[ends]

    def _fit(self, recordings: Sequence[Recording]) -> tuple[np.ndarray, np.ndarray]:
        x, labels = self._rows(recordings)
        means = np.array([x[labels == label].mean(0) for label in np.unique(labels)])
        return means, np.cov(x - means[labels], rowvar=False)
