"""Due items move to the trash whole, and only to one that is safe."""

import os

import pytest

from sweeper.linux.cursor import opened
from sweeper.records import trash_format
from tests.stores.files.trash.helpers import KEYS, TRASH, in_trash
from tests.support import seams
from tests.support.patches import before
from tests.support.world import DAY


def test_a_policy_without_trash_logs_as_before(world):
    world.policy('max_age = "1d"\nmin_keep = 0')
    world.file("data/a", 5 * DAY)
    assert "trashed" not in world.sweep("run").out and world.names() == []


def test_small_directories_share_a_batch_that_records_their_parents(world):
    world.policy(KEYS + 'match = "**/*"\ntype = "file"\nprune_empty_dirs = true')
    paths = [f"{a}/{b}/f" for a in "abc" for b in "xyz"]
    for path in paths:
        world.file(f"data/{path}", 5 * DAY)
    (world / "data/b/y").chmod(0o710)
    mtime = world.age("data/b", 5 * DAY).stat().st_mtime_ns
    ran = world.sweep("run")
    assert sorted(in_trash(world)) == paths and len(ran.targets("PRUNED")) == 12
    assert world.names() == [".sweeper-trash"]
    (batch,) = (world / TRASH).iterdir()
    with opened(str(batch)) as descriptor:
        parents = trash_format.read_entries(descriptor).parents
    assert len(parents) == 13 and parents["b/y"].mode == 0o710 and parents["b"].mtime_ns == mtime
    assert "total=0 " in world.sweep("run").out


def test_no_policy_selects_or_enters_a_trash_dir(world):
    everything = 'match = ["**/*", "**/.*", "*/.*/**/*"]\ntype = "file"\nmax_age = "1d"\nmin_keep = 0'
    others = f'[policy.q]\nroot = "@/data"\n{everything}'
    world.policy(f'{KEYS}trash_dir = "@/data/bin"\n{others}')
    world.tree("data/bin", 5 * DAY, files=()), world.tree("data/tree", 5 * DAY)
    assert world.sweep("run", "-p", "p").names("TRASHED") == ["tree"]
    world.age("data", 5 * DAY)
    before = world.snapshot("data")
    world.sweep("run")
    assert world.snapshot("data") == before and list(in_trash(world, "data/bin/.sweeper-trash")) == ["tree"]


@pytest.mark.parametrize(
    "fault", ["symlink", "mode", "linked trash_dir", pytest.param("owner", marks=pytest.mark.root)]
)
def test_an_unsafe_trash_aborts(world, fault):
    world.policy(KEYS + ('trash_dir = "@/bin"' if fault == "linked trash_dir" else ""))
    world.file("data/a", 5 * DAY)
    (world / "elsewhere").mkdir(0o700)
    if fault in ("symlink", "linked trash_dir"):
        world.link(TRASH if fault == "symlink" else "bin", world / "elsewhere")
    else:
        (world / TRASH).mkdir(0o750 if fault == "mode" else 0o700)
        if fault == "owner":
            os.chown(world / TRASH, 12345, 12345)
    assert "ABORT (trash)" in world.sweep("run", code=3).out
    assert (world / "data/a").exists() and world.names("elsewhere") == []


def during_the_move(code):
    """A patch that runs some Python in the worker, just before its first rename."""
    return f"""
import os
real, calls = os.rename, []
def rename(*arguments, **options):
    calls.append(None)
    if len(calls) == 1:
        {code}
    return real(*arguments, **options)
os.rename = rename
"""


def test_a_trash_that_is_swapped_after_the_scan_is_not_used(world):
    world.policy(KEYS)
    world.file("data/a", 5 * DAY)
    (world / "data/elsewhere").mkdir(0o700)
    patch = before(seams.acting, f"os.symlink('elsewhere', {str(world / TRASH)!r})")
    assert world.run("run", "--execute", patch=patch, code=1).names("FAILED (not moved to the trash") == ["a"]
    assert world.files() == [".sweeper-trash", "a"]


