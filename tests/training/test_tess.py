"""TESS in PyTorch, against the transcribed equations, autograd and the runtime."""

import gc

import numpy as np
import pytest
import torch
import transcription
from builders import labelled_stream, random_model, regression_stream
from hypothesis import given, settings
from hypothesis import strategies as st
from pictures import CLASSES, STACKS, STEPS, picture_model, pictures_of
from torch.nn import functional

from edgesnn import EdgeSNNError
from edgesnn.frontend import encode
from edgesnn.model import Outputs
from edgesnn.runtime import Runtime
from edgesnn.runtime.learning.rules import RULES
from edgesnn.training.layers.lif import LIF
from edgesnn.training.layers.network import SpikingNetwork
from edgesnn.training.losses import CrossEntropy, SquaredError
from edgesnn.training.rules.bptt import Objective
from edgesnn.training.rules.tess import OuterProducts, Tess

NEURONS = [{}, {"reset": "zero"}, {"recurrent": True, "current": True}]


def loss_of(count, regression=False):
    outputs = Outputs(tuple(map(str, range(count))))
    return SquaredError(outputs) if regression else CrossEntropy(outputs)


def with_gradients(network, frames, labels, *constants, gain=1.0, continuous=False):
    """A copy of the network in PyTorch with the rule's gradients, and the loss."""
    module = SpikingNetwork.from_description(network)
    kind = loss_of(network.widths[-1], regression=np.ndim(labels) == 3)
    rule = Tess(module, Objective(kind, gain, continuous), *constants)
    loss, _ = rule(torch.as_tensor(frames), torch.as_tensor(labels))
    loss.backward()
    return module, loss.item()


def change_of(layer):
    """[channels, inputs of a neuron + 1], with the bias last."""
    recurrent = [layer.recurrent.weight.grad] if layer.recurrent else []
    return torch.cat([layer.synapses.weight.grad, *recurrent, layer.synapses.bias.grad[:, None]], 1)


def assert_close(found, wanted):
    assert np.abs(wanted).max() > 1e-5
    np.testing.assert_allclose(found, wanted, atol=1e-3 * float(np.abs(wanted).max()))


def transcribed(model, x, targets, gain):
    """Each layer's ΔW for one example."""
    layers = [transcription.Neurons(layer) for layer in model.network.layers]
    softmax, outputs = model.outputs.task != "regress", len(model.outputs.names)
    for row, y in zip(x, targets, strict=True):
        for neurons in layers:
            row, b = neurons.step(row), neurons.layer.b_matrix[:outputs].astype(float)
            neurons.learn(
                model.learning, b, neurons.synapses.error(gain * b @ row, y, softmax, 1, 1)
            )
    return [gain * neurons.synapses.dW / len(x) for neurons in layers]


@pytest.mark.parametrize(("alpha_post", "t_l"), [(1, 0), (0, 0), (-1, 0), (1, 3)])
@pytest.mark.parametrize("neuron", NEURONS, ids=str)
def test_a_batch_gives_the_mean_of_the_equations(neuron, alpha_post, t_l):
    model, examples, wanted = random_model(**neuron, alpha_post=alpha_post), [], []
    for label, start in ((0, 0), (2, 4)):
        x, y = labelled_stream([label], 12, seed=label)
        y[:start] = -1
        examples.append((x, y))
        targets = [np.eye(3)[label] if t >= start + t_l else None for t in range(12)]
        wanted.append(transcribed(model, x, targets, 0.5))
    frames, labels = (np.stack(each, 1) for each in zip(*examples, strict=True))
    module, _ = with_gradients(model.network, frames, labels, alpha_post, t_l, gain=0.5)
    for layer, *changes in zip(module.layers, *wanted, strict=True):
        assert_close(change_of(layer), np.mean(changes, 0))


def test_a_regression_uses_the_identity_and_skips_gaps():
    model, (x, y) = random_model(regression=True), regression_stream(20)
    y = (y - 10) / 2
    y[5:9], y[12:15, 1] = np.nan, np.nan
    module, _ = with_gradients(model.network, x[:, None], y[:, None], gain=0.25, continuous=True)
    for layer, wanted in zip(module.layers, transcribed(model, x, y, 0.25), strict=True):
        assert_close(change_of(layer), wanted)


@pytest.mark.parametrize("alpha_post", [1, -1])
@pytest.mark.parametrize("encoder", ["direct", "rate"])
@pytest.mark.parametrize("stack", STACKS)
def test_convolutions_change_as_in_the_runtime(stack, encoder, alpha_post):
    ones = dict.fromkeys(RULES, (1.0,) * (len(STACKS[stack]) + 1))
    model = picture_model(
        stack, encoder=encoder, block=STEPS, alpha_post=alpha_post, step_sizes=ones
    )
    picture = pictures_of([1])
    runtime = Runtime(model, engine="numpy", rule="paper")
    runtime.process(picture, 1)
    frames = torch.tensor(encode(model.front_end.encoder, picture.reshape(1, -1)))[:, None]
    if encoder == "direct":  # as the loop shows it, which takes the short way through layer 1
        frames = frames[:1].expand(STEPS, -1, -1)
    module, _ = with_gradients(model.network, frames, np.ones((STEPS, 1), int), alpha_post)
    layers = module.layers, model.network.layers, runtime.adapted_model().network.layers
    for layer, before, after in zip(*layers, strict=True):
        moved = np.vstack([before.weights - after.weights, before.bias - after.bias]).T
        assert_close(STEPS * np.prod(layer.geometry.b_pool) * change_of(layer), moved)


