"""`keep_marker_scope = "owner"`."""

import os

import pytest

from tests.support.meddling import between_plan_and_removal
from tests.support.recipes import use_recipe
from tests.support.world import DAY

pytestmark = pytest.mark.root
ALICE, BOB = 4001, 4002
KEYS = 'keep_marker_scope = "owner"\nmax_age = "7d"\nmin_keep = 0\n'


def plant(world, owners, top="data"):
    for name, uid in owners.items():
        os.chown(world.file(f"{top}/{name}"), uid, -1)
    world.age(top, 40 * DAY)


def test_in_the_recipe_one_users_marker_keeps_only_that_users_items(world):
    use_recipe(world, "scratch")
    files = {".sweeper-keep": ALICE, "alice": ALICE, "bob": BOB, "bobs/x": BOB, "pinned/.sweeper-keep": ALICE}
    plant(world, files, "srv/scratch")
    ran = world.run("run", "--now", "2100-01-01")  # the preset reads ctime
    assert (ran.names("DRY-RUN would delete"), ran.names("SKIPPED")) == (["bob", "bobs"], ["alice", "pinned"])


def test_markers_reach_down_and_are_no_problem_once_the_rest_has_gone(world):
    world.policy(KEYS + 'match = "**"\ntype = "file"\nprune_empty_dirs = true\nkeep_marker = "KEEP*"')
    plant(world, {"KEEP": ALICE, "a/b/alice": ALICE, "a/b/bob": BOB, "c/KEEP2": BOB, "c/bob": BOB, "d/bob": BOB})
    plant(world, {"alices/bob": BOB})
    os.chown(world / "data/alices", ALICE, -1)
    assert world.sweep("run").names("PRUNED") == ["d"]
    assert world.files() == ["KEEP", "a/b/alice", "c/KEEP2", "c/bob"]
    for name in ("KEEP2", "bob"):
        (world / "data/c" / name).unlink()
    assert "one keep marker" not in world.sweep("run").out


def test_roots_marker_keeps_everything(world):
    world.policy(KEYS)
    plant(world, {".sweeper-keep": 0, "alice": ALICE})
    assert "one keep marker holds all" in world.sweep("run", code=None).out
    assert world.names() == [".sweeper-keep", "alice"]


@pytest.mark.parametrize("keys", ["", 'match = "**"\ntype = "file"'])
def test_a_marker_that_appears_after_the_plan_keeps_its_owners_items(world, keys):
    world.policy(KEYS + keys)
    plant(world, {"alice": ALICE, "bob": BOB, "a/x": ALICE, "b/x": BOB})
    world.give_to(ALICE, "data/a")
    mark = f"open('data/.sweeper-keep', 'w').close(); os.chown('data/.sweeper-keep', {ALICE}, -1)"
    world.run("run", "--execute", patch=between_plan_and_removal(mark))
    assert world.files() == [".sweeper-keep", "a/x", "alice"]
