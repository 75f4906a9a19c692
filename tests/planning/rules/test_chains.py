"""`chain_start`: what stays keeps all back to its chain's start, and a chain goes newest first."""

import os
import signal
import subprocess
import time

import pytest

from tests.support import seams
from tests.support.kills import kill_at_step
from tests.support.meddling import between_plan_and_removal
from tests.support.needs import tool
from tests.support.recipes import use_recipe
from tests.support.users import NOBODY
from tests.support.world import DAY
from tests.verify.test_plan import deleting_also

CHAINS = 'chain_start = "*-full"\n'
NAMES = [f"{number}-{'inc' if number % 3 != 1 else 'full'}" for number in range(1, 10)]
MIB = 1 << 20


def backups(world, keys, size=4096):
    """Three chains: 123, 456 and 789. The last is half a day old."""
    world.policy(CHAINS + keys)
    for number, name in enumerate(NAMES):
        world.file(f"data/{name}", (8.5 - number) * DAY, b"x" * size)


def left(world):
    return "".join(name[0] for name in world.names() if name[0].isdigit())


@pytest.mark.parametrize(
    ("keys", "kept"),
    [
        ("keep_last = 1", "789"),
        ("keep_last = 4", "456789"),
        ("keep_last = 1\nkeep_first = 2", "12789"),
        ("max_count = 4", "456789"),
        ('max_total_size = "32KiB"', "12456789"),
        ('max_total_size = "20KiB"', "45789"),
        ('keep_last = 4\nmax_total_size = "20KiB"', "789"),
    ],
)
def test_no_rule_or_limit_breaks_a_chain(world, keys, kept):
    backups(world, keys)
    assert "is missed" not in world.sweep().out
    assert left(world) == kept


def test_a_limit_that_the_last_chain_exceeds_is_missed(world):
    backups(world, 'max_total_size = "4KiB"')
    assert "max_total_size is missed by 8" in world.sweep().out and left(world) == "789"


@pytest.mark.parametrize(("keys", "how"), [("keep_last = 1", "open"), ('max_total_size = "1B"', "hold")])
def test_what_a_guard_holds_keeps_its_chain(world, keys, how):
    backups(world, keys)
    if how == "hold":
        world.run("hold", world / "data/5-inc", "--reason", "audit")
    else:
        world.hold("file = open('data/5-inc')", cwd=world.path)
    world.sweep()
    assert left(world) == "45789"


@pytest.mark.parametrize("trash", ["", 'trash = "1d"'])
def test_an_item_that_changes_after_the_plan_keeps_its_chain(world, trash):
    backups(world, f"keep_last = 1\n{trash}")
    ran = world.run("--execute", patch=between_plan_and_removal(f"os.utime('{world.path}/data/6-inc')"))
    assert left(world) == "456789" and ran.names("SKIPPED (chain") == ["4-full", "5-inc"]


@pytest.mark.root
def test_a_failed_removal_keeps_the_chain(world, mounts):
    mounts.ext4("data")
    backups(world, "keep_last = 1")
    subprocess.run([tool("chattr"), "+i", world / "data/2-inc"], check=True)
    world.run("--execute", code=1)
    assert left(world) == "12789"


@pytest.mark.parametrize(("step", "kept"), [(2, "12456789"), (9, "45789")])
def test_a_kill_leaves_usable_chains(world, step, kept):
    backups(world, "keep_last = 1")
    world.run("--execute", patch=kill_at_step(step, [seams.unlinking]), code=-signal.SIGKILL)
    assert left(world) == kept
    world.run("--execute")
    assert left(world) == "789" and all(f"DELETED: {world / 'data' / name}" in world.audit() for name in NAMES[:6])


@pytest.mark.root
@pytest.mark.parametrize(
    ("keys", "deleted", "kept"),
    [("", "32", "1456789"), ("keep_last = 7", "32", "1456789"), ('keep_last = 1\ntrash = "1d"', "32", "789")],
)
def test_min_free_takes_the_oldest_chain_from_its_end(world, mounts, keys, deleted, kept):
    mounts.tmpfs("data", "size=10m")
    backups(world, f'min_free = "2500KiB"\nmin_keep = 1\n{keys}', MIB)
    ran = world.run("--execute")
    assert "".join(os.path.basename(path)[0] for path in ran.targets("DELETED")) == deleted and left(world) == kept


