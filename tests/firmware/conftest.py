import pytest


@pytest.fixture
def plain(core_of):
    return core_of("plain")


@pytest.fixture(params=["host", "m4"])
def target(request):
    return request.param
