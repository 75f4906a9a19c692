"""`purge --root DIR --free SIZE`."""

import os

import pytest

from tests.commands.purge.filling import MIB, configure, fill, left, make, trashed
from tests.support.world import DAY

pytestmark = pytest.mark.root


@pytest.mark.parametrize("is_configured", [True, False])
def test_with_root_the_trash_goes_first_and_the_last_hour_stays(world, disk, is_configured):
    make(world, "a", 1, 2, 40, 41)
    if is_configured:
        configure(world, a='max_age = "30d"\ntrash = "7d"')
        world.run("run", "--execute")
    else:
        world.config("")
        world.run("run", "--root", "srv/a", "--max-age", "30d", "--set", "trash=7d", "--execute")
    world.file("srv/a/98", 600, bytes(MIB)), world.file("srv/a/99", 60, bytes(MIB))
    fill(disk)
    root = "purge", "--root", "srv/a", "--free"
    assert "1 of 4 items would go" in world.run(*root, "3MiB").out
    world.run(*root, "1MiB", "--execute", answer="n\n", code=1)
    assert (trashed(world, "a"), left(world, "a")) == (2, [1, 2, 98, 99])
    world.run(*root, "1MiB", "--execute", "--yes")
    assert (trashed(world, "a"), left(world, "a")) == (1, [1, 2, 98, 99])
    world.run(*root, "15MiB", "--execute", "--yes", code=1)
    assert (trashed(world, "a"), left(world, "a")) == (0, [98, 99])


def test_with_root_a_hard_link_that_frees_nothing_stays_and_a_missed_goal_fails(world, disk):
    world.config("")
    make(world, "a", 1, 2, 3, 5)
    os.link(disk / "a/05", disk / "copy")
    os.link(disk / "a/03", disk / "a/04")
    fill(disk)
    root = "purge", "--root", "srv/a", "--free"
    world.run(*root, "1MiB", "--execute", "--yes")
    assert left(world, "a") == [1, 2, 5]
    assert world.run(*root, "3MiB", "--json", code=1).json()["exit_code"] == 1
    assert world.run(*root, "3MiB", "--execute", "--yes", "--json", code=1).json()["exit_code"] == 1
    assert left(world, "a") == [1, 5]
    assert "Cleanup Incomplete" in world.run(*root, "3MiB", "--execute", "--yes", code=1).out


def test_with_root_no_full_backup_goes_from_under_its_incremental(world, disk):
    world.config("")
    names = ["b1-full", "b2-inc", "b3-full", "b4-inc"]
    for day, name in enumerate(reversed(names), 1):
        world.file(f"srv/a/{name}", day * DAY, bytes(MIB))
    fill(disk)
    root = "purge", "--root", "srv/a", "--free", "1MiB", "--execute", "--yes"
    assert "--set 'chain_start=*full*'" in world.run(*root, code=2).err
    assert world.names("srv/a") == names
    world.run(*root, "--set", "chain_start=*full*")
    assert world.names("srv/a") == ["b1-full", "b3-full", "b4-inc"]


def test_with_root_a_preview_fails_if_another_policy_keeps_what_would_meet_the_goal(world, disk):
    configure(world, a='keep_last = 9\nname_format = ["%Y-%m-%d.db", "%Y-%m-%d.tar"]\nset_by = "stamp"')
    for day, name in enumerate(["2020-01-02.tar", "2020-01-02.db", "2020-01-01.tar", "2020-01-01.db"], 1):
        world.file(f"srv/a/{name}", day * DAY, bytes(MIB))
    fill(disk)
    assert "out of reach" in world.run("purge", "--root", "srv/a", "--free", "1MiB", code=1).out


@pytest.mark.parametrize(("goal", "words"), [("5MB", "--free is missed by"), ("1GB", "--free asks for")])
def test_a_missed_goal_is_named_as_the_user_wrote_it(world, disk, goal, words):
    world.config("")
    make(world, "a", 1, 9)
    fill(disk)
    ran = world.run("purge", "--root", "srv/a", "--free", goal, code=None)
    assert words in ran.out + ran.err and "min_free" not in ran.out + ran.err
