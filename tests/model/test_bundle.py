"""A bundle gives back what was written, or else a clear refusal."""

import hashlib
import io
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from builders import NEURONS, labelled_stream, random_model
from hypothesis import given, settings
from hypothesis import strategies as st

import edgesnn
from edgesnn import EdgeSNNError
from edgesnn.model.bundle import checksum_of, default_state, read_bundle, write_bundle
from edgesnn.model.flat import flatten


def rewrite(folder, change):
    """Changes the manifest and gives it a valid checksum, as docs/formats.md defines that."""
    manifest = json.loads((folder / "manifest.json").read_text())
    change(manifest)
    tensors = {name: digest for name, digest in manifest["files"].items() if name != "model.onnx"}
    text = json.dumps([manifest["model"], tensors], sort_keys=True)
    manifest["checksum"] = hashlib.sha256(text.encode()).hexdigest()
    (folder / "manifest.json").write_text(json.dumps(manifest))


def replace_tensor(folder, name, tensor):
    content = io.BytesIO()
    np.save(content, tensor)
    (folder / name).write_bytes(content.getvalue())
    digest = hashlib.sha256(content.getvalue()).hexdigest()
    rewrite(folder, lambda manifest: manifest["files"].update({name: digest}))


@pytest.mark.parametrize(
    "options",
    [
        {},
        NEURONS["all"],
        {"regression": True, "rate_hz": None},
        {"sensor": "audio", "continuous": False},
    ],
)
def test_a_bundle_gives_back_its_model(tmp_path, options):
    model = random_model(**options)
    write_bundle(tmp_path, model, b"graph")
    rewrite(tmp_path, lambda manifest: None)
    bundle = read_bundle(tmp_path)
    np.testing.assert_equal(flatten(bundle.model), flatten(model))
    assert bundle.checksum == checksum_of(model) != checksum_of(random_model(**options, seed=1))


@pytest.fixture(scope="module")
def scratch(shared_bundle, tmp_path_factory):
    return shutil.copytree(shared_bundle, tmp_path_factory.mktemp("scratch") / "model")


@given(st.data())
def test_a_changed_cut_or_missing_file_is_noticed(scratch, data):
    file = data.draw(st.sampled_from(sorted(set(scratch.iterdir()) - {scratch / "manifest.json"})))
    content = file.read_bytes()
    at = data.draw(st.integers(0, len(content) - 1))
    try:
        for damaged in (content[:at], content[:at] + bytes([content[at] ^ 1]) + content[at + 1 :]):
            file.write_bytes(damaged)
            with pytest.raises(EdgeSNNError, match=file.name):
                read_bundle(scratch)
        file.unlink()
        with pytest.raises(EdgeSNNError, match=file.name):
            read_bundle(scratch)
    finally:
        file.write_bytes(content)


@given(st.floats(0, 1, exclude_max=True), st.integers(0, 255))
def test_a_damaged_manifest_is_refused_unless_it_says_the_same(shared_bundle, scratch, where, byte):
    sound = (shared_bundle / "manifest.json").read_bytes()
    content = bytearray(sound)
    content[int(where * len(content))] = byte
    (scratch / "manifest.json").write_bytes(content)
    try:
        model = read_bundle(scratch).model
    except EdgeSNNError as error:
        assert content != sound and str(scratch) in str(error)
    else:
        assert checksum_of(model) == checksum_of(random_model())
    finally:
        (scratch / "manifest.json").write_bytes(sound)


def leaves(value):
    """Each container and key under which a plain value stands."""
    for key, item in value.items() if isinstance(value, dict) else enumerate(value):
        yield from leaves(item) if isinstance(item, dict | list) else [(value, key)]


@settings(max_examples=150)
@given(st.data(), st.sampled_from([None, -1, 0, 2.5, True, "x", "signal.mean", [], {}, np.nan]))
def test_an_edited_description_runs_or_is_refused(shared_bundle, scratch, data, value):
    def change(manifest):
        places = list(leaves(manifest["model"]))
        holder, key = places[data.draw(st.integers(0, len(places) - 1))]
        holder[key] = value

    rewrite(scratch, change)
    try:
        runtime = edgesnn.load(scratch, engine="numpy")
    except EdgeSNNError as error:
        assert "damaged" in str(error)
    else:
        assert np.isfinite(runtime.process(*labelled_stream(length=4)).confidence).all()
    finally:
        shutil.copy(shared_bundle / "manifest.json", scratch)


class Touch:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


def test_a_pickle_in_a_bundle_is_not_run(bundle, tmp_path):
    replace_tensor(bundle, "signal.mean.npy", np.array([Touch(tmp_path / "ran")]))
    with pytest.raises(EdgeSNNError, match="damaged"):
        read_bundle(bundle)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    "weights", [np.zeros((3, 15), "f4"), np.zeros((3, 16)), np.full((3, 16), np.nan, "f4")]
)
def test_a_tensor_that_does_not_fit_is_refused(bundle, weights):
    replace_tensor(bundle, "network.layers.0.weights.npy", weights)
    with pytest.raises(EdgeSNNError, match="damaged"):
        read_bundle(bundle)


def test_a_manifest_cannot_point_outside_its_folder(bundle, tmp_path):
    (tmp_path / "outside").write_bytes(b"")
    rewrite(bundle, lambda m: m["files"].update({"../outside": hashlib.sha256().hexdigest()}))
    with pytest.raises(EdgeSNNError, match="not a file of its folder"):
        read_bundle(bundle)


def test_what_is_not_a_bundle_of_this_version_is_named(bundle, tmp_path):
    rewrite(bundle, lambda manifest: manifest.update(version=99))
    problems = {bundle: "version 99", tmp_path: "not a bundle", tmp_path / "none": "not found"}
    for folder, problem in problems.items():
        with pytest.raises(EdgeSNNError, match=problem):
            read_bundle(folder)


def test_state_lies_beside_its_bundle(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert default_state("a/model.v2/") == Path("a/model.v2.state")
    assert default_state(".") == Path(f"{tmp_path.resolve()}.state")
