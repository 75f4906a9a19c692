"""A hold that comes too late for a part of a tree says so, and keeps the rest."""

import os

import pytest

from tests.support.kills import kill_at_step
from tests.support.world import DAY

CANNOT_RENAME = """
import errno
def refuse(*_): raise OSError(errno.EXDEV, "")
seams.renaming_aside.set(refuse)
"""


def killed_run(world, step, patch=""):
    """Returns where data/old is after a kill at one of the steps of its removal."""
    world.policy('max_age = "1d"', "workers = 1")
    world.file("data/new")
    world.tree("data/old", 9 * DAY, files="abc")
    world.run("--execute", patch=patch + kill_at_step(step, ["os.unlink"]), code=-9)
    [place] = set(world.names()) - {"new"}
    return f"data/{place}"


@pytest.mark.parametrize(
    ("held", "is_in_place", "is_recovered"),
    [
        ("data", False, False),
        ("data", False, True),
        ("data/old", False, False),
        ("data/old", True, False),
        ("data/old", True, True),
        ("data/old/{file}", False, True),
        ("{place}", False, True),
        ("{place}/{file}", False, False),
    ],
)
def test_the_command_fails_for_a_tree_that_a_killed_run_has_half_deleted(world, held, is_in_place, is_recovered):
    place = killed_run(world, 4, CANNOT_RENAME) if is_in_place else killed_run(world, 2)
    rest = world.names(place)
    assert (place == "data/old", len(rest)) == (is_in_place, 2)
    if is_recovered:
        world.run("--execute", "--root", world.tree("other"), "--max-age", "1d")
    world.run("hold", "data/new")
    held = held.format(place=place, file=rest[0])
    ran = world.run("hold", held, code=1)
    assert f"{world / 'data/old'} is partly deleted" in ran.err and str(world / place) in ran.err
    world.run("--execute")
    assert world.names(place) == rest
    world.run("release", held)
    world.run("--execute")
    assert world.names() == ["new"]


@pytest.mark.parametrize("held", ["data", "data/old"])
def test_a_tree_that_was_renamed_aside_but_is_whole_is_held(world, held):
    assert os.path.basename(killed_run(world, 1)).startswith(".sweeper-")
    assert world.run("hold", held).err == ""
    world.run("--execute")
    assert world.files() == ["new", "old/a", "old/b", "old/c"]
