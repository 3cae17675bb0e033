"""Fixtures for every test. `builders.py` has the models and the data behind them."""

import functools
import shutil

import pytest
from builders import write_model
from hypothesis import settings

settings.register_profile("quick", derandomize=True, deadline=None, database=None, max_examples=50)
settings.load_profile("quick")


@pytest.fixture(params=["numpy", "numba"])
def engine(request):
    return request.param


@pytest.fixture(scope="session")
def shared_bundle(tmp_path_factory):
    """The default random model's bundle, for tests that only read it."""
    return write_model(tmp_path_factory.mktemp("shared") / "model")


@pytest.fixture
def bundle(shared_bundle, tmp_path):
    """A test's own copy of that bundle, at `tmp_path / "model"`."""
    return shutil.copytree(shared_bundle, tmp_path / "model")


@pytest.fixture(scope="session")
def core_of(tmp_path_factory):
    """The C library for one of the models in `cores`, built once."""
    from cores import MATCHING_MODELS, MODELS, Core

    return functools.cache(
        lambda name: Core(
            tmp_path_factory.mktemp(name) / "model", (MODELS | MATCHING_MODELS)[name]()
        )
    )
