"""Finishing a companion after an interrupted run never parts it from an item that is still there."""

import os
import subprocess

import pytest

from tests.support.kills import kill_at_step
from tests.support.needs import tool
from tests.support.world import DAY

FAMILY = 'match = "*.bak"\nmax_age = "7d"\nmin_keep = 0\ncompanions = ["{name}.key", "{name}.sum"]\n'


def family(world, keys=""):
    world.policy(FAMILY + keys)
    for suffix in ("", ".key", ".sum"):
        world.file(f"data/x.bak{suffix}", 40 * DAY)


def test_a_companion_stays_if_its_item_was_only_renamed(world):
    family(world)
    world.run("--execute", patch=kill_at_step(1, ["os.unlink"]), code=-9)  # before anything has gone
    os.rename(world / "data/x.bak", world / "data/x.bak.saved")
    world.run("--execute")
    assert world.names() == ["x.bak.key", "x.bak.saved", "x.bak.sum"]


@pytest.mark.root
def test_a_companion_stays_while_its_item_cannot_be_removed(world):
    world.policy(FAMILY)
    world.tree("data/x.bak", 40 * DAY, files=["only"])
    world.file("data/x.bak.key", 40 * DAY)
    subprocess.run([tool("chattr"), "+i", world / "data/x.bak/only"], check=True)
    try:
        for _ in range(2):
            world.run("--execute", code=1)
    finally:
        subprocess.run(["chattr", "-R", "-i", world / "data"], check=True)
    assert "x.bak.key" in world.names()


@pytest.mark.parametrize("marker", ["x.bak.keep", "x.bak.key.keep"])
def test_a_marker_holds_all_the_left_companions_of_an_item(world, marker):
    family(world, 'keep_marker = "{name}.keep"')
    world.run("--execute", patch=kill_at_step(2, ["os.unlink"]), code=-9)
    world.file(f"data/{marker}")
    world.run("--execute")
    assert {"x.bak.key", "x.bak.sum"} <= set(world.names())


def test_left_companions_do_not_count_under_max_delete(world):
    family(world, "max_delete = 1")
    world.run("--execute", patch=kill_at_step(2, ["os.unlink"]), code=-9)
    world.run("--execute")
    assert world.names() == []
