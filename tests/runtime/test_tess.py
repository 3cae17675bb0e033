"""The learning rule, against a transcription of its equations and against autograd."""

from dataclasses import replace

import numpy as np
import pytest
import torch
import transcription
from builders import NEURONS, labelled_stream, random_model, regression_stream, weights_of

from edgesnn import Runtime


def assert_same_change(model, runtime, wanted):
    before = weights_of(Runtime(model, engine="numpy"))
    assert np.abs(wanted - before).max() > 0.01
    np.testing.assert_allclose(weights_of(runtime) - before, wanted - before, rtol=1e-3, atol=3e-6)


def one_hot(labels):
    return [None if label < 0 else np.eye(3)[label] for label in labels]


@pytest.mark.parametrize("alpha_post", [1, 0, -1])
@pytest.mark.parametrize("neuron", NEURONS)
def test_the_paper_rule_equals_its_equations(engine, neuron, alpha_post):
    model = random_model(**NEURONS[neuron], alpha_post=alpha_post, alpha_pre=0.8, smoothing=5)
    x, y = labelled_stream(length=16)
    runtime = Runtime(model, engine=engine, rule="paper")
    runtime.process(x, y)
    assert_same_change(model, runtime, transcription.tess(model, x, one_hot(y)))


@pytest.mark.parametrize("block", [1, 3, 48])
def test_weights_change_once_a_block(engine, block):
    model = random_model(block=block)
    x, y = labelled_stream(length=17)
    runtime = Runtime(model, engine=engine, rule="paper")
    runtime.process(x, y)
    assert_same_change(model, runtime, transcription.tess(model, x, one_hot(y)))


@pytest.mark.parametrize("t_l", [0, 1, 5])
def test_t_l_counts_from_the_start_of_each_labelled_interval(engine, t_l):
    x, y = labelled_stream((0, 1, 0, 2), length=14)
    y[:3] = y[25:31] = -1
    taught = y.copy()
    for start in (3, 14, 31, 42):
        taught[start : start + t_l] = -1
    runtime = Runtime(random_model(), engine=engine, rule="paper", t_l=t_l, alpha_post=-1)
    runtime.process(x, y)
    model = random_model(alpha_post=-1)
    assert_same_change(model, runtime, transcription.tess(model, x, one_hot(taught)))


@pytest.mark.parametrize("alpha_post", [1, 0, -1])
@pytest.mark.parametrize("rule", ["paper", "online"])
def test_a_regression_uses_the_identity(engine, rule, alpha_post):
    model = random_model(regression=True, recurrent=True, alpha_post=alpha_post)
    x, y = regression_stream(48)
    y[5:9], y[20:30, 1] = np.nan, np.nan
    runtime = Runtime(model, engine=engine, rule=rule)
    runtime.process(x, y)
    wanted = transcription.tess(model, x, (y - 10) / 2, centred=rule == "online")
    assert_same_change(model, runtime, wanted)


@pytest.mark.parametrize("smoothing", [1, 6])
@pytest.mark.parametrize("neuron", ["subtract", "all"])
def test_the_centred_rule_is_tess_on_inputs_less_their_mean(engine, neuron, smoothing):
    model = random_model(**NEURONS[neuron], smoothing=smoothing)
    x, y = labelled_stream(length=16)
    runtime = Runtime(model, engine=engine, rule="online")
    runtime.process(x, y)
    assert_same_change(model, runtime, transcription.tess(model, x, one_hot(y), centred=True))


def autograd_step(layer, inputs, labels, eta):
    """One layer's parameters after a step down its summed local loss, and its spikes."""
    names = ["weights", "bias"] + ["recurrent"] * (layer.recurrent is not None)
    own = {name: torch.tensor(getattr(layer, name)).double().requires_grad_() for name in names}
    leak, threshold, b = (
        torch.tensor(array).double() for array in (layer.leak, layer.threshold, layer.b_matrix[:3])
    )
    u = o = torch.zeros(layer.neurons).double()
    loss, spikes = 0, []
    for x, label in zip(inputs, labels, strict=True):
        u, o = u.detach(), o.detach()
        drive = x @ own["weights"] + own["bias"] + (o @ own["recurrent"] if len(own) > 2 else 0)
        u = leak * (u - threshold * o if layer.reset == "subtract" else u * (1 - o)) + drive
        psi = 0.3 * (1 - (u.detach() - threshold).abs()).clamp(min=0)
        o = (u > threshold) + psi * (u - u.detach())
        loss = loss - torch.log_softmax(b @ o, 0)[label]
        spikes.append(o.detach())
    loss.backward()
    return {name: (p - eta * p.grad).detach().numpy() for name, p in own.items()}, spikes


@pytest.mark.parametrize("neuron", ["subtract", "zero", "recurrent"])
def test_without_traces_it_is_the_gradient_of_the_local_loss(engine, neuron):
    x, y = labelled_stream(length=8)
    model = random_model(**NEURONS[neuron], lambda_pre=0.0, alpha_post=0, block=len(x))
    runtime = Runtime(model, engine=engine, rule="paper")
    runtime.process(x, y)
    inputs, learned = torch.tensor(x).double(), runtime.adapted_model().network.layers
    etas = model.learning.step_sizes["paper"]
    for layer, after, eta in zip(model.network.layers, learned, etas, strict=False):
        wanted, inputs = autograd_step(layer, inputs, y, eta)
        for name, value in wanted.items():
            assert np.abs(value - getattr(layer, name)).max() > 1e-3
            np.testing.assert_allclose(getattr(after, name), value, atol=1e-6)


@pytest.mark.parametrize("rule", ["paper", "online", "rehearsal"])
def test_a_layer_learns_nothing_from_those_after_it(engine, rule):
    model, other = random_model(), random_model(seed=1).network
    network = replace(other, layers=(model.network.layers[0], other.layers[1]))
    learned = []
    for each in (model, replace(model, network=network)):
        runtime = Runtime(each, engine=engine, rule=rule)
        runtime.process(*labelled_stream(length=20))
        learned.append(runtime.adapted_model().network.layers[0].weights)
    assert not np.array_equal(learned[0], model.network.layers[0].weights)
    np.testing.assert_array_equal(*learned)