def test_marking_a_directory_does_not_cost_it_its_chain(world):
    world.policy(f"{CHAINS}keep_last = 1")
    for number, name in enumerate(NAMES):
        world.tree(f"data/{name}", (9 - number) * DAY)
    (world / "data/2-inc/.sweeper-keep").touch()
    assert "which a keep marker may have changed" in world.sweep().out and left(world) == "123456789"
    world.policy(f'{CHAINS}keep_last = 1\norder_by = "name"')
    world.sweep()
    assert left(world) == "12789"


def test_nothing_goes_while_a_directory_cannot_be_read(world):
    backups(world, 'keep_last = 1\nmatch = "**/*"\ntype = "file"')
    world.file("data/closed/3b-inc", 6 * DAY)
    world.give_to(NOBODY)
    (world / "data/closed").chmod(0)
    assert world.run("--execute", user=NOBODY).names("SKIPPED (unreadable") == NAMES[:8]
    assert left(world) == "123456789"


def test_a_failed_full_backup_starts_no_chain(world):
    backups(world, 'keep_last = 1\nvalid_min_size = "1KB"')
    world.file("data/7-full", 2.5 * DAY, b"")
    world.sweep()
    assert left(world) == "456789"


def test_a_full_backup_that_is_a_link_stays_too(world):
    backups(world, "keep_last = 1")
    world.link("data/7-full", world.file("elsewhere"), 2.5 * DAY)
    world.link("data/latest", "9-inc")
    world.sweep()
    assert left(world) == "789"


def test_on_one_date_the_full_backup_comes_first(world):
    world.policy(f'{CHAINS}name_format = "%Y%m%d-*"\nkeep_last = 1')
    for name in ("20200101-full", "20200102-diff", "20200102-full", "20200103-diff"):
        world.file(f"data/{name}")
    assert world.sweep().names("DELETED") == ["20200101-full"]


@pytest.mark.parametrize("order", ["time", "name"])
def test_an_incremental_keeps_every_part_of_its_full_backup(world, order):
    world.policy(f'chain_start = "*-full*"\nname_format = "%Y%m%d-*"\nkeep_last = 1\norder_by = "{order}"')
    names = [f"{date}-full.{part}" for date in (20200101, 20200102) for part in ("001", "002", "sha256")]
    for name in (*names, "20200103-inc"):
        world.file(f"data/{name}")
    assert "needs it" in world.run("--execute", patch=deleting_also(names[3]), code=3).out
    world.sweep()
    assert world.names() == [*names[3:], "20200103-inc"]


def test_each_group_has_its_own_chains_of_sets(world):
    world.policy(f'{CHAINS}name_format = "{{host}}_%Y%m%d-*"\ngroup_by = "host"\nset_by = "stamp"\nkeep_last = 1')
    stamps = ["a_20200101-full", "a_20200103-full", "a_20200104-inc", "b_20200102-full", "b_20200105-inc"]
    for name in (names := [stamp + suffix for stamp in stamps for suffix in ("", ".idx")]):
        world.file(f"data/{name}")
    world.sweep()
    assert world.names() == names[2:]


def test_a_pattern_that_matches_nothing_keeps_all_and_is_a_problem(world):
    backups(world, "keep_last = 1")
    world.policy('keep_last = 1\nchain_start = "*.full"')
    assert "matches chain_start, so all are one chain" in world.sweep().out and left(world) == "123456789"
    assert "nothing-selected" in world.run("status", "--check", code=1).out


def test_dropping_the_key_waits_for_approval(world):
    backups(world, 'keep_last = 1\non_change = "confirm"')
    world.sweep()
    world.policy('keep_last = 1\non_change = "confirm"')
    assert world.sweep().names("SKIPPED (rule-change") == ["7-full", "8-inc"] and left(world) == "789"


