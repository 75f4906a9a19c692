"""Sets stay whole and chains unbroken in the trash too."""

import shutil
from datetime import date, timedelta

import pytest

from tests.stores.files.trash.helpers import KEYS, in_trash, later
from tests.support import seams
from tests.support.meddling import between_plan_and_removal
from tests.support.patches import RESTORING_ALONE, after, before
from tests.support.world import DAY

pytestmark = pytest.mark.root
MIB = 1 << 20
SETS = 'name_format = "{id}-{part}"\nset_by = "id"\n'
CHAINS = 'chain_start = "*-full"\n'
NAMES = ("1-full", "1-inc", "1-last", "2-full", "2-inc")
ROOM_AFTER_ONE_STEP = after(seams.telling, "os.truncate({!r}, 0)")


def trash(world, keys, names=NAMES):
    for number, name in enumerate(names):
        world.file(f"data/{name}", (20 - number) * DAY, bytes(MIB))
    world.policy(KEYS + keys)
    world.run("--execute")


def ask_for(world, keys, missing):
    target = shutil.disk_usage(world / "data").free + int(missing * MIB)
    world.policy(f'{KEYS}{keys}min_free = "{target}B"\nmin_age = "1h"')


@pytest.fixture(autouse=True)
def disk(mounts):
    return mounts.tmpfs("data", "size=16m")


@pytest.mark.parametrize(("keys", "gone"), [(SETS, NAMES[:3]), (CHAINS, ["1-last"])])
def test_min_free_takes_a_whole_set_or_the_end_of_a_chain(world, keys, gone):
    trash(world, keys)
    ask_for(world, keys, 0.5)
    assert len(world.sweep("run").targets("DELETED")) == len(gone)
    assert set(in_trash(world)) == set(NAMES).difference(gone)


def test_a_later_set_with_the_same_names_is_another_set(world):
    trash(world, SETS, NAMES[:2])
    older = set(in_trash(world).values())
    trash(world, SETS, NAMES[:2])
    ask_for(world, SETS, 0.5)
    assert set(world.sweep("run").targets("DELETED")) == set(map(str, older))
    assert sorted(in_trash(world)) == ["1-full", "1-inc"]


@pytest.mark.parametrize("is_early", [True, False])
@pytest.mark.parametrize(("keys", "kept"), [(SETS, NAMES[:3]), (CHAINS, NAMES[:2])])
def test_an_open_file_keeps_what_it_needs(world, keys, kept, is_early):
    trash(world, keys)
    world.hold(f"file = open({str(in_trash(world)['1-inc'])!r})")
    if is_early:
        ask_for(world, keys, 4.5)
    ran = world.sweep("run", patch=later(0 if is_early else 8))
    assert len(ran.targets("DELETED")) == len(NAMES) - len(kept) and tuple(sorted(in_trash(world))) == kept


def test_unrelated_items_of_one_batch_are_no_set(world):
    for number in range(100):
        world.file(f"data/{number}-only", 9 * DAY, bytes(1 << 16))
    world.policy(KEYS + SETS)
    world.run("--execute")
    filler = world.file("data/.filler", content=bytes(6 * MIB))
    ask_for(world, SETS, 6)
    ran = world.run("--execute", patch=ROOM_AFTER_ONE_STEP.format(str(filler)))
    assert len(ran.targets("DELETED")) == 64 and len(in_trash(world)) == 36


@pytest.mark.parametrize(("keys", "needed"), [(SETS, {"1-full", "1-last"}), (CHAINS, {"1-full"})])
@pytest.mark.parametrize("pace", ["", 'max_rate = "1000/s"\n'], ids=["one batch", "a batch each"])
def test_a_restored_item_keeps_what_it_needs_until_it_is_gone(world, keys, needed, pace):
    trash(world, keys + pace)
    world.run("restore", world / "data/1-inc", "--execute", patch=RESTORING_ALONE)
    world.run("hold", world / "data/1-inc")
    world.run("--execute", patch=later(8))
    world.run("trash", "--empty", "--execute")
    assert set(in_trash(world)) == needed
    (world / "data/1-inc").unlink()
    world.run("--execute", patch=later(8))
    assert not list((world / "data/.sweeper-trash").iterdir())


