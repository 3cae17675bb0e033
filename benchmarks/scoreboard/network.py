"""The network peer: textbook features, a small non-spiking network, and fine-tuning with Adam."""

from __future__ import annotations

import copy
from itertools import pairwise

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from scoreboard import classical
from scoreboard.tasks import Clip, Task, offsets, shuffled

NOISE = 0.5  # added to standardised features in training
OLD_EXAMPLES = 8  # in each fine-tuning batch of 64, from the pretraining data
FRAME_BOUND = 3.0  # nats that one frame can count against a class
EVIDENCE_BOUND = 15.0  # nats that a class can fall behind the leader


class Network:
    """Two hidden layers of 128 rectified units."""

    def __init__(self, x: np.ndarray, y: np.ndarray, steps: int = 800) -> None:
        self.rng = np.random.default_rng(0)
        self.mean, self.spread, self.old = x.mean(0), x.std(0) + 1e-6, (x, y)
        sizes = [x.shape[1], 128, 128, y.max() + 1]
        self.weights = [
            self.rng.uniform(-1, 1, (n + 1, m)) / np.sqrt(n) for n, m in pairwise(sizes)
        ]
        self._train([(x, y, 128)], steps, 2e-3)

    def fine_tuned(self, x: np.ndarray, y: np.ndarray, steps: int = 150) -> Network:
        other = copy.copy(self)
        other.weights = [w.copy() for w in self.weights]
        other._train([(x, y, 64 - OLD_EXAMPLES), (*self.old, OLD_EXAMPLES)], steps, 1e-3)
        return other

    def log_probabilities(self, x: np.ndarray) -> np.ndarray:
        return self._forward((x - self.mean) / self.spread)[-1]

    def _forward(self, x: np.ndarray) -> list[np.ndarray]:
        layers = [x]
        for w in self.weights[:-1]:
            layers.append(np.maximum(layers[-1] @ w[:-1] + w[-1], 0))
        z = layers[-1] @ self.weights[-1][:-1] + self.weights[-1][-1]
        return [*layers, z - np.logaddexp.reduce(z, axis=1, keepdims=True)]

    def _train(
        self, mix: list[tuple[np.ndarray, np.ndarray, int]], steps: int, rate: float
    ) -> None:
        """Adam, with label smoothing. `mix` has features, labels and their count in a batch."""
        moments = [[np.zeros_like(w), np.zeros_like(w)] for w in self.weights]
        for step in range(1, steps + 1):
            picks = [(x, y, self.rng.integers(len(x), size=n)) for x, y, n in mix]
            x = (np.vstack([x[i] for x, _, i in picks]) - self.mean) / self.spread
            *inputs, log_p = self._forward(x + NOISE * self.rng.standard_normal(x.shape))
            truth = np.eye(log_p.shape[1])[np.concatenate([y[i] for _, y, i in picks])]
            error = (np.exp(log_p) - 0.95 * truth - 0.05 / truth.shape[1]) / len(x)
            for w, a, (m, v) in reversed(list(zip(self.weights, inputs, moments, strict=True))):
                gradient = np.vstack([a.T @ error, error.sum(0)])
                error = error @ w[:-1].T * (a > 0)
                m += 0.1 * (gradient - m)
                v += 0.001 * (gradient**2 - v)
                w -= rate * m / (1 - 0.9**step) / (np.sqrt(v / (1 - 0.999**step)) + 1e-8)


def window_features(sensor: str, w: np.ndarray) -> np.ndarray:
    """[windows, channels, time] to [windows, features]."""
    if sensor == "emg":
        return np.hstack([classical.emg_features(w), classical.correlations(w)])
    return classical.motion_features(w, edges=(1, 2, 4, 8, 16))


def frames(task: Task, x: np.ndarray, per_latency: int = 12) -> tuple[np.ndarray, np.ndarray]:
    """Features of windows half a latency long, and the last sample of each."""
    latency = round(task.latency_s * task.rate_hz)
    length, hop = latency // 2, max(1, round(latency / per_latency))
    windows = sliding_window_view(x.astype(float), length, axis=0)[::hop]
    return window_features(task.sensor, windows), np.arange(len(windows)) * hop + length - 1


def table(task: Task, clips: list[Clip], per_latency: int = 12) -> tuple[np.ndarray, np.ndarray]:
    if task.latency_s is None:
        return classical.table(task, clips)
    rows = [frames(task, c.x, per_latency)[0] for c in clips]
    return np.vstack(rows), np.repeat([c.label for c in clips], [len(r) for r in rows])


def stream(task: Task, clips: list[Clip]) -> tuple[np.ndarray, list[np.ndarray]]:
    """The clips' frames as one stream, and for each clip the frames that are scored."""
    if task.latency_s is None:
        return classical.table(task, clips)[0], list(np.arange(len(clips))[:, None])
    x, ends = frames(task, np.concatenate([c.x for c in clips]))
    return x, [
        np.searchsorted(ends, start + task.scored_samples(clip), side="right") - 1
        for start, clip in zip(offsets(clips), clips, strict=True)
    ]


def decide(task: Task, log_p: np.ndarray) -> np.ndarray:
    """On a stream, evidence adds up, and no class falls far behind the leader."""
    if task.latency_s is None:
        return log_p.argmax(1)
    predicted, evidence = np.empty(len(log_p), int), np.zeros(log_p.shape[1])
    for t, row in enumerate(np.maximum(log_p - log_p.max(1, keepdims=True), -FRAME_BOUND)):
        evidence += row
        evidence = np.maximum(evidence - evidence.max(), -EVIDENCE_BOUND)
        predicted[t] = evidence.argmax()
    return predicted


def hits(task: Task, clips: list[Clip], net: Network) -> list[np.ndarray]:
    """For each clip, whether each scored decision is right."""
    clips = shuffled(clips)
    x, scored = stream(task, clips)
    predicted = decide(task, net.log_probabilities(x))
    return [predicted[at] == clip.label for at, clip in zip(scored, clips, strict=True)]


def score(task: Task) -> list[dict[str, float]]:
    """Accuracies of each user."""
    rows = []
    for fold in task.folds:
        old = Network(*table(task, fold.train, per_latency=4))
        known_before = np.concatenate(hits(task, fold.known, old)).mean()
        for user in fold.users:
            new = old.fine_tuned(*table(task, user.calibration))
            answers = hits(task, user.test, new)
            rows.append(
                {
                    "frozen": np.concatenate(hits(task, user.test, old)).mean(),
                    "adapted": np.concatenate(answers).mean(),
                    "on_time": np.mean([clip[0] for clip in answers]),
                    "known_before": known_before,
                    "known_after": np.concatenate(hits(task, fold.known, new)).mean(),
                }
            )
    return rows
