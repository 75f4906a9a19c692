"""Under `min_free` the oldest trash goes first, then due items, and only then what the rules keep."""

import contextlib
import os
import shutil
import time

import pytest

from tests.stores.files.trash.helpers import KEYS, in_trash, later
from tests.support.world import DAY

pytestmark = pytest.mark.root
MIB = 1 << 20


@pytest.fixture
def disk(world, mounts):
    """Has two items in the trash, two that are due and two that are kept, of 1 MiB each."""
    path = mounts.ext4("data")
    world.policy(KEYS)
    for name, day in (("trash-1", -2), ("trash-2", -1)):
        world.file(f"data/{name}", 9 * DAY, bytes(MIB))
        world.run("run", "--execute", patch=later(day))
    for name, age in (("due-1", 5), ("due-2", 4), ("kept-1", 0.2), ("kept-2", 0.1)):
        world.file(f"data/{name}", age * DAY, bytes(MIB))
    return path


def fill(disk):
    for size in (65536, 1024):
        with contextlib.suppress(OSError), open(disk / ".filler", "ab", buffering=0) as file:
            while True:
                file.write(bytes(size))


@pytest.mark.parametrize(
    ("missing", "trash", "root"),
    [
        (0.5, ["due-1", "due-2", "trash-2"], ["kept-1", "kept-2"]),
        (2.5, ["due-2"], ["kept-1", "kept-2"]),
        (4.5, [], ["kept-2"]),
    ],
)
@pytest.mark.parametrize("is_full", [False, True])
def test_pressure_takes_no_more_than_it_needs(world, disk, missing, trash, root, is_full):
    if is_full:
        fill(disk)
    target = shutil.disk_usage(disk).free + int(missing * MIB)
    world.policy(f'{KEYS}min_free = "{target}B"\nmin_age = "1h"')
    world.sweep("run")
    assert sorted(in_trash(world)) == trash and [name for name in world.names() if "-" in name[1:6]] == root
    assert shutil.disk_usage(disk).free >= target


def test_held_trash_is_not_counted_on(world, disk):
    world.run("hold", in_trash(world)["trash-1"])
    world.policy(f'{KEYS}min_free = "{shutil.disk_usage(disk).free + MIB // 2}B"\nmin_age = "1h"')
    world.sweep("run")
    assert sorted(in_trash(world)) == ["due-1", "due-2", "trash-1"]


def test_a_full_disk_alone_deletes_nothing_outright(world, disk):
    fill(disk)
    ran = world.run("run", "--execute", code=1)
    assert ran.names("FAILED (not moved to the trash: No space") == ["due-1", "due-2"] and not ran.targets("DELETED")
    assert (disk / "due-1").exists() and sorted(in_trash(world)) == ["trash-1", "trash-2"]
    ran = world.sweep("run", patch=later(5.5))
    assert ran.names("DELETED") == ["0"] and len(ran.names("TRASHED")) == 4


def test_max_total_size_counts_only_the_root_and_takes_to_the_trash(world, disk):
    world.policy(KEYS + 'max_total_size = "1500KiB"')
    assert world.sweep("run").names("TRASHED") == ["due-1", "due-2", "kept-1"] and len(in_trash(world)) == 5


@pytest.mark.parametrize("is_tree", [False, True])
def test_an_unapproved_min_free_deletes_nothing_for_good(world, disk, is_tree):
    if is_tree:
        (disk / "due-1").unlink()
        world.tree("data/due-1", 5 * DAY)
    target = shutil.disk_usage(disk).free + 5 * MIB
    world.policy(f'{KEYS}min_free = "{target}B"\nmin_age = "1h"\non_change = "confirm"')
    ran = world.sweep("run")
    assert not ran.targets("DELETED") and "and 2 more to delete from the trash" in ran.out
    assert (disk / "due-1").exists() and sorted(in_trash(world)) == ["trash-1", "trash-2"]
    world.run("approve", "p", "--yes")
    world.sweep("run")
    assert not in_trash(world) and not (disk / "due-1").exists()


def test_the_approved_min_free_still_frees_space_while_an_edit_waits(world, disk):
    keys = f'min_free = "{shutil.disk_usage(disk).free + 5 * MIB // 2}B"\nmin_age = "1h"\non_change = "confirm"'
    world.policy(KEYS + keys)
    world.run("approve", "p", "--yes")
    world.policy(KEYS.replace('"1d"', '"2h"') + keys)
    assert world.sweep("run").names("SKIPPED (rule-change") == ["kept-1", "kept-2"]
    assert list(in_trash(world)) == ["due-2"] and not (disk / "due-1").exists()