def test_a_tree_and_its_companion_return_if_current_now_leads_there(world):
    world.policy(KEYS + 'current = "@/data/current"\ncompanions = "{name}.sum"')
    world.tree("data/old", 5 * DAY), world.file("data/old.sum", 5 * DAY), world.tree("data/live")
    link = world.link("data/current", "live")
    world.link("data/.next", "old")
    patch = during_the_move(f"real({str(world / 'data/.next')!r}, {str(link)!r})")
    assert world.run("run", "--execute", patch=patch).names("SKIPPED (current") == ["old", "old.sum"]
    assert (link / "app.bin").exists() and (world / "data/old.sum").exists() and world.names(TRASH) == []


def test_an_item_returns_if_its_companion_cannot_move(world):
    world.policy(KEYS + 'companions = "{name}.sum"')
    world.file("data/a", 5 * DAY), world.file("data/a.sum", 5 * DAY)
    patch = during_the_move("raise PermissionError(1, 'refused')").replace("== 1", "== 2")
    ran = world.run("run", "--execute", patch=patch, code=1)
    assert (ran.names("FAILED"), ran.names("SKIPPED"), ran.names("TRASHED")) == (["a.sum"], ["a"], [])
    assert world.files() == ["a", "a.sum"]


def test_the_workers_that_move_cannot_write_elsewhere(world):
    from sweeper.linux import landlock

    if not landlock.allows_moves():
        pytest.skip("needs Landlock 2")
    world.policy(KEYS + 'trash_dir = "@/bin"')
    world.file("data/a", 5 * DAY)
    outside = world.file("outside")
    ran = world.run("run", "--execute", patch=during_the_move(f"os.unlink({str(outside)!r})"), code=1)
    assert "Permission denied" in ran.out and outside.exists()


def test_items_still_move_under_the_first_landlock(world):
    world.policy(KEYS)
    world.file("data/a", 5 * DAY)
    patch = "seams.landlock_version.around(lambda real: min(real(), 1))"
    assert world.sweep("run", patch=patch).names("TRASHED") == ["a"]


@pytest.mark.root
@pytest.mark.parametrize("mount", ["tmpfs", "bind"])
def test_a_trash_dir_on_another_mount_aborts(world, mounts, mount):
    world.policy(KEYS + 'trash_dir = "@/other/bin"')
    world.file("data/a", 5 * DAY)
    mounts.tmpfs("other") if mount == "tmpfs" else mounts.bind(world.tree("source", files=()), "other")
    assert "another filesystem or mount" in world.sweep("run", code=3).out and world.names() == ["a"]


@pytest.mark.root
def test_a_directory_that_an_overlay_cannot_rename_stays(world, mounts):
    world.tree("lower/tree", 5 * DAY), world.file("lower/file", 5 * DAY)
    mounts.overlay(world / "lower", "data")
    world.policy(KEYS)
    ran = world.run("run", "--execute", code=1)
    assert (ran.names("FAILED (not moved to the trash"), ran.names("TRASHED")) == (["tree"], ["file"])
    assert world.files("data/tree") == ["app.bin", "lib/core.so"]


def test_a_discarded_session_goes_to_the_trash(world):
    world.policy(KEYS + 'name_format = "{suite}-%Y%m%d-%H%M%S"')
    world.run("session", "p", "--execute", "--discard-on-success", "--", "true")
    assert world.names() == [".sweeper-trash"] and len(in_trash(world)) == 1


@pytest.mark.parametrize(
    ("keys", "message"), [('kind = "worktrees"\ntrash = "7d"', "trash"), ('trash_dir = "@/bin"', 'trash = "7d"')]
)
def test_keys_that_would_promise_a_trash_in_vain_are_refused(world, keys, message):
    world.policy(f'max_age = "1d"\n{keys}')
    assert message in world.run("run", code=2).err


def test_an_edit_waits_if_it_deletes_what_the_earlier_rules_would_trash(world):
    world.policy(KEYS + 'on_change = "confirm"')
    world.run("--execute")
    world.tree("data/empty", 5 * DAY, files=())
    world.policy(KEYS + 'on_change = "confirm"\ntype = "empty_dir"')
    assert world.sweep("run").names("SKIPPED (rule-change") == world.names() == ["empty"]
    world.run("approve", "p", "--yes")
    assert world.sweep("run").names("DELETED") == ["empty"] and not world.names()
