"""Filesystems that break the usual assumptions: btrfs, overlayfs, noatime, no btime, no size."""

import os
import subprocess
import time

import pytest

from tests.support.kills import kill_at_step
from tests.support.needs import tool
from tests.support.world import DAY

pytestmark = pytest.mark.root

OLD = 30 * DAY
RULES = 'max_age = "7d"\nmin_keep = 0\n'


def run(*command):
    subprocess.run(command, check=True, capture_output=True)


def test_a_subvolume_a_snapshot_and_an_item_that_contains_one_stay(world, mounts):
    data = mounts.btrfs("data")
    world.policy(RULES)
    (data / "outer").mkdir()
    for name in ("volume", "outer/volume", "plain"):
        if "volume" in name:
            run("btrfs", "subvolume", "create", data / name)
        world.tree(f"data/{name}", OLD)
    world.age("data/outer", OLD)
    run("btrfs", "subvolume", "snapshot", "-r", data / "volume", data / "snapshot")
    ran = world.sweep()
    assert ran.names("DELETED") == ["plain"]
    assert ran.names("SKIPPED (mount)") == world.names() == ["outer", "snapshot", "volume"]
    world.policy(RULES + 'match = "**/*.bin"\ntype = "file"')
    assert world.sweep().names("DELETED") == []
    assert len(world.files()) == 6


def test_a_snapshot_that_was_renamed_aside_is_reported_and_no_longer_fails(world, mounts):
    data = mounts.btrfs("data")
    world.policy(RULES + 'match = "snap*"')
    run("btrfs", "subvolume", "create", data / "volume")
    world.tree("data/volume", OLD)
    run("btrfs", "subvolume", "snapshot", "-r", data / "volume", data / "snapshot")
    blind_to_devices = """
def pretend(cursor, name):
    cursor.identity = os.lstat(name, dir_fd=cursor.descriptor).st_dev, cursor.identity[1]
seams.entering_directory.before(pretend)
"""
    world.run("--execute", patch=blind_to_devices, code=1)
    aside, _ = world.names()
    assert f"rename it back to snapshot or remove it by hand: {data}/{aside}" in world.sweep().out
    assert len(world.files()) == 4


def test_directories_of_a_lower_layer_go_with_their_companions(world, mounts):
    for name in ("old.run", "old.run.logs", "mixed.run.logs"):
        world.tree(f"lower/{name}", OLD)
    for name in ("mixed.run", "mixed.run.sum"):
        world.file(f"lower/{name}", OLD)
    world.tree("lower/new.run")
    mounts.overlay(world / "lower", "data")
    world.policy(RULES + 'match = "*.run"\ncompanions = ["{name}.logs", "{name}.sum"]')
    assert world.sweep().names("DELETED") == ["mixed.run", "mixed.run.logs", "mixed.run.sum", "old.run", "old.run.logs"]
    assert world.names() == ["new.run"]


@pytest.mark.parametrize("step", [2, 4])
def test_a_kill_inside_a_lower_directory_is_finished_with_one_line(world, mounts, step):
    world.tree("lower/old", OLD, files=("a", "lib/b", "lib/c"))
    mounts.overlay(world / "lower", "data")
    world.policy(RULES)
    world.run("--execute", patch=kill_at_step(step + 2, ["os.unlink"]), code=-9)
    assert world.files()
    world.run("--execute")
    assert world.names() == []
    assert world.audit().count("DELETED") == 1


@pytest.mark.parametrize("option", ["noatime", "ro"])
def test_atime_alone_aborts_where_reads_are_not_recorded(world, mounts, option):
    data = mounts.tmpfs("data")
    world.file("data/old", OLD)
    run("mount", "-o", f"remount,{option}", data)
    world.policy(RULES + 'age_from = "atime"')
    assert "ABORT (atime)" in world.sweep(code=3).out
    assert world.names() == ["old"]


@pytest.mark.parametrize("option", ["noatime", "relatime"])
def test_atime_beside_another_clock_warns_on_noatime(world, mounts, option):
    mounts.tmpfs("data", f"size=1m,{option}")
    world.file("data/old", OLD)
    world.file("data/new")
    world.policy(RULES + 'age_from = ["atime", "mtime"]')
    assert ("does not renew its atime" in world.sweep().out) == (option == "noatime")
    assert world.names() == ["new"]


