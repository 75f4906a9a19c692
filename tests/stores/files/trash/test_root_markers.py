"""A keep marker in a root keeps what was trashed from it."""

import os
import shutil

import pytest

from tests.stores.files.trash.helpers import KEYS, in_trash, later
from tests.support.meddling import between_plan_and_removal
from tests.support.users import NOBODY
from tests.support.world import DAY

EMPTY = ("trash", "--empty", "-p", "p", "--execute")


def trash(world, keys=""):
    world.file("data/file", 5 * DAY), world.tree("data/tree", 5 * DAY)
    world.policy(KEYS + keys)
    world.run("--execute")


@pytest.mark.parametrize(
    ("keys", "marker"), [("", ".sweeper-keep"), ("", ".Sweeper-Keep"), ('keep_marker = "KEEP*"', "KEEP-all")]
)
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


@pytest.mark.parametrize(
    ("keys", "place", "leaves_link"),
    [("", "new", False), ("", "new", True), ('trash_dir = "@/bin"', "bin", True)],
    ids=["moved", "behind a link", "behind a link, with trash_dir"],
)
def test_a_root_that_was_moved_keeps_its_trash(world, keys, place, leaves_link):
    trash(world, keys)
    (world / "data").rename(world / "new")
    if leaves_link:
        world.link("data", "new")
    else:
        world.config(f'[policy.p]\nroot = "@/new"\n{KEYS}')
    placed = world.file("new/.sweeper-keep")
    world.sweep("trash", "--empty", "-p", "p")
    assert set(in_trash(world, f"{place}/.sweeper-trash")) == {"file", "tree"}
    placed.unlink()
    world.run(*EMPTY)
    assert not in_trash(world, f"{place}/.sweeper-trash")


def test_the_marker_of_a_renamed_policy_keeps_its_former_trash(world):
    trash(world, 'keep_marker = "KEEP"')
    world.config(f'[policy.renamed]\nroot = "@/data"\nkeep_marker = "KEEP"\n{KEYS}')
    placed = world.file("data/KEEP")
    world.run(*EMPTY)
    assert set(in_trash(world)) == {"file", "tree"}
    placed.unlink()
    world.run(*EMPTY)
    assert not in_trash(world)


def test_it_keeps_no_trash_of_a_root_that_has_gone(world):
    world.file("data/gone/expired", 5 * DAY), world.file("data/marked/kept", 5 * DAY)
    world.policy(f'root = "@/data/*"\ntrash_dir = "@/bin"\n{KEYS}')
    world.run("--execute")
    shutil.rmtree(world / "data/gone")
    world.file("data/marked/.sweeper-keep")
    world.run("--execute", patch=later(8))
    assert set(in_trash(world, "bin/.sweeper-trash")) == {"kept"}


@pytest.mark.parametrize("scope", ["all", "owner"])
def test_what_it_keeps_still_needs_its_chain_under_another_policy(world, scope):
    world.file("data/1-full", 9 * DAY), world.file("data/2-inc", 8 * DAY)
    world.policy(
        f'match = "*-inc"\nkeep_marker = "KEEP"\nkeep_marker_scope = "{scope}"\n{KEYS}'
        '[policy.chains]\nroot = "@/data"\nmatch = "[0-9]*"\nchain_start = "*-full"\nmax_age = "1d"\nmin_keep = 0'
    )
    world.run("-p", "p", "--execute")
    placed = world.file("data/KEEP")
    world.run("--execute", patch=later(8))
    assert set(in_trash(world)) == {"2-inc"}
    assert (world / "data/1-full").exists()
    placed.unlink()
    world.run("--execute", patch=later(8))
    assert not in_trash(world)
    assert not (world / "data/1-full").exists()


def test_the_trash_of_an_unreadable_root_stays_and_the_root_is_named(world):
    world.file("data/file", 5 * DAY)
    world.policy(KEYS + 'trash_dir = "@/bin"')
    world.give_to(NOBODY)
    world.run("--execute", user=NOBODY)
    (world / "data").chmod(0)
    assert f"{world / 'data'} may have a keep marker" in world.run(*EMPTY, user=NOBODY, code=1).out
    assert set(in_trash(world, "bin/.sweeper-trash")) == {"file"}
