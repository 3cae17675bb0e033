"""A convolutional picture model, as a release wrote it. Never regenerate `v2/`."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import edgesnn
from edgesnn.export import export


@pytest.fixture
def stored(tmp_path):
    return shutil.copytree(Path(__file__).with_name("v2"), tmp_path / "v2")


def agreement(stored, precision, runtime):
    expected = np.load(stored / "expected.npz")
    margins = runtime.process(expected["samples"]).margin
    return np.isclose(margins, expected[precision], atol=1e-3).mean()


@pytest.mark.parametrize("precision", ["float32", "int8"])
def test_a_bundle_and_its_state_decide_as_they_did(stored, precision):
    runtime = edgesnn.load(stored / precision, engine="numpy", learn="none")
    assert agreement(stored, precision, runtime) > 0.9  # a float spike may fall otherwise
    assert (
        agreement(stored, precision, edgesnn.load(stored / precision, None, "numpy", frozen=True))
        < 0.2
    )


def test_a_checkpoint_exports_to_a_bundle_that_its_old_state_fits(stored):
    export(stored / "model.pt", stored / "again")
    runtime = edgesnn.load(stored / "again", stored / "float32.state", "numpy", learn="none")
    assert agreement(stored, "float32", runtime) > 0.9
