"""max_count, max_total_size, min_free and max_delete, on real files."""

import os
import subprocess

import pytest

from tests.support.meddling import between_plan_and_removal
from tests.support.needs import tool
from tests.support.world import DAY

MIB = 1 << 20


def series(world, count, size=1, directory="data", step=DAY):
    """00 is the oldest."""
    for number in range(count):
        world.file(f"{directory}/{number:02}", (count - number) * step, b"x" * size)


def test_max_count_overrides_keep_rules_but_no_floor_or_guard(world):
    world.policy('max_age = "99d"\nmax_count = 4\nkeep_first = 1')
    series(world, 8)
    world.hold("file = open('data/01')", cwd=world.path)
    world.sweep()
    assert world.names() == ["00", "01", "06", "07"]


def test_a_limit_that_falls_short_warns_and_never_aborts(world):
    world.policy('max_count = 1\nmin_keep = 2\nmin_age = "3.5d"')
    series(world, 6)
    assert "WARNING: max_count is missed by 2 items" in world.sweep().out
    assert world.names() == ["03", "04", "05"]


def test_max_total_size_counts_each_inode_once(world):
    world.policy('max_total_size = "3MiB"')
    series(world, 5, MIB)
    os.link(world / "data/04", world / "data/05")
    world.sweep()
    assert world.names() == ["02", "03", "04", "05"]


def test_max_delete_is_judged_on_what_limits_add(world):
    world.policy("max_count = 2\nmax_delete = 2")
    series(world, 5)
    assert "ABORT (max-delete): 3 of the 5 items" in world.sweep(code=3).out
    assert len(world.names()) == 5
    (world / "data/00").unlink()
    world.sweep()
    assert world.names() == ["03", "04"]


@pytest.mark.root
def test_min_free_takes_the_oldest_across_roots_and_then_stops(world, mounts):
    mounts.tmpfs("data", "size=20m")
    world.policy('root = "@/data/*"\nmin_free = "35%"\nmin_keep = 1')
    series(world, 9, MIB, "data/a", step=2 * DAY)
    series(world, 9, MIB, "data/b", step=1.7 * DAY)
    deleted = [os.path.relpath(path, world / "data") for path in world.sweep().targets("DELETED")]
    assert deleted == ["a/00", "a/01", "b/00", "a/02", "b/01"]
    assert len(world.files()) == 13
    assert world.sweep().footer.startswith("Done. deleted=0 ")


@pytest.mark.root
def test_min_free_is_reached_on_ext4_that_also_holds_the_log_and_state(world, mounts):
    disk = mounts.ext4("disk", "32M")
    own = 'audit_log = "@/disk/audit.log"\nstate_dir = "@/disk/state"'
    world.policy('root = "@/disk/data"\nmin_free = "12MiB"\nmin_keep = 1', own)
    series(world, 88, MIB // 4, "disk/data")
    os.sync()
    deleted = world.run("--execute").names("DELETED")
    space = os.statvfs(disk)
    assert 12 * MIB <= space.f_bavail * space.f_frsize < 12.5 * MIB
    assert deleted + world.names("disk/data") == [f"{number:02}" for number in range(88)]


@pytest.mark.root
def test_a_share_covers_inodes(world, mounts):
    mounts.tmpfs("data", "size=20m,nr_inodes=100")
    world.policy('min_free = "30%"\nmin_keep = 1')
    series(world, 89, 0)
    world.sweep()
    assert world.names() == [f"{number:02}" for number in range(20, 89)]


@pytest.mark.root
def test_min_free_stops_when_the_space_came_from_elsewhere(world, mounts):
    mounts.tmpfs("data", "size=10m")
    world.policy('min_free = "4MiB"\nmin_keep = 1')
    series(world, 4, MIB)
    world.file("data/.ballast", content=b"x" * 5 * MIB)
    ran = world.run("--execute", patch=between_plan_and_removal("os.unlink('data/.ballast')"))
    assert ran.footer == "Done. deleted=0 skipped=3 mode=--execute"
    assert len(world.names()) == 4


@pytest.mark.parametrize(("exclude", "kept"), [("", ["b", "log"]), ('exclude = "log"', ["a", "b", "log"])])
def test_the_audit_log_counts_under_max_total_size_unless_it_is_excluded(world, exclude, kept):
    world.policy(f'max_total_size = "8KiB"\n{exclude}', 'audit_log = "@/data/log"')
    for name, days, size in [("a", 2, 4096), ("b", 1, 4096), ("log", 0, 0)]:
        world.file(f"data/{name}", days * DAY, b"x" * size)
    world.run("--execute")
    assert world.names() == kept


@pytest.mark.root
@pytest.mark.parametrize(
    ("limit", "directory", "flag", "left"),
    [
        ("max_count = 3", "", "+i", "0234"),
        ('max_total_size = "12KiB"', "", "+a", "034"),
        ('max_total_size = "12KiB"', "ab/", "+i", "034"),
    ],
)
def test_an_immutable_file_takes_room_but_no_place(world, mounts, limit, directory, flag, left):
    mounts.ext4("data")
    world.policy(f'{limit}\nmatch = "**/f?"\ntype = "file"')
    files = [world.file(f"data/{directory}f{number}", (5 - number) * DAY, b"x" * 4096) for number in range(5)]
    subprocess.run([tool("chattr"), flag, files[0]], check=True)
    ran = world.run("--execute")
    assert "".join(each.name[1] for each in files if each.exists()) == left
    assert "WARNING" not in ran.out
