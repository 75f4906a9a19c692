"""A restore overwrites nothing, writes nowhere else, and leaves in the trash what it cannot bring back."""

import contextlib
import os
import subprocess
from pathlib import Path

import pytest

from tests.support import seams
from tests.support.patches import before
from tests.support.trash import KEYS, entries, state_of, trash_reports
from tests.support.world import DAY, targets

MEDDLE = before(seams.restoring_step, "{}")


def trash_nested(world):
    world.policy(KEYS + 'match = "**/*.log"\ntype = "file"')
    world.file("data/a/x.log", 9 * DAY)
    world.file("data/new.log")
    (world / "outside").mkdir()
    world.run("--execute")


def edit_manifest(world, old, new):
    (manifest,) = (world / "data/.sweeper-trash").glob("*/manifest")
    assert old in manifest.read_text()
    manifest.write_text(manifest.read_text().replace(old, new))


@pytest.mark.parametrize("late", [False, True])
def test_nothing_is_overwritten(world, late):
    trash_reports(world, 2)
    patch = MEDDLE.format("open('data/old-0', 'w').write('mine')") if late else None
    if not late:
        world.file("data/old-0", content=b"mine")
    ran = world.run("restore", "--run", "last", "--execute", code=1, patch=patch)
    assert (ran.names("FAILED (something else"), ran.names("RESTORED")) == (["old-0"], ["old-1"])
    assert (world / "data/old-0").read_bytes() == b"mine"
    assert Path(entries(world)[f"{world.path}/data/old-0"]).read_bytes() == b"report 0"


@pytest.mark.parametrize("late", [False, True])
def test_a_link_in_the_way_is_not_followed(world, late):
    trash_nested(world)
    (world / "data/a").rmdir()
    patch = MEDDLE.format("__import__('os').symlink('../outside', 'data/a')") if late else None
    if not late:
        world.link("data/a", "../outside")
    ran = world.run("restore", "data/a/x.log", "--execute", code=1, patch=patch)
    assert "is now a symlink" in ran.out
    assert world.names("outside") == [] and len(entries(world)) == 1


@pytest.mark.root
def test_to_does_not_follow_another_users_link(world):
    trash_nested(world)
    os.lchown(world.link("drop", "outside"), 4711, 4711)
    assert "another user" in world.run("restore", "--run", "last", "--to", "drop", "--execute", code=2).err
    assert world.names("outside") == []


@pytest.mark.parametrize(
    ("old", "new"), [('"a/x.log"', '"../outside/x.log"'), ('/data"', '/outside"'), ('"a/x.log"', '".sweeper-trash/x"')]
)
def test_a_manifest_cannot_lead_out_of_the_root(world, old, new):
    trash_nested(world)
    edit_manifest(world, old, new)
    before = world.snapshot("data")
    world.run("restore", "--since", "1h", "--execute", code=1)
    assert world.names("outside") == [] and world.snapshot("data") == before


def test_nothing_comes_back_unless_it_can_be_held(world):
    trash_reports(world)
    (world.state_dir / "holds.json").write_text("{")
    assert "damaged" in world.run("restore", "--run", "last", "--execute", code=1).out
    assert len(entries(world)) == 3


def test_a_run_of_the_policy_cannot_start_during_a_restore(world):
    trash_reports(world)
    run = (
        "import subprocess, sys; assert subprocess.run([sys.executable, '-m', 'sweeper', '--execute']).returncode == 4"
    )
    assert len(world.run("restore", "--run", "last", "--execute", patch=MEDDLE.format(run)).targets("RESTORED")) == 3


@pytest.mark.root
def test_another_filesystem_is_refused_in_the_dry_run_too(world, mounts):
    trash_reports(world, 1)
    mounts.tmpfs("other")
    for mode in ("--dry-run", "--execute"):
        assert "never copies" in world.run("restore", "--run", "last", "--to", "other/x", mode, code=1).out
    assert world.names("other") == [] and len(entries(world)) == 1


