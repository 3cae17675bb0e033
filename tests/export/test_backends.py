"""PyTorch, onnxruntime and both engines compute one network, and export insists on that."""

from dataclasses import replace

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
import transcription
from builders import NEURONS, labelled_stream, random_model, write_model

from edgesnn import EdgeSNNError
from edgesnn.export import export, exporting
from edgesnn.export.backends import onnx_backend, runtime_backend, torch_backend, zero_state
from edgesnn.training import SpikingNetwork


@pytest.mark.parametrize("neuron", NEURONS)
def test_every_backend_takes_each_step_as_the_equations_do(tmp_path, neuron):
    model = random_model(**NEURONS[neuron])
    backends = {
        "PyTorch": torch_backend(SpikingNetwork.from_description(model.network)),
        "onnxruntime": onnx_backend(write_model(tmp_path / "model", model) / "model.onnx"),
        **{engine: runtime_backend(model, engine) for engine in ("numpy", "numba")},
    }
    layers = [transcription.Neurons(layer) for layer in model.network.layers]
    state, readout = zero_state(model.network), model.network.readout
    for frame in labelled_stream(length=15)[0]:
        x, after = frame, {}
        for index, neurons in enumerate(layers):
            x, threshold = neurons.step(x), neurons.layer.threshold
            assert np.abs(neurons.u - threshold).min() > 1e-5  # so rounding flips no spike
            drop = neurons.u if neurons.layer.reset == "zero" else threshold
            own = {"membrane": neurons.u - x * drop, "current": neurons.i, "spikes": x}
            after |= {(index, name): np.float32(value) for name, value in own.items()}
        for name, backend in backends.items():
            scores, got = backend(frame[None], state)
            np.testing.assert_allclose(scores[0], x @ readout.weights + readout.bias, atol=1e-5)
            for key in state:
                np.testing.assert_allclose(got[key], after[key], atol=1e-5, err_msg=f"{name} {key}")
        state = {key: after[key] for key in state}


@pytest.mark.parametrize("neuron", NEURONS)
def test_the_graph_runs_blocks_of_any_length_by_its_documented_names(tmp_path, neuron):
    model, (x, _) = random_model(**NEURONS[neuron]), labelled_stream(length=30)
    session = onnxruntime.InferenceSession(write_model(tmp_path / "model", model) / "model.onnx")
    shapes = [each.shape for each in session.get_inputs()[1:]]
    state, scores = [np.zeros(shape, np.float32) for shape in shapes], []
    for block in np.split(x, [1, 8, 70]):
        feed = {f"state_in.{number}": value for number, value in enumerate(state)}
        wanted = ["scores", *(name.replace("_in", "_out") for name in feed)]
        block_scores, *state = session.run(wanted, {"frames": block, **feed})
        scores.append(block_scores)
    np.testing.assert_allclose(
        np.vstack(scores), transcription.forward(model.network, x)[0], atol=1e-5
    )


def test_the_graph_is_standard_and_its_versions_are_pinned(shared_bundle):
    graph = onnx.load(shared_bundle / "model.onnx")
    assert graph.ir_version == 8
    assert [(each.domain, each.version) for each in graph.opset_import] == [("", 17)]
    onnx.checker.check_model(graph, full_check=True)


@pytest.mark.parametrize(
    "parameter",
    [
        "stack.0.leak",
        "stack.1.threshold",
        "stack.1.recurrent.weight",
        "stack.0.current_leak",
        "readout.bias",
    ],
)
def test_export_fails_if_pytorch_disagrees(tmp_path, parameter):
    model = random_model(**NEURONS["all"])
    network = SpikingNetwork.from_description(model.network)
    assert export(model, tmp_path / "good", network=network).agreement["PyTorch"] == 1
    with torch.no_grad():
        network.get_parameter(parameter).mul_(1.1)
    with pytest.raises(EdgeSNNError, match="PyTorch and the runtime disagree"):
        export(model, tmp_path / "bad", network=network)
    assert [path.name for path in tmp_path.iterdir()] == ["good"]


def test_export_fails_if_the_graph_disagrees_and_keeps_the_earlier_bundle(bundle, monkeypatch):
    build_graph = exporting.build_graph

    def with_the_wrong_reset(network, step_weights):
        first, second = network.layers
        return build_graph(replace(network, layers=(first, replace(second, reset="zero"))))

    monkeypatch.setattr(exporting, "build_graph", with_the_wrong_reset)
    before = {file: file.read_bytes() for file in bundle.iterdir()}
    with pytest.raises(EdgeSNNError, match="onnxruntime and the runtime disagree"):
        export(random_model(seed=1), bundle)
    assert {file: file.read_bytes() for file in bundle.iterdir()} == before
