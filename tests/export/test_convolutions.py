"""The graph of convolutions, pools and residual blocks, against PyTorch's own operators."""

from dataclasses import replace

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from pictures import STACKS, STEPS, picture_model, pictures_of
from torch.nn import functional

from edgesnn.export.backends import onnx_backend, zero_state
from edgesnn.export.graph import build_graph
from edgesnn.export.quantize import equalize_scales, quantize
from edgesnn.model.bundle import write_bundle

FRAMES = pictures_of([0, 1, 2]).reshape(3, -1).repeat(STEPS, 0) * 3 - 1


def graph_of(model, folder):
    write_bundle(folder, model, build_graph(model.network, model.decoding.step_weights))
    return folder / "model.onnx"


def planes(flat, grid):
    return flat.reshape(len(flat), *grid, -1).permute(0, 3, 1, 2)


def flattened(x):
    return x.permute(0, 2, 3, 1).flatten(1)


def expected(network, frames):
    """Scores and last membranes in float64, which holds an int8 model's numbers exactly."""
    int8 = network.readout.weight_bits is not None

    def rounded(x, bits):
        return torch.floor(x * 2**bits + 0.5) / 2**bits if int8 else x

    def weights_of(part):
        return torch.tensor(part.weights).double() / 2 ** (part.weight_bits or 0)

    seen, membranes = [rounded(torch.tensor(frames).double(), 4)], []
    for index, layer in enumerate(network.layers):
        g = layer.geometry
        bias, leak, threshold = (
            torch.tensor(x).double()[:, None, None]
            for x in (layer.bias, layer.leak, layer.threshold)
        )
        kernels = weights_of(layer).reshape(*g.kernel, -1, layer.channels).permute(3, 2, 0, 1)
        x = planes(seen[index], g.input_grid)
        drives = rounded(functional.conv2d(x, kernels, None, g.stride, g.padding) + bias, 8)
        if layer.residual:
            first = network.layers[index - 1].geometry
            x = planes(seen[index - 1], first.input_grid)[
                ..., :: first.stride[0], :: first.stride[1]
            ]
            drives[:, : x.shape[1]] += x
        v, spikes = torch.zeros_like(drives[0]), []
        for drive in drives:
            u = rounded(leak * v, 8) + drive
            spikes.append((u > threshold).double())
            v = u - spikes[-1] * (u if layer.reset == "zero" else threshold)
        pool = functional.max_pool2d if g.pooling == "max" else functional.avg_pool2d
        seen.append(rounded(flattened(pool(torch.stack(spikes), g.pool)), 4))
        membranes.append(flattened(v[None])[0].numpy())
    scores = seen[-1] @ weights_of(network.readout) + torch.tensor(network.readout.bias)
    return rounded(scores, 8).numpy(), membranes


@pytest.mark.parametrize("int8", [False, True])
@pytest.mark.parametrize("stack", STACKS)
def test_the_graph_convolves_as_pytorch_does_in_blocks_of_any_length(tmp_path, stack, int8):
    model = quantize(picture_model(stack)) if int8 else picture_model(stack)
    path = graph_of(model, tmp_path)
    onnx.checker.check_model(path, full_check=True)
    graph, state, scores = onnx_backend(path), zero_state(model.network), []
    for block in np.split(FRAMES, [1, 5]):
        block_scores, state = graph(block, state)
        scores.append(block_scores)
    wanted, membranes = expected(model.network, FRAMES)
    close = {"rtol": 0, "atol": 0 if int8 else 1e-5}
    np.testing.assert_allclose(np.vstack(scores), wanted, **close)
    for index, membrane in enumerate(membranes):
        np.testing.assert_allclose(state[index, "membrane"], membrane, **close)
    assert len(np.unique(wanted)) > 10


def test_only_the_frames_and_the_states_are_transposed_while_it_runs(tmp_path):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.optimized_model_filepath = str(tmp_path / "folded.onnx")
    onnxruntime.InferenceSession(graph_of(picture_model("pooled"), tmp_path), options)
    folded = onnx.load(tmp_path / "folded.onnx", load_external_data=False)
    operators = [node.op_type for node in folded.graph.node]
    assert (operators.count("Conv"), operators.count("Transpose")) == (2, 1 + 2 * 2)


@pytest.mark.parametrize("int8", [False, True])
def test_the_last_output_is_a_picture_s_weighted_mean(tmp_path, int8):
    model = picture_model(step_weights=(0.25, 0.5, 1.0, 3.0))
    model = quantize(model) if int8 else model
    session = onnxruntime.InferenceSession(graph_of(model, tmp_path))
    rest = {each.name: np.zeros(each.shape, np.float32) for each in session.get_inputs()[1:]}
    scores, *_, mean = session.run(None, {"frames": FRAMES[:STEPS], **rest})
    wanted = (0.25 * scores[0] + 0.5 * scores[1] + scores[2] + 3 * scores[3]) / 4
    assert session.get_outputs()[-1].name == "picture_scores"
    np.testing.assert_allclose(mean, wanted, atol=1e-6)
    for length in (1, STEPS + 1):  # no whole picture, but still a block
        assert len(session.run(None, {"frames": FRAMES[:length], **rest})[0]) == length


def with_scaled_channels(model, seed=0):
    """As folding a batch norm leaves them: alike in their spikes, and far apart in size."""
    rng, layers = np.random.default_rng(seed), []
    for layer in model.network.layers:
        factors = np.float32(1 if layer.residual else 10 ** rng.uniform(-3, 3, layer.channels))
        scaled = {name: getattr(layer, name) * factors for name in ("weights", "bias", "threshold")}
        layers.append(replace(layer, **scaled))
    return replace(model, network=replace(model.network, layers=tuple(layers)))


@pytest.mark.parametrize("stack", ["pooled", "residual"])
def test_channels_of_any_scale_keep_their_spikes_and_gain_their_precision(stack):
    model = with_scaled_channels(picture_model(stack))
    even = replace(model, network=equalize_scales(model.network))
    np.testing.assert_array_equal(*(expected(each.network, FRAMES)[0] for each in (model, even)))
    for layer in quantize(even).network.layers:
        assert np.abs(layer.weights).max(0).min() >= (13 if layer.convolution else 3)
        assert 1 / 16 < layer.threshold.min() <= layer.threshold.max() <= 16


def test_channels_of_one_scale_are_left_alone():
    network = picture_model("residual").network
    for before, after in zip(network.layers, equalize_scales(network).layers, strict=True):
        np.testing.assert_array_equal(after.weights, before.weights)


def test_a_threshold_just_below_zero_still_fires_at_rest_in_int8():
    model = picture_model()
    first, second = model.network.layers
    first = replace(first, threshold=np.float32([-1e-4, 0, 1e-4, -0.5] * 2))
    model = quantize(replace(model, network=replace(model.network, layers=(first, second))))
    assert (model.network.layers[0].threshold * 256).tolist() == [-1, 0, 0, -128] * 2
