"""Saving, resuming and forgetting; and state files that cannot be trusted."""

import json
import struct
import zlib

import numpy as np
import pytest
from builders import labelled_stream, random_model, regression_stream, weights_of, write_model
from hypothesis import given
from hypothesis import strategies as st

import edgesnn
from edgesnn import EdgeSNNError, Runtime


def taught(bundle, state=None, engine="numpy", **options):
    runtime = edgesnn.load(bundle, state, engine, **options)
    runtime.add_class("jump")
    runtime.process(*labelled_stream((0, 3, 2), 30))
    runtime.process(labelled_stream((0, 1, 2, 3) * 2, 32, shift=0.3)[0], -1)
    runtime.end_recording()
    return runtime


def outcome(runtime, order=(2, 1, 0)):
    decisions = runtime.process(*labelled_stream(order, 30, seed=3))
    runtime.consolidate()
    return np.concatenate([decisions.label, decisions.confidence, weights_of(runtime)])


@pytest.mark.parametrize("rule", ["rehearsal", "online", "paper"])
def test_a_resumed_runtime_goes_on_as_the_saved_one_does(bundle, engine, rule):
    before = {file: file.read_bytes() for file in bundle.iterdir()}
    runtime = taught(bundle, engine=engine, rule=rule)
    runtime.process(np.zeros((-runtime.samples % 32, 3)))  # blocks count from a stream's start
    runtime.end_recording()
    assert runtime.save() == bundle.with_name("model.state")
    resumed = edgesnn.load(bundle, engine=engine, rule=rule)
    assert resumed.names == ("rest", "walk", "run", "jump")
    np.testing.assert_array_equal(outcome(resumed), outcome(runtime))
    assert {file: file.read_bytes() for file in bundle.iterdir()} == before


def test_rehearsal_that_was_still_due_is_made_after_resuming(bundle):
    runtime = taught(bundle)
    runtime.save(consolidate=False)
    resumed, unfinished = edgesnn.load(bundle, engine="numpy"), weights_of(runtime)
    for each in (runtime, resumed):
        each.consolidate()
    assert not np.array_equal(weights_of(resumed), unfinished)
    np.testing.assert_array_equal(weights_of(resumed), weights_of(runtime))


def test_a_regression_with_missing_targets_resumes(tmp_path):
    bundle, (x, y) = (
        write_model(tmp_path / "model", random_model(regression=True)),
        regression_stream(60),
    )
    y[:, 1] = np.nan
    runtime = edgesnn.load(bundle, engine="numpy")
    runtime.process(x, y)
    runtime.save()
    np.testing.assert_array_equal(weights_of(edgesnn.load(bundle)), weights_of(runtime))


@pytest.mark.parametrize("rule", ["rehearsal", "online", "paper"])
@pytest.mark.parametrize("samples", [32, 33])
def test_reset_returns_exactly_to_the_pretrained_model(shared_bundle, engine, rule, samples):
    runtime = taught(shared_bundle, engine=engine, rule=rule)
    runtime.process(*labelled_stream([1], samples))
    runtime.reset()
    fresh = edgesnn.load(shared_bundle, engine=engine, rule=rule)
    assert runtime.state().to_bytes() == fresh.state().to_bytes()
    x, _ = labelled_stream(length=20)
    np.testing.assert_array_equal(runtime.process(x).confidence, fresh.process(x).confidence)


def test_frozen_ignores_the_state_and_cannot_replace_it(bundle):
    taught(bundle).save()
    frozen = edgesnn.load(bundle, frozen=True)
    np.testing.assert_array_equal(weights_of(frozen), weights_of(Runtime(random_model())))
    with pytest.raises(EdgeSNNError, match="no state file"):
        frozen.save()


def test_state_from_another_bundle_is_refused_and_left_alone(bundle, tmp_path):
    state = taught(bundle).save()
    content = state.read_bytes()
    with pytest.raises(EdgeSNNError, match="another bundle"):
        edgesnn.load(write_model(tmp_path / "other", random_model(seed=1)), state)
    assert state.read_bytes() == content


@pytest.fixture(scope="module")
def state(shared_bundle, tmp_path_factory):
    """A sound state's content, and a function that loads any content as a state."""
    path = taught(shared_bundle).save(tmp_path_factory.mktemp("state") / "me.state")

    def load(content):
        path.write_bytes(content)
        return edgesnn.load(shared_bundle, path, "numpy")

    return path.read_bytes(), load


@given(st.floats(0, 1, exclude_max=True), st.integers(0, 255))
def test_a_changed_byte_or_a_cut_is_noticed(state, where, change):
    content, load = state
    at = int(where * len(content))
    damaged = content[:at] + (bytes([content[at] ^ change]) + content[at + 1 :] if change else b"")
    with pytest.raises(EdgeSNNError):
        load(damaged)


def parts_of(content):
    """A state file, read as docs/formats.md describes it."""
    magic, version, length = struct.unpack_from("<8sII", content)
    assert (magic, version) == (b"edgesnnS", 1)
    return json.loads(content[16 : 16 + length]), content[16 + length : -4]


def file_of(header, data, version=1):
    text = json.dumps(header).encode()
    body = b"edgesnnS" + struct.pack("<II", version, len(text)) + text + data
    return body + struct.pack("<I", zlib.crc32(body))


def test_the_file_is_as_documented(state):
    content, load = state
    header, data = parts_of(content)
    tensors, start = {}, 0
    for name, dtype, shape in header["tensors"]:
        tensors[name] = np.ndarray(shape, dtype, data, start)
        start += tensors[name].nbytes
    assert start == len(data) and file_of(header, data) == content
    network = load(content).adapted_model().network
    np.testing.assert_array_equal(tensors["layers.1.weights"], network.layers[1].weights)
    np.testing.assert_array_equal(tensors["readout.bias"], network.readout.bias)


def test_a_newer_version_is_named(state):
    content, load = state
    with pytest.raises(EdgeSNNError, match="version 99"):
        load(file_of(*parts_of(content), version=99))


@pytest.mark.parametrize(
    "change",
    [
        {"names": ["rest", "walk"]},
        {"names": ["rest", "walk", "run", "a", "b"]},
        {"names": ["rest", "walk", "run", "run"]},
        {"counters": {}},
        {"counters": {"pending_replays": 10**9, "replayed": 0, "random": 0}},
        {"counters": {"pending_replays": 0, "replayed": -1, "random": 0}},
        {"counters": {"pending_replays": 0, "replayed": 0, "random": float("inf")}},
        {"tensors": []},
        {"tensors": [["offset", "|O", [3]]]},
        {"tensors": [["offset", "<f4", [10**12]]]},
        {"tensors": None},
    ],
)
def test_a_header_that_does_not_fit_is_refused_despite_its_checksum(state, change):
    content, load = state
    header, data = parts_of(content)
    with pytest.raises(EdgeSNNError, match="damaged"):
        load(file_of(header | change, data))


def test_a_state_with_non_finite_weights_is_refused(state):
    content, load = state
    header, data = parts_of(content)
    with pytest.raises(EdgeSNNError, match="not finite"):
        load(file_of(header, struct.pack("<f", np.nan) + data[4:]))
