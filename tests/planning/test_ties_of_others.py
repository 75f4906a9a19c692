"""A policy's sets and chains bind the order of every run, and every trash."""

import pytest

from tests.stores.files.trash.helpers import later
from tests.support.patches import RESTORING_ALONE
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


DUMPS = ["20200101-full.sql", "20200101-full.tar", "20200102-inc.sql", "20200102-inc.tar"]
SETS = '[policy.q]\nroot = "@/data"\nname_format = "%Y%m%d-*"\nset_by = "stamp"\nmax_age = "2d"\nmin_keep = 0\n'
TAR_CHAINS = 'match = "*.tar"\nchain_start = "*-full.tar"\nmax_age = "2d"\nmin_keep = 0\n'
TRASH = 'trash = "3d"\n'
TIED_TWICE = {
    "its own sets": ("q", TAR_CHAINS + SETS + TRASH),
    "no ties of its own": ("r", f"{TAR_CHAINS}{SETS}{BY_AGE}min_keep = 0\n{TRASH}"),
}


@pytest.fixture(params=TIED_TWICE.values(), ids=TIED_TWICE)
def trashed_dumps(request, world):
    """All of `DUMPS`, in sets of one policy and in a chain of another."""
    name, keys = request.param
    world.policy(keys)
    for each in DUMPS:
        world.file(f"data/{each}", 9 * DAY if "full" in each else 8 * DAY)
    assert sorted(world.run("-p", name, "--execute").names("TRASHED")) == DUMPS


def left_in_trash(world):
    return sorted(world.run("restore", world / "data", "--to", world / "data/back", "--execute").names("RESTORED"))


@pytest.mark.parametrize(
    ("command", "name", "left"),
    [
        ("hold", "20200102-inc.sql", DUMPS),
        ("hold", "20200101-full.sql", DUMPS[:2]),
        ("restore", "20200102-inc.sql", [*DUMPS[:2], DUMPS[3]]),
    ],
)
def test_the_trash_follows_the_ties_of_every_policy(world, trashed_dumps, command, name, left):
    world.run(command, world / "data" / name, *(["--execute"] if command == "restore" else []), patch=RESTORING_ALONE)
    world.run("trash", "--empty", "--execute")
    assert left_in_trash(world) == left


@pytest.mark.parametrize(
    ("named", "left"), [(DUMPS[:2], DUMPS), (DUMPS[3:], DUMPS), (DUMPS[:3], DUMPS), (DUMPS[2:], DUMPS[:2])]
)
def test_emptying_by_name_splits_no_policys_set_or_chain(world, trashed_dumps, named, left):
    world.run("trash", "--empty", "--execute", *(world / "data" / name for name in named))
    assert left_in_trash(world) == left


@pytest.mark.root
def test_a_full_disk_spares_what_held_trash_builds_on_in_another_policys_chain(world, mounts):
    mounts.ext4("data")
    backups(world, f'{CHAINS}{BY_AGE.replace("2d", "180h")}exclude = "1-*"\nmin_keep = 0\n{TRASH}')
    world.age("data/3-inc", 7.9 * DAY)
    assert world.run("-p", "r", "--execute").names("TRASHED") == ["2-inc", "3-inc"]
    world.run("hold", world / "data/2-inc")
    world.policy(f'{CHAINS}{BY_AGE}min_keep = 0\nmin_age = "2d"\nmin_free = "100%"\n{TRASH}')
    world.run("-p", "r", "--execute", code=None)
    assert world.names() == [".sweeper-trash", "1-full", "4-full", "lost+found"]
    assert left_in_trash(world) == ["2-inc"]


@pytest.fixture
def held_elsewhere(world, request):
    """2-inc is held in the trash of r, and 1-full is still in the root. The parameter has further keys of p."""
    backups(world, f'{CHAINS}{request.param}{BY_AGE}match = "*-inc"\nmin_keep = 0\n{TRASH}')
    assert world.run("-p", "r", "--execute").names("TRASHED") == ["2-inc", "3-inc"]
    world.run("hold", world / "data/2-inc")


