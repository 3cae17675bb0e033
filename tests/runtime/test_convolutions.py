"""Convolutions, pools and residual blocks, against PyTorch's own operators and autograd."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from builders import random_model, weights_of
from pictures import CLASSES, STACKS, STEPS, picture_model, pictures_of
from torch.nn import functional

from edgesnn.errors import EdgeSNNError
from edgesnn.export.quantize import quantize
from edgesnn.frontend import encode
from edgesnn.model import Convolution, Decoding, Encoder, Network, Readout
from edgesnn.runtime import Runtime
from edgesnn.runtime.learning.rules import RULES

LABELS = np.arange(30) % CLASSES


def planes(flat, grid):
    return flat.reshape(1, *grid, -1).permute(0, 3, 1, 2)


def flat(planes):
    return planes.permute(0, 2, 3, 1).flatten()


def drive_of(layer, x, weights, bias):
    shape = layer.geometry
    kernels = weights.reshape(*shape.kernel, -1, layer.channels).permute(3, 2, 0, 1)
    return functional.conv2d(
        planes(x, shape.input_grid), kernels, bias, shape.stride, shape.padding
    )


def in_torch(network, frames):
    """For each frame: its scores, and each layer's input, potentials and spikes."""
    membranes = [0] * len(network.layers)
    for x in torch.tensor(frames):
        seen = []
        for index, layer in enumerate(network.layers):
            leak, threshold = (
                torch.tensor(v)[:, None, None] for v in (layer.leak, layer.threshold)
            )
            drive = drive_of(layer, x, torch.tensor(layer.weights), torch.tensor(layer.bias))
            if layer.residual:
                first = network.layers[index - 1].geometry
                taken = planes(seen[-1][0], first.input_grid)
                taken = taken[..., :: first.stride[0], :: first.stride[1]]
                drive[:, : taken.shape[1]] += taken
            u = leak * membranes[index] + drive
            spikes = (u > threshold).float()
            membranes[index] = u - spikes * (u if layer.reset == "zero" else threshold)
            seen.append((x, u - threshold, spikes))
            pool = {"average": functional.avg_pool2d, "max": functional.max_pool2d}
            x = flat(pool[layer.geometry.pooling](spikes, layer.geometry.pool))
        yield x.numpy() @ network.readout.weights + network.readout.bias, seen


def frames_of(model, pictures):
    return encode(model.front_end.encoder, pictures.reshape(len(pictures), -1))


@pytest.mark.parametrize("stack", STACKS)
def test_scores_are_those_of_conv2d(stack, engine):
    model = picture_model(stack, encoder="rate")
    frames = frames_of(model, pictures_of(LABELS[:10]))
    runtime = Runtime(model, engine=engine)
    runtime.count_spikes()
    scores = np.concatenate([runtime.scores(part) for part in np.split(frames, [1, 6])])
    wanted, seen = zip(*in_torch(model.network, frames), strict=True)
    np.testing.assert_allclose(scores, wanted, atol=1e-4)
    assert runtime.counted_frames == len(frames)
    np.testing.assert_array_equal(runtime.spike_counts[0], frames.sum(0))
    for index, counts in enumerate(runtime.spike_counts[1:]):
        assert counts.any()
        np.testing.assert_array_equal(counts, sum(flat(each[index][2]) for each in seen))