def test_excluding_an_incremental_is_no_gentle_edit(world):
    backups(world, 'keep_last = 1\non_change = "confirm"')
    world.run("hold", world / "data/5-inc", "--reason", "audit")
    world.sweep()
    world.policy(f'{CHAINS}keep_last = 1\non_change = "confirm"\nexclude = "5-*"')
    assert world.sweep().names("SKIPPED (rule-change") == ["4-full"] and left(world) == "45789"


_OLDEST_FIRST = "seams.reverse_tied_steps()\n"


@pytest.mark.parametrize(
    ("keys", "patch", "violation"),
    [
        (CHAINS, deleting_also("7-full"), "8-inc needs it"),
        (CHAINS, _OLDEST_FIRST, "could go before"),
        (CHAINS, "seams.spoil_tied_steps('ties')", "could go before"),
        (CHAINS, "seams.spoil_tied_steps('first')", "could go before"),
        ('name_format = "*-{kind}"\nset_by = "kind"', deleting_also("2-inc"), "would be split"),
        ('order_by = "version"', deleting_also("notes"), "has no version"),
        ('order_by = "version"\nmin_keep = 0', deleting_also("10-old"), "one of the newest"),
    ],
)
def test_the_verifier_stops_a_wrong_plan(world, keys, patch, violation):
    backups(world, "")
    world.policy(f"keep_last = 1\n{keys}")
    for name in ("notes", "10-old"):
        world.file(f"data/{name}", 20 * DAY)
    before = world.snapshot("data")
    assert violation in world.run("--execute", patch=patch, code=3).targets("ABORT (verify)")[0]
    assert world.snapshot("data") == before and "ABORT" not in world.run().out


def test_the_recipe_with_its_explanation_and_forecast(world):
    use_recipe(world, "incremental")
    dates = [time.strftime("%F", time.gmtime(world.now - days * DAY)) for days in reversed(range(24))]
    names = [f"{date}-{'inc' if number % 7 else 'full'}.tar" for number, date in enumerate(dates)]
    for name in names:
        world.file(f"srv/backup/home/{name}")
    text = " ".join(world.run("explain", world / "srv/backup/home" / names[7]).out.split())
    assert "starts a chain of 7 items" in text and f"{names[10]}." in text and "due after 4 more arrivals" in text
    assert world.run("forecast", "--json").json()["policies"]["incremental"]["steady"]["after_sweep"]["items"] == 20
    assert [os.path.basename(path) for path in world.sweep().targets("DELETED")] == names[6::-1]
    assert world.names("srv/backup/home") == names[7:]


def test_a_link_stays_with_a_companion_that_only_a_chain_or_another_link_keeps(world):
    world.policy('chain_start = "*-full"\ncompanions = "{name}.sum"\nmax_age = "2d"')
    for name, days in (("1-full", 9), ("2-full", 8), ("2-full.sum", 8), ("2-inc", 1), ("latest.sum", 9)):
        world.file(f"data/{name}", days * DAY)
    for name, target in (("latest", "2-full.sum"), ("checked", "latest.sum")):
        world.link(f"data/{name}", target, 9 * DAY)
    assert world.sweep().names("DELETED") == ["1-full"]
    assert world.names() == ["2-full", "2-full.sum", "2-inc", "checked", "latest", "latest.sum"]


@pytest.mark.root
def test_a_set_that_fails_halfway_keeps_its_chain_and_names_what_is_left(world, mounts):
    mounts.ext4("data")
    world.policy('name_format = "{n}-*"\nset_by = "n"\nchain_start = "*-full.*"\nkeep_last = 1')
    for number, name in enumerate(("1-full", "2-inc", "3-full")):
        for part in "ab":
            world.file(f"data/{name}.{part}", (2.5 - number) * DAY, b"x")
    subprocess.run([tool("chattr"), "+i", world / "data/2-inc.b"], check=True)
    ran = world.run("--execute", code=1)
    assert ran.names("SKIPPED (chain: 2-inc.b stays") == ["1-full.a", "1-full.b"] and left(world) == "11233"
