"""Training on pictures, events and lines, from a user's files to an adapted model."""

from dataclasses import replace

import numpy as np
import pytest
from builders import NAMES, synthetic_recordings
from commands import NUMPY, edgesnn, summary
from hypothesis import given
from hypothesis import strategies as st
from pictures import COLOURS, GRID, pictures_of

from edgesnn import EdgeSNNError, Runtime
from edgesnn.model import FRAME_STEP
from edgesnn.streams import Recording, Recordings
from edgesnn.training import Recipe, load_checkpoint
from edgesnn.training.data.front_end import Layout
from edgesnn.training.layers.architecture import build
from edgesnn.training.loop.batches import Batches, shift_and_flip
from edgesnn.training.recipes.reproduction import evaluate
from edgesnn.training.tuning.trials import split_pictures
from edgesnn.training.workflow import fit, prepare_for_recipe

QUICK = Recipe("image", layers="8c3s2,8c3", steps=40, batch=12, learning_rate=0.02, device="cpu")
LABELS = np.arange(96, dtype=np.int32) % 3


def as_data(x, y=LABELS, **fields):
    recording = Recording(x.reshape(len(x), -1).astype(np.float32), y[: len(x)])
    return Recordings([recording], NAMES[:3], dtype=x.dtype.name, shape=x.shape[1:], **fields)


def decisions(model, recordings):
    runtime, made = Runtime(model, engine="numpy", learn="none", marks_recordings=True), []
    for recording in recordings:
        made += [*runtime.process(recording.samples).label, *runtime.end_recording().label]
    return np.array(made)


@pytest.mark.parametrize(
    "changes",
    [
        {"encoder": "binary", "rule": "anneal", "reset": "zero"},
        {"encoder": "rate", "surrogate": "arctangent", "layers": "8c3m2,8c3,8c3g+"},
        {"rule": "tess", "leak": 0.5},
        {"layers": None, "hidden": (16,), "temporal_decoder": True},
    ],
    ids=lambda changes: " ".join(map(str, changes.values())),
)
def test_a_picture_model_knows_new_pictures_in_the_runtime_as_in_pytorch(changes):
    recipe = replace(QUICK, **changes)
    model = fit(prepare_for_recipe(as_data(pictures_of(LABELS)), recipe), recipe)
    new = as_data(pictures_of(LABELS[:18], seed=1))
    right = decisions(model, new.recordings) == LABELS[:18]
    assert right.mean() > 0.9
    assert evaluate(model, split_pictures(new).recordings).quality.tolist() == right.tolist()
    if weights := model.decoding.step_weights:
        assert min(weights) > 0 and np.ptp(weights) > 0.01


@pytest.mark.parametrize("encoder", ["rate", "delta"])
def test_a_stream_can_be_encoded_as_spikes(encoder):
    def waves(seed):  # which differ in level and in speed
        rng, time = np.random.default_rng(seed), np.arange(24)[:, None]
        samples = [y + np.sin(time * 0.1 * 3**y + rng.uniform(0, 7, 3)) for y in LABELS[:24]]
        return [
            Recording(np.float32(x), np.full(24, y)) for x, y in zip(samples, LABELS, strict=False)
        ]

    recipe = Recipe(encoder=encoder, hidden=(32,), steps=150, batch=24, learning_rate=0.02)
    dataset = prepare_for_recipe(Recordings(waves(0), NAMES[:3], marks_recordings=True), recipe)
    model = fit(dataset, recipe)
    assert set(np.unique(model.rehearsal.anchors) * FRAME_STEP) <= {-1, 0, 1}
    assert np.mean(decisions(model, waves(1)) == LABELS[:24]) > 0.85


def test_a_line_gets_one_dimensional_convolutions():
    def bumps(seed):  # whose width is the class, anywhere on the line
        centres = np.random.default_rng(seed).uniform(8, 32, (len(LABELS), 1))
        return np.float32(np.abs(np.arange(40) - centres) < 1 + 2 * LABELS[:, None])

    recipe = replace(QUICK, layers="8c5,8c5m8", steps=80)
    model = fit(prepare_for_recipe(as_data(bumps(0)), recipe), recipe)
    assert model.network.layers[0].convolution.kernel == (1, 5)
    assert np.mean(decisions(model, as_data(bumps(1)[:30]).recordings) == LABELS[:30]) > 0.85


