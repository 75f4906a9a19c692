"""A policy that takes files out of another's tied directories leaves what the rest builds on."""

import os
import time

import pytest

from tests.planning.test_ties_of_others import CHAINS, NAMES, backups
from tests.support.world import DAY


def directories(world, keys=""):
    """Returns the arguments of a run that takes the old files in p's backups one by one."""
    backups(world, CHAINS + keys, lambda path, age: [world.file(f"{path}/{name}", age) for name in "ab"])
    for name, days in zip(NAMES, (9, 8, 7, 1), strict=True):
        os.utime(world / "data" / name, (time.time() - days * DAY,) * 2)
    return "--root", "data", "--match", "**/*", "--type", "file", "--max-age", "2d", "--execute"


@pytest.mark.parametrize("held", ["a", ".hidden"])
def test_a_directory_that_keeps_one_file_keeps_the_files_that_it_builds_on(world, held):
    arguments = directories(world, 'order_by = "name"')
    world.run("hold", world.file(f"data/2-inc/{held}", 8 * DAY))
    world.run(*arguments)
    assert [len(list((world / "data" / name).glob("[ab]"))) for name in NAMES] == [2, 2, 0, 2]


def test_a_directory_that_is_emptied_loses_its_companion_too(world):
    arguments = directories(world, 'companions = "{name}.sum"\nmatch = "*-{full,inc}"')
    world.file("data/1-full.sum", 9 * DAY)
    assert len(world.run(*arguments).names("DELETED")) == 7
    assert world.names() == NAMES and world.names("data/4-full") == ["a", "b"]


def test_what_a_held_directory_builds_on_is_not_trimmed(world):
    arguments = directories(world)
    world.run("hold", "data/2-inc")
    world.run(*arguments, "--exclude", "b")
    assert [world.names(f"data/{name}") for name in NAMES] == [["a", "b"], ["a", "b"], ["b"], ["a", "b"]]