def test_nothing_goes_for_a_btime_of_zero(world, mounts):
    data = mounts.ext4("data", mkfs=("-I", "256"))
    for name in ("dated", "undated", "tree/inner"):
        world.file(f"data/{name}")
    run("umount", data)
    for name, born in {"dated": 1000, "tree": 1000, "undated": 0, "tree/inner": 0}.items():
        for field, value in (("crtime", f"@{born}"), ("crtime_extra", "0")):
            run(tool("debugfs"), "-w", "-R", f"set_inode_field /{name} {field} {value}", world / "image-0")
    run("mount", "-o", "loop", world / "image-0", data)
    world.policy(RULES + 'age_from = "btime"')
    ran = world.sweep()
    assert ran.names("DELETED") == ["dated"]
    for name in ("tree", "undated"):
        assert f"kept, as its time cannot be read: {data}/{name}" in ran.out
    assert world.files() == ["tree/inner", "undated"]


def test_chains_are_cleaned_on_a_filesystem_without_btime(world, mounts):
    mounts.ext4("data", mkfs=("-I", "128"))
    for days, name in {40: "1.full", 39: "2.incr", 20: "3.full", 19: "4.incr", 2: "5.full", 1: "6.incr"}.items():
        world.file(f"data/{name}", days * DAY)
    world.policy('keep_last = 3\nchain_start = "*.full"')
    world.sweep()
    assert world.names() == ["3.full", "4.incr", "5.full", "6.incr", "lost+found"]


def test_without_btime_a_full_backup_keeps_what_may_have_been_written_during_it(world, mounts):
    mounts.ext4("data", mkfs=("-I", "128"))
    hours = {"base-1": 800, "wal-1": 501, "base-2": 500, "wal-2": 169, "base-3": 168, "wal-3": 167, "wal-4": 1}
    for name, age in hours.items():
        world.file(f"data/{name}", age * 3600)
    world.policy('max_age = "3d"\nchain_start = "base-*"')
    assert world.sweep().names("DELETED") == ["base-1", "wal-1"]
    assert world.sweep().names("DELETED") == []
    assert world.names() == ["base-2", "base-3", "lost+found", "wal-2", "wal-3", "wal-4"]
    assert "written during a full backup" in world.run("explain", "data/wal-2").out


def test_without_btime_the_time_in_a_name_tells_when_a_full_backup_began(world, mounts):
    mounts.ext4("data", mkfs=("-I", "128"))
    old, new = (time.strftime("base-%Y%m%dT%H%M%SZ", time.gmtime(world.now - age * 3600)) for age in (502, 170))
    for name, age in {old: 500, "wal-1": 171, "wal-2": 169, new: 168, "wal-3": 1}.items():
        world.file(f"data/{name}", age * 3600)
    world.policy('max_age = "3d"\nchain_start = "base-*"')
    world.sweep()
    assert world.names() == [new, "lost+found", "wal-2", "wal-3"]


@pytest.mark.parametrize("target", ["10%", "1MiB"])
def test_a_filesystem_without_a_size_is_not_full(world, mounts, target):
    assert os.statvfs(mounts.tmpfs("data", "size=0")).f_blocks == 0
    world.file("data/old", OLD)
    world.policy(f'min_free = "{target}"\nmin_keep = 0')
    assert "its filesystem reports no size" in world.sweep().out
    assert world.names() == ["old"]


def test_runs_in_quick_succession_on_btrfs_free_the_space_only_once(world, mounts):
    data = mounts.btrfs("data")
    for number in range(15):
        world.file(f"data/{number:02}", OLD - number, os.urandom(2 << 20))
    run("sync", "-f", data)
    found = os.statvfs(data)
    world.policy(f'min_free = "{found.f_bavail * found.f_frsize // 1024 + 9 * 1024}KiB"\nmin_keep = 0')
    for _ in range(3):
        world.run("--execute")
    assert world.names() == [f"{number:02}" for number in range(5, 15)]
