import pytest

from tests.stores.worktrees.repos import BRANCHES, Repo


@pytest.fixture
def repo(world):
    world.policy(BRANCHES)
    return Repo(world)
