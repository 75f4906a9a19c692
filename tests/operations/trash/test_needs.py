"""What is restored comes back with its set, and with all before it in its chain."""

import pytest

from tests.planning.test_ties_of_others import BY_AGE, CHAINS, DUMPS, TIED_TWICE, TRASH, backups
from tests.stores.files.trash.helpers import in_trash, later
from tests.support.world import DAY


@pytest.mark.parametrize("command", [["trash", "--empty"], ["run"]], ids=["emptying", "expiry"])
@pytest.mark.parametrize("pace", ["", 'max_rate = "1000/s"'], ids=["one batch", "a batch each"])
def test_an_incremental_takes_its_full_backup_to_another_directory(world, command, pace):
    backups(world, CHAINS + TRASH + pace)
    world.run("--execute")
    assert world.run("restore", "data/2-inc", "--to", "out", "--execute").names("RESTORED") == ["1-full", "2-inc"]
    assert len(world.run(*command, "--execute", patch=later(4)).names("DELETED")) == 1
    assert world.names("out") == ["1-full", "2-inc"] and not in_trash(world)


def test_an_incremental_can_be_renamed_once_it_is_back(world):
    backups(world, CHAINS + TRASH)
    world.run("--execute")
    assert len(world.run("restore", "data/2-inc", "--json").json()["restored"]) == 2
    world.run("restore", "data/2-inc", "--execute")
    (world / "data/2-inc").rename(world / "kept")
    assert len(world.run("trash", "--empty", "--execute").names("DELETED")) == 1
    world.run("--execute")
    assert world.names() == [".sweeper-trash", "1-full", "4-full"] and not in_trash(world)


def test_a_chain_comes_back_from_its_start_whatever_its_names(world):
    world.policy(f'chain_start = "full-*"\nkeep_last = 1\n{TRASH}')
    for name, days in {"full-1": 9, "diff-2": 8, "diff-3": 7, "full-4": 1}.items():
        world.file(f"data/{name}", days * DAY)
    world.run("--execute")
    restored = world.run("restore", "data/diff-3", "--execute").targets("RESTORED")
    assert restored == [str(world / "data" / name) for name in ("full-1", "diff-2", "diff-3")]


@pytest.mark.parametrize(("policy", "keys"), TIED_TWICE.values(), ids=TIED_TWICE)
@pytest.mark.parametrize(("named", "back"), [("20200102-inc.sql", DUMPS), ("20200101-full.sql", DUMPS[:2])])
def test_the_ties_of_every_policy_count(world, policy, keys, named, back):
    world.policy(keys)
    for name in DUMPS:
        world.file(f"data/{name}", 9 * DAY if "full" in name else 8 * DAY)
    world.run("-p", policy, "--execute")
    world.run("restore", f"data/{named}", "--to", "out", "--execute")
    assert world.names("out") == back and sorted(in_trash(world)) == DUMPS[len(back) :]


def test_a_full_backup_comes_back_from_another_policys_trash(world):
    backups(world, f'{CHAINS}{TRASH}{BY_AGE}match = "*-inc"\nmin_keep = 0\n{TRASH}')
    assert world.run("-p", "r", "--execute").names("TRASHED") == ["2-inc", "3-inc"]
    assert world.run("-p", "p", "--execute").names("TRASHED") == ["1-full"]
    world.run("restore", "-p", "r", "data/2-inc", "--to", "out", "--execute")
    assert world.names("out") == ["1-full", "2-inc"] and list(in_trash(world)) == ["3-inc"]


@pytest.mark.parametrize("week", [0, 1])
def test_of_names_that_recur_it_takes_the_full_backup_of_the_same_week(world, week):
    world.policy(f'chain_start = "*-full"\nmax_age = "2d"\nmin_keep = 0\n{TRASH}')
    runs = []
    for number in range(2):
        world.file("data/mon-full", 9 * DAY, b"%d" % number)
        world.file("data/tue-inc", 8 * DAY, b"%d" % number)
        world.file("data/new-full")
        world.run("--execute")
        runs += {batch.name.split("-")[1] for batch in (world / "data/.sweeper-trash").iterdir()}.difference(runs)
    world.run("restore", "data/tue-inc", "--run", runs[week], "--to", "out", "--execute")
    assert [(world / "out" / name).read_text() for name in world.names("out")] == [str(week)] * 2


@pytest.mark.parametrize("how", ["never left", "is back"])
def test_a_full_backup_in_the_root_is_held_for_what_goes_elsewhere(world, how):
    backups(world, CHAINS + TRASH)
    if how == "never left":
        world.run("hold", "data/1-full")
    world.run("--execute")
    if how == "is back":
        world.run("restore", "data/1-full", "--execute")
    world.run("release", "data/1-full")
    assert "needs 1 item in the root" in world.run("restore", "data/2-inc", "--to", "out", "--execute").err
    assert world.run("--execute", patch=later(6)).names("SKIPPED (hold") == ["1-full"]
    assert world.names("out") == ["2-inc"] and world.names() == [".sweeper-trash", "1-full", "4-full"]
    assert world.run("--execute", patch=later(8)).names("TRASHED") == ["1-full"]
