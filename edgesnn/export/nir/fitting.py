"""How an imported network will learn.

It was not pretrained to agree with any B, and TESS with an arbitrary one would undo what it knows.
So B is fitted to the network's own responses, and a layer that no B agrees with stays frozen.
"""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from edgesnn.errors import EdgeSNNError
from edgesnn.export.nir.network import Converted
from edgesnn.export.quantize import rescaled
from edgesnn.frontend import is_labelled
from edgesnn.model import Layer, Model, Network
from edgesnn.model.geometry import Size, windows
from edgesnn.runtime import Runtime
from edgesnn.training.data.dataset import Dataset
from edgesnn.training.tuning.search import fit_confidence
from edgesnn.training.tuning.settings import assemble_from
from edgesnn.training.tuning.trials import Outcome

_CROPS_PER_CLASS, _MOST_CROPS, _MOST_PRODUCTS = 8, 512, 1e11
_ASSUMED_RATE, _ASSUMED_ROWS = 0.2, 16  # of spikes, where none have been seen
_LEAST_AGREEMENT = 0.75  # of the network's own lead over chance, for B to match
_OTHER_ORDER_LEAD = 0.3


def without_samples(converted: Converted, blank: Dataset) -> Model:
    """Only what is known to agree with the labels learns: the readout, and spiking outputs."""
    network, rng = _near_unit_thresholds(converted.network), np.random.default_rng(0)
    widths = [network.widths[0], *(layer.outputs for layer in network.layers)]
    inputs = [rng.random((_ASSUMED_ROWS, width)) < _ASSUMED_RATE for width in widths]
    matrices: list[np.ndarray | None] = [None] * len(network.layers)
    if converted.spiking_output and not blank.outputs.regression:
        matrices[-1] = _one_neuron_a_class(network)
    network = _with_b(network, matrices, blank.outputs.capacity)
    labels = blank.batch(1, rng)[1]
    scores = np.zeros((*labels.shape[:2], network.widths[-1]), np.float32)
    model = assemble_from(network, blank, inputs, scores, labels, rng)
    memory = model.rehearsal
    memory = replace(
        memory, anchors=memory.anchors[:, :0], anchor_targets=memory.anchor_targets[:, :0]
    )
    return replace(_freezing(model, matrices), rehearsal=memory)


def fitted_to_samples(converted: Converted, dataset: Dataset) -> tuple[Model, float | None]:
    """Also returns the network's accuracy on them, unless it is a regression."""
    model, rng = without_samples(converted, dataset), np.random.default_rng(0)
    network = model.network
    products = sum(layer.weights.size * layer.geometry.sites for layer in network.layers)
    affordable = min(int(_MOST_PRODUCTS / products / dataset.time_steps), _MOST_CROPS)
    frames, labels = dataset.batch(max(affordable, _CROPS_PER_CLASS * len(dataset.ends)), rng)
    seen = responses(model, frames, labels)
    network = _centred(network, seen.means)
    inputs = [seen.instants[0]]
    inputs += [
        _averaged(spikes, layer, layer.geometry.pool)
        for spikes, layer in zip(seen.instants[1:], network.layers, strict=True)
    ]
    matrices: list[np.ndarray | None] = [None] * len(network.layers)
    if dataset.outputs.regression:  # B o is too coarse an estimate of a target to be fitted
        model = assemble_from(network, dataset, inputs, seen.scores, labels, rng)
        return _freezing(model, matrices), None

    classes, used = labels.max(0), (labels >= 0)[..., None]
    totals = (seen.scores * used).sum(0) / used.sum(0)
    _require_order(totals.argmax(1), classes, dataset.outputs.names)
    right = totals.argmax(1) == classes
    chance = 1 / len(dataset.ends)
    least = chance + _LEAST_AGREEMENT * (right.mean() - chance)
    for index, layer in enumerate(network.layers):
        rates = _averaged(seen.means[index + 1], layer, layer.geometry.b_pool)
        b_matrix = _fitted_b(rates, classes, len(dataset.ends))
        if np.mean((rates @ b_matrix.T).argmax(1) == classes) >= least:
            matrices[index] = b_matrix
    if converted.spiking_output:
        matrices[-1] = _one_neuron_a_class(network)
    network = _with_b(network, matrices, dataset.outputs.capacity)
    model = _freezing(assemble_from(network, dataset, inputs, seen.scores, labels, rng), matrices)
    if not model.continuous:  # whose margins are those of mean scores
        second, best = np.sort(totals)[:, -2:].T
        line = fit_confidence([Outcome(1.0 * right, best - second)])
        model = replace(model, decoding=replace(model.decoding, frozen_confidence=line))
    return model, float(right.mean())


def _near_unit_thresholds(network: Network) -> Network:
    """TESS's surrogate is 1 wide. A power of two brings thresholds there, and keeps every spike."""
    layers = []
    for layer in network.layers:
        usual = np.median(np.abs(layer.threshold)) or 1
        factor = 2 ** -np.rint(np.log2(usual))
        layers.append(layer if layer.residual else rescaled(layer, factor))
    return replace(network, layers=tuple(layers))