def test_a_regression_on_pictures():
    def lit(seed):  # the target is the brightness
        levels = np.random.default_rng(seed).uniform(0, 1, (96, 1)).astype(np.float32)
        return Recording(pictures_of(LABELS, seed=seed).reshape(96, -1) * levels, 10 * levels)

    data = Recordings([lit(0)], target_names=("light",), shape=(*GRID, COLOURS))
    runtime, new = Runtime(fit(prepare_for_recipe(data, QUICK), QUICK), engine="numpy"), lit(1)
    assert np.abs(runtime.process(new.samples[:20]).values - new.labels[:20]).mean() < 1


def test_a_byte_s_binary_digits_are_its_bits():
    x = np.random.default_rng(0).integers(256, size=(96, 4, 4), dtype=np.uint8)
    x[0, 0, :2] = 0, 255
    dataset = prepare_for_recipe(as_data(x), replace(QUICK, encoder="binary"))
    frames, _ = dataset.encoded(dataset.frames[None], dataset.labels[None])
    np.testing.assert_array_equal(frames, np.unpackbits(x.reshape(1, 96, 16), axis=0))


def test_colour_planes_give_the_frames_that_interleaved_colours_do():
    x = pictures_of(LABELS) * np.float32([1, 9])
    interleaved, planar = (
        prepare_for_recipe(as_data(each), QUICK) for each in (x, np.moveaxis(x, 3, 1))
    )
    np.testing.assert_allclose(planar.frames, interleaved.frames, atol=1e-5)
    np.testing.assert_allclose(planar.frames.reshape(-1, COLOURS).std(0), 1, rtol=1e-3)


@pytest.mark.parametrize("count", [3, 12, 300])
def test_no_anchor_is_a_training_picture(count):
    x = np.random.default_rng(0).normal(size=(count, 6, 6)).astype(np.float32)
    dataset = prepare_for_recipe(as_data(x, np.arange(count, dtype=np.int32) % 3), QUICK)
    anchors = fit(dataset, replace(QUICK, steps=1)).rehearsal.anchors * FRAME_STEP
    assert anchors.shape[1] == {3: 0, 12: 1, 300: 9}[count]
    distances = np.abs(anchors.reshape(-1, 1, 36) - dataset.frames).mean(-1)
    assert distances.min(initial=1) > 0.3


def test_an_epoch_shows_each_picture_once():
    dataset = prepare_for_recipe(as_data(pictures_of(LABELS)), QUICK)
    batches, rng = Batches(dataset, QUICK), np.random.default_rng(0)
    epochs = [[batches.draw(8 * epoch + step, rng)[0][0] for step in range(8)] for epoch in (0, 1)]
    first, second = (np.concatenate(epoch) for epoch in epochs)
    assert sorted(first.tolist()) == sorted(dataset.frames.tolist()) == sorted(second.tolist())
    assert first.tolist() != second.tolist()


@given(st.integers(0, 2), st.booleans(), st.integers(0, 99))
def test_all_frames_of_a_crop_are_moved_alike(shift, flip, seed):
    pictures = np.zeros((2, 5, 7, 9, 2), np.float32)
    pictures[0, :, 3, 2, 0] = pictures[1, :, 3, 2, 1] = 1
    after = shift_and_flip(
        pictures.reshape(2, 5, -1), Layout((7, 9), 2), shift, flip, np.random.default_rng(seed)
    )
    time, _, rows, columns, channels = np.nonzero(after.reshape(pictures.shape))
    assert time.tolist() == channels.tolist() == [0] * 5 + [1] * 5
    assert (rows[:5] == rows[5:]).all() and (columns[:5] == columns[5:]).all()
    sideways = np.minimum(abs(columns - 2), abs(columns - 6) if flip else 9)
    assert max(*abs(rows - 3), *sideways) <= shift


