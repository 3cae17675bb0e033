"""A fitted B, against a least-squares fit in NumPy; and TESS through the training loop."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from pictures import CLASSES, picture_model, pictures_of
from torch.nn.functional import cross_entropy

from edgesnn.training.b_fitting import fit_b
from edgesnn.training.loop import Run
from edgesnn.training.network import SpikingNetwork
from edgesnn.training.public_sets import Samples
from edgesnn.training.recipe import Recipe
from edgesnn.training.reproduction import as_recordings
from edgesnn.training.workflow import prepared

LABELS = np.arange(60) % CLASSES


def test_b_is_the_sign_of_a_ridge_fit_to_the_labelled_steps():
    network = SpikingNetwork.from_description(picture_model("plain").network)
    layer = network.layers[0]
    layer.synapses.bias.data[0] = -100  # silences a channel
    frames = torch.tensor(pictures_of(LABELS)).flatten(1).expand(5, -1, -1)
    labels = torch.tensor(LABELS).repeat(5, 1)
    labels[:2], before = -1, layer.b_matrix.clone()
    fit_b(network, zip(frames.split(25, 1), labels.split(25, 1), strict=True))

    spikes = network(frames).spikes[0][2:].detach().numpy().astype(float)
    rates = spikes.reshape(3, 60, 2, 4, 2, 5, 8).mean((0, 3, 5)).reshape(60, -1)
    rates -= rates.mean(0)
    ridge = np.sqrt((rates**2).sum(0).mean()) * np.eye(32)
    targets = np.vstack([np.eye(CLASSES)[LABELS], np.zeros((32, CLASSES))])
    wanted = np.sign(np.linalg.lstsq(np.vstack([rates, ridge]), targets, rcond=None)[0].T)
    silent = ~rates.any(0)
    assert silent[::8].all() and not silent.all()
    np.testing.assert_array_equal(layer.b_matrix[:CLASSES, ~silent], wanted[:, ~silent])
    assert torch.equal(layer.b_matrix[:, silent], before[:, silent])
    assert torch.equal(layer.b_matrix[CLASSES:], before[CLASSES:])


@pytest.mark.parametrize("fitted", [False, True])
def test_tess_lowers_every_layers_own_loss(fitted):
    recipe = Recipe("image", layers="8c3s2,16", rule="tess", fit_b=fitted, steps=30, batch=12)
    dataset = prepared(as_recordings(Samples(pictures_of(LABELS), LABELS, ("a", "b", "c"))), recipe)
    run = Run(dataset, replace(recipe, learning_rate=0.02, device="cpu"))
    frames, labels = map(torch.from_numpy, dataset.batch(30, np.random.default_rng(0)))

    def local_losses():
        pairs = zip(run.network.layers, run.network(frames).spikes, strict=True)
        scores = [0.2 * layer.local_scores(spikes).mean(0)[:, :CLASSES] for layer, spikes in pairs]
        return np.array([cross_entropy(each, labels[0].long()).item() for each in scores])

    before = local_losses()
    losses = [run.advance() for _ in range(run.steps)]
    assert (local_losses() < 0.7 * before).all() and losses[-1] < 0.7 * losses[0]