@pytest.mark.parametrize("rule", ["paper", "online"])
@pytest.mark.parametrize("stack", STACKS)
def test_the_update_is_tess_summed_over_sites(stack, rule, engine):
    """Autograd takes each term of ΔW from a convolution of its presynaptic factor."""
    model = picture_model(stack, block=STEPS, smoothing=1, gain=1.0)
    steps = dict.fromkeys(RULES, (0.01,) * len(model.network.parts))
    model = replace(model, learning=replace(model.learning, step_sizes=steps))
    learning, picture, label = model.learning, pictures_of([1]), 1
    runtime = Runtime(model, engine=engine, rule=rule)
    runtime.process(picture, label)
    history = [seen for _, seen in in_torch(model.network, frames_of(model, picture))]
    learned = runtime.adapted_model().network.layers
    for index, (layer, after) in enumerate(zip(model.network.layers, learned, strict=True)):
        weights = torch.tensor(layer.weights, requires_grad=True)
        offset = torch.zeros(layer.channels, requires_grad=True)
        centre = torch.tensor(layer.input_mean) * (rule == "online")
        b_matrix, b_pool = torch.tensor(layer.b_matrix[:CLASSES]).float(), layer.geometry.b_pool
        q = unit = h = 0
        for x, excess, spikes in (seen[index] for seen in history):
            spikes = spikes.clone().requires_grad_()
            scores = b_matrix @ flat(functional.avg_pool2d(spikes, b_pool))
            loss = functional.cross_entropy(scores, torch.tensor(label)) * np.prod(b_pool)
            (m,), psi = torch.autograd.grad(loss, spikes), 0.3 * (1 - excess.abs()).relu()
            q, unit = learning.lambda_pre * q + x, learning.lambda_pre * unit + 1
            bias = offset - centre @ weights  # of the layer W (x - c) + b
            causal, acausal = (
                drive_of(layer, q, weights, unit * bias),
                drive_of(layer, x, weights, bias),
            )
            (m * (psi * causal + h * acausal)).sum().backward()
            h = learning.lambda_post * h + psi
        change = -0.01 * weights.grad
        assert change.any()
        np.testing.assert_allclose(after.weights - layer.weights, change, atol=2e-5)
        bias_change = -0.01 * offset.grad - centre @ change
        np.testing.assert_allclose(after.bias - layer.bias, bias_change, atol=2e-4)


@pytest.mark.parametrize("stack", STACKS)
def test_int8_is_the_same_on_both_engines_and_near_float32(stack):
    model, pictures = picture_model(stack, encoder="binary"), pictures_of(LABELS[:6])
    model = replace(model, rehearsal=replace(model.rehearsal, replays=6))
    first, second = (Runtime(quantize(model), engine=engine) for engine in ("numpy", "numba"))
    frames = frames_of(model, pictures)
    floats = Runtime(model, engine="numpy").scores(frames)
    assert (
        np.corrcoef(floats.ravel(), Runtime(first.model, engine="numpy").scores(frames).ravel())[
            0, 1
        ]
        > 0.8
    )
    before = weights_of(first)
    margins = [runtime.process(pictures, LABELS[:6]).margin for runtime in (first, second)]
    np.testing.assert_array_equal(*margins)
    np.testing.assert_array_equal(weights_of(first), weights_of(second))
    assert (weights_of(first) != before).any()


@pytest.mark.parametrize("precision", ["float32", "int8"])
@pytest.mark.parametrize("rule", ["rehearsal", "online"])
def test_a_convolution_learns_its_pictures(rule, precision):
    model = picture_model("plain")
    runtime = Runtime(quantize(model) if precision == "int8" else model, rule=rule)
    unseen = pictures_of(LABELS, seed=1)
    assert np.mean(runtime.process(unseen).label == LABELS) < 0.7
    runtime.process(pictures_of(LABELS), LABELS)
    runtime.consolidate()
    assert np.mean(runtime.process(unseen).label == LABELS) >= 0.9
    assert (
        runtime.adapted_model().network.layers[0].weights != runtime.model.network.layers[0].weights
    ).any()


def test_each_picture_is_decided_alone_on_its_weighted_steps(engine):
    weights = (2.0, 1.0, 0.75, 0.25)
    model = picture_model(encoder="binary", step_weights=weights)
    pictures = pictures_of(LABELS[:5])
    runtime = Runtime(model, engine=engine)
    decisions = runtime.process(pictures)
    assert decisions.sample.tolist() == [0, 1, 2, 3, 4] and not len(runtime.end_recording())
    for picture, label, margin in zip(pictures, decisions.label, decisions.margin, strict=True):
        scores = [scores for scores, _ in in_torch(model.network, frames_of(model, picture[None]))]
        evidence = np.array(weights) @ scores / STEPS
        assert label == evidence.argmax()
        assert margin == pytest.approx(np.diff(np.sort(evidence))[-1], abs=1e-4)
        assert runtime.process(picture).margin == pytest.approx([margin], abs=1e-5)


