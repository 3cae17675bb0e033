"""The layers, against plain autograd, PyTorch's own operators and the runtime."""

import math
from dataclasses import replace

import numpy as np
import pytest
import torch
from builders import NEURONS, random_model
from hypothesis import example, given
from hypothesis import strategies as st
from pictures import STACKS, picture_model
from torch.nn import functional

from edgesnn import Runtime
from edgesnn.model import Convolution
from edgesnn.model.flat import flatten
from edgesnn.training import LIF, LIFState, Spike, SpikingNetwork
from edgesnn.training.tuning.settings import with_input_means

# Functions that rise by 1, with a slope of 1 at zero. A surrogate is 0.3 times such a slope.
STEPS = {
    "triangle": lambda x: x.clamp(-1, 1) * (1 - x.clamp(-1, 1).abs() / 2),
    "sigmoid": lambda x: torch.sigmoid(4 * x),
    "fast-sigmoid": lambda x: x / (1 + 2 * x.abs()),
    "arctangent": lambda x: torch.atan(math.pi * x) / math.pi,
}


def plain_lif(layer, x, state):
    (membrane, current, spike), spikes, kind = state, [], layer.spike
    for row in x:
        drive = layer.synapses(row) + (layer.recurrent(spike) if layer.recurrent else 0)
        if layer.current_leak is not None:
            drive = current = layer.current_leak * current + drive
        potential = layer.leak * membrane + drive
        excess = potential - layer.threshold
        if kind.compression:
            spike = resetting = torch.sigmoid(kind.compression * excess)
        else:
            smooth, resetting = 0.3 * STEPS[kind.surrogate](excess), excess > 0
            spike = resetting + (smooth - smooth.detach())
        drop = layer.threshold if layer.drop is None else layer.drop
        membrane = potential - resetting * (potential if layer.reset == "zero" else drop)
        spikes.append(spike)
    return torch.stack(spikes), LIFState(membrane, current, spike)