def test_an_item_that_is_trashed_again_still_keeps_its_full_backup(world):
    trash(world, CHAINS, NAMES[:2])
    world.run("restore", world / "data/1-inc", "--execute", patch=RESTORING_ALONE)
    world.run("release", world / "data/1-inc")
    world.run("--execute", patch=later(5))
    world.run("--execute", patch=later(8))
    assert set(in_trash(world)) == set(NAMES[:2])
    for _ in range(2):
        world.run("--execute", patch=later(13))
    assert "1-inc" not in in_trash(world)


@pytest.mark.parametrize(("named", "gone"), [(["1-full"], []), (["1-last"], ["1-last"]), (NAMES[:3], NAMES[:3])])
def test_emptying_takes_nothing_that_another_entry_needs(world, named, gone):
    trash(world, CHAINS)
    world.run("trash", "--empty", "--execute", *(world / "data" / name for name in named))
    assert set(in_trash(world)) == set(NAMES).difference(gone)


@pytest.mark.parametrize(("keys", "kept"), [(SETS, NAMES[:3]), (CHAINS, NAMES[:2])])
@pytest.mark.parametrize("pace", ["", 'max_rate = "1000/s"\n'], ids=["one batch", "a batch each"])
def test_a_marker_that_comes_after_the_plan_keeps_what_its_item_needs(world, keys, kept, pace):
    for number, name in enumerate(NAMES):
        world.tree(f"data/{name}", (20 - number) * DAY)
    world.policy(KEYS + keys + pace)
    world.run("--execute")
    marking = between_plan_and_removal(f"open('{in_trash(world)['1-inc']}/.sweeper-keep', 'w').close()")
    world.run("trash", "--empty", "--execute", patch=marking)
    assert tuple(sorted(in_trash(world))) == kept


def test_min_free_spares_the_full_backup_of_a_held_entry_in_the_trash(world):
    for number, name in enumerate(("1-full", "1-inc", "2-full")):
        world.file(f"data/{name}", (20 - number) * DAY, bytes(MIB))
    world.policy(KEYS + CHAINS)
    world.run("hold", world / "data/1-full")
    world.run("--execute")
    world.run("hold", "--force", world / "data/1-inc")
    world.run("release", world / "data/1-full")
    world.file("data/3-full", DAY / 2, bytes(MIB))
    ask_for(world, CHAINS, 2.5)
    world.run("--execute")
    assert (world / "data/1-full").exists() and set(in_trash(world)) == {"1-inc"}


def test_a_batch_that_cannot_be_inspected_stays_and_no_worker_dies(world):
    trash(world, SETS)
    failing = before(seams.inspecting_before_expiry, "raise OSError(5, 'Input/output error')")
    ran = world.run("trash", "--empty", "--execute", patch=failing, code=None)
    assert len(ran.targets("SKIPPED (unreadable")) == len(in_trash(world)) == len(NAMES) and not ran.targets("FAILED")


def test_sets_share_a_manifest(world):
    trash(world, SETS)
    assert len({path.parent for path in in_trash(world).values()}) == 1


def test_striking_an_entry_from_a_saved_plan_keeps_what_it_needs(world):
    trash(world, CHAINS)
    world.run("scan", "--save", plan := world / "plan.json", "--now", f"{date.today() + timedelta(9)}")
    lines = plan.read_text().splitlines()
    plan.write_text("\n".join(line for line in lines if f'"path": "{world.path}/data/1-inc"' not in line))
    world.run("apply", plan, "--execute", patch=later(8))
    assert set(in_trash(world)) == {"1-full", "1-inc"}


