"""A learned B, against autograd; and TESS through the training loop."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from pictures import CLASSES, pictures_of
from torch.nn.functional import cross_entropy

from edgesnn.training.loop.run import Run
from edgesnn.training.public_sets import Samples
from edgesnn.training.recipes.recipe import RULES, Recipe
from edgesnn.training.recipes.reproduction import as_recordings
from edgesnn.training.rules.bptt import Objective
from edgesnn.training.rules.tess import Tess
from edgesnn.training.workflow import assemble, prepare_for_recipe

LABELS = np.arange(60) % CLASSES


def started(**options):
    recipe = Recipe("image", layers="8c3s2,16", steps=30, batch=12, device="cpu", **options)
    dataset = prepare_for_recipe(
        as_recordings(Samples(pictures_of(LABELS), LABELS, ("a", "b", "c"))), recipe
    )
    return Run(dataset, replace(recipe, learning_rate=0.02)), dataset


def test_tess_gives_b_the_gradient_of_the_local_loss():
    run, dataset = started(rule="tess", learn_b=True)
    frames, labels = map(torch.from_numpy, dataset.batch(6, np.random.default_rng(0)))
    Tess(run.network, Objective(dataset.loss, 0.3))(frames, labels)[0].backward()
    for layer, spikes in zip(run.network.layers, run.network(frames).spikes, strict=True):
        b = layer.b_matrix.detach().requires_grad_()
        scores = 0.3 * layer.pool_for_b(spikes.detach()) @ b[:CLASSES].T
        cross_entropy(scores.flatten(0, 1), labels.ravel().long()).backward()
        assert b.grad.abs().max() > 1e-4
        torch.testing.assert_close(layer.parametrizations.b_matrix.original.grad, b.grad)


@pytest.mark.parametrize("rule", RULES)
def test_the_model_gets_the_learned_signs_and_keeps_its_spare_rows(rule):
    (run, dataset), (fixed, _) = started(rule=rule, learn_b=True), started(rule=rule)
    for _ in range(run.steps):
        run.advance()
    model = assemble(run.finish(), dataset)
    for layer, waves in zip(model.network.layers, fixed.network.layers, strict=True):
        changed = layer.b_matrix != waves.b_matrix.numpy()
        assert (np.abs(layer.b_matrix) == 1).all()
        assert changed[:CLASSES].any() and not changed[CLASSES:].any()


@pytest.mark.parametrize("learn_b", [False, True])
def test_tess_lowers_every_layers_own_loss(learn_b):
    run, dataset = started(rule="tess", learn_b=learn_b)
    frames, labels = map(torch.from_numpy, dataset.batch(30, np.random.default_rng(0)))

    def local_losses():
        pairs = zip(run.network.layers, run.network(frames).spikes, strict=True)
        scores = [0.2 * layer.local_scores(spikes).mean(0)[:, :CLASSES] for layer, spikes in pairs]
        return np.array([cross_entropy(each, labels[0].long()).item() for each in scores])

    before = local_losses()
    losses = [run.advance() for _ in range(run.steps)]
    assert (local_losses() < 0.7 * before).all() and losses[-1] < 0.7 * losses[0]
