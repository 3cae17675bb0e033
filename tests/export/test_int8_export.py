"""An int8 bundle: its graph gives the runtime's bits, and export refuses a bad conversion."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import onnx
import pytest
from builders import NEURONS, labelled_stream, random_model, regression_stream, write_model
from commands import edgesnn, refusal, summary, write_recording

from edgesnn import EdgeSNNError
from edgesnn.export import export, exporting
from edgesnn.export.backends import onnx_backend, runtime_backend, zero_state
from edgesnn.export.quantize import quantize
from edgesnn.model import Readout
from edgesnn.model.bundle import read_bundle
from edgesnn.runtime.learning.rules import RULES


def with_layer(model, index, **changes):
    layers = list(model.network.layers)
    layers[index] = replace(layers[index], **changes)
    return replace(model, network=replace(model.network, layers=tuple(layers)))


def with_direct_path(model):
    weights = np.float32([[0.5, -1], [0.25, 0], [-0.75, 2]])
    direct = Readout(weights, np.float32([0.5, -0.25]), np.zeros(3, np.float32))
    steps = dict.fromkeys(RULES, (0.002, 0.002, 0.02, 0.02))
    network, learning = (
        replace(model.network, direct=direct),
        replace(model.learning, step_sizes=steps),
    )
    return replace(model, network=network, learning=learning)


def assert_same_bits(model, folder, frames):
    graph = onnx_backend(write_model(folder, model) / "model.onnx")
    wanted, wanted_state = runtime_backend(model)(frames, zero_state(model.network))
    state, scores = zero_state(model.network), []
    for block in np.split(frames, [1, 8, 70]):
        block_scores, state = graph(block, state)
        scores.append(block_scores)
    np.testing.assert_array_equal(np.vstack(scores), wanted)
    np.testing.assert_equal(state, wanted_state)
    return wanted, state


@pytest.mark.parametrize("neuron", NEURONS)
def test_the_graph_gives_the_runtime_s_bits(tmp_path, neuron):
    model = quantize(random_model(**NEURONS[neuron]))
    scores, _ = assert_same_bits(model, tmp_path / "model", labelled_stream(length=40)[0])
    assert len(np.unique(scores)) > 20


@pytest.mark.parametrize("neuron", NEURONS)
def test_the_graph_saturates_as_the_runtime_does(tmp_path, neuron):
    model = random_model(**NEURONS[neuron])
    first = model.network.layers[0]
    model = quantize(with_layer(model, 0, weights=20 * first.weights, leak=np.ones(16, np.float32)))
    frames = np.repeat(np.float32([[1e3] * 3, [-1e3] * 3, [1 / 32, 3 / 32, -5 / 32]]), 40, 0)
    _, state = assert_same_bits(model, tmp_path / "model", frames[::-1].copy())
    assert state[0, "membrane"].min() == -32767 / 256


def test_the_direct_path_is_added_to_the_scores(tmp_path):
    plain, (x, _) = random_model(regression=True), regression_stream(100)
    model = with_direct_path(plain)
    without, got = (
        onnx_backend(write_model(tmp_path / name, each) / "model.onnx")(x, zero_state(each.network))
        for name, each in (("plain", plain), ("direct", model))
    )
    direct = model.network.direct
    np.testing.assert_allclose(got[0] - without[0], x @ direct.weights + direct.bias, atol=1e-5)
    assert_same_bits(quantize(model), tmp_path / "int8", x)


def test_the_graph_is_standard_and_holds_no_copy_of_a_tensor(tmp_path):
    model = random_model(hidden=(256, 256), **NEURONS["all"])
    path = export(model, tmp_path / "model", precision="int8").folder / "model.onnx"
    graph = onnx.load(path, load_external_data=False)
    assert [(each.domain, each.version) for each in graph.opset_import] == [("", 17)]
    assert all(each.data_location == each.EXTERNAL for each in graph.graph.initializer)
    assert path.stat().st_size < 256 * 256
    assert np.load(path.with_name("network.layers.1.weights.npy")).dtype == np.int8


def test_export_fails_if_the_graph_is_one_bit_out(tmp_path, monkeypatch):
    build_graph = exporting.build_graph

    def with_a_wrong_binary_point(network, step_weights):
        readout = replace(network.readout, weight_bits=network.readout.weight_bits + 1)
        return build_graph(replace(network, readout=readout))

    monkeypatch.setattr(exporting, "build_graph", with_a_wrong_binary_point)
    with pytest.raises(EdgeSNNError, match="disagree on the bits of the scores"):
        export(random_model(), tmp_path / "model", precision="int8")
    assert not any(tmp_path.iterdir())


def test_export_fails_if_a_layer_falls_silent(tmp_path):
    """One huge weight leaves the others of a neuron less than a step of int8."""
    model = random_model()
    weights = np.full((16, 16), 0.1, np.float32)
    weights[0] = -50
    model = with_layer(model, 1, weights=weights, bias=np.zeros(16, np.float32))
    with pytest.raises(EdgeSNNError, match="Layer 1 falls silent"):
        export(model, tmp_path / "model", precision="int8")
    assert not any(tmp_path.iterdir())


def test_firing_rates_are_reported_for_both_precisions(bundle, tmp_path):
    firing = summary("export", bundle, "--out", tmp_path / "small", "--precision", "int8")["firing"]
    assert len(firing) == 2
    for rate in firing:
        assert 0.05 < rate["float32"] == pytest.approx(rate["int8"], abs=0.02)


def test_an_int8_bundle_stays_int8(bundle, tmp_path):
    small, again = tmp_path / "small", tmp_path / "again"
    edgesnn("export", bundle, "--out", small, "--precision", "int8")
    edgesnn("export", small, "--out", again)
    assert read_bundle(again).checksum == read_bundle(small).checksum
    assert "cannot become float32" in refusal(
        "export", small, "--out", again, "--precision=float32"
    )


def test_state_is_built_into_an_int8_bundle_without_pytorch(bundle, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    recording = (*write_recording(shift=1.0), "--engine", "numpy")
    edgesnn("adapt", *recording)
    script = "import sys; sys.modules['torch'] = None; from edgesnn.cli import main; main()"
    arguments = ["export", "model", "--out=mine", "--state=model.state", "--precision=int8"]
    subprocess.run([sys.executable, "-c", script, *arguments], check=True, capture_output=True)
    frozen, adapted, built_in = (
        summary("eval", *recording, *options)["accuracy"]
        for options in (["--frozen"], [], ["--model", "mine"])
    )
    assert read_bundle("mine").model.precision == "int8"
    assert frozen + 0.2 < built_in == pytest.approx(adapted, abs=0.05)