@pytest.mark.parametrize("held_elsewhere", [""], indirect=True)
@pytest.mark.parametrize("run", ["policy", "ad hoc"])
def test_a_held_entry_in_one_policys_trash_keeps_its_full_backup_from_others(world, held_elsewhere, run):
    arguments = ["-p", "p"] if run == "policy" else runs(world)[run]
    assert world.run(*arguments, "--execute").names("SKIPPED (hold") == ["1-full"]
    assert world.names() == [".sweeper-trash", "1-full", "4-full"]
    world.run("release", world / "data/2-inc")
    assert not world.run(*arguments, "--execute").names("DELETED")  # it can still be restored
    assert world.run(*arguments, "--execute", patch=later(4)).names("DELETED") == ["1-full"]


@pytest.mark.parametrize("held_elsewhere", [TRASH], indirect=True)
@pytest.mark.parametrize("command", [["trash", "--empty"], ["run"]], ids=["emptying", "expiry"])
def test_a_held_entry_in_one_trash_keeps_its_full_backup_in_another(world, held_elsewhere, command):
    assert world.run("-p", "p", "--execute").names("TRASHED") == ["1-full"]
    world.run(*command, "--execute", patch=later(3.5), code=None)
    assert left_in_trash(world) == ["1-full", "2-inc"]


@pytest.mark.parametrize("held_elsewhere", [TRASH], indirect=True)
def test_what_is_restored_from_one_trash_keeps_its_full_backup_in_another(world, held_elsewhere):
    world.run("release", world / "data/2-inc")
    world.run("-p", "p", "--execute")
    world.run("restore", world / "data/2-inc", world / "data/3-inc", "--execute", patch=RESTORING_ALONE)
    assert not world.run("--execute", patch=later(4), code=None).names("DELETED")
    assert left_in_trash(world) == ["1-full"]


@pytest.mark.parametrize("line", [0, 1])
@pytest.mark.parametrize("command", [["trash", "--empty"], ["run"]], ids=["emptying", "expiry"])
def test_a_damaged_manifest_does_not_free_what_its_entries_build_on(world, command, line):
    backups(world, f'{CHAINS}{TRASH}max_rate = "100000/s"')  # so each item gets a batch of its own
    world.run("--execute")
    world.run("hold", world / "data/2-inc")
    [manifest] = (each for each in (world / "data").glob(".sweeper-trash/*/manifest") if "2-inc" in each.read_text())
    whole = manifest.read_text()
    manifest.write_text("".join(whole.splitlines(keepends=True)[:line]) + "{")
    ran = world.run(*command, "--execute", patch=later(4), code=None)
    assert not ran.names("DELETED") and len(ran.names("SKIPPED (unreadable")) == 2
    manifest.write_text(whole)
    assert len(world.run(*command, "--execute", patch=later(4)).names("DELETED")) == 1
    assert left_in_trash(world) == ["1-full", "2-inc"]


def test_held_trash_keeps_its_full_backup_from_a_policy_that_was_renamed(world):
    backups(world, f"{CHAINS}{TRASH}")
    world.run("--execute")
    world.run("restore", world / "data/1-full", "--execute")
    world.run("release", world / "data/1-full")
    world.run("hold", world / "data/2-inc")
    world.config(f'[policy.new]\nroot = "@/data"\n{CHAINS}')
    assert world.run("--execute").names("SKIPPED (hold") == ["1-full"]
    assert world.names() == [".sweeper-trash", "1-full", "4-full"]


def test_a_hold_in_a_chain_is_no_conflict_between_policies_that_agree(world):
    backups(world, CHAINS + BY_AGE)
    world.run("hold", world / "data/2-inc")
    assert "neither selection" not in world.run("-p", "r", "--execute").out
    assert world.names() == ["1-full", "2-inc", "4-full"]


