"""A hold needs something to hold, and follows it."""

import json

import pytest

from tests.support.world import DAY

DUE = 'max_age = "7d"\nmin_keep = 0\n'
FILES = 'match = "**"\ntype = "file"\n'


def test_a_mistyped_path_fails_and_the_others_are_held(world):
    world.policy(DUE)
    world.file("data/a", 9 * DAY)
    assert "--force" in world.run("hold", "data/a", "data/b", code=1).err
    world.run("hold", "--force", "data/c")
    for name in "bc":
        world.file(f"data/{name}", 9 * DAY)
    world.sweep("run")
    assert world.names() == ["a", "c"]


@pytest.mark.parametrize(
    ("keys", "held", "old", "new", "left"),
    [
        (FILES, "a/f", "a/f", "a/g", "a/g"),
        (FILES, "a/f", "a/f", "b/g", "b/g"),
        (FILES, "a", "a", "b/c", "b/c/f"),
        ("", "a", "a", "c", "c/f"),
        ("", "a/f", "a", "c", "c/f"),
    ],
)
def test_a_hold_follows_a_rename_and_is_released_by_the_new_name(world, keys, held, old, new, left):
    world.policy(DUE + keys)
    world.file("data/a/f")
    world.file("data/b/f")
    world.run("hold", f"data/{held}")
    (world / "data" / old).rename(world / "data" / new)
    world.age("data", 9 * DAY)
    world.sweep("run")
    assert world.files() == [left]
    assert "held" in world.run("explain", f"data/{left}").out
    world.run("release", f"data/{new}{held.removeprefix(old)}")
    world.sweep("run")
    assert world.files() == []


def test_holding_a_name_again_after_a_rotation_keeps_both_files(world):
    world.policy(DUE)
    world.file("data/log.1", 9 * DAY)
    world.run("hold", "data/log.1")
    (world / "data/log.1").rename(world / "data/log.2")
    world.file("data/log.1", 9 * DAY)
    world.run("hold", "data/log.1")
    assert f"(now {world / 'data/log.2'})" in world.run("hold", "--list").out
    assert "another hold" in world.run("release", "data/log.1").err
    (world / "data/log.1").rename(world / "data/log.3")
    world.sweep("run")
    assert world.names() == ["log.2"]


@pytest.mark.root
def test_a_new_file_with_the_same_inode_is_not_held(world, mounts):
    mounts.ext4("data", mkfs=("-I", "256"))
    world.policy(DUE)
    inode = world.file("data/held").stat().st_ino
    world.run("hold", "data/held")
    (world / "data/held").unlink()
    assert world.file("data/other", 9 * DAY).stat().st_ino == inode
    world.run("run", "--execute")
    assert world.names() == ["lost+found"]


def test_holds_that_were_stored_without_an_inode_still_hold(world):
    world.policy(DUE)
    a, b, _ = (str(world.file(f"data/{name}", 9 * DAY)) for name in "abc")
    targets = [a, {"path": b, "database": "", "via": "/link"}]
    holds = [{"user": "root", "placed": 1, "until": None, "reason": "", "targets": targets}]
    world.file("state/holds.json", content=json.dumps({"version": 1, "serial": 1, "holds": holds}).encode())
    world.run("hold", a)
    assert len(world.run("hold", "--list", "--json").json()["holds"]) == 2
    (world / "data/a").rename(world / "data/d")
    world.sweep("run")
    assert world.names() == ["b", "d"]
