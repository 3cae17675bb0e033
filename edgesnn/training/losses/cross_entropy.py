"""Cross-entropy on class labels: int32, with -1 for none. Each class is a group."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from edgesnn.errors import EdgeSNNError
from edgesnn.runtime.learning import losses
from edgesnn.training.layers.b_matrix import b_from_rates
from edgesnn.training.losses.base import Batch, BMatrices, Loss, Outcome, mean_over_time, segments

if TYPE_CHECKING:
    from torch import Tensor

    from edgesnn.model import Decoding, Layer, Network, Rehearsal, Signal
    from edgesnn.runtime import Decisions
    from edgesnn.streams import Recordings
    from edgesnn.training.data.dataset import Dataset, Timing

_NOISE, _SHIFT = 0.5, 0.4  # of the spread within one person's class; of that between people
_MARGIN_RANGE = (0.05, 2.0)  # a new user's margins are smaller than those in training can be
_STREAM_BLOCK = 32  # frames: faster than a short block, and as accurate in a dense network
_CALIBRATION_S, _CALIBRATION_SPANS = 8, 5  # for each class, whichever is longer
_TEST_SPANS = 60  # for each class at most, which bounds a trial's time
_MIN_B_ACCURACY = 0.75  # as a share of the network's own accuracy above chance
_MIN_REORDER_GAIN = 0.3  # in accuracy, to conclude that the outputs are in another order
_UNBOUNDED = 1e6  # evidence that no score reaches, and that int32 still holds


class CrossEntropy(losses.CrossEntropy, Loss):
    plural, names_field = "classes", "class_names"

    def groups_of(self, labels: np.ndarray) -> np.ndarray:
        return labels

    def default_latency(self, usual: float, data: Recordings, signal: Signal) -> float:
        """At most half of the time for which a class typically lasts."""
        labels = (each.labels for each in data.recordings if each.labels is not None)
        lengths = [stop - start for each in labels for start, stop in segments(each)]
        return min(usual, float(np.median(lengths)) / 2) if lengths else usual

    def augment(self, batch: Batch, dataset: Dataset, rng: np.random.Generator) -> Batch:
        """Adds noise, and a random mixture of the differences between people."""
        (frames, labels), deviations = batch, dataset.deviations
        offset = rng.standard_normal(frames.shape[1:], np.float32)
        noise = rng.standard_normal(frames.shape, np.float32)
        if dataset.front_end.encoder.kind == "delta":  # it would turn the noise into spikes
            noise.fill(0)
        noise = (offset + noise) * (dataset.within_spread * _NOISE / math.sqrt(2))
        mixture = rng.standard_normal((len(offset), len(deviations)), np.float32)
        shift = np.einsum("cp,pw->cw", mixture, deviations)  # `@` would start BLAS's threads
        return frames + noise + shift * (_SHIFT / math.sqrt(len(deviations))), labels

    def local_gain(self, b_width: int) -> float:
        return 2.8 / math.sqrt(b_width)  # to the range of a logit

    def batch_loss(self, scores: Tensor, labels: Tensor, continuous: bool) -> Tensor:
        from torch.nn.functional import cross_entropy

        return cross_entropy(mean_over_time(scores, labels[..., None] >= 0), labels.amax(0).long())

    def local_inputs(self, spikes: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
        """Only the mean over time counts, and B is cheaper to apply after it."""
        return mean_over_time(spikes, labels[..., None] >= 0)[None], labels.amax(0, keepdim=True)

    def y(self, labels: Tensor) -> Tensor:
        one_hot = labels[:, None] == labels.new_tensor(range(len(self.outputs.names)))
        return one_hot.float().where(labels[:, None] >= 0, math.nan)

    def step_losses(self, scores: Tensor, y: Tensor) -> Tensor:
        return -(y * scores.log_softmax(1)).sum(1)[y.isfinite().any(1)]

    def evidence(self, frames: int, scores: np.ndarray, labels: np.ndarray) -> tuple[float, float]:
        """A new class with half the usual margin overtakes the old one within the latency."""
        means = _mean_scores(scores, labels)
        is_true = np.arange(means.shape[1]) == labels.max(0)[:, None]
        margins = (means * is_true).sum(1) - np.where(is_true, -np.inf, means).max(1)
        margin = float(np.clip(float(np.median(margins)) / 2, *_MARGIN_RANGE))  # nats a frame
        return 1 - 1 / (8 * frames), margin * (frames - 1)

    def replay_settings(self, dataset: Dataset, steps: int) -> tuple[int, int, float]:
        jitter = 1.3 if dataset.timing.continuous else 0.65
        jitter = jitter if dataset.front_end.analysis else 0.2
        return steps // 4, max(300, min(3000, 60_000 // steps)), jitter

    def learning_rates(self, last: Layer) -> tuple[float, float, float]:
        """A convolution's many outputs vary more independently, so they allow a higher rate."""
        return (1.0, 2.0, 2.0) if last.convolution else (1.0, 0.08, 1.0)

    def stream_settings(self, dataset: Dataset, rehearsal: Rehearsal) -> tuple[int, int | None]:
        """After a change of class, t_l lasts until an example holds nothing of the class before."""
        analysis = dataset.front_end.analysis
        t_l = (analysis.reach // analysis.hop - 1 if analysis else 0) + rehearsal.span - 1
        return t_l if dataset.timing.continuous else 0, None if dataset.is_image else _STREAM_BLOCK

    def trial_lengths(self, timing: Timing, rate_hz: float | None) -> tuple[float, float]:
        shortest = round(_CALIBRATION_S * (rate_hz or 0)) if timing.continuous else 0
        return max(_CALIBRATION_SPANS * timing.span, shortest), _TEST_SPANS * timing.span

    def outcome(self, decisions: Decisions, at: np.ndarray, labels: np.ndarray) -> Outcome:
        assert decisions.label is not None and decisions.margin is not None
        return Outcome(1.0 * (decisions.label[at] == labels), decisions.margin[at])

    def fit_confidence(self, outcomes: list[Outcome]) -> tuple[float, float]:
        """Platt scaling: logistic regression of being right on the margin, by Newton's method."""
        right, margins = map(np.concatenate, zip(*outcomes, strict=True))
        x, line = np.column_stack([margins, np.ones(len(margins))]), np.zeros(2)
        for _ in range(30):  # the unit ridge keeps the line finite when no decision was wrong
            chance = (1 + np.tanh(x @ line / 2)) / 2
            curvature = (x.T * (chance * (1 - chance))) @ x + np.eye(2)
            line -= np.linalg.solve(curvature, x.T @ (chance - right) + line)
        if line[0] <= 0:  # the margin predicts nothing, so use the accuracy
            return 0.0, float(np.log((right.sum() + 1) / (len(right) - right.sum() + 1)))
        return float(line[0]), float(line[1])

    def same_decision(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        return a.argmax(-1) == b.argmax(-1)

    def reorder_labels(self, labels: np.ndarray, order: list[int]) -> np.ndarray:
        return np.append(np.argsort(order), -1).astype(np.int32)[labels]

    def output_layer_b(self, network: Network) -> BMatrices:
        """One neuron a class, unless the neurons lie on a grid."""
        b = np.where(network.readout.weights.T > 0, 1, -1).astype(np.int8)
        return {} if network.layers[-1].convolution else {len(network.layers) - 1: b}

    def fit_b(
        self, rates: list[np.ndarray], scores: np.ndarray, labels: np.ndarray
    ) -> tuple[BMatrices, Outcome]:
        classes, means, names = labels.max(0), _mean_scores(scores, labels), self.outputs.names
        _require_same_order(means.argmax(1), classes, names)
        outcome, chance = outcome_of_scores(means, classes), 1 / len(names)
        least = chance + _MIN_B_ACCURACY * (outcome.quality.mean() - chance)
        matrices = {}
        for index, layer_rates in enumerate(rates):
            b = b_from_rates(layer_rates, classes, len(names))
            if np.mean((layer_rates @ b.T).argmax(1) == classes) >= least:
                matrices[index] = b
        return matrices, outcome

    def imported_decoding(self, decoding: Decoding, output_leak: float | None) -> Decoding:
        if output_leak is None:
            return decoding
        return replace(decoding, decay=output_leak, bound=_UNBOUNDED)


def outcome_of_scores(scores: np.ndarray, classes: np.ndarray) -> Outcome:
    """`scores` is [decisions, classes]."""
    second, best = np.sort(scores)[:, -2:].T
    return Outcome(1.0 * (scores.argmax(1) == classes), best - second)


def _mean_scores(scores: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """[crops, classes], over the labelled steps."""
    labelled = (labels >= 0)[..., None]
    return (scores * labelled).sum(0) / np.maximum(labelled.sum(0), 1)


def _require_same_order(decided: np.ndarray, classes: np.ndarray, names: tuple[str, ...]) -> None:
    """A graph does not name its outputs, so the samples' classes may be in another order."""
    counts = np.zeros((len(names), len(names)))
    np.add.at(counts, (decided, classes), 1)
    order, gain = counts.argmax(1), (counts.max(1).sum() - counts.trace()) / len(classes)
    if len(set(order)) == len(names) and gain > _MIN_REORDER_GAIN:
        raise EdgeSNNError(
            "The graph's outputs are not in the order of the samples' classes. They seem to be: "
            f"--names {','.join(names[index] for index in order)}"
        )
