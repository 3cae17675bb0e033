from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from builders import random_model
from hypothesis import given
from hypothesis import strategies as st
from pictures import STACKS, STEPS, picture_model

from edgesnn.budget.energy import Firing, Operations, fan_out, inference_costs, total
from edgesnn.model import Convolution, Layer, Readout


def steady(model, frames, *rates):
    neurons = [np.full(x.neurons, r) for x, r in zip(model.network.layers, rates, strict=True)]
    return Firing(np.full(model.front_end.width, frames), neurons, neurons)


def synapses_of(layer):
    """The input behind each synapse, found by sliding the kernel by hand."""
    shape, depth = layer.geometry, layer.input_channels
    height, width = shape.input_grid
    for site, tap in product(np.ndindex(shape.grid), np.ndindex(shape.kernel)):
        row, column = (site[i] * shape.stride[i] + tap[i] - shape.padding[i] for i in (0, 1))
        if 0 <= row < height and 0 <= column < width:
            for channel in range(depth):
                yield from [(row * width + column) * depth + channel] * layer.channels


def in_windows(layer, spikes):
    """[neurons] to [outputs]: the spikes in each window of the pool."""
    shape = layer.geometry
    (rows, columns), (high, wide) = shape.output_grid, shape.pool
    planes = spikes.reshape(*shape.grid, -1)[: rows * high, : columns * wide]
    return planes.reshape(rows, high, columns, wide, -1).sum((1, 3)).ravel()


def test_a_recurrent_network_by_hand():
    model = random_model(recurrent=True)  # 3 -> 16 -> 16 -> 3
    costs = inference_costs(model, steady(model, 1, 0.5, 0.25))
    assert [cost.spiking for cost in costs.values()] == [(48, 8 * 16), (0, 12 * 16), (0, 4 * 3)]
    assert [cost.plain for cost in costs.values()] == [(48 + 256, 0), (512, 0), (48, 0)]
    whole = total(costs.values())
    assert whole.spiking.picojoules == pytest.approx(4.6 * 48 + 0.9 * 332)
    assert whole.plain.picojoules == pytest.approx(4.6 * 864) and whole.neuron_updates == 32


def test_a_regression_pays_for_its_direct_path_on_both_sides():
    model = random_model(regression=True)
    inputs, *_, targets = model.network.widths
    line = Readout(*(np.zeros(shape, np.float32) for shape in ((inputs, targets), targets, inputs)))
    steps = {rule: (*sizes, 0.0) for rule, sizes in model.learning.step_sizes.items()}
    learning = replace(model.learning, step_sizes=steps)
    model = replace(model, network=replace(model.network, direct=line), learning=learning)
    direct = inference_costs(model, steady(model, 1, 0, 0))["direct"]
    assert direct.spiking == direct.plain == (inputs * targets, 0)


@pytest.mark.parametrize("encoder", ["direct", "binary"])
def test_a_picture_costs_every_step_with_spikes_and_one_pass_without(encoder):
    model = picture_model(encoder=encoder)  # 3x3, padded, from 8x10x2 to 8 channels
    first = inference_costs(model, steady(model, 0.25, 0, 0))["layers.0"]
    synapses = (3 * 8 - 2) * (3 * 10 - 2) * 2 * 8
    assert first.plain == (synapses, 0) and first.neuron_updates == STEPS * 8 * 10 * 8
    expected = {"direct": (STEPS * synapses, 0), "binary": (0, STEPS * synapses / 4)}
    assert first.spiking == expected[encoder]


@given(
    *[
        st.tuples(st.integers(low, high), st.integers(low, high))
        for low, high in ((3, 6), (1, 3), (1, 4), (0, 2))
    ]
)
def test_fan_out_is_what_a_sliding_kernel_touches(grid, kernel, stride, padding):
    shape, zeros = Convolution(grid, kernel, stride, padding), np.zeros(3, np.float32)
    weights, b_matrix = (
        np.zeros((2 * shape.taps, 3), np.float32),
        np.ones((2, 3 * shape.sites), np.int8),
    )
    layer = Layer(weights, zeros, zeros, zeros, b_matrix, weights[:, 0], convolution=shape)
    assert (fan_out(layer) == np.bincount(list(synapses_of(layer)), minlength=layer.inputs)).all()


@pytest.mark.parametrize("stack", STACKS)
def test_each_spike_is_followed_to_each_synapse(stack):
    model, rng = picture_model(stack, encoder="rate"), np.random.default_rng(0)
    layers = model.network.layers
    sent = [rng.random(layers[0].inputs) < 0.3]
    fired = [rng.random(layer.neurons) < 0.3 for layer in layers]
    expected = []
    for index, (layer, spikes) in enumerate(zip(layers, fired, strict=True)):
        additions = sum(int(sent[index][at]) for at in synapses_of(layer))
        if layer.residual:
            first = layers[index - 1].geometry
            planes = sent[index - 1].reshape(*first.input_grid, -1)
            additions += planes[:: first.stride[0], :: first.stride[1]].sum()
        pooled = in_windows(layer, spikes)
        if layer.geometry.pooling == "max":
            additions, pooled = additions + pooled.sum(), pooled > 0
        sent.append(pooled)
        expected.append(Operations(0, STEPS * additions))
    expected.append(Operations(0, STEPS * sent[-1].sum() * len(model.outputs.names)))
    firing = Firing(1.0 * sent[0], [1.0 * x for x in fired], [1.0 * (x > 0) for x in sent[1:]])
    assert [cost.spiking for cost in inference_costs(model, firing).values()] == expected


def test_without_spikes_pools_and_shortcuts_add_every_value():
    model = picture_model("residual")
    costs = inference_costs(model, steady(model, *[0] * 8))
    assert [cost.plain.additions for cost in costs.values()] == [
        0,
        0,
        4 * 5 * 4,
        0,
        2 * 4 * 5 * 8,
        0,
        8,
        0,
    ]
    synapses = [len(list(synapses_of(layer))) for layer in model.network.layers]
    assert [cost.plain.multiply_accumulates for cost in costs.values()] == [*synapses, 12 * 3]