def _averaged(spikes: np.ndarray, layer: Layer, size: Size) -> np.ndarray:
    """[crops, neurons] over windows of the layer's grid."""
    by_site = spikes.reshape(len(spikes), -1, layer.channels)
    return by_site[:, windows(layer.geometry.grid, size, size)].mean(2).reshape(len(spikes), -1)


def _centred(network: Network, means: list[np.ndarray]) -> Network:
    """With the input means that TESS takes off its traces."""
    x = frames = means[0].mean(0)
    layers = []
    for layer, spikes in zip(network.layers, means[1:], strict=True):
        own = [] if layer.recurrent is None else spikes.mean(0)
        mean = np.concatenate([layer.geometry.mean_by_tap(x), own], dtype=np.float32)
        layers.append(replace(layer, input_mean=mean))
        x = _averaged(spikes, layer, layer.geometry.pool).mean(0)
    direct = network.direct and replace(network.direct, input_mean=frames)
    return Network(tuple(layers), replace(network.readout, input_mean=x), direct)


def _fitted_b(rates: np.ndarray, classes: np.ndarray, count: int) -> np.ndarray:
    """[classes, width]: +1 for the neurons that prefer each class, and -1 for the others.

    B has no bias, so each row is cut where its two halves fire equally on average.
    """
    mean = rates.mean(0)
    rows = np.ones((count, len(mean)), np.int8)
    for index in np.unique(classes):
        preference = (rates[classes == index].mean(0) - mean) / (mean + 1e-6)
        order = preference.argsort()
        rows[index, order[mean[order].cumsum() - mean[order] / 2 < mean.sum() / 2]] = -1
    return rows


def _one_neuron_a_class(network: Network) -> np.ndarray | None:
    """The B of output neurons, unless they lie on a grid."""
    if network.layers[-1].convolution:
        return None
    return np.where(network.readout.weights.T > 0, 1, -1).astype(np.int8)


def _with_b(network: Network, matrices: list[np.ndarray | None], slots: int) -> Network:
    layers = []
    for layer, fitted in zip(network.layers, matrices, strict=True):
        b_matrix = np.full((slots, layer.b_width), -1, np.int8)
        if fitted is not None:
            b_matrix[: len(fitted)] = fitted
        layers.append(replace(layer, b_matrix=b_matrix))
    return replace(network, layers=tuple(layers))


def _freezing(model: Model, matrices: list[np.ndarray | None]) -> Model:
    frozen = tuple(index for index, fitted in enumerate(matrices) if fitted is None)
    return replace(model, learning=replace(model.learning, frozen_layers=frozen))


def _require_order(decided: np.ndarray, classes: np.ndarray, names: tuple[str, ...]) -> None:
    """A graph does not name its outputs, so the samples' classes may be in another order."""
    counts = np.zeros((len(names), len(names)))
    np.add.at(counts, (decided, classes), 1)
    order = counts.argmax(1)
    lead = (counts.max(1).sum() - counts.trace()) / len(classes)
    if len(set(order)) == len(names) and lead > _OTHER_ORDER_LEAD:
        raise EdgeSNNError(
            "The graph's outputs are not in the order of the samples' classes. They seem to be: "
            f"--names {','.join(names[index] for index in order)}"
        )


class Responses(NamedTuple):
    """The lists have the frames first, and then each layer's spikes."""

    scores: np.ndarray  # [time, crops, outputs]
    means: list[np.ndarray]  # [crops, width] over the labelled steps
    instants: list[np.ndarray]  # [crops, width] at the last of them


def responses(model: Model, frames: np.ndarray, labels: np.ndarray) -> Responses:
    """To a batch of crops: `frames` is [time, crops, width]."""
    runtime = Runtime(model, engine="numpy", learn="none")
    runtime.count_spikes()
    scores = np.zeros((*frames.shape[:2], len(runtime.names)), np.float32)

    def mean_activity(crop: int, start: int, stop: int) -> list[np.ndarray]:
        """Runs these steps."""
        before, x = [each.copy() for each in runtime.spike_counts[1:]], frames[start:stop, crop]
        if len(x):
            scores[start:stop, crop] = runtime.scores(x)
        fired = (now - then for now, then in zip(runtime.spike_counts[1:], before, strict=True))
        return [np.divide(total, max(len(x), 1), dtype=np.float32) for total in (x.sum(0), *fired)]

    means, instants = [], []
    for crop in range(frames.shape[1]):
        first, last = np.flatnonzero(is_labelled(labels[:, crop]))[[0, -1]]
        mean_activity(crop, 0, first)
        most, final = mean_activity(crop, first, last), mean_activity(crop, last, last + 1)
        share = np.float32(1 / (last + 1 - first))
        means.append([a + share * (b - a) for a, b in zip(most, final, strict=True)])
        instants.append(final)
        runtime.end_recording()
    return Responses(scores, _by_layer(means), _by_layer(instants))


def _by_layer(by_crop: list[list[np.ndarray]]) -> list[np.ndarray]:
    return [np.stack(each) for each in zip(*by_crop, strict=True)]