@pytest.mark.parametrize(
    ("suffixes", "name"), [('"{name}.sum"', "a.tar.sum"), ('["{name}.sum", "{name}.sum.gz"]', "a.tar.sum.gz")]
)
def test_compressing_does_not_part_a_companion_from_its_item(world, suffixes, name):
    compress = '[policy.c]\nroot = "@/data"\nmatch = "*.sum"\naction = "compress"\nmax_age = "1d"\nmin_keep = 0'
    world.policy(f'match = "*.tar"\ncompanions = {suffixes}\nmax_age = "99d"\n{compress}')
    for each in ("a.tar", "a.tar.sum", "alone.tar.sum"):
        world.file(f"data/{each}", 9 * DAY)
    world.run("-p", "c", "--execute")
    assert world.names() == ["a.tar", name, "alone.tar.sum.gz"]


NO_TIES = "seams.keeping_ties_in_trash.set(lambda *_: {})"


@pytest.mark.parametrize("state", ["held", "restored"])
def test_an_entry_of_another_trash_keeps_its_full_backup_and_the_verifier_sees_that_too(world, state):
    backups(world, f'{CHAINS}{TRASH}{BY_AGE}match = "*-inc"\nmin_keep = 0\n{TRASH}')
    assert world.run("-p", "r", "--execute").names("TRASHED") == ["2-inc", "3-inc"]
    assert world.run("-p", "p", "--execute").names("TRASHED") == ["1-full"]
    if state == "restored":
        world.run("restore", world / "data/2-inc", "--execute", patch=RESTORING_ALONE)
    world.run("hold" if state == "held" else "release", world / "data/2-inc")
    emptying = ("trash", "--empty", "-p", "p", "--execute")
    assert not world.run(*emptying, code=None).names("DELETED")
    assert "1-full would leave the trash although" in world.run(*emptying, patch=NO_TIES, code=3).out
    assert "1-full" in left_in_trash(world)


def test_the_verifier_sees_what_an_earlier_run_has_trashed(world):
    backups(world, f"{CHAINS}{TRASH}")
    world.run("hold", world / "data/1-full")
    assert world.run("--execute").names("TRASHED") == ["2-inc", "3-inc"]
    world.run("release", world / "data/1-full")
    assert world.run("--execute").names("TRASHED") == ["1-full"]
    world.run("trash", "--empty", "--execute", world / "data/1-full", patch=NO_TIES, code=3)
    assert left_in_trash(world) == ["1-full", "2-inc", "3-inc"]


def test_the_verifier_sees_a_hold_when_the_trash_is_emptied(world):
    backups(world, f'max_age = "2d"\n{TRASH}')
    world.run("--execute")
    world.run("hold", world / "data/2-inc")
    ran = world.run("trash", "--empty", "--execute", patch="seams.hold_on_path.switch_off()", code=3)
    assert "although it is held" in ran.out and len(left_in_trash(world)) == 3


COMPRESSING = f'valid_min_size = "0B"\n{BY_AGE}action = "compress"\nmatch = ["*-full", "*-inc"]\nmin_keep = 0'


def hold_an_incremental_in_the_trash(world, others=""):
    """Its full backup is still in the root, and is due."""
    backups(world, CHAINS.replace("full", "full*") + TRASH + others)
    world.run("hold", "data/1-full")
    assert world.run("-p", "p", "--execute").names("TRASHED") == ["2-inc", "3-inc"]
    world.run("hold", "data/2-inc")
    world.run("release", "data/1-full")


def test_a_full_backup_that_is_compressed_still_serves_the_trash(world):
    hold_an_incremental_in_the_trash(world, COMPRESSING)
    assert world.run("-p", "r", "--execute").names("COMPRESSED") == ["1-full"]
    assert not world.run(*runs(world)["ad hoc"], "--execute").names("DELETED")
    assert world.run("-p", "p", "--execute").names("TRASHED") == ["1-full.gz"]
    world.run("trash", "--empty", "--execute")
    assert left_in_trash(world) == ["1-full.gz", "2-inc"]


