"""The check of an export: it excuses rounding, and nothing else, however wide the network."""

from dataclasses import replace

import numpy as np
import pytest
from builders import random_model
from pictures import CLASSES, STACKS, STEPS, picture_model

from edgesnn import EdgeSNNError
from edgesnn.export import export
from edgesnn.export.backends import onnx_backend, runtime_backend
from edgesnn.export.verification import compare, verification_runs


def with_layer(model, index, **changes):
    layers = list(model.network.layers)
    layers[index] = replace(layers[index], **changes)
    return replace(model, network=replace(model.network, layers=tuple(layers)))


def without_anchors(model):
    old = model.rehearsal
    none = replace(old, anchors=old.anchors[:, :0], anchor_targets=old.anchor_targets[:, :0])
    return replace(model, rehearsal=none)


@pytest.mark.parametrize("precision", ["float32", "int8"])
@pytest.mark.parametrize("stack", STACKS)
def test_convolutions_export_and_agree_with_both_engines(tmp_path, stack, precision):
    model = picture_model(stack, step_weights=(1, 2, 3, 4))
    exported = export(model, tmp_path / "model", precision=precision)
    assert exported.agreement == {"onnxruntime": 1}
    assert compare(exported.model, "Numba", runtime_backend(exported.model, "numba")) == 1


def test_a_flipped_spike_is_excused_but_hides_no_later_fault():
    """One channel always lies at its threshold, where rounding may push it either way."""
    model = picture_model("residual")
    first = model.network.layers[0]
    own = np.arange(first.channels) == 0
    still = {"weights": first.weights * ~own, "leak": first.leak * ~own}
    model = with_layer(model, 0, **still, bias=np.where(own, first.threshold, first.bias))
    above = with_layer(model, 0, bias=model.network.layers[0].bias + np.float32(1e-6) * own)

    def flipping(model, other):
        backends, calls = [runtime_backend(model), runtime_backend(other)], iter(range(1000))
        return lambda frames, state: backends[next(calls) % 2](frames, state)

    assert compare(model, "It", flipping(model, above)) > 0
    leak = 0.9 * model.network.layers[-1].leak
    wrong = (with_layer(each, -1, leak=leak) for each in (model, above))
    with pytest.raises(EdgeSNNError, match="disagree on layer 6's membrane"):
        compare(model, "It", flipping(*wrong))
    with pytest.raises(EdgeSNNError, match="disagree on layer 1"):  # no step could be compared
        compare(model, "It", runtime_backend(above))


def test_the_weights_after_a_silent_layer_are_checked():
    model = random_model()
    first, second = model.network.layers
    model = with_layer(model, 0, weights=0 * first.weights, bias=0 * first.bias)
    wrong = runtime_backend(with_layer(model, 1, weights=-second.weights))
    with pytest.raises(EdgeSNNError, match="disagree on layer 1's membrane"):
        compare(model, "It", wrong)


def test_a_fault_that_shows_only_in_blocks_is_found():
    model = random_model()
    right = runtime_backend(model)
    with pytest.raises(EdgeSNNError, match="agree on only"):
        compare(model, "It", lambda frames, state: right(frames[::-1].copy(), state))


def test_pictures_are_checked_whole():
    model = picture_model(encoder="binary")
    runs = verification_runs(model)
    np.testing.assert_array_equal(16 * runs[:CLASSES], model.rehearsal.anchors[:, 0])
    noise = verification_runs(without_anchors(model))
    assert noise.shape[1] == STEPS and set(np.unique(noise)) == {0, 1}


@pytest.mark.parametrize("sensor", ["generic", "motion"])
def test_a_model_without_anchors_is_checked_on_noise(tmp_path, sensor):
    model = without_anchors(random_model(sensor=sensor))
    folder = export(model, tmp_path / "model").folder
    wrong = with_layer(model, 0, weights=1.01 * model.network.layers[0].weights)
    with pytest.raises(EdgeSNNError, match="disagree on layer 0"):
        compare(wrong, "onnxruntime", onnx_backend(folder / "model.onnx"))


def test_a_pooled_layer_s_firing_rate_is_that_of_its_neurons(tmp_path):
    model = picture_model("pooled")
    layer = model.network.layers[1]
    # Under a constant drive of 0.3 and no leak, the fourth step is the first above 1.
    steady = {
        name: np.full(40, x, np.float32)
        for name, x in (("bias", 0.3), ("leak", 1), ("threshold", 1))
    }
    model = with_layer(model, 1, weights=0 * layer.weights, **steady)
    assert export(model, tmp_path / "m", precision="int8").firing[1] == {
        "float32": 0.25,
        "int8": 0.25,
    }