@pytest.mark.parametrize(
    ("layers", "widths"),
    [
        (None, [320, 640, 640]),
        ("8c3v,12", [384, 12]),
        ("8c3s2p2, 8c1g", [160, 32]),
    ],
)
def test_layers_have_the_neurons_that_their_list_says(layers, widths):
    recipe = replace(QUICK, layers=layers)
    network = build(
        prepare_for_recipe(as_data(pictures_of(LABELS)), recipe), recipe, np.random.default_rng(0)
    )
    assert [layer.neurons for layer in network.layers] == widths


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"layers": "8x3"}, "'8x3' is not a layer"),
        ({"layers": "8c3,"}, "'' is not a layer"),
        ({"layers": "8c3p9"}, "8c3p9 cannot take a grid of 8 x 10"),
        ({"layers": "8c3+"}, "residual block has two layers"),
        ({"layers": "16c3,8c3,8c3+"}, "block's input fits"),
        ({"hidden": (8,)}, "not both"),
        ({"epochs": 1}, "not both"),
        ({"latency": 1}, "--latency"),
        ({"encoder": "delta"}, "encoder"),
        ({"encoder": "binary", "time_steps": 25}, "--time-steps"),
        ({"rule": "hebb"}, "rule"),
        ({"surrogate": "box"}, "surrogate"),
    ],
)
def test_a_recipe_that_cannot_work_gets_a_clear_message(changes, message):
    with pytest.raises(EdgeSNNError, match=message):
        recipe = replace(QUICK, **changes)
        fit(prepare_for_recipe(as_data(pictures_of(LABELS)), recipe), recipe)


@pytest.mark.parametrize(
    ("recipe", "message"),
    [
        (Recipe("motion", layers="8c3"), "no order"),
        (Recipe(encoder="binary"), "encoder"),
        (Recipe(time_steps=4), "--sensor image"),
        (Recipe(temporal_decoder=True), "--sensor image"),
        (Recipe(flip=True), "--sensor image"),
    ],
)
def test_a_stream_refuses_what_is_for_pictures(recipe, message):
    with pytest.raises(EdgeSNNError, match=message):
        fit(prepare_for_recipe(synthetic_recordings(), recipe), recipe)


def write(sensor, name, labels, seed, negative=False):
    """Pictures; or clips of three frames of events, [polarity, row, column]."""
    fields, x = {"y": labels, "class_names": NAMES[:3]}, pictures_of(labels, seed=seed)
    x = 1 - x if negative else x
    if sensor == "events":
        counts = np.random.default_rng(seed).poisson(np.moveaxis(x, 3, 1).repeat(3, 0))
        x = counts.astype(np.uint16)
        fields |= {"y": labels.repeat(3), "starts": np.arange(0, len(x), 3), "rate_hz": 100}
    np.savez(name, x=x, **fields)


@pytest.mark.parametrize("sensor", ["image", "events"])
def test_train_export_adapt_and_eval_chain_on_a_user_s_files(tmp_path, monkeypatch, sensor):
    monkeypatch.chdir(tmp_path)
    write(sensor, "known.npz", LABELS[:36], seed=0)
    trained = summary("train", "known.npz", "--sensor", sensor, "--steps", 40, "--batch", 12)
    assert trained["recordings"] == 36 and trained["validation"]["frozen"] > 0.8
    assert load_checkpoint("model.pt").network.layers[0].convolution.input_grid == GRID
    edgesnn("export")
    for name, seed in (("calibration.npz", 1), ("test.npz", 2)):
        write(sensor, name, LABELS[:18], seed, negative=True)
    assert summary("eval", "--stream", "test.npz", *NUMPY)["accuracy"] < 0.5
    edgesnn("adapt", "--stream", "calibration.npz", *NUMPY)
    assert summary("eval", "--stream", "test.npz", *NUMPY)["accuracy"] > 0.8
