import functools

import pytest
from cores import MODELS, Core


@pytest.fixture(scope="session")
def core_of(tmp_path_factory):
    return functools.cache(
        lambda name: Core(tmp_path_factory.mktemp(name) / "model", MODELS[name]())
    )


@pytest.fixture
def plain(core_of):
    return core_of("plain")


@pytest.fixture(params=["host", "m4"])
def target(request):
    return request.param