def test_an_entry_is_held_by_its_former_path(world):
    trash(world, CHAINS)
    assert not world.run("hold", world / "data/1-inc").err
    world.run("--execute", patch=later(8))
    assert set(in_trash(world)) == {"1-full", "1-inc"}


def test_a_hold_fails_if_its_entry_goes_meanwhile(world):
    trash(world, CHAINS)
    racing = before(seams.placing_holds, f"os.unlink('{in_trash(world)['1-inc']}')")
    assert "data/1-inc went before the hold" in world.run("hold", world / "data", patch=racing, code=1).err


def test_a_hold_fails_if_a_tree_beneath_it_is_half_deleted(world):
    world.tree("data/1-full", 9 * DAY)
    world.policy(KEYS)
    world.run("--execute")
    (entry := in_trash(world)["1-full"]).rename(f"{entry}.deleting")
    assert "data/1-full went before the hold" in world.run("hold", world / "data", code=1).err


def test_min_free_counts_what_the_manifests_take(world):
    for number in range(40):
        world.tree(f"data/{number // 2:02}-{number % 2}", 9 * DAY)
    ask_for(world, SETS, -0.012)  # less to spare than a manifest of 40 entries may need
    target = shutil.disk_usage(world / "data").free - int(0.012 * MIB)
    world.run("--execute")
    assert shutil.disk_usage(world / "data").free >= target and 0 < len(in_trash(world)) < 40


@pytest.mark.parametrize(
    ("taker", "more"),
    [("p", 'min_free = "100%"'), ("q", '[policy.q]\nroot = "@/data"\nmatch = "*01-a"\nmax_age = "1d"\nmin_keep = 0')],
)
def test_nothing_deletes_a_restored_member_whose_set_is_held_in_the_trash(world, taker, more):
    keys = 'name_format = "%Y%m%d-{part}"\nset_by = "stamp"\nkeep_last = 1\ntrash = "7d"\n'
    world.policy(keys)
    for name in ("20200101-a", "20200101-b", "20200102-a", "20200102-b"):
        world.file(f"data/{name}", 9 * DAY)
    world.run("--execute")
    world.run("restore", "data/20200101-a", "--execute", patch=RESTORING_ALONE)
    world.run("release", "data/20200101-a")
    world.run("hold", "data/20200101-b")
    world.policy(f"{keys}min_keep = 1\n{more}")
    assert world.sweep("-p", taker).names("SKIPPED (hold") == ["20200101-a"]
    assert world.names() == [".sweeper-trash", "20200101-a", "20200102-a", "20200102-b"]


def test_a_member_that_is_trashed_again_stays_with_its_held_set(world):
    trash(world, SETS, NAMES[:2])
    world.run("restore", "data/1-full", "--execute", patch=RESTORING_ALONE)
    world.run("release", "data/1-full")
    world.run("hold", "data/1-inc")
    assert world.run("--execute").names("TRASHED") == ["1-full"]
    assert world.run("trash", "--empty", "--execute").targets("DELETED") == []
    assert sorted(in_trash(world)) == ["1-full", "1-inc"]
    world.run("release", "data/1-inc")
    world.run("trash", "--empty", "--execute")
    assert not in_trash(world)


def test_a_held_member_that_another_policy_has_trashed_again_keeps_its_set(world):
    trash(world, SETS, NAMES[:2])
    world.policy(f'{KEYS}{SETS}[policy.q]\nroot = "@/data"\n{KEYS}{SETS}')
    world.run("restore", "data/1-full", "--execute", patch=RESTORING_ALONE)
    world.run("release", "data/1-full")
    assert world.run("--execute", "-p", "q").names("TRASHED") == ["1-full"]
    world.run("hold", "data/1-full")
    assert world.run("trash", "--empty", "--execute").targets("DELETED") == []
    assert sorted(in_trash(world)) == ["1-full", "1-inc"]
