"""A set or a chain that lies in the trashes of two policies goes whole, and from its end."""

import json
import shutil

import pytest

from tests.planning.test_ties_of_others import BY_AGE, CHAINS, TRASH, backups
from tests.stores.files.trash.helpers import in_trash, later
from tests.support.patches import RESTORING_ALONE
from tests.support.world import DAY, targets

MIB = 1 << 20
PAIR = ["20200101-a", "20200101-b"]


def trash_one_again(world, member, first, second):
    """p has the sets. `first` and `second` are the policies that trash the set, and then its restored member."""
    keys = 'name_format = "%Y%m%d-*"\nmax_age = "2d"\nmin_keep = 0\n'
    world.policy(f'{keys}set_by = "stamp"\n{TRASH}[policy.r]\nroot = "@/data"\n{keys}trash = "9d"')
    for name in PAIR:
        world.file(f"data/{name}")
    assert world.run("-p", first, "--execute").names("TRASHED") == PAIR
    world.run("restore", f"data/{member}", "--execute", patch=RESTORING_ALONE)
    world.run("release", f"data/{member}")
    assert world.run("-p", second, "--execute").names("TRASHED") == [member]


@pytest.mark.parametrize("member", PAIR)
@pytest.mark.parametrize("policies", ["pr", "rp"])
def test_a_set_in_two_trashes_expires_only_when_both_parts_are_due(world, member, policies):
    trash_one_again(world, member, *policies)
    assert not world.run("--execute", patch=later(4)).names("DELETED")
    assert len(world.run("--execute", patch=later(10)).names("DELETED")) == 2


@pytest.mark.parametrize("member", PAIR)
@pytest.mark.parametrize("policies", ["pr", "rp", "pp"])
def test_a_set_that_was_trashed_in_two_runs_is_emptied_whole_or_not_at_all(world, member, policies):
    trash_one_again(world, member, *policies)
    for name in PAIR:
        assert not world.run("trash", "--empty", "--execute", f"data/{name}").names("DELETED")
    world.run("hold", f"data/{member}")
    assert not world.run("trash", "--empty", "--execute").names("DELETED")
    world.run("release", f"data/{member}")
    assert len(world.run("trash", "--empty", "--execute").names("DELETED")) == 2


def test_a_full_backup_expires_no_sooner_than_its_incrementals_in_another_trash(world):
    backups(world, f'{CHAINS}{TRASH}{BY_AGE}match = "*-inc"\nmin_keep = 0\ntrash = "9d"')
    assert world.run("-p", "r", "--execute").names("TRASHED") == ["2-inc", "3-inc"]
    assert world.run("-p", "p", "--execute").names("TRASHED") == ["1-full"]
    assert not world.run("-p", "p", "--execute", patch=later(4)).names("DELETED")
    assert len(world.run("-p", "r", "--execute", patch=later(10)).names("DELETED")) == 2
    assert len(world.run("-p", "p", "--execute", patch=later(10)).names("DELETED")) == 1


@pytest.mark.parametrize("command", [["trash", "--empty"], ["run"]], ids=["emptying", "expiry"])
def test_a_chain_that_is_due_in_two_trashes_goes_from_its_end(world, command):
    backups(world, f'{CHAINS}{TRASH}{BY_AGE}match = "2-inc"\nmin_keep = 0\n{TRASH}')
    world.run("hold", "data/2-inc")
    for policy, name in zip("prp", ("3-inc", "2-inc", "1-full"), strict=True):
        assert world.run("-p", policy, "--execute").names("TRASHED") == [name]
        world.run("release", "data/2-inc", code=None)
    places = {str(place): name for name, place in in_trash(world).items()}
    report = json.loads(world.run(*command, "--execute", "--json", patch=later(4)).out)["policies"]
    assert [(report[name]["deleted"], report[name]["skipped"]) for name in "pr"] == [(2, 0), (1, 0)]
    assert [places[each] for each in targets(world.audit(), "DELETED")] == ["3-inc", "2-inc", "1-full"]