def test_a_file_with_one_name_in_the_trash_counts_when_its_last_name_goes(world, mounts):
    disk, keys = mounts.ext4("data"), 'keep_last = 4\nmin_keep = 1\ntrash = "7d"\n'
    world.policy(keys)
    (disk / "b2").hardlink_to(world.file("data/b1", 9 * DAY, bytes(4 * MIB)))
    for number in (3, 4, 5):
        world.file(f"data/b{number}", (9 - number) * DAY, bytes(MIB))
    assert world.sweep("run").names("TRASHED") == ["b1"]
    world.policy(f'{keys}min_free = "{shutil.disk_usage(disk).free + 3 * MIB}B"')
    ran = world.sweep("run")
    assert ran.names("DELETED") == ["0", "b2"] and "is missed" not in ran.out
    assert [name for name in world.names() if name[0] == "b"] == ["b3", "b4", "b5"]


def test_apply_deletes_nothing_for_good_that_was_reviewed_as_going_to_the_trash(world, disk):
    world.run("trash", "--empty", "--execute")
    world.policy(f'{KEYS}min_free = "{shutil.disk_usage(disk).free - MIB}B"\nmin_age = "1h"')
    world.run("scan", "--save", "plan.json")
    world.file("data/.filler", content=bytes(3 * MIB // 2))
    ran = world.sweep("apply", "plan.json")
    assert ran.names("SKIPPED (plan: it was to go to the trash") == ["due-1"] and not ran.targets("DELETED")
    assert (disk / "due-1").exists() and list(in_trash(world)) == ["due-2"]
    world.run("trash", "--empty", "--execute")
    world.file("data/.filler", content=bytes(5 * MIB // 2))
    world.run("scan", "--save", "plan.json")
    assert world.sweep("apply", "plan.json").names("DELETED") == ["due-1"] and (disk / "kept-1").exists()


@pytest.mark.parametrize("is_edit", [False, True])
def test_trash_that_must_wait_holds_back_no_other_entry_of_its_batch(world, mounts, is_edit):
    disk, keys = mounts.ext4("data"), KEYS + 'on_change = "confirm"\nmin_free = "{}B"'
    for name in "abc":
        world.file(f"data/{name}", 9 * DAY, bytes(MIB))
    target = shutil.disk_usage(disk).free - MIB
    world.policy(keys.format(target))
    world.run("--execute")
    world.file("data/.filler", content=bytes(3 * MIB // 2))
    if is_edit:
        world.policy(keys.format(target + MIB))
    else:
        world.run("scan", "--save", "plan.json")
        world.file("data/.more", content=bytes(MIB))
    ran = world.run(*(["run"] if is_edit else ["apply", "plan.json"]), "--execute")
    assert ran.names("DELETED") == ["0"] and ran.names("SKIPPED") == ["1"]
    assert sorted(in_trash(world)) == ["b", "c"]


def test_enough_space_parts_no_companion_from_a_tree_that_went_slowly(world, mounts):
    disk = mounts.tmpfs("data")
    for number in (1, 2):
        world.file(f"data/b{number}/app", content=bytes(MIB))
        world.age(f"data/b{number}", (9 - number) * DAY)
        world.file(f"data/b{number}.sum")
    target = shutil.disk_usage(disk).free + MIB // 2
    world.policy(f'min_free = "{target}B"\nmin_age = "1h"\ncompanions = "{{name}}.sum"\nmax_rate = "200/s"')
    assert world.sweep("run").names("DELETED") == ["b1", "b1.sum"] and world.names() == ["b2", "b2.sum"]


def test_a_due_link_is_deleted_outright_with_the_target_that_min_free_takes(world, mounts):
    disk = mounts.ext4("data")
    world.file("data/old", 0.5 * DAY, bytes(MIB))
    world.file("data/new", 0.1 * DAY, bytes(MIB))
    (disk / "link").symlink_to("old")
    os.utime(disk / "link", (0, time.time() - 9 * DAY), follow_symlinks=False)
    world.policy('max_age = "1d"\nmin_keep = 1\ntrash = "7d"\nmin_free = "100%"')
    ran = world.sweep("run")
    assert ran.names("DELETED") == ["link", "old"] and not in_trash(world)
    assert (disk / "new").exists() and not (disk / "link").is_symlink()
