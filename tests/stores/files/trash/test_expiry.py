"""Items in the trash go for good only once their time is up, and nothing keeps them."""

import os
import shutil
import stat

import pytest

from tests.stores.files.trash.helpers import KEYS, TRASH, in_trash, later
from tests.support.world import DAY


def test_items_are_renamed_and_later_deleted(world):
    world.policy(KEYS + 'companions = "{name}.sum"')
    odd = os.fsdecode(b"odd\xff\n")
    items = [world.file(f"data/{name}", 5 * DAY) for name in ("a", "a.sum", odd)]
    items += [world.tree("data/tree", 5 * DAY), world.link("data/link", "nowhere", 5 * DAY)]
    inodes = {path.name: path.lstat().st_ino for path in items}
    world.file("data/young", -30 * DAY)
    ran = world.sweep("run")
    assert ran.names("TRASHED") == sorted(inodes) and not ran.targets("DELETED")
    assert ran.footer == "Done. deleted=0 skipped=0 mode=--execute"
    assert " freed_bytes=0 " in (summary := ran.out.splitlines()[-2]) and summary.endswith(" trashed=5")
    assert world.names() == [".sweeper-trash", "young"]
    assert stat.S_IMODE((world / TRASH).stat().st_mode) == 0o700
    entries = in_trash(world)
    assert {name: path.lstat().st_ino for name, path in entries.items()} == inodes

    assert not world.sweep("run", patch=later(6.9)).targets("DELETED")
    ran = world.sweep("run", patch=later(7.1))
    assert sorted(ran.targets("DELETED")) == sorted(map(str, entries.values()))
    assert "total=6 candidates=5 would_remain=1" in ran.out and "deleted=5 skipped=0" in ran.footer
    assert world.names(TRASH) == [] and world.names() == [".sweeper-trash", "young"]


@pytest.mark.parametrize(("edited", "kept_for"), [("1d", 7), ("30d", 30)])
def test_after_an_edit_the_later_time_counts(world, edited, kept_for):
    world.policy(KEYS)
    world.file("data/a", 5 * DAY)
    world.sweep("run")
    world.policy(KEYS.replace("7d", edited) + "max_delete = 1")
    assert not world.sweep("run", patch=later(kept_for - 0.1)).targets("DELETED")
    assert world.sweep("run", patch=later(kept_for + 0.1)).names("DELETED") == ["0"]


def test_expiry_does_not_count_toward_max_delete(world):
    world.policy(KEYS)
    for name in "abc":
        world.file(f"data/{name}", 5 * DAY)
    world.sweep("run")
    world.policy(KEYS + "max_delete = 1")
    assert len(world.sweep("run", patch=later(8)).targets("DELETED")) == 3


@pytest.mark.parametrize("guard", ["in-use", "hold", "hold in the trash"])
def test_a_guard_keeps_an_entry_and_its_companion_past_their_time(world, guard):
    world.policy(KEYS + 'companions = "{name}.sum"')
    for name in ("a", "a.sum", "b"):
        world.file(f"data/{name}", 5 * DAY)
    world.sweep("run")
    if guard == "in-use":
        world.hold(f"file = open({str(in_trash(world)['a.sum'])!r})")
    else:
        world.run("hold", "--force", world / "data/a" if guard == "hold" else in_trash(world)["a"])
    ran = world.sweep("run", patch=later(8))
    assert len(ran.targets(f"SKIPPED ({guard.split()[0]}")) == 2 and "deleted=1 skipped=2" in ran.footer
    assert sorted(in_trash(world)) == ["a", "a.sum"]


@pytest.mark.root
def test_a_mount_keeps_an_entry(world, mounts):
    world.policy(KEYS)
    world.tree("data/tree", 5 * DAY)
    world.sweep("run")
    world.file("precious/file")
    mounts.bind(world / "precious", in_trash(world)["tree"] / "lib")
    assert world.sweep("run", patch=later(8)).names("SKIPPED (mount)") == ["0"]
    assert world.files("precious") == ["file"] and (in_trash(world)["tree"] / "app.bin").exists()


@pytest.mark.parametrize(
    ("config", "reason"),
    [
        ('[policy.p]\nroot = "@/data"\nmax_age = "1d"', "p no longer has the key trash"),
        (f'[policy.q]\nroot = "@/data"\n{KEYS}', "the policy p is not in the config"),
    ],
)
def test_abandoned_trash_is_reported_and_stays(world, config, reason):
    world.policy(KEYS)
    world.file("data/a", 5 * DAY)
    world.sweep("run")
    world.config(config)
    assert f"no policy will delete 1 item in the trash, as {reason}" in world.sweep("run", patch=later(99)).out
    assert list(in_trash(world)) == ["a"]


