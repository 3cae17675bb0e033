"""Files that a release wrote must open, whole, in every later one. Never regenerate `v1/`."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from builders import labelled_stream

import edgesnn
from edgesnn.export import export


@pytest.fixture
def stored(tmp_path):
    return shutil.copytree(Path(__file__).with_name("v1"), tmp_path / "v1")


def agreement(stored, precision, runtime):
    expected = np.load(stored / "expected.npz")
    return np.mean(runtime.process(expected["samples"]).label == expected[precision])


@pytest.mark.parametrize("precision", ["float32", "int8"])
def test_a_bundle_and_its_state_decide_as_they_did_and_go_on_learning(stored, precision):
    runtime = edgesnn.load(stored / precision, engine="numpy")
    assert runtime.names == ("rest", "walk", "run", "jump")
    assert agreement(stored, precision, runtime) > 0.97  # float features may round otherwise
    replayed = runtime.state().counters["replayed"]
    runtime.process(*labelled_stream())
    runtime.save()
    assert edgesnn.load(stored / precision, engine="numpy").state().counters["replayed"] > replayed


def test_a_checkpoint_exports_to_a_bundle_that_its_old_state_fits(stored):
    export(stored / "model.pt", stored / "again")
    runtime = edgesnn.load(stored / "again", stored / "float32.state", "numpy")
    assert agreement(stored, "float32", runtime) > 0.97
