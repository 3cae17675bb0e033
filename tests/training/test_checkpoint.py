"""A checkpoint gives back its model, and nothing else is taken for one."""

from pathlib import Path

import numpy as np
import pytest
import torch
from builders import NEURONS, random_model
from hypothesis import given
from hypothesis import strategies as st

from edgesnn import EdgeSNNError
from edgesnn.model.flat import flatten
from edgesnn.training import load_checkpoint, save_checkpoint

MODEL = random_model(sensor="motion", **NEURONS["all"])


@pytest.fixture(scope="module")
def checkpoint(tmp_path_factory):
    path = tmp_path_factory.mktemp("checkpoint") / "model.pt"
    save_checkpoint(MODEL, path)
    return path


def test_a_checkpoint_gives_back_its_model(checkpoint):
    np.testing.assert_equal(flatten(load_checkpoint(checkpoint)), flatten(MODEL))


@given(st.floats(0, 1, exclude_max=True), st.integers(0, 255))
def test_damage_is_refused_unless_it_changes_nothing(checkpoint, where, change):
    content, path = checkpoint.read_bytes(), checkpoint.with_name("damaged.pt")
    at = int(where * len(content))
    path.write_bytes(
        content[:at] + (bytes([content[at] ^ change]) + content[at + 1 :] if change else b"")
    )
    try:
        model = load_checkpoint(path)
    except EdgeSNNError as error:
        assert "damaged.pt" in str(error)
    else:  # a zip file has padding
        np.testing.assert_equal(flatten(model), flatten(MODEL))


@pytest.mark.parametrize("zipped", [True, False])
def test_a_pickle_is_not_run(tmp_path, zipped):
    class Touch:
        def __reduce__(self):
            return Path.touch, (tmp_path / "ran",)

    torch.save({"model": Touch()}, tmp_path / "model.pt", _use_new_zipfile_serialization=zipped)
    with pytest.raises(EdgeSNNError, match="not a checkpoint"):
        load_checkpoint(tmp_path / "model.pt")
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"version": 99}, "version 99"),
        ({"format": "other"}, "not a checkpoint"),
        ({"tensors": {}}, "missing"),
        ({"tensors": {"signal.mean": 1}}, "damaged"),
        ({"tensors": {"signal.mean": torch.ones(3, requires_grad=True)}}, "damaged"),
        ({"model": "[]"}, "damaged"),
    ],
)
def test_other_contents_are_refused(checkpoint, tmp_path, change, message):
    torch.save(torch.load(checkpoint, weights_only=True) | change, tmp_path / "model.pt")
    with pytest.raises(EdgeSNNError, match=message):
        load_checkpoint(tmp_path / "model.pt")
