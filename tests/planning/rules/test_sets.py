"""`set_by`: a set fills one slot, and stays or goes whole."""

import subprocess
import sys
import time

import pytest

from tests.support.meddling import between_plan_and_removal
from tests.support.needs import tool
from tests.support.recipes import use_recipe
from tests.support.world import DAY

SETS = 'name_format = "%Y%m%d-{part}"\nset_by = "stamp"\n'
PARTS = ("db", "etc", "files")
MIB = 1 << 20


def backups(world, keys, size=4096):
    world.policy(SETS + keys)
    for day in range(1, 5):
        for part in PARTS:
            world.file(f"data/2020010{day}-{part}", content=b"x" * size)


def whole(*days):
    return [f"2020010{day}-{part}" for day in days for part in PARTS]


@pytest.mark.parametrize(
    ("keys", "days"),
    [
        ("max_count = 2", [3, 4]),
        ('max_total_size = "32KiB"', [3, 4]),
        ('max_age = "1d"', [4]),
        ("keep_last = 1\nkeep_first = 1", [1, 4]),
        ('keep_last = 2\ntrash = "1d"', [3, 4]),
    ],
)
def test_a_set_counts_as_one_item(world, keys, days):
    backups(world, keys)
    assert "several series" not in world.sweep().out
    assert [name for name in world.names() if name[0] != "."] == whole(*days)


def test_min_keep_counts_sets(world):
    backups(world, "keep_last = 1\nmin_keep = 2")
    assert "ABORT (min-keep)" in world.sweep(code=3).out and world.names() == whole(1, 2, 3, 4)


@pytest.mark.parametrize(
    ("keys", "how"), [("keep_last = 1", "hold"), ("max_count = 1", "current"), ("max_count = 1", "companion")]
)
def test_protecting_one_item_keeps_its_set(world, keys, how):
    backups(world, f'{keys}\ncompanions = "{{name}}.sum"\n' + 'current = "@/live"' * (how == "current"))
    world.link("live", "data/20200102-etc")
    world.file("data/20200102-etc.sum")
    if how != "current":
        world.run("hold", world / f"data/20200102-etc{'.sum' * (how == 'companion')}", "--reason", "audit")
    ran = world.sweep()
    assert ran.names("SKIPPED") == ["20200102-etc", "20200102-etc.sum"] and "is missed" not in ran.out
    assert world.names() == sorted([*whole(2, 4), "20200102-etc.sum"])
    text = " ".join(world.run("explain", world / "data/20200102-db").out.split())
    assert "in a set with an item that stays" in text and f"That item is {world / 'data/20200102-etc'}" in text


@pytest.mark.parametrize("part", ["db", "files"])
def test_an_item_that_changes_after_the_plan_keeps_its_set(world, part):
    backups(world, "keep_last = 1")
    touch = f"os.utime('{world.path}/data/20200102-{part}', (1, 1))"
    ran = world.run("--execute", patch=between_plan_and_removal(touch))
    assert world.names() == whole(2, 4)
    assert ran.names("SKIPPED (changed") == [f"20200102-{part}"] and len(ran.names("SKIPPED (set")) == 2


@pytest.mark.parametrize("how", ["hold", "marker"])
def test_an_item_that_is_protected_after_the_plan_keeps_its_set(world, how):
    backups(world, 'keep_last = 1\nkeep_marker = "{name}.keep"')
    last = f"{world.path}/data/20200102-files"
    command = [sys.executable, "-m", "sweeper", "hold", last, "--reason", "audit"]
    protect = f"__import__('subprocess').run({command}, check=True)" if how == "hold" else f"open('{last}.keep', 'w')"
    assert world.run("--execute", patch=between_plan_and_removal(protect)).names("SKIPPED") == whole(2)
    assert [name for name in world.names() if not name.endswith(".keep")] == whole(2, 4)