def test_a_picture_with_its_axes_in_another_order_is_refused():
    with pytest.raises(EdgeSNNError, match=r"\[time, 8, 10, 2\]"):
        Runtime(picture_model(), engine="numpy").process(pictures_of([0]).transpose(0, 3, 1, 2))


def test_a_late_label_keeps_whole_pictures():
    model, pictures = picture_model(encoder="binary"), pictures_of([0, 1, 2])
    runtime = Runtime(model, engine="numpy")
    runtime.process(pictures)
    runtime.label_past(1, 2, ending=1)
    assert runtime.arena["filled"].tolist() == [0, 1, 0, 0]
    np.testing.assert_array_equal(
        runtime.arena["examples"][1, 0], 16 * frames_of(model, pictures[1:2])
    )


def test_a_regression_may_read_more_inputs_directly_than_its_convolution_does():
    model = random_model(regression=True, channels=2000, hidden=(8,))
    rng, dense = np.random.default_rng(0), model.network.layers[0]
    shape = Convolution((1, 2000), (1, 4), stride=(1, 2000))
    layer = replace(
        dense, weights=dense.weights[:4], input_mean=np.zeros(4, "f"), convolution=shape
    )
    direct = Readout(np.float32(rng.normal(0, 1, (2000, 2))), np.zeros(2, "f"), dense.input_mean)
    steps = replace(model.learning, step_sizes=dict.fromkeys(RULES, (0.0,) * 3))
    model = replace(model, network=Network((layer,), model.network.readout, direct), learning=steps)
    frames = np.float32(rng.normal(0, 1, (3, 2000)))
    wanted, got = (Runtime(model, engine=name).scores(frames) for name in ("numpy", "numba"))
    np.testing.assert_allclose(got, wanted, atol=1e-3)


def test_a_model_without_anchors_waits_for_every_class_and_then_keeps_their_means():
    model = picture_model()
    memory = model.rehearsal
    bare = replace(
        memory, anchors=memory.anchors[:, :0], anchor_targets=memory.anchor_targets[:, :0]
    )
    runtime = Runtime(replace(model, rehearsal=bare), engine="numpy")
    before = weights_of(runtime)
    runtime.process(pictures_of([0, 1, 0]), [0, 1, 0])
    np.testing.assert_array_equal(weights_of(runtime), before)
    runtime.process(pictures_of([2, 2]), 2)
    assert (weights_of(runtime) != before).any()
    assert not runtime.adapted_model().rehearsal.anchors.size  # a mean of two hides neither
    runtime.process(pictures_of([0, 1, 1, 2]), [0, 1, 1, 2])
    means = runtime.arena["examples"][:CLASSES, :3].mean(1, keepdims=True)
    np.testing.assert_array_equal(runtime.adapted_model().rehearsal.anchors, np.rint(means))


@pytest.mark.parametrize(
    ("make", "expectation"),
    [
        (lambda: Convolution((4, 4), (3, 3), pooling="Max"), "not a kind of pooling"),
        (lambda: Convolution((2, 2), (3, 3)), "fit their grid"),
        (lambda: Convolution((1, 1), (1, 1), (2**21,) * 2, (2**21,) * 2), "sites"),
        (lambda: Encoder("poisson"), "not a kind of encoder"),
        (lambda: replace(picture_model(), decoding=Decoding(latency=4)), "without a latency"),
        (lambda: picture_model(step_weights=(1.0,)), "a weight for each step"),
        (lambda: picture_model(stream_block=2**16), "blocks are short"),
    ],
)
def test_what_the_loops_could_not_run_is_not_a_model(make, expectation):
    with pytest.raises(EdgeSNNError, match=expectation):
        make()
