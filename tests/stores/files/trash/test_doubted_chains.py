"""An incremental keeps the full backup that a doubt gives it: in the trash, after a restore, and during a run."""

import pytest

from tests.operations.holds.test_safety import holding
from tests.stores.files.trash.helpers import in_trash, later
from tests.support.world import DAY

KEYS = 'chain_start = "*-full"\nmax_age = "3d"\nmin_keep = 0\n'
TRASH = 'trash = "7d"\n'
OLD = ["home-10-full", "home-11-inc", "etc-12-full", "etc-13-inc", "home-14-inc", "etc-15-inc"]
NEW = ["home-20-full", "etc-21-full"]
AFTER_AN_EMPTY_FULL = ["home-10-full", "home-11-inc", "home-12-full", "home-14-inc"]
HOME = {"home-10-full", "home-11-inc", "home-14-inc"}


@pytest.fixture(params=[OLD, AFTER_AN_EMPTY_FULL], ids=["two jobs", "an empty full backup"], autouse=True)
def backups(world, request):
    for name in request.param + NEW[: 1 + (request.param is OLD)]:
        world.file(
            f"data/{name}", (22 - int(name.split("-")[1])) * DAY, b"" if name == "home-12-full" else bytes(20_000)
        )


@pytest.mark.parametrize("command", [["trash", "--empty"], ["run"]], ids=["emptying", "expiry"])
@pytest.mark.parametrize("keeping", [["hold"], ["restore", "--execute"]], ids=["held", "restored"])
def test_in_the_trash(world, keeping, command):
    world.policy(KEYS + TRASH)
    assert set(world.sweep("run", code=None).names("TRASHED")) >= HOME
    world.run(*keeping, world / "data/home-14-inc")
    world.run(*command, "--execute", patch=later(8), code=None)
    left = {*in_trash(world), *world.names()}
    assert left >= HOME and "etc-15-inc" not in left


def test_held_during_the_run(world):
    world.policy(KEYS)
    world.run("--execute", patch=holding(str(world / "data/home-14-inc")), code=None)
    assert set(world.names()) >= HOME and "etc-15-inc" not in world.names()


@pytest.mark.parametrize("trash", [TRASH, ""], ids=["trashed", "deleted"])
def test_held_in_the_trash_before_its_full_backup_goes(world, trash):
    world.policy(KEYS + TRASH)
    world.run("hold", world / "data/home-11-inc")
    assert "home-14-inc" in world.sweep("run", code=None).names("TRASHED")
    world.run("hold", "--force", world / "data/home-14-inc")
    world.run("release", world / "data/home-11-inc")
    world.policy(KEYS + trash)
    for days in (0, 8):
        world.run("--execute", patch=later(days), code=None)
    assert {*in_trash(world), *world.names()} >= HOME


def test_all_of_it_goes_if_nothing_keeps_it(world):
    world.policy(KEYS + TRASH)
    old = world.sweep("run", code=None).names("TRASHED")
    world.run("--execute", patch=later(8), code=None)
    assert set(old) >= HOME and {*in_trash(world), *world.names()}.isdisjoint(old)


def test_in_the_trash_of_another_policy(world):
    world.policy(f'max_age = "3d"\nmin_keep = 0\n{TRASH}[policy.q]\nroot = "@/data"\n{KEYS}')
    assert set(world.run("-p", "p", "--execute", code=None).names("TRASHED")) >= HOME
    world.run("hold", world / "data/home-14-inc")
    world.run("trash", "--empty", "--execute", code=None)
    assert set(in_trash(world)) >= HOME and "etc-15-inc" not in in_trash(world)
