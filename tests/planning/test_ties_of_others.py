"""A policy's sets and chains bind the order of every run, and every trash."""

import pytest

from tests.support.world import DAY

NAMES = ["1-full", "2-inc", "3-inc", "4-full"]
CHAINS = 'chain_start = "*-full"\nkeep_last = 1\n'
BY_AGE = '[policy.r]\nroot = "@/data"\nmax_age = "2d"\n'


def backups(world, keys, make=None):
    world.policy(keys)
    for name, days in zip(NAMES, (9, 8, 7, 1), strict=True):
        (make or world.file)(f"data/{name}", days * DAY)


def runs(world):
    return {"policy": ["-p", "r"], "ad hoc": ["--root", world / "data", "--max-age", "2d"]}


@pytest.mark.parametrize("shape", ["file", "tree"])
@pytest.mark.parametrize("run", ["policy", "ad hoc"])
def test_a_member_that_stays_midway_keeps_what_it_builds_on(world, run, shape):
    backups(world, CHAINS + BY_AGE, getattr(world, shape))
    change = f"import os\nseams.acting.before(lambda _: os.utime({str(world / 'data/2-inc')!r}))"
    ran = world.run(*runs(world)[run], "--execute", patch=change)
    assert ran.names("DELETED") == ["3-inc"] and ran.names("SKIPPED (chain") == ["1-full"]
    assert world.names() == ["1-full", "2-inc", "4-full"]


def test_another_policys_trash_keeps_what_a_held_entry_builds_on(world):
    backups(world, f'{CHAINS}{BY_AGE}trash = "3d"')
    world.run("-p", "r", "--execute")
    world.run("hold", world / "data/2-inc")
    assert len(world.run("trash", "--empty", "--execute").names("DELETED")) == 1
    world.run("restore", world / "data", "--execute")
    assert world.names() == [".sweeper-trash", "1-full", "2-inc", "4-full"]


@pytest.mark.parametrize(
    ("keys", "fault"),
    [
        ('max_age = "99d"\nmin_keep = 2', "min_keep newest"),
        ('max_age = "99d"\nkeep_first = 1', "keep_first oldest"),
        ('max_age = "99d"\nmin_age = "8d"', "under min_age"),
        ('max_age = "99d"\nchain_start = "1-*"', "needs it"),
    ],
)
def test_the_verifier_knows_what_other_policies_protect(world, keys, fault):
    backups(world, f"{keys}\n{BY_AGE}")
    deaf = "seams.claims_of_other_policy.set(lambda *_: ())\nseams.needed_by_other_policy.set(lambda *_: set())"
    [abort] = world.run("-p", "r", "--execute", patch=deaf, code=3).targets("ABORT (verify)")
    assert fault in abort and "in policy p" in abort and world.names() == NAMES
