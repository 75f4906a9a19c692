"""Due items move to the trash, and go for good only once their time is up."""

import os
import shutil
import stat

import pytest

from sweeper.linux.cursor import opened
from sweeper.records import trash_format
from tests.support import seams
from tests.support.patches import before
from tests.support.world import DAY

KEYS = 'max_age = "1d"\nmin_keep = 0\ntrash = "7d"\n'
TRASH = "data/.sweeper-trash"


def later(days):
    """A patch that moves the clock by which a run plans."""
    return f"import time, types\nseams.run_clock.set(types.SimpleNamespace(time=lambda: time.time() + {days * DAY}))"


def in_trash(world, trash=TRASH):
    """Maps the former path of each entry to where it is now."""
    found = {}
    for batch in (world / trash).iterdir() if (world / trash).exists() else ():
        with opened(str(batch)) as descriptor:
            paths = trash_format.read_entries(descriptor).paths
            found |= {paths[number]: batch / str(number) for number in trash_format.entry_numbers(descriptor)}
    return found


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


def test_an_outer_item_keeps_its_age_and_waits_for_the_trash_in_it(world):
    outer = '[policy.outer]\nroot = "@/data"\nmax_age = "3d"\nmin_keep = 0'
    world.policy(f'root = "@/data/job"\nmatch = "logs/*"\nmissing_ok = true\n{KEYS}{outer}')
    world.tree("data/job", 5 * DAY, files=("logs/a",))
    world.sweep("run", "-p", "p")
    assert world.sweep("run", "-p", "outer").names("SKIPPED (policy: contains the trash") == ["job"]
    world.sweep("run", "-p", "p", patch=later(8))
    assert world.sweep("run", "-p", "outer").names("DELETED") == ["job"]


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
