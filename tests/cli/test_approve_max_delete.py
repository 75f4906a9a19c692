"""`approve` accepts one run over `max_delete`."""

import pytest

from tests.support.world import DAY

RULES = 'max_age = "7d"\nmin_keep = 0\nmax_delete = 2'


def add_old(world, *days):
    for day in days:
        world.file(f"data/{day}", day * DAY)


@pytest.fixture(autouse=True)
def backlog(world):
    world.policy(RULES)
    world.file("data/new")
    add_old(world, 10, 11, 12, 13)


def aborts(world):
    before, said = world.names(), world.run("run", "--execute", code=None)
    return "max-delete" in said.out and world.names() == before


def test_an_approval_lasts_for_one_real_run(world):
    assert "sweeper approve p" in world.run("run", "--execute", code=None).out
    assert "4 due, of which an abort holds back 4" in world.run("check", code=None).out
    assert "data/13" in world.run("approve", "p", answer="n\n", code=1).out
    assert aborts(world)
    world.run("approve", "p", answer="y\n")
    assert "one run over max_delete = 2" in world.audit()
    add_old(world, 14)
    world.run("run")
    world.run("run", "--execute")
    assert world.names() == ["new"]
    add_old(world, 10, 11, 12)
    assert aborts(world)


def test_max_delete_still_bounds_what_falls_due_after_the_approval(world):
    world.run("approve", "p", "--yes")
    add_old(world, 14, 15, 16)
    assert aborts(world)


def test_an_approval_covers_only_the_items_that_were_shown(world):
    world.run("approve", "p", "--yes")
    for day in (10, 11, 12):
        (world / f"data/{day}").unlink()
    add_old(world, 20, 21, 22)
    assert aborts(world)
    (world / "data/22").unlink()
    world.run("approve", "p", "--yes")
    world.run("run", "--execute")
    assert world.names() == ["new"]


def test_an_edit_voids_the_approval(world):
    world.run("approve", "p", "--yes")
    world.policy(RULES.replace("7d", "6d"))
    assert aborts(world)
