"""The classical peer: textbook features and linear discriminant analysis, refitted per user."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from scoreboard.tasks import Clip, Task

PRIOR_WEIGHT = 0.3  # share of the pretrained class means that is kept; best of 0.1, 0.3, 0.5
SHRINKAGE = 0.05


def emg_features(w: np.ndarray) -> np.ndarray:
    """Hudgins' time-domain set. `w` is [windows, channels, time]."""
    slope = np.diff(w)
    crossings = [(np.diff(np.signbit(v))).mean(-1) for v in (w, slope)]
    return np.hstack([np.log1p(np.abs(w).mean(-1)), np.log1p(np.abs(slope).mean(-1)), *crossings])


def correlations(w: np.ndarray) -> np.ndarray:
    """Of each pair of channels."""
    unit = (w - w.mean(-1, keepdims=True)) / (w.std(-1, keepdims=True) + 1.0)
    i, j = np.triu_indices(w.shape[1], 1)
    return (unit[:, i] * unit[:, j]).mean(-1)


def motion_features(w: np.ndarray, edges: tuple[int, ...] = (1, 3, 6, 12, 24)) -> np.ndarray:
    """Means, spreads, energies of the bands that start at these bins, and correlations."""
    centred = w - w.mean(-1, keepdims=True)
    std = centred.std(-1) + 1.0
    power = np.abs(np.fft.rfft(centred * np.hanning(w.shape[-1]))) ** 2
    bands = np.log1p(np.add.reduceat(power, edges, axis=-1)).reshape(len(w), -1)
    return np.hstack([w.mean(-1), np.log(std), bands, correlations(w)])


def cepstra(frames: np.ndarray, rate_hz: float) -> np.ndarray:
    """13 mel cepstra of each 256-sample frame."""
    mel = 2595 * np.log10(1 + np.fft.rfftfreq(256, 1 / rate_hz) / 700)
    centres, width = np.linspace(mel[2], mel[-4], 26, retstep=True)
    bank = np.clip(1 - np.abs(mel - centres[:, None]) / width, 0, None)
    log_mel = np.log(np.abs(np.fft.rfft(frames * np.hanning(256))) ** 2 @ bank.T + 1e3)
    return log_mel @ np.cos(np.pi / 26 * np.outer(np.arange(26) + 0.5, np.arange(13)))


def features(task: Task, clip: Clip) -> np.ndarray:
    """One row for each scored sample of the clip."""
    x = clip.x.astype(float)
    if task.sensor == "generic":
        return np.hstack([x[:, 0], x[0, 1:]])[None]  # a waveform, and channels that stay constant
    if task.sensor == "audio":
        frames = cepstra(sliding_window_view(x[:, 0], 256)[::64], task.rate_hz)
        return np.hstack([part.mean(0) for part in np.array_split(frames, 6)])[None]
    length = round(task.latency_s * task.rate_hz)
    windows = sliding_window_view(x, length, axis=0)[task.scored_samples(clip) - length + 1]
    return emg_features(windows) if task.sensor == "emg" else motion_features(windows)


def table(task: Task, clips: list[Clip]) -> tuple[np.ndarray, np.ndarray]:
    """Features [rows, features], and their labels [rows]."""
    rows = [features(task, c) for c in clips]
    return np.vstack(rows), np.repeat([c.label for c in clips], [len(r) for r in rows])


class Discriminant(NamedTuple):
    means: np.ndarray  # [classes, features]
    covariance: np.ndarray  # [features, features], within a class

    def adapted(self, x: np.ndarray, y: np.ndarray) -> Discriminant:
        own = fit(x, y, self.means)
        means = own.means + PRIOR_WEIGHT * (self.means - own.means)
        return Discriminant(means, (own.covariance + self.covariance) / 2)

    def accuracy(self, x: np.ndarray, y: np.ndarray) -> float:
        shrunk = self.covariance + SHRINKAGE * np.diag(np.diag(self.covariance))
        weights = np.linalg.solve(shrunk, self.means.T)
        return float(((x @ weights - (self.means.T * weights).sum(0) / 2).argmax(1) == y).mean())


def fit(x: np.ndarray, y: np.ndarray, old_means: np.ndarray | None = None) -> Discriminant:
    """A class that is not shown keeps its old mean."""
    means = np.zeros((y.max() + 1, x.shape[1])) if old_means is None else old_means.copy()
    for k in np.unique(y):
        means[k] = x[y == k].mean(0)
    return Discriminant(means, np.cov((x - means[y]).T))


def score(task: Task) -> list[dict[str, float]]:
    """Accuracies of each user."""
    rows = []
    for fold in task.folds:
        old, known = fit(*table(task, fold.train)), table(task, fold.known)
        for user in fold.users:
            new = old.adapted(*table(task, user.calibration))
            (x, y), first = table(task, user.test), task.first_scored(user.test)
            rows.append(
                {
                    "frozen": old.accuracy(x, y),
                    "adapted": new.accuracy(x, y),
                    "on_time": new.accuracy(x[first], y[first]),
                    "known_before": old.accuracy(*known),
                    "known_after": new.accuracy(*known),
                }
            )
    return rows