def assert_gradients_equal_autograd_s(described, spike, steps, dtype):
    """float32 takes Numba's loops, and float64 the operations that a GPU would."""
    layer, rng = LIF.from_description(described).to(dtype), np.random.default_rng(0)
    layer.spike = spike
    x, *state = (
        torch.tensor(rng.normal(size=s), dtype=dtype, requires_grad=True)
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
    torch.testing.assert_close(*results, rtol=1e-4, atol=1e-4 if dtype == torch.float32 else 1e-6)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("compression", [None, 3])
@pytest.mark.parametrize("steps", [1, 12])
@pytest.mark.parametrize("neuron", NEURONS)
def test_gradients_equal_autograd_s(neuron, steps, compression, dtype):
    described = random_model(**NEURONS[neuron]).network.layers[0]
    assert_gradients_equal_autograd_s(described, Spike(compression=compression), steps, dtype)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("surrogate", STEPS)
def test_each_surrogate_is_the_slope_of_its_smooth_step(surrogate, dtype):
    described = random_model().network.layers[0]
    described = replace(described, drop=2 * described.threshold)
    assert_gradients_equal_autograd_s(described, Spike(surrogate), 6, dtype)


def test_soft_spikes_turn_hard_in_evaluation():
    layer, x = LIF.from_description(random_model().network.layers[0]), noise(5, 2, 3)
    hard = layer(x)[0]
    layer.spike = Spike(compression=2)
    assert not torch.equal(layer(x)[0], hard)
    assert torch.equal(layer.eval()(x)[0], hard)


def test_a_leak_of_one_integrates_and_fires():
    layer = LIF(1, 2, 1, leak=1.0, threshold=1.0)
    layer.synapses.load_state_dict(
        {"weight": torch.tensor([[0.3], [0.55]]), "bias": torch.zeros(2)}
    )
    spikes = layer(torch.ones(7, 1, 1))[0][:, 0].T
    assert spikes.tolist() == [[0, 0, 0, 1, 0, 0, 1], [0, 1, 0, 1, 0, 1, 0]]


def noise(*shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(0))


def pairs(low, high):
    return st.tuples(st.integers(low, high), st.integers(low, high))


@given(pairs(3, 7), pairs(1, 3), pairs(1, 3), pairs(0, 2), st.integers(1, 3))
@example((3, 3), (2, 2), (1, 2), (1, 0), 1)  # one input channel, and one column of neurons
def test_a_convolution_is_conv2d_in_row_column_channel_order(grid, kernel, stride, padding, inputs):
    layer = LIF(inputs, 4, 2, convolution=Convolution(grid, kernel, stride, padding))
    pictures, described = noise(6, inputs, *grid), layer.describe()
    kernels = torch.tensor(described.weights).view(*kernel, inputs, 4).permute(3, 2, 0, 1)
    expected = functional.conv2d(pictures, kernels, torch.tensor(described.bias), stride, padding)
    drives = layer.synapses(pictures.movedim(1, -1).reshape(2, 3, -1))
    torch.testing.assert_close(drives, expected.movedim(1, -1).reshape(2, 3, -1))


@pytest.mark.parametrize("convolution", [None, Convolution((5, 4), (3, 3), padding=(1, 1))])
@pytest.mark.parametrize("norm", ["batch", "weight"])
def test_a_folded_norm_gives_the_same_drives(norm, convolution):
    layer = LIF(3, 8, 2, convolution=convolution, norm=norm)
    x = 2 + 3 * noise(4, 6, layer.inputs)
    for parameter in layer.synapses.parameters():
        parameter.data += 0.3 * noise(*parameter.shape)
    layer(x)  # moves the running statistics
    folded = LIF.from_description(layer.describe())
    assert not torch.allclose(folded.synapses.weight, layer.synapses.weight)
    torch.testing.assert_close(folded.synapses(x), layer.eval().synapses(x))


def test_standardised_weights_ignore_a_channel_s_offset_and_scale():
    synapses, x = LIF(9, 4, 2, norm="weight").synapses, noise(5, 9)
    before = synapses(x)
    synapses.weight.data = synapses.weight.data * torch.arange(1, 5)[:, None] + noise(4, 1)
    torch.testing.assert_close(synapses(x), before)


def test_b_differs_from_window_to_window_and_its_rows_stay_orthogonal():
    b = LIF(1, 16, 5, convolution=Convolution((4, 4), (1, 1), b_pool=(2, 2))).b_matrix
    assert len(b.view(5, 4, 16).transpose(0, 1).unique(dim=0)) == 4
    assert torch.equal(b @ b.T, 64 * torch.eye(5))


@pytest.mark.parametrize("stack", STACKS)
def test_every_kind_of_layer_scores_as_in_the_runtime_and_is_described_again(stack):
    model = picture_model(stack)
    network, frames = SpikingNetwork.from_description(model.network), noise(4, 1, 160).abs()
    expected = Runtime(model, engine="numpy").scores(frames[:, 0].numpy())
    np.testing.assert_allclose(network(frames).scores[:, 0].detach(), expected, atol=1e-5)
    parts = model.network.parts.values()  # channels are last, so their means repeat
    inputs = [np.resize(part.input_mean, (1, part.inputs)) for part in parts]
    again = flatten(replace(model, network=with_input_means(network.describe(), inputs)))
    assert again[0] == flatten(model)[0]
    for name, tensor in flatten(model)[1].items():
        np.testing.assert_allclose(again[1][name], tensor, rtol=1e-5)


@pytest.mark.parametrize("neuron", NEURONS)
def test_state_carries_a_sequence_across_calls(neuron):
    network = SpikingNetwork.from_description(random_model(**NEURONS[neuron]).network)
    x = torch.randn(20, 2, 3, generator=torch.Generator().manual_seed(0))
    first = network(x[:7])
    scores = torch.cat([first.scores, network(x[7:], first.state).scores])
    torch.testing.assert_close(scores, network(x).scores)
