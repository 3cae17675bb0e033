import pytest
from boards import small_bundle


@pytest.fixture
def small(tmp_path):
    return small_bundle(tmp_path / "model")


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr("edgesnn.wire.port.TIMEOUT_S", 0.8)