@pytest.mark.root
def test_a_failed_removal_keeps_the_rest_of_the_set(world, mounts):
    mounts.ext4("data")
    backups(world, "keep_last = 3")
    subprocess.run([tool("chattr"), "+i", world / "data/20200101-db"], check=True)
    ran = world.run("--execute", code=1)
    assert ran.names("SKIPPED (set") == whole(1)[1:] and world.names() == [*whole(1, 2, 3, 4), "lost+found"]


def test_apply_keeps_a_set_that_has_gained_an_item(world):
    backups(world, "keep_last = 2")
    world.run("scan", "--save", world / "plan.json")
    world.file("data/20200102-late")
    world.run("apply", world / "plan.json", "--execute")
    assert world.names() == sorted([*whole(2, 3, 4), "20200102-late"])


@pytest.mark.root
@pytest.mark.parametrize("trash", ["", 'trash = "1d"'])
def test_min_free_does_not_stop_inside_a_set(world, mounts, trash):
    mounts.tmpfs("data", "size=13m")
    backups(world, f'min_free = "1500KiB"\nmin_keep = 1\n{trash}', MIB)
    world.sweep()
    assert world.names() == whole(2, 3, 4)


def test_a_set_with_a_failed_part_pushes_out_no_good_one(world):
    backups(world, 'keep_last = 2\nvalid_min_size = "1KB"')
    for name in ("20200101-db", "20200104-db"):
        world.file(f"data/{name}", content=b"")
    world.sweep()
    assert world.names() == whole(2, 3, 4)


def test_a_part_that_is_always_small_costs_no_set(world):
    backups(world, 'keep_last = 2\nvalid_min_size = "1KB"')
    for day in range(1, 5):
        world.file(f"data/2020010{day}-etc")
    world.sweep()
    assert world.names() == whole(3, 4)


def test_sets_by_a_field_are_as_new_as_their_newest_item(world):
    world.policy('name_format = "{job}.{part}"\nset_by = "job"\nmax_age = "7d"\nmin_keep = 0')
    for name, days in {"a.log": 30, "a.out": 1, "b.log": 30, "b.out": 9}.items():
        world.file(f"data/{name}", days * DAY)
    world.sweep()
    assert world.names() == ["a.log", "a.out"]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ('set_by = "stamp"', "needs a name_format with a date"),
        ('set_by = "jbo"\nname_format = "{job}.*"', "'job'"),
        (f'{SETS}larger_than = "1MB"', "would hide some parts"),
        (f'{SETS}exclude_owner = "root"', "exclude_owner would hide"),
        ('chain_start = "*-full"\nowner = 1001', "owner would hide"),
    ],
)
def test_a_set_that_cannot_be_formed_is_an_error(world, keys, message):
    world.policy(f"keep_last = 1\n{keys}")
    assert message in world.run("check", code=2).err


def test_the_recipe_and_its_forecast(world):
    use_recipe(world, "shop")
    stamps = [time.strftime("%Y%m%d-%H%M", time.gmtime(world.now - days * DAY)) for days in range(9)]
    for name in (names := [f"{stamp}-{part}" for stamp in stamps for part in ("db.sql", "files.tar")]):
        world.file(f"srv/backup/shop/{name}")
    assert world.run("forecast", "--json").json()["policies"]["shop"]["steady"]["after_sweep"]["items"] == 14
    assert "WARNING: the rules split" not in world.sweep().out
    assert world.names("srv/backup/shop") == sorted(names[:14])


def test_a_failed_set_pushes_out_no_good_one_although_a_part_is_always_small(world):
    world.policy('name_format = "%Y%m%d-*"\nset_by = "stamp"\nkeep_last = 1\nvalid_min_size = "1KB"')
    for name in (names := [f"2020010{day}-{part}" for day in (1, 2, 3) for part in ("db", "files", "sha256")]):
        world.file(f"data/{name}", content=b"" if name.endswith(("3-db", "sha256")) else b"x" * 2000)
    world.sweep()
    assert world.names() == names[3:]
