from pathlib import Path

import numpy as np
import pytest
from builders import labelled_stream, random_model, write_model
from commands import NUMPY, edgesnn, refusal, summary, write_recording
from pictures import STEPS, picture_model, pictures_of


def test_a_stream_costs_what_the_neurons_equation_makes_it_fire():
    stream = write_recording(order=(0, 1))[:2]
    x, rates = labelled_stream((0, 1))[0], []
    for layer in random_model().network.layers:
        membrane, spikes = 0, []
        for row in x:
            membrane = layer.leak * membrane + row @ layer.weights + layer.bias
            spikes.append(membrane > layer.threshold)
            membrane -= spikes[-1] * layer.threshold
        x = np.float32(spikes)
        rates.append(x.mean())
    costs = summary("inspect", *stream, *NUMPY)["stream"]["costs"]
    assert [part["firing_rate"] for part in costs["parts"].values()] == pytest.approx(
        [*rates, None]
    )
    energy = 4.6 * 3 * 16 + 0.9 * 16 * (rates[0] * 16 + rates[1] * 3)
    saving = 1 - energy / (4.6 * (3 * 16 + 16 * 16 + 16 * 3))
    assert costs["energy_saving"] == pytest.approx(saving) and costs["frames"] == 200
    said = edgesnn("inspect", *stream, *NUMPY).stdout
    assert f"{saving:.1%} less energy" in said and "32 neuron updates a frame" in said
    assert not Path("model.state").exists()


def test_it_measures_the_learned_state():
    lesson = write_recording()
    before = summary("inspect", *lesson[:2], *NUMPY)["stream"]["costs"]
    edgesnn("adapt", *lesson, *NUMPY)
    assert summary("inspect", *lesson[:2], *NUMPY)["stream"]["costs"]["parts"] != before["parts"]


def test_a_picture_model_is_described_and_measured_by_the_picture():
    write_model("model", picture_model("pooled", encoder="binary", step_weights=(2, 1, 0.5, 0.5)))
    np.savez("pictures.npz", x=(pictures := pictures_of([0, 1, 2])))
    said = edgesnn("inspect", "--stream", "pictures.npz", *NUMPY).stdout
    for words in (
        "image, samples of 8x10x2 float32\n",
        "binary: a digit a step",
        "3x3 convolution, padding 1x1, 40 channels of 4x5, max pool 2x2",
        "steps weighted 2.00, 1.00, 0.50, 0.50",
        f"{STEPS * (8 * 10 * 8 + 4 * 5 * 40):,} neuron updates a picture",
    ):
        assert words in said
    costs = summary("inspect", "--stream", "pictures.npz", *NUMPY)["stream"]["costs"]
    digits = np.unpackbits(np.uint8(pictures * 2**STEPS)).sum()
    assert costs["input_firing_rate"] == pytest.approx(digits / pictures.size / STEPS)
    assert costs["total"]["with_spikes"]["multiply_accumulates"] == 0


def test_steps_set_the_length_on_which_rules_are_compared():
    rules = summary("inspect", "--steps", 50)["learning_costs"]["rules"]
    assert list(rules) == ["TESS", "BPTT", "e-prop", "S-TLLR"]
    assert rules["BPTT"]["paper"] == {"values": 50 * 38, "operations": 50 * 352}
    assert f"{4 * 50 * 38:,}" in edgesnn("inspect", "--steps", 50).stdout
    edgesnn("inspect", "--steps", 0, code=2)


def test_a_stream_that_is_missing_or_empty_is_refused():
    Path("empty.bin").touch()
    assert "no such file" in refusal("inspect", "--stream", "missing.bin")
    assert "empty.bin" in refusal("inspect", "--stream", "empty.bin", *NUMPY)