def test_so_does_one_whose_set_has_gained_a_member(world):
    world.policy(f'name_format = "%Y%m%d-*"\nset_by = "stamp"\nchain_start = "*-full"\nkeep_chains = 1\n{TRASH}')
    for name in ("20200101-full", "20200102-inc", "20200301-full"):
        world.file(f"data/{name}")
    world.run("hold", "data/20200101-full")
    assert world.run("--execute").names("TRASHED") == ["20200102-inc"]
    world.run("hold", "data/20200102-inc")
    world.run("release", "data/20200101-full")
    for name in ("20200101-sums", "20200301-sums"):
        world.file(f"data/{name}")
    assert world.run("--execute").names("TRASHED") == ["20200101-full", "20200101-sums"]
    assert not world.run("trash", "--empty", "--execute").names("DELETED")


def test_a_restored_member_that_is_compressed_still_keeps_its_full_backup(world):
    backups(world, CHAINS.replace("full", "full*") + TRASH + COMPRESSING)
    world.run("-p", "p", "--execute")
    world.run("restore", "data/2-inc", "--execute", patch=RESTORING_ALONE)
    world.run("release", "data/2-inc")
    assert world.run("-p", "r", "--execute").names("COMPRESSED") == ["2-inc"]
    assert len(world.run("trash", "--empty", "--execute").names("DELETED")) == 1  # 3-inc
    assert world.run("-p", "p", "--execute").names("TRASHED") == ["2-inc.gz"]
    world.run("hold", "data/2-inc.gz")
    assert not world.run("trash", "--empty", "--execute").names("DELETED")
    world.run("release", "data/2-inc.gz")
    assert [len(world.run("trash", "--empty", "--execute").names("DELETED")) for _ in range(2)] == [1, 1]


@pytest.mark.parametrize("change", ["no config", "no trash"])
def test_a_held_entry_keeps_its_full_backup_in_the_root_and_the_verifier_sees_that_too(world, change):
    hold_an_incremental_in_the_trash(world, 'on_change = "proceed"')
    world.policy(f'{CHAINS}on_change = "proceed"')
    run = [*runs(world)["ad hoc"], "--no-config", "--execute"] if change == "no config" else ["--execute"]
    assert world.run(*run).names("SKIPPED (hold") == ["1-full"]
    assert "1-full would go although a held entry" in world.run(*run, patch=NO_TIES, code=3).out
    world.run("release", "data/2-inc")
    assert world.run(*run).names("DELETED") == ["1-full"]
    assert len(world.run("trash", "--empty", "--execute").names("DELETED")) == 2


@pytest.mark.parametrize("trashing", ["p", "r"])
@pytest.mark.parametrize("change", ["no config", "no trash"])
def test_so_it_does_the_incrementals_before_it(world, change, trashing):
    backups(world, f'{CHAINS}{TRASH}on_change = "proceed"\n{BY_AGE}{TRASH}')
    world.file("data/0-full", 10 * DAY)
    world.run("hold", "data/0-full", "data/2-inc")
    assert world.run("-p", trashing, "--execute").names("TRASHED") == ["3-inc"]
    world.run("hold", "data/3-inc")
    world.run("release", "data/0-full", "data/2-inc")
    world.policy(f'{CHAINS}on_change = "proceed"\n{BY_AGE}')
    run = [*runs(world)["ad hoc"], "--no-config", "--execute"] if change == "no config" else ["-p", "p", "--execute"]
    assert world.run(*run).names("DELETED") == ["0-full"]
    but_the_start = [*run, "--match", "*-inc", "--min-keep", "0"]
    if change == "no config":
        assert "2-inc would go although a held entry" in world.run(*but_the_start, patch=NO_TIES, code=3).out
    world.run("release", "data/3-inc")
    assert sorted(world.run(*run).names("DELETED")) == ["1-full", "2-inc"]


def test_a_full_backup_stays_in_the_root_while_another_trash_keeps_its_incrementals(world):
    backups(world, f'max_age = "2d"\nmatch = "*-inc"\nmin_keep = 0\n{TRASH}[policy.r]\nroot = "@/data"\n{CHAINS}')
    ran = world.run("--execute")
    assert ran.names("TRASHED") == ["2-inc", "3-inc"] and ran.names("SKIPPED (chain") == ["1-full"]
    assert world.run("-p", "r", "--execute", patch=later(4)).names("DELETED") == ["1-full"]
    assert world.names() == [".sweeper-trash", "4-full"]
