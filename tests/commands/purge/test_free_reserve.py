"""`purge --free` and `min_free` on an ext4 disk that root has filled into its reserve."""

import os
import shutil
import subprocess

import pytest

from tests.commands.purge.filling import MIB, configure, left, make, purge

pytestmark = pytest.mark.root


@pytest.fixture
def overdrawn(request, world, mounts):
    """Root has filled the disk, with its reserve of 3.2 MiB."""
    disk = mounts.ext4("srv", "32M", mkfs=("-m", "10", *getattr(request, "param", ())))
    configure(world, a='max_age = "30d"\nmin_keep = 1')
    make(world, "a", *range(1, 13))
    subprocess.run(["dd", "if=/dev/zero", f"of={disk}/big", "bs=64k"], capture_output=True, check=False)
    return disk


def test_a_disk_filled_into_roots_reserve_reaches_the_goal_and_no_more(world, overdrawn):
    assert "of root's reserve is refilled first" in purge(world, "4MB").out
    assert 4_000_000 <= shutil.disk_usage(overdrawn).free < 4_000_000 + MIB
    assert left(world, "a")[:3] == [1, 2, 3]
    assert "took it: --free 4MB" in world.run("explain", "srv/a/12").out


@pytest.mark.parametrize("overdrawn", [(), ("-b", "4096", "-O", "bigalloc")], ids=["plain", "bigalloc"], indirect=True)
def test_min_free_refills_roots_reserve_in_one_run(world, overdrawn):
    configure(world, a='max_age = "30d"\nmin_keep = 1\nmin_free = "4MB"')
    world.run("--execute")
    assert 4_000_000 <= shutil.disk_usage(overdrawn).free < 4_000_000 + MIB


def test_the_preview_has_the_items_that_go_after_the_trash_has_refilled_part_of_the_reserve(world, overdrawn):
    os.truncate(overdrawn / "big", (overdrawn / "big").stat().st_size - MIB)  # room for the trash
    world.run("--root", "srv/a", "--keep-last", "10", "--set", "trash=7d", "--execute")
    subprocess.run(["dd", "if=/dev/zero", f"of={overdrawn}/more", "bs=64k"], capture_output=True, check=False)
    command = ("purge", "--root", "srv/a", "--free", "1MB")
    assert "3 of 10 items would go" in world.run(*command).out
    world.run(*command, "--execute", "--yes")
    assert left(world, "a") == list(range(1, 8))


def test_a_reserve_that_cannot_be_read_takes_a_second_purge(world, overdrawn):
    unreadable = "seams.reserved_blocks.set(lambda path: 0)"
    assert "repeat this command" in purge(world, "4MB", code=1, patch=unreadable).out
    purge(world, "4MB", patch=unreadable)
    assert left(world, "a")[:3] == [1, 2, 3]
