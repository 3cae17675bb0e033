import pytest


@pytest.fixture(autouse=True)
def folder(bundle, monkeypatch):
    """Each test starts in a folder that holds `model/` alone."""
    monkeypatch.chdir(bundle.parent)
    return bundle.parent
