import pytest

from tests.support.index import Runs


@pytest.fixture
def run(world, monkeypatch):
    return Runs(world, monkeypatch)