@pytest.mark.parametrize("keys", ["", 'trash_dir = "@/bin"\n'])
@pytest.mark.parametrize("move", [os.rename, shutil.copytree])
def test_trash_that_moved_with_its_root_stays_as_the_listing_says(world, move, keys):
    world.policy(KEYS + 'root = "@/data/*"')
    world.file("data/one/a", 5 * DAY)
    world.sweep("run")
    move(world / "data/one", world / "data/two")
    world.policy(KEYS + keys + 'root = "@/data/*"')
    assert "no run will delete 1 item" in world.run("trash").out
    assert "no policy will delete 1 item" in world.sweep("run", patch=later(99)).out
    assert list(in_trash(world, "data/two/.sweeper-trash")) == ["a"]


def test_a_trash_dir_that_the_policy_no_longer_names_is_reported(world):
    world.policy(KEYS + 'trash_dir = "@/bin"')
    world.file("data/a", 5 * DAY)
    world.sweep("run")
    world.policy('max_age = "1d"')
    assert "p no longer has the key trash" in world.sweep("run").out


def test_a_batch_with_a_damaged_manifest_stays(world):
    world.policy(KEYS)
    world.file("data/a", 5 * DAY)
    world.sweep("run")
    entry = in_trash(world)["a"]
    (entry.parent / "manifest").write_text("{")
    assert "its manifest is damaged" in world.sweep("run", patch=later(8)).out and entry.exists()


def test_an_outer_item_keeps_its_age_and_waits_for_the_trash_in_it(world):
    outer = '[policy.outer]\nroot = "@/data"\nmax_age = "3d"\nmin_keep = 0'
    world.policy(f'root = "@/data/job"\nmatch = "logs/*"\nmissing_ok = true\n{KEYS}{outer}')
    world.tree("data/job", 5 * DAY, files=("logs/a",))
    world.sweep("run", "-p", "p")
    assert world.sweep("run", "-p", "outer").names("SKIPPED (policy: contains the trash") == ["job"]
    world.sweep("run", "-p", "p", patch=later(8))
    assert world.sweep("run", "-p", "outer").names("DELETED") == ["job"]


def test_an_item_that_a_slow_run_trashes_late_still_gets_its_full_time(world):
    world.policy(KEYS + 'max_rate = "2/s"')
    for name in "ab":
        world.file(f"data/{name}", 5 * DAY)
    two_days_a_batch = (
        "import itertools, types\n"
        f"seams.trash_clock.set(types.SimpleNamespace(monotonic=itertools.count(0, {2 * DAY}).__next__))"
    )
    world.run("--execute", patch=two_days_a_batch)
    assert len(world.sweep("run", patch=later(10)).targets("DELETED")) == 1 and list(in_trash(world)) == ["b"]


@pytest.mark.parametrize(
    ("keys", "kept"),
    [
        ('chain_start = "*-full"', ["1-full", "1-inc"]),
        ('name_format = "{id}-{part}"\nset_by = "id"', ["1-full", "1-inc", "1-last"]),
    ],
)
def test_a_hold_in_the_trash_keeps_what_the_item_needs(world, keys, kept):
    for age, name in enumerate(("2-inc", "2-full", "1-last", "1-inc", "1-full"), start=5):
        world.file(f"data/{name}", age * DAY)
    world.policy(KEYS + keys)
    world.run("--execute")
    world.run("hold", "--force", world / "data/1-inc")
    assert len(world.sweep("run", patch=later(8)).targets("DELETED")) == 5 - len(kept)
    assert sorted(in_trash(world)) == kept
    world.run("release", world / "data/1-inc")
    world.sweep("run", patch=later(8))
    assert not in_trash(world)


def test_a_hold_in_the_trash_keeps_a_full_backup_that_a_later_run_trashes(world):
    world.policy(KEYS + 'chain_start = "full"')
    world.file("data/inc", 5 * DAY)
    world.run("hold", world.file("data/full", 6 * DAY))
    assert world.sweep("run").names("TRASHED") == ["inc"]
    world.run("hold", "--force", world / "data/inc")
    world.run("release", world / "data/full")
    assert world.sweep("run").names("TRASHED") == ["full"]
    assert not world.sweep("run", patch=later(8)).targets("DELETED") and sorted(in_trash(world)) == ["full", "inc"]


def test_trash_that_an_edit_to_empty_dir_leaves_is_reported_with_that_reason(world):
    world.policy(KEYS)
    world.file("data/a", 5 * DAY)
    world.run("--execute")
    world.policy(KEYS + 'type = "empty_dir"')
    world.tree("data/empty", 5 * DAY, files=())
    ran = world.sweep("run", patch=later(8))
    assert ran.names("DELETED") == ["empty"] and list(in_trash(world)) == ["a"]
    for each in (ran, world.run("trash"), world.run("status", code=None)):
        assert 'has type = "empty_dir", which uses no trash' in " ".join((each.out + each.err).split())
