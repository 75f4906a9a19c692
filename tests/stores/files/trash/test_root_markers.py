"""A keep marker in a root keeps what was trashed from it."""

import os

import pytest

from tests.stores.files.trash.helpers import KEYS, in_trash, later
from tests.support.meddling import between_plan_and_removal
from tests.support.world import DAY

EMPTY = ("trash", "--empty", "-p", "p", "--execute")


def trash(world, keys=""):
    world.file("data/file", 5 * DAY), world.tree("data/tree", 5 * DAY)
    world.policy(KEYS + keys)
    world.run("--execute")


@pytest.mark.parametrize(("keys", "marker"), [("", ".sweeper-keep"), ('keep_marker = "KEEP*"', "KEEP-all")])
@pytest.mark.parametrize("command", [("--execute",), EMPTY], ids=["expiry", "emptying"])
def test_the_trash_stays_until_the_marker_is_removed(world, command, keys, marker):
    trash(world, keys)
    placed = world.file(f"data/{marker}")
    skipped = world.run(*command, patch=later(8)).targets("SKIPPED (active: keep marker")
    assert set(skipped) >= set(map(str, in_trash(world).values()))
    assert set(in_trash(world)) == {"file", "tree"}
    placed.unlink()
    world.run(*command, patch=later(8))
    assert not in_trash(world)


def test_a_marker_that_comes_after_the_plan_keeps_it_too(world):
    trash(world)
    world.run(*EMPTY, patch=between_plan_and_removal(f"open('{world / 'data/.sweeper-keep'}', 'w').close()"))
    assert set(in_trash(world)) == {"file", "tree"}


@pytest.mark.root
@pytest.mark.parametrize("theirs", ["file", "tree"])
def test_an_owner_s_marker_keeps_only_their_entries(world, theirs):
    trash(world, 'keep_marker_scope = "owner"')
    for path in (in_trash(world)[theirs], world.file("data/.sweeper-keep")):
        os.chown(path, 1001, 1001)
    world.run(*EMPTY)
    assert set(in_trash(world)) == {theirs}