def trash_and_fill(world, mounts, count):
    mounts.ext4("disk")
    world.audit_log, world.state_dir = world / "disk/audit.log", world / "disk/state"
    world.policy('root = "@/disk/data"\n' + KEYS)
    world.file("disk/data/new")
    for number in range(count):
        world.file(f"disk/data/old-{number}", 9 * DAY)
    before = state_of(world / "disk/data")
    world.run("--execute")
    with open(world / "disk/filler", "wb", buffering=0) as filler, contextlib.suppress(OSError):
        while True:
            filler.write(bytes(1024))
            os.fsync(filler.fileno()) if os.fstatvfs(filler.fileno()).f_bavail < 64 else None
    assert os.statvfs(world / "disk").f_bavail < 4
    return before


@pytest.mark.root
def test_a_restore_too_large_for_a_full_disk_leaves_room_for_a_small_one(world, mounts):
    trash_and_fill(world, mounts, 1500)
    assert "restore fewer" in world.run("restore", "--run", "last", "--execute", code=1).out
    assert "HELD" not in world.audit_log.read_text() and not (world.state_dir / "holds.json").exists()
    world.run("restore", "disk/data/old-7", "--execute")
    assert [name for name in world.names("disk/data") if name.startswith("old")] == ["old-7"]


@pytest.mark.root
def test_a_failed_restore_keeps_only_the_holds_of_what_came_back(world, mounts):
    mounts.ext4("data")
    world.policy('match = "*/*"\n' + KEYS)
    for name, days in (("a/new", 0), ("a/old", 9), ("b/new", 0), ("b/old", 9)):
        world.file(f"data/{name}", days * DAY)
    world.run("--execute")
    subprocess.run(["chattr", "+i", world / "data/b"], check=True)
    world.run("restore", "--run", "last", "--execute", code=1)
    subprocess.run(["chattr", "-i", world / "data/b"], check=True)
    held = (world.state_dir / "holds.json").read_text()
    assert "a/old" in held and "b/old" not in held


@pytest.mark.root
def test_a_full_disk_does_not_stop_a_restore(world, mounts):
    before = trash_and_fill(world, mounts, 100)
    world.run("restore", "--run", "last", "--execute")
    assert state_of(world / "disk/data") == before
    assert len(targets(world.audit(), "RESTORED")) == 100


def test_a_restore_leaves_a_running_policy_alone(world):
    trash_reports(world, 1)
    restore = "[sys.executable, '-m', 'sweeper', 'restore', '--run', 'last', '--execute']"
    patch = MEDDLE.format(f"import subprocess, sys; assert subprocess.run({restore}).returncode == 4")
    assert "is running" in world.run("restore", "--run", "last", "--execute", patch=patch).out
    assert len(targets(world.audit(), "RESTORED")) == 1


def test_a_root_that_was_moved_is_restored_only_where_a_person_says(world):
    before = trash_reports(world, 1)
    (world / "data").rename(world / "moved")
    (world / "data").mkdir()
    world.policy('root = "@/moved"\n' + KEYS)
    assert "--to DIR" in world.run("restore", "--run", "last", "--execute", code=1).out
    world.run("restore", "--run", "last", "--to", "moved", "--execute")
    assert state_of(world / "moved") == before and world.names("data") == []


def test_without_an_audit_file_the_output_has_the_holds_and_the_restores(world):
    trash_reports(world, 1, settings='audit_log = "-"')
    ran = world.run("restore", "--run", "last", "--execute", "--quiet")
    assert ran.names("HELD") == ran.names("RESTORED") == ["old-0"]


@pytest.mark.root
def test_an_ordinary_user_restores_from_a_trash_of_their_own(world):
    world.policy(KEYS + 'match = "**/*.log"\ntype = "file"\nprune_empty_dirs = true')
    world.file("data/a/x.log")
    world.age("data/a", 9 * DAY)
    world.file("data/new.log")
    world.give_to(4711)
    before = state_of(world / "data")
    world.run("--execute", user=4711)
    assert "belongs to uid 4711" in world.run("restore", "data/a", code=1).err
    world.run("restore", "data/a", "--execute", user=4711)
    assert state_of(world / "data") == before
