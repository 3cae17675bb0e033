"""Joins a trained network to its front end, and to how it will decide and learn."""

from __future__ import annotations

import numpy as np
import torch

from edgesnn.model import Model
from edgesnn.training.dataset import Dataset
from edgesnn.training.network import SpikingNetwork
from edgesnn.training.settings import assemble_from

_LEAST_CROPS, _MOST_CROPS, _MOST_SPIKES = 8, 512, 1 << 25


@torch.no_grad()
def assemble(network: SpikingNetwork, dataset: Dataset, seed: int = 0) -> Model:
    """A model that is ready for export, with settings that follow from the data's statistics.

    The network is left in evaluation mode, in which it computes what the model does.
    """
    rng, layers = np.random.default_rng(seed), network.eval().layers
    affordable = _MOST_SPIKES // (dataset.time_steps * sum(layer.neurons for layer in layers))
    frames, labels = dataset.batch(int(np.clip(affordable, _LEAST_CROPS, _MOST_CROPS)), rng)
    activity = network(torch.from_numpy(frames).to(network.readout.weight.device))
    used = labels >= 0 if labels.ndim == 2 else ~np.isnan(labels).all(-1)
    pooled = (layer.pooled(spikes) for layer, spikes in zip(layers, activity.spikes, strict=True))
    inputs = [frames[used], *(spikes.cpu().numpy()[used] for spikes in pooled)]
    described = network.describe([x.mean(0) for x in inputs])
    weights = () if network.step_weights is None else tuple(network.step_weights.tolist())
    scores = activity.scores.cpu().numpy()
    return assemble_from(described, dataset, inputs, scores, labels, rng, weights)