def test_two_trashes_do_not_wait_for_each_other_for_good(world):
    """Trashed again, 4-inc has a lower place than 3-inc, which it had followed."""
    world.policy(f'{CHAINS}{TRASH}{BY_AGE}match = "*-inc"\nmin_keep = 0\n{TRASH}')
    for days, name in enumerate(("5-full", "4-inc", "3-inc", "2-inc", "1-full"), start=5):
        world.file(f"data/{name}", days * DAY)
    world.run("hold", "data/1-full")
    world.run("-p", "p", "--execute")
    world.run("restore", "data/4-inc", "--execute")
    world.run("release", "data/4-inc")
    assert world.run("-p", "r", "--execute").names("TRASHED") == ["4-inc"]
    world.run("--execute", patch=later(4))
    assert not in_trash(world)


def trash_in_turns(world, turns, match, their_keys=""):
    """Has 3-inc, 2-inc and 1-full trashed by the policies in `turns`. Returns their names by their places there."""
    keys = f'{CHAINS}{TRASH}{BY_AGE}match = "{match}"\nmin_keep = 0\n{TRASH}'
    backups(world, keys, lambda path, age: world.file(path, age, bytes(MIB)))
    world.run("hold", "data/2-inc", "data/1-full")
    for policy, name in zip(turns, ("3-inc", "2-inc", "1-full"), strict=True):
        world.run("release", f"data/{name}", code=None)
        assert world.run("-p", policy, "--execute").names("TRASHED") == [name]
    world.policy(keys + their_keys)
    return {str(place): name for name, place in in_trash(world).items()}


def deleted(world, places):
    return [places.get(each, each) for each in targets(world.audit(), "DELETED")]


def free_and(world, mebibytes):
    return f"{shutil.disk_usage(world / 'data').free + int(mebibytes * MIB)}B"


@pytest.mark.root
def test_min_free_keeps_a_full_backup_for_another_trash_and_takes_no_item_in_its_place(world, mounts):
    mounts.tmpfs("data", "size=16m")
    trash_in_turns(world, "rrp", "*-inc")
    world.file("data/5-full", DAY / 2)
    short = f'min_keep = 1\nmin_age = "1h"\nmin_free = "{free_and(world, 0.5)}"\n'
    world.policy(f'{CHAINS.replace("1", "2")}{TRASH}{short}{BY_AGE}match = "*-inc"\nmin_keep = 0\n{TRASH}')
    ran = world.run("-p", "p", "--execute")
    assert not ran.targets("DELETED") and len(ran.targets("SKIPPED (chain")) == 1 and "min_free is missed" in ran.out
    world.run("trash", "--empty", "-p", "r", "--execute")
    world.file("data/.ballast", content=bytes(2 * MIB))
    world.run("-p", "p", "--execute")
    assert not in_trash(world) and world.names() == [".ballast", ".sweeper-trash", "4-full", "5-full"]


@pytest.mark.root
@pytest.mark.parametrize(("turns", "match", "codes"), [("rrp", "*-inc", [0]), ("prp", "2-inc", [1, 0])])
def test_freeing_a_root_takes_a_chain_from_its_end(world, mounts, turns, match, codes):
    mounts.tmpfs("data", "size=16m")
    places, goal = trash_in_turns(world, turns, match), free_and(world, 2.5)
    world.file("data/5-full", DAY / 2)
    for code in codes:  # the full backup can need a second turn, and no item goes in its place
        world.run("purge", "--root", "data", "--free", goal, "--execute", "--yes", code=code)
    assert deleted(world, places) == ["3-inc", "2-inc", "1-full"]


@pytest.mark.root
def test_freeing_a_root_keeps_the_full_backup_of_trash_that_it_may_not_take(world, mounts):
    mounts.tmpfs("data", "size=16m")
    trash_in_turns(world, "rrp", "*-inc", "review = true")
    world.run("purge", "--root", "data", "--free", free_and(world, 0.5), "--execute", "--yes", code=None)
    assert len(in_trash(world)) == 3


def test_a_dry_run_of_emptying_lists_what_waits_only_for_an_earlier_policy(world):
    trash_in_turns(world, "rrp", "*-inc")
    listed = world.run("trash", "--empty").targets("DRY-RUN would delete")
    assert sorted(listed) == sorted(world.run("trash", "--empty", "--execute").targets("DELETED")) and len(listed) == 3


