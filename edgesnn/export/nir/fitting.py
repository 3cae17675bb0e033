"""Chooses how an imported network will learn.

It was not pretrained to agree with any B, and TESS with an arbitrary B would degrade it. So each B
is fitted to the layer's responses, and a layer for which none fits stays frozen.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from edgesnn.export.nir.network import Converted
from edgesnn.export.quantize import rescaled
from edgesnn.frontend import is_labelled
from edgesnn.model import Layer, Model, Network
from edgesnn.model.geometry import Size, windows
from edgesnn.runtime import Runtime
from edgesnn.training.data.dataset import Dataset
from edgesnn.training.losses.base import BMatrices
from edgesnn.training.tuning.settings import assemble_from, with_input_means

_CROPS_PER_CLASS, _MAX_CROPS, _MAX_PRODUCTS = 8, 512, 1e11
_ASSUMED_RATE, _ASSUMED_ROWS = 0.2, 16  # of spikes, if there are no samples


def fit_without_samples(converted: Converted, dataset: Dataset) -> Model:
    """Only the readout and a spiking output layer will learn, as no other B can be fitted."""
    network, rng = _near_unit_thresholds(converted.network), np.random.default_rng(0)
    widths = [network.widths[0], *(layer.outputs for layer in network.layers)]
    inputs = [rng.random((_ASSUMED_ROWS, width)) < _ASSUMED_RATE for width in widths]
    matrices = dataset.loss.output_layer_b(network) if converted.spiking_output else {}
    network = with_b(network, matrices, dataset.outputs.capacity)
    labels = dataset.batch(1, rng)[1]
    scores = np.zeros((*labels.shape[:2], network.widths[-1]), np.float32)
    model = assemble_from(network, dataset, inputs, scores, labels, rng)
    anchors, targets = model.rehearsal.anchors[:, :0], model.rehearsal.anchor_targets[:, :0]
    rehearsal = replace(model.rehearsal, anchors=anchors, anchor_targets=targets)
    return replace(_freeze_unfitted(model, matrices), rehearsal=rehearsal)


def fit_to_samples(converted: Converted, dataset: Dataset) -> tuple[Model, float | None]:
    """Also returns the network's accuracy on them, if it has one."""
    model, rng = fit_without_samples(converted, dataset), np.random.default_rng(0)
    network = model.network
    affordable = min(int(_MAX_PRODUCTS / network.connections / dataset.time_steps), _MAX_CROPS)
    frames, labels = dataset.batch(max(affordable, _CROPS_PER_CLASS * len(dataset.ends)), rng)
    scores, means, inputs = _measure_responses(model, frames, labels)
    rates = []
    for index, layer in enumerate(network.layers, 1):
        rates.append(_average_pool(means[index], layer, layer.geometry.b_pool))
        for each in (means, inputs):
            each[index] = _average_pool(each[index], layer, layer.geometry.pool)
    matrices, outcome = dataset.loss.fit_b(rates, scores, labels)
    if converted.spiking_output:
        matrices.pop(len(rates) - 1, None)
        matrices |= dataset.loss.output_layer_b(network)
    network = with_b(with_input_means(network, means), matrices, dataset.outputs.capacity)
    model = _freeze_unfitted(assemble_from(network, dataset, inputs, scores, labels, rng), matrices)
    if outcome and not model.continuous:  # a continuous model's margins are not of mean scores
        confidence = dataset.loss.fit_confidence([outcome])
        model = replace(model, decoding=replace(model.decoding, frozen_confidence=confidence))
    return model, float(outcome.quality.mean()) if outcome else None


def _near_unit_thresholds(network: Network) -> Network:
    """TESS's surrogate is 1 wide. A power of two brings thresholds there, and keeps every spike."""
    layers = []
    for layer in network.layers:
        usual = np.median(np.abs(layer.threshold)) or 1
        factor = 2 ** -np.rint(np.log2(usual))
        layers.append(layer if layer.residual else rescaled(layer, factor))
    return replace(network, layers=tuple(layers))


def _average_pool(spikes: np.ndarray, layer: Layer, size: Size) -> np.ndarray:
    """Averages [crops, neurons] over windows of the layer's grid."""
    by_site = spikes.reshape(len(spikes), -1, layer.channels)
    return by_site[:, windows(layer.geometry.grid, size, size)].mean(2).reshape(len(spikes), -1)


def with_b(network: Network, matrices: BMatrices, capacity: int) -> Network:
    """Rows of B that `matrices` does not give are -1."""
    layers = []
    for index, layer in enumerate(network.layers):
        b_matrix = np.full((capacity, layer.b_width), -1, np.int8)
        if index in matrices:
            b_matrix[: len(matrices[index])] = matrices[index]
        layers.append(replace(layer, b_matrix=b_matrix))
    return replace(network, layers=tuple(layers))


def _freeze_unfitted(model: Model, matrices: BMatrices) -> Model:
    frozen = tuple(index for index in range(len(model.network.layers)) if index not in matrices)
    return replace(model, learning=replace(model.learning, frozen_layers=frozen))


def _measure_responses(
    model: Model, frames: np.ndarray, labels: np.ndarray
) -> tuple[np.ndarray, list[np.ndarray], list[np.ndarray]]:
    """A batch's scores, its mean activity over the labelled steps, and that at the last of them.

    Each list has [crops, width] for the frames, and then for each layer's spikes.
    """
    runtime = Runtime(model, engine="numpy", learn="none")
    runtime.count_spikes()
    scores = np.zeros((*frames.shape[:2], len(runtime.names)), np.float32)

    def mean_activity(crop: int, start: int, stop: int) -> list[np.ndarray]:
        """Runs these steps, and returns the mean of the frames and of each layer's spikes."""
        before, x = [each.copy() for each in runtime.spike_counts[1:]], frames[start:stop, crop]
        if len(x):
            scores[start:stop, crop] = runtime.scores(x)
        fired = (now - then for now, then in zip(runtime.spike_counts[1:], before, strict=True))
        return [np.divide(total, max(len(x), 1), dtype=np.float32) for total in (x.sum(0), *fired)]

    means, finals = [], []
    for crop in range(frames.shape[1]):
        first, last = np.flatnonzero(is_labelled(labels[:, crop]))[[0, -1]]
        mean_activity(crop, 0, first)
        most, final = mean_activity(crop, first, last), mean_activity(crop, last, last + 1)
        share = np.float32(1 / (last + 1 - first))
        means.append([a + share * (b - a) for a, b in zip(most, final, strict=True)])
        finals.append(final)
        runtime.end_recording()
    by_layer = [[np.stack(each) for each in zip(*part, strict=True)] for part in (means, finals)]
    return scores, by_layer[0], by_layer[1]
