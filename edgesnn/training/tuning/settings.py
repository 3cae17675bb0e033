"""Derives from the data's statistics how a trained network will decide and learn."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from edgesnn.model import Decoding, Layer, Learning, Model, Network, Rehearsal
from edgesnn.training.data.dataset import Dataset
from edgesnn.training.tuning.replay import BLOCK, fit_replay_buffer, rehearsal_for

# Learning rates for a whole replay, times the mean squared length of a part's centred input.
_FIRST_LAYER_RATE, _LATER_LAYER_RATE, _DIRECT_RATE = 0.18, 0.2, 0.1
_RULE_SHARES = {"rehearsal": 1.0, "online": 0.3, "paper": 0.03}  # of those rates


def with_input_means(network: Network, inputs: Sequence[np.ndarray]) -> Network:
    """TESS centres its traces on these. `inputs` is as for `assemble_from`."""
    means, layers = [x.mean(0) for x in inputs], []
    for layer, x, own in zip(network.layers, means, means[1:], strict=False):
        x = x if layer.recurrent is None else np.append(x, own)
        layers.append(replace(layer, input_mean=layer.geometry.mean_by_tap(x)))
    direct = network.direct and replace(network.direct, input_mean=means[0])
    return Network(tuple(layers), replace(network.readout, input_mean=means[-1]), direct)


def assemble_from(
    network: Network,
    dataset: Dataset,
    inputs: Sequence[np.ndarray],
    scores: np.ndarray,
    labels: np.ndarray,
    rng: np.random.Generator,
    step_weights: tuple[float, ...] = (),
) -> Model:
    """`scores` [time, crops, outputs] and `labels` are those of a batch from the dataset.

    `inputs` has, at its labelled steps, the frames and then each layer's pooled spikes.
    """
    decoding = _decoding(dataset, scores, labels, step_weights)
    rehearsal = rehearsal_for(network, dataset, decoding, rng)
    learning = _learning(dataset, network, inputs, rehearsal)
    parts = (dataset.signal, dataset.front_end, network, dataset.outputs, decoding, learning)
    model = Model(*parts, rehearsal)
    return model if dataset.spatial else fit_replay_buffer(model)


def _decoding(
    dataset: Dataset, scores: np.ndarray, labels: np.ndarray, step_weights: tuple[float, ...]
) -> Decoding:
    if dataset.is_image:
        steps = dataset.time_steps
        return Decoding(None, typical_frames=steps, longest_frames=steps, step_weights=step_weights)
    if not dataset.timing.continuous:
        typical = int(np.median(dataset.lengths))
        return Decoding(None, typical_frames=typical, longest_frames=dataset.longest_frames)
    decay, bound = dataset.loss.evidence(dataset.latency_frames, scores, labels)
    return Decoding(dataset.timing.span / dataset.signal.samples_per_unit, decay, bound)


def _learning(
    dataset: Dataset, network: Network, inputs: Sequence[np.ndarray], rehearsal: Rehearsal
) -> Learning:
    loss, learned_steps = dataset.loss, rehearsal.steps - rehearsal.warm_up
    powers = [max(float(x.var(0).sum()), 1.0) for x in inputs]  # mean squared lengths, centred
    layer_factor, readout_rate, readout_only_rate = loss.learning_rates(network.layers[-1])
    rates = []
    for index, layer in enumerate(network.layers):
        recurrent_power = 0 if layer.recurrent is None else powers[index + 1]
        power = _input_power(layer, inputs[index]) + recurrent_power
        rates.append(layer_factor * ((_LATER_LAYER_RATE if index else _FIRST_LAYER_RATE) / power))
    rates.append(readout_rate / powers[-1])
    if network.direct:
        rates.append(_DIRECT_RATE / powers[0])
    t_l, stream_block = loss.stream_settings(dataset, rehearsal)
    # A single raw sample says little, so its scores are averaged unless the loss is per step.
    unsmoothed = dataset.front_end.analysis or (loss.per_step and dataset.timing.continuous)
    return Learning(
        step_sizes={
            rule: tuple(share * rate / learned_steps for rate in rates)
            for rule, share in _RULE_SHARES.items()
        },
        readout_only_step=readout_only_rate / powers[-1] / learned_steps,
        block=BLOCK,
        t_l=t_l,
        gain=loss.local_gain(max(layer.b_width for layer in network.layers)),
        stream_block=None if any(each.convolution for each in network.layers) else stream_block,
        smoothing=1 if unsmoothed else rehearsal.steps,
    )


def _input_power(layer: Layer, inputs: np.ndarray) -> float:
    """The mean squared length of a neuron's centred input.

    A convolution's ΔW is summed over its sites, so their number counts too.
    """
    geometry = layer.geometry
    by_site = inputs.reshape(-1, layer.input_channels)
    power = max(geometry.taps * float(by_site.var(0, np.float64).sum()), 1.0)
    return power * geometry.sites
