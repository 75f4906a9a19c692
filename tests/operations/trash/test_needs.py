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


FAILING_FOR_P = """from sweeper import SweeperError
def fail(job, context, *_):
    if context.name == "p":
        raise SweeperError("no")
seams.restoring_step.before(fail)"""
PACES = pytest.mark.parametrize("pace", ["", 'max_rate = "1000/s"'], ids=["one batch", "a batch each"])
PLACES = pytest.mark.parametrize(("place", "to"), [("data", []), ("out", ["--to", "out"])], ids=["in place", "--to"])
SETS = 'name_format = "{id}.{part}"\nset_by = "id"\nmax_age = "2d"\nmin_keep = 0\n'


@PACES
@PLACES
@pytest.mark.parametrize(("taken", "back"), [("1-full", []), ("2-inc", ["1-full"])])
def test_what_builds_on_an_entry_whose_name_is_taken_stays_with_it(world, pace, place, to, taken, back):
    backups(world, CHAINS + TRASH + pace)
    world.run("--execute")
    world.file(f"{place}/{taken}", content=b"another")
    dry, real = (world.run("restore", "data/3-inc", *to, *mode, code=1) for mode in ([], ["--execute"]))
    assert real.names("RESTORED") == back and dry.targets("FAILED") == real.targets("FAILED")
    assert "3-inc" in real.names(f"FAILED (it needs {world / 'data' / taken}, which cannot come back")
    assert sorted(in_trash(world)) == ["1-full", "2-inc", "3-inc"][len(back) :]


@PACES
@PLACES
@pytest.mark.parametrize("taken", ["1.a", "1.b"])
def test_so_does_its_set_and_no_other(world, pace, place, to, taken):
    world.policy(SETS + TRASH + pace)
    for name in ("1.a", "1.b", "2.a", "2.b"):
        world.file(f"data/{name}", 9 * DAY)
    world.run("--execute")
    world.file(f"{place}/{taken}")
    assert world.run("restore", "data", *to, "--execute", code=1).names("RESTORED") == ["2.a", "2.b"]
    assert sorted(in_trash(world)) == ["1.a", "1.b"]


def test_a_name_that_the_same_file_has_holds_nothing_back(world):
    backups(world, CHAINS + TRASH)
    world.run("--execute")
    (world / "data/1-full").hardlink_to(in_trash(world)["1-full"])
    assert world.run("restore", "data/2-inc", "--execute", code=1).names("RESTORED") == ["2-inc"]
    assert sorted(in_trash(world)) == ["1-full", "3-inc"]


@PACES
def test_a_rename_that_fails_ends_its_chain(world, pace):
    backups(world, CHAINS + TRASH + pace)
    world.run("--execute")
    taking = "seams.restoring_step.before(lambda *_: open('data/2-inc', 'x').close())"
    assert world.run("restore", "data/3-inc", "--execute", patch=taking, code=1).names("RESTORED") == ["1-full"]
    assert sorted(in_trash(world)) == ["2-inc", "3-inc"]


@pytest.mark.parametrize("obstacle", ["name", "error"])
def test_an_incremental_stays_with_a_full_backup_in_another_policys_trash(world, obstacle):
    backups(world, f'{CHAINS}{TRASH}{BY_AGE}match = "*-inc"\nmin_keep = 0\n{TRASH}')
    world.run("-p", "r", "--execute"), world.run("-p", "p", "--execute")
    world.file("out/1-full" if obstacle == "name" else "out/other")
    patch = None if obstacle == "name" else FAILING_FOR_P
    assert not world.run("restore", "data/2-inc", "--to", "out", "--execute", patch=patch, code=1).names("RESTORED")
    assert len(world.names("out")) == 1 and sorted(in_trash(world)) == ["1-full", "2-inc", "3-inc"]


@pytest.mark.parametrize("taken", [None, "1.key", "1.salt"])
@pytest.mark.parametrize("keys", [SETS, 'match = "*.key"\nmax_age = "2d"\nmin_keep = 0\n'], ids=["set", "companion"])
def test_a_companion_that_was_trashed_apart_comes_with_all_that_is_its_own(world, keys, taken):
    names = ["1", "1.key", "1.salt" if "set_by" in keys else "1.key.salt"]
    keys += "" if "set_by" in keys else 'companions = "{name}.salt"\n'
    world.policy(f'{keys}{TRASH}{BY_AGE}match = "?"\nmin_keep = 0\ncompanions = "{{name}}.key"\n{TRASH}')
    world.file("data/1.key", 9 * DAY), world.file(f"data/{names[2]}", 9 * DAY)
    world.run("-p", "p", "--execute")
    world.file("data/1", 9 * DAY)
    world.run("-p", "r", "--execute")
    if taken:
        world.file(f"out/{names[2] if taken == '1.salt' else taken}")
    ran = world.run("restore", "data/1", "--to", "out", "--execute", code=1 if taken else 0)
    assert (ran.names("RESTORED"), sorted(in_trash(world))) == (([], names) if taken else (names, []))
