"""`min_free` on btrfs, where freed space shows late, and never while a snapshot holds the data."""

import json
import os
import subprocess
import sys

import pytest

from tests.support import seams
from tests.support.patches import setting
from tests.support.world import DAY, HOUR

pytestmark = pytest.mark.root

MIB = 1 << 20
NAMES = [f"{number:02}" for number in range(15)]
QUICK_POLLS = setting(seams.free_space_poll_seconds, 0.01)
STOPPED = "SKIPPED (min_free: deleting freed no space)"
# Takes back each file's space as soon as it is deleted, and as much again whenever sweeper waits.
AS_FAST_AS_SWEEPER = """
import time
def write(size):
    with open("disk/writer", "ab") as file:
        file.write(os.urandom(size))
seams.logging_outcome.before(lambda log, verb, prefix, outcome: write(outcome.freed.bytes))
time.sleep = lambda seconds: write(8 << 20)
"""
SLOW_WRITER = """
import os, time
with open("disk/writer", "ab", buffering=0) as file:
    while True:
        file.write(os.urandom(4096))
        time.sleep(0.05)
"""


def run(*command):
    subprocess.run(command, check=True, capture_output=True)


def free(world):
    run("sync", "-f", world / "disk")
    found = os.statvfs(world / "disk")
    return found.f_bavail * found.f_frsize


@pytest.fixture
def disk(world, mounts):
    top = mounts.btrfs("disk")
    run("btrfs", "subvolume", "create", top / "data")
    return top


def fill(world, *, snapshot, size=2 * MIB, keys="", content=os.urandom):
    """Makes 15 files, and a policy whose target five of them meet."""
    for number, name in enumerate(NAMES):
        world.file(f"disk/data/{name}", (30 - number) * DAY, content(size))
    if snapshot:
        run("btrfs", "subvolume", "snapshot", world / "disk/data", world / "disk/snapshot")
    target = (free(world) + size * 9 // 2) // 1024
    world.policy(f'root = "@/disk/data"\nmin_free = "{target}KiB"\nmin_keep = 0\nschedule = "@yearly"\n{keys}')


def left(world):
    return world.names("disk/data")


def holds(world):
    return list(world.state_dir.glob("min-free-*"))


def test_without_a_snapshot_the_plan_is_carried_out(world, disk):
    fill(world, snapshot=False)
    assert world.sweep().names("DELETED") == NAMES[:5]
    assert (left(world), holds(world)) == (NAMES[5:], [])
    world.run("status", "--check")


def test_compressed_files_count_as_freeing_space(world, disk):
    run("mount", "-o", "remount,compress-force=zstd", disk)
    fill(world, snapshot=False, content=bytes)
    assert world.sweep().names("DELETED") == NAMES[:5]
    assert holds(world) == []


def test_files_too_small_to_show_do_not_block_the_larger_ones_behind_them(world, disk):
    for number in range(600):
        world.file(f"disk/data/tiny-{number}", 90 * DAY, bytes(500))
    fill(world, snapshot=False)
    for _ in range(2):
        world.run("--execute")
    assert (left(world), holds(world)) == (NAMES[5:], [])


def test_a_snapshot_costs_one_item_and_later_runs_hold_off_until_space_rises(world, disk):
    fill(world, snapshot=True)
    first = world.run("--execute")
    assert (first.names("DELETED"), first.names(STOPPED)) == (NAMES[:1], NAMES[1:5])
    for ran in (first, world.sweep(), world.sweep()):
        assert "freed no space; snapshots" in ran.out
        assert f"remove {holds(world)[0]}" in ran.out
    assert left(world) == NAMES[1:]
    assert "limit-missed" in world.run("status", "--check", code=1).out

    for path in (disk / "snapshot").iterdir():
        path.unlink()
    world.run("--execute")
    assert (left(world), holds(world)) == (NAMES[5:], [])
    world.run("status", "--check")


@pytest.mark.parametrize("reason", ["removed", "damaged", "expired", "clock set back", "space halved"])
@pytest.mark.slow
def test_a_hold_that_ends_allows_one_more_try(world, disk, reason):
    fill(world, snapshot=True)
    world.run("--execute")
    (path,) = holds(world)
    record = json.loads(path.read_text())
    if reason == "removed":
        path.unlink()
    elif reason == "damaged":
        path.write_text(json.dumps({**record, "free": "much"}))
    elif reason == "space halved":
        run("fallocate", "-l", str(free(world) * 6 // 10), disk / "filler")
    else:
        path.write_text(json.dumps({**record, "since": record["since"] + (-HOUR if reason == "expired" else DAY)}))
    for _ in range(2):
        world.run("--execute")
    assert left(world) == NAMES[2:]
    assert json.loads(path.read_text())["seconds"] == (HOUR if reason in ("removed", "damaged") else 2 * HOUR)


def test_expired_items_still_go_during_a_hold(world, disk):
    fill(world, snapshot=True, keys='max_age = "40d"')
    world.run("--execute")
    world.age("disk/data/09", 50 * DAY)
    assert world.sweep().names("DELETED") == ["09"]


@pytest.mark.slow
def test_small_losses_add_up_across_runs(world, disk):
    fill(world, snapshot=True, size=160 << 10)
    for _ in range(4):
        ran = world.run("--execute")
    assert "freed no space" in ran.out
    assert left(world) == NAMES[8:]


def test_a_writer_that_takes_all_that_is_freed_does_not_stop_the_run(world, disk):
    fill(world, snapshot=False)
    before = free(world)
    assert world.run("--execute", patch=AS_FAST_AS_SWEEPER).names("DELETED") == NAMES[:5]
    assert free(world) <= before
    assert holds(world) == []


def test_a_slow_writer_does_not_hide_a_snapshot(world, disk):
    fill(world, snapshot=True)
    with world.spawn([sys.executable, "-c", SLOW_WRITER], cwd=world.path) as writer:
        try:
            for _ in range(3):
                world.run("--execute")
        finally:
            writer.kill()
    assert (disk / "writer").stat().st_size
    assert left(world) == NAMES[1:]


def test_the_daemon_takes_five_files_where_five_are_enough(world, disk, daemon):
    fill(world, snapshot=False)
    daemon.start("--execute", patch=QUICK_POLLS)
    daemon.wait_for(daemon.runs)
    daemon.wait_for_pings(10)
    daemon.settle()
    assert left(world) == NAMES[5:]


def test_the_daemon_does_not_drain_a_root_that_a_snapshot_holds(world, disk, daemon):
    fill(world, snapshot=True)
    daemon.start("--execute", patch=QUICK_POLLS)
    daemon.wait_for(lambda: "will not start another" in daemon.output)
    assert [each.deleted for each in daemon.runs()] == [1, 0]
    assert left(world) == NAMES[1:]