@pytest.mark.parametrize("norm", ["none", "weight"])
def test_a_trace_that_leaks_like_the_neuron_gives_the_local_losss_gradient(norm):
    """With λ_pre = γ, q is the derivative of u by the weights, so without α_post TESS is exact."""
    torch.manual_seed(0)
    shape = picture_model("plain").network.layers[0].convolution
    first = LIF(2, 8, CLASSES, convolution=shape, norm=norm, leak=0.5, threshold=0.6)
    network = SpikingNetwork([first, LIF(first.outputs, 16, CLASSES, norm=norm, leak=0.5)], CLASSES)
    x, labels = torch.randn(5, 3, first.inputs), torch.arange(3).expand(5, -1)
    Tess(network, Objective(loss_of(CLASSES), 0.3), 0)(x, labels)[0].backward()
    for layer in network.layers:
        spikes, _ = layer(x)
        loss = functional.cross_entropy(
            0.3 * layer.local_scores(spikes).flatten(0, 1), labels.ravel()
        )
        parameters = list(layer.synapses.parameters())
        for each, wanted in zip(parameters, torch.autograd.grad(loss, parameters), strict=True):
            assert_close(each.grad, wanted.numpy())
        x = layer.pooled(spikes).detach()


@pytest.mark.parametrize("task", ["classes", "regression", "continuous regression"])
def test_the_readout_has_bptts_loss_and_gradient(task):
    torch.manual_seed(0)
    network = SpikingNetwork.dense(4, [16], 3, direct=task != "classes")
    x, labels = torch.randn(9, 5, 4), torch.randint(3, (5,)).repeat(9, 1)
    labels = labels if task == "classes" else 2 * torch.randn(9, 5, 3)
    labels[:3, 1] = labels[7:, 2] = -1 if task == "classes" else torch.nan
    kind = loss_of(3, regression=task != "classes")
    objective = Objective(kind, 1.0, continuous=task.startswith("continuous"))
    loss, state = Tess(network, objective)(x, labels)
    loss.backward()
    activity = network(x)
    wanted = kind.batch_loss(activity.scores, labels, objective.continuous)
    assert loss.item() == pytest.approx(wanted.item(), rel=1e-5)
    torch.testing.assert_close(state[0].membrane, activity.state[0].membrane)
    parameters = [each for name, each in network.named_parameters() if "stack" not in name]
    for each, gradient in zip(parameters, torch.autograd.grad(wanted, parameters), strict=True):
        assert_close(each.grad, gradient.numpy())


@settings(derandomize=True, max_examples=30, deadline=None)
@given(st.lists(st.booleans(), min_size=1, max_size=6), st.floats(0, 0.9), st.booleans())
def test_one_product_a_step_equals_two(has_second_term, decay, constant_x):
    torch.manual_seed(len(has_second_term))
    weights, bias = torch.zeros(3, 2, requires_grad=True), torch.zeros(3, requires_grad=True)
    products, x, q, wanted = OuterProducts(weights, bias, None, decay, constant_x), None, 0, 0
    for second in has_second_term:
        x = x if constant_x and x is not None else torch.randn(4, 2)
        a, b = torch.randn(2, 4, 3)
        products.add(x, a, b if second else None)
        seen = functional.pad(x, (0, 1), value=1)
        q = decay * q + seen
        wanted = wanted + a.T @ q + second * b.T @ seen
    products.finish().backward()
    assert_close(torch.column_stack([weights.grad, bias.grad]), wanted.numpy())


def test_no_more_tensors_are_alive_at_a_late_step_than_at_an_early_one():
    model = picture_model("residual")
    network, alive = SpikingNetwork.from_description(model.network), []
    frames = torch.rand(40, 2, model.front_end.width)

    def count(module, inputs, drive):
        assert not drive.requires_grad  # autograd would keep tensors that are not counted here
        objects = gc.get_objects() if len(alive) in (3, 39) else []
        alive.append(sum(each.nbytes for each in objects if type(each) is torch.Tensor))

    network.layers[-1].synapses.register_forward_hook(count)
    gc.collect()
    Tess(network, Objective(loss_of(CLASSES), 1.0))(frames, torch.ones(40, 2, dtype=int))
    assert 0 < alive[39] <= alive[3]


def test_batch_norm_and_a_t_l_beyond_the_last_step_are_refused():
    with pytest.raises(EdgeSNNError, match="--norm weight"):
        Tess(SpikingNetwork.dense(4, [8], 3, norm="batch"), Objective(loss_of(3), 1.0))
    with pytest.raises(EdgeSNNError, match="none of the 4 steps"):
        with_gradients(random_model().network, torch.zeros(4, 1, 3), np.zeros((4, 1), int), 1, 4)
