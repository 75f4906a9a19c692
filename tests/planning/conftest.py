import pytest

from tests.support.edits import edit, reports


@pytest.fixture
def typo(world):
    """After a real run, 100d has become 1d. Both versions take r200, and only the typo takes r5 and r50."""
    reports(world, 1, 5, 50)
    edit(world, 'max_age = "100d"')
    world.run("--execute")
    reports(world, 200)
    edit(world, 'max_age = "1d"')
    return world
