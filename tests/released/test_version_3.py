"""A model with prototypes, and states saved in the middle of a lesson. Never regenerate `v3/`."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import edgesnn
from edgesnn.export import export


@pytest.fixture
def stored(tmp_path):
    return shutil.copytree(Path(__file__).with_name("v3"), tmp_path / "v3")


def agreement(stored, precision, bundle, **options):
    expected, state = np.load(stored / "expected.npz"), stored / f"{precision}.state"
    runtime = edgesnn.load(bundle, state, "numpy", learn="none", marks_recordings=False, **options)
    margins = runtime.process(expected["samples"]).margin
    return np.isclose(margins, expected[precision], atol=1e-3).mean()


@pytest.mark.parametrize("precision", ["float32", "int8"])
def test_a_bundle_and_its_state_decide_as_they_did(stored, precision):
    assert agreement(stored, precision, stored / precision) > 0.9  # a float spike may differ
    assert agreement(stored, precision, stored / precision, frozen=True) < 0.2


def test_a_checkpoint_exports_to_a_bundle_that_its_old_state_fits(stored):
    export(stored / "model.pt", stored / "again")
    assert agreement(stored, "float32", stored / "again") > 0.9


def test_the_unfinished_lesson_goes_on(stored):
    runtime = edgesnn.load(stored / "int8", engine="numpy")
    replayed = runtime.state().counters["replayed"]
    runtime.consolidate()
    assert (
        runtime.state().counters["replayed"] > replayed and not runtime.arena["lesson.fresh"].any()
    )
