"""The hand-written backward pass, against autograd on the same equations."""

import numpy as np
import pytest
import torch
from builders import NEURONS, random_model

from edgesnn.training import LIF, LIFState, SpikingNetwork


def plain_lif(layer, x, state):
    (membrane, current, spike), spikes = state, []
    for row in x:
        drive = layer.synapses(row) + (layer.recurrent(spike) if layer.recurrent else 0)
        if layer.current_leak is not None:
            drive = current = layer.current_leak * current + drive
        potential = layer.leak * membrane + drive
        excess = potential - layer.threshold
        psi = 0.3 * (1 - excess.detach().abs()).clamp(min=0)
        spike = (excess > 0) + psi * (excess - excess.detach())
        drop = potential if layer.reset == "zero" else layer.threshold
        membrane = potential - spike.detach() * drop
        spikes.append(spike)
    return torch.stack(spikes), LIFState(membrane, current, spike)


@pytest.mark.parametrize("steps", [1, 12])
@pytest.mark.parametrize("neuron", NEURONS)
def test_gradients_equal_autograd_s(neuron, steps):
    layer = LIF.from_description(random_model(**NEURONS[neuron]).network.layers[0]).double()
    rng = np.random.default_rng(0)
    x, *state = (
        torch.tensor(rng.normal(size=s), requires_grad=True)
        for s in [(steps, 4, 3), *[(4, 16)] * 3]
    )
    leaves, results = [x, *state, *layer.parameters()], []
    for spikes, after in (layer(x, LIFState(*state)), plain_lif(layer, x, state)):
        rng = np.random.default_rng(1)
        loss = sum(
            (part * torch.tensor(rng.normal(size=part.shape))).sum() for part in (spikes, *after)
        )
        results.append([spikes, *after, *torch.autograd.grad(loss, leaves, materialize_grads=True)])
    assert all(gradient.any() for gradient in results[1][4 + 4 :])
    torch.testing.assert_close(*results)


@pytest.mark.parametrize("neuron", NEURONS)
def test_state_carries_a_sequence_across_calls(neuron):
    network = SpikingNetwork.from_description(random_model(**NEURONS[neuron]).network)
    x = torch.randn(20, 2, 3, generator=torch.Generator().manual_seed(0))
    first = network(x[:7])
    scores = torch.cat([first.scores, network(x[7:], first.state).scores])
    torch.testing.assert_close(scores, network(x).scores)