def test_a_chain_that_waits_for_the_review_of_another_trash_is_a_problem(world):
    trash_in_turns(world, "rrp", "*-inc", "review = true")
    world.run("--execute", patch=later(4))
    assert len(in_trash(world)) == 3 and "policy-conflict" in world.run("status", "--check", code=1).out
    world.run("trash", "--empty", "-p", "r", "--execute")
    world.run("--execute", patch=later(4))
    assert not in_trash(world) and "policy-conflict" not in world.run("status").out


def incrementals_in_another_trash(world):
    backups(world, f'max_age = "2d"\nmatch = "*-inc"\nmin_keep = 0\n{TRASH}[policy.r]\nroot = "@/data"\n{CHAINS}')
    assert world.run("-p", "p", "--execute").names("TRASHED") == ["2-inc", "3-inc"]


def test_another_trash_binds_even_if_state_dir_has_lost_its_place(world):
    incrementals_in_another_trash(world)
    (record,) = world.state_dir.glob("trash-*.path")
    record.write_text(str(world / "data"))
    ran = world.sweep("-p", "r")
    assert ran.names("SKIPPED (chain") == ["1-full"] and "no policy will delete" not in ran.out


@pytest.mark.parametrize("kept", [0, -9, None], ids=["empty", "cut short", "a directory"])
def test_a_full_backup_stays_until_the_damaged_manifest_of_another_policy_is_repaired(world, kept):
    incrementals_in_another_trash(world)
    for manifest in (world / "data").glob(".sweeper-trash/*/manifest"):
        data = manifest.read_bytes()
        manifest.unlink()
        manifest.mkdir() if kept is None else manifest.write_bytes(data[:kept])
    assert "sweeper repair --execute" in world.sweep("-p", "r").out and "1-full" in world.names()
    world.run("repair", "--execute")
    assert world.sweep("-p", "r").names("DELETED") == ["1-full"] and "4-full" in world.names()


def a_full_backup_that_the_trash_needs(world, mounts):
    """Leaves 1-full in the root, for the sake of a held 3-inc in the trash, and three more full backups."""
    mounts.tmpfs("data", "size=16m")
    backups(world, CHAINS + TRASH, lambda path, age: world.file(path, age, bytes(MIB)))
    world.run("--execute")
    world.run("restore", "data/1-full", "--execute")
    world.run("release", "data/1-full")
    world.run("hold", "data/3-inc")
    world.file("data/5-full", DAY * 0.75, bytes(MIB))
    world.file("data/6-full", DAY / 2, bytes(MIB))


@pytest.mark.root
def test_what_min_free_has_left_for_the_trash_is_not_blamed_when_others_fill_the_disk(world, mounts):
    a_full_backup_that_the_trash_needs(world, mounts)
    world.policy(f'{CHAINS.replace("1", "9")}{TRASH}min_keep = 1\nmin_free = "{free_and(world, 0.5)}"')
    ballast = f"open({str(world / 'data/.ballast')!r}, 'wb').write(bytes({2 * MIB}))"
    ran = world.run("--execute", patch=f"{later(4)}\nseams.acting.after(lambda _: {ballast})")
    assert ran.names("DELETED") == ["4-full"] and "is missed" not in ran.out
    assert world.names() == [".ballast", ".sweeper-trash", "1-full", "5-full", "6-full"]
    assert sorted(in_trash(world)) == ["2-inc", "3-inc"]


@pytest.mark.root
def test_what_purge_free_does_not_need_is_no_missed_limit(world, mounts):
    a_full_backup_that_the_trash_needs(world, mounts)
    world.policy(f'chain_start = "*-full"\n{TRASH}keep_first = 1\nmin_keep = 1\nmax_total_size = "2.5MiB"')
    ran = world.run("purge", "data", "--free", free_and(world, 0.5), "--execute", "--yes")
    assert ran.names("DELETED") == ["4-full"] and "is missed" not in ran.out
    assert world.names() == [".sweeper-trash", "1-full", "5-full", "6-full"]
