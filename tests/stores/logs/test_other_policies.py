"""Rotating a log leaves the age and rank of any item that is or contains it as they were."""

import itertools
import os

import pytest

from tests.stores.logs.logs import KEYS, LINES, archives, before_call, everything
from tests.support import seams
from tests.support.kills import kill_at_step
from tests.support.meddling import between_plan_and_removal
from tests.support.patches import setting
from tests.support.six_builds import AGES, newest_mtimes, six_builds
from tests.support.world import DAY, targets


def builds_with_large_logs(world, keys="keep_last = 3", log_keys=""):
    six_builds(world)
    for name in ("b1", "b2", "b3"):
        world.file(f"data/{name}/logs/x.log", (AGES[name] - 1) * DAY, LINES)
    world.policy(f'{KEYS.replace("*.log", "*/logs/*.log")}{log_keys}\n[policy.builds]\nroot = "@/data"\n{keys}')
    return world / "data/b1/logs/x.log"


def logs_as_items(world, keys, log_keys=""):
    world.policy(f'{KEYS}{log_keys}\n[policy.files]\nroot = "@/data"\n{keys}')
    world.file("data/new.log", DAY)
    return world.file("data/old.log", 5 * DAY, LINES)


def test_builds_whose_logs_were_rotated_are_still_the_oldest(world):
    builds_with_large_logs(world)
    ran = world.sweep()
    assert (len(ran.targets("ROTATED")), world.names()) == (3, ["b4", "b5", "b6"])


def test_no_build_changes_its_age(world):
    log = builds_with_large_logs(world)
    before = newest_mtimes(world)
    world.sweep("--policy", "p")
    assert (newest_mtimes(world), log.read_bytes(), everything(log)) == (before, b"", LINES)


def test_a_log_that_is_an_item_keeps_its_rank(world):
    log = logs_as_items(world, 'match = "*.log"\nkeep_last = 1')
    assert world.sweep().names("DELETED") == ["old.log"]
    assert world.names() == ["new.log", archives(log)[0].name]


def test_a_log_in_no_item_shows_when_it_was_rotated(world):
    log = logs_as_items(world, 'match = "*.txt"\nkeep_last = 1')
    world.sweep()
    assert min(path.stat().st_mtime for path in (log, *archives(log))) > world.now - DAY


@pytest.mark.parametrize(
    ("keys", "why"),
    [
        ('match = "*.log"\nkeep_last = 2\nage_from = "ctime"', "files ranks it by ctime"),
        ('match = "*.log"\nkeep_last = 2\nvalid_min_size = "1B"', "valid_min_size of files"),
        ("keep_last = 2", "its archive would push another item out of files"),
    ],
)
def test_a_log_stays_whole_if_its_mtime_is_not_all_that_would_change(world, keys, why):
    log = logs_as_items(world, keys)
    ran = world.sweep()
    assert (ran.names("SKIPPED (policy"), why in ran.out) == (["old.log"], True)
    assert (world.names(), log.read_bytes()) == (["new.log", "old.log"], LINES)


def test_copytruncate_does_not_override_the_hold_on_an_open_log(world):
    log = builds_with_large_logs(world, 'keep_last = 6\nage_from = "ctime"', "copytruncate = true")
    world.hold(f"file = open('{log}', 'a')")
    assert world.sweep().targets("ROTATED") == []
    assert log.read_bytes() == LINES


@pytest.mark.parametrize("moment", [seams.log_leasing, seams.log_restoring_times])
def test_a_write_during_the_rotation_still_shows(world, moment):
    log = logs_as_items(world, 'match = "*.log"\nkeep_last = 2', "copytruncate = true")
    world.hold(f"file = open('{log}', 'a')")
    world.run("--execute", patch=before_call(moment, "shell('printf late >> data/old.log')"))
    assert (everything(log), log.stat().st_mtime > world.now - DAY) == (LINES + b"late", True)


@pytest.mark.slow
@pytest.mark.parametrize("victim", ["parent", "self"])
def test_a_kill_at_any_step_renews_nothing(world, victim):
    steps = (seams.log_setting_mtime, seams.log_renaming, "os.ftruncate", seams.log_restoring_times)
    for step in itertools.count(1):
        log = world.file(f"{step}/b1/run.log", content=LINES)
        mtime = world.age(f"{step}/b1", 9 * DAY).stat().st_mtime
        root = f'root = "@/{step}"'
        world.policy(f"{KEYS.replace('*.log', '*/*.log')}{root}\n[policy.builds]\n{root}\nkeep_last = 1")
        ran = world.run("--execute", patch=kill_at_step(step, steps, victim), code=None)
        if ran.code != -9 and "killed by signal 9" not in ran.out:
            break
        world.run("--execute")
        assert (log.read_bytes(), everything(log)) == (b"", LINES), step
        assert [path.stat().st_mtime for path in (log.parent, log, *archives(log))] == [mtime] * 3, step
    assert step > 2 * len(steps)


@pytest.mark.parametrize("written", [b"a real line\n", b""])
def test_recovery_hides_no_write_made_after_the_kill(world, written):
    log = logs_as_items(world, 'match = "*.log"\nkeep_last = 2')
    world.run("--execute", patch=kill_at_step(2, ["os.ftruncate"]), code=-9)
    log.write_bytes(written)
    if not written:  # touched, some minutes later
        os.utime(log, (world.now + 600,) * 2)
    mtime = log.stat().st_mtime
    world.run("--execute")
    assert (log.stat().st_mtime, everything(log)) == (mtime, LINES + written)


def test_a_journal_entry_without_the_newer_keys_still_recovers(world):
    log = logs_as_items(world, 'match = "*.txt"\nkeep_last = 2')
    released_keys = """
keys = ("root", "parts", "directory_inode", "partial", "archive")
seams.log_journal_entry.around(lambda real, *arguments: {key: real(*arguments)[key] for key in keys})
"""
    world.run("--execute", patch=released_keys + kill_at_step(2, ["os.ftruncate"]), code=-9)
    world.run("--execute")
    assert (targets(world.audit(), "ROTATED"), everything(log)) == ([str(log)], LINES)
    assert "inferred" in world.audit()


@pytest.mark.root
def test_a_new_archive_does_not_pass_for_the_open_file_that_had_its_inode(world, mounts):
    mounts.ext4("data")
    builds_with_large_logs(world, 'match = "b*"\nkeep_last = 3')
    scratch = world.file("data/scratch")
    holder = world.hold(f"file = open({str(scratch)!r})")
    free_the_inode = between_plan_and_removal(
        f"seams.plan_of(arguments[0]).name == 'p' and "
        f"(os.unlink({str(scratch)!r}), os.kill({holder.pid}, 9), time.sleep(0.2))"
    )
    patch = "import time\n" + setting(seams.snapshot_fresh_seconds, 60) + free_the_inode
    assert world.run("--execute", patch=patch).names("DELETED") == ["b1", "b2", "b3"]
    assert [name for name in world.names() if name != "lost+found"] == ["b4", "b5", "b6"]


@pytest.mark.parametrize(("key", "marker", "rotated"), [("KEEP", "KEEP", 0), ("{name}.keep", "old.log.keep", 1)])
def test_a_log_that_another_policy_has_marked_is_not_rotated(world, key, marker, rotated):
    log = logs_as_items(world, f'max_age = "30d"\nkeep_marker = "{key}"')
    world.file("data/other.log", DAY, LINES)
    world.file(f"data/{marker}")
    assert world.sweep("--policy", "p").names("ROTATED") == ["other.log"][:rotated]
    assert log.stat().st_size == len(LINES)


def test_an_ad_hoc_run_rotates_no_log_that_a_policy_excludes(world):
    world.policy(f'{KEYS}exclude = "secure.log"')
    logs = [world.file(f"data/{name}.log", DAY, LINES) for name in ("app", "secure")]
    world.sweep("--root", "data", "--set", "kind=logfile", "--match", "*.log", "--set", "max_size=1KB")
    assert [log.read_bytes() for log in logs] == [b"", LINES]


@pytest.mark.parametrize(
    ("other", "word"), [('max_age = "2d"\nmin_keep = 0', "DELETED"), (KEYS, "ROTATED")], ids=["deleting", "rotating"]
)
def test_the_marker_of_a_logfile_policy_keeps_its_log_from_other_policies(world, other, word):
    keys = KEYS.replace("1KB", "1GB")
    world.policy(f'{keys}keep_marker = "{{name}}.keep"\n[policy.other]\nroot = "@/data"\n{other}')
    log, _ = (world.file(f"data/{name}.log", 5 * DAY, LINES) for name in "ab")
    world.file("data/a.log.keep")
    assert world.sweep("-p", "other").names(word) == ["b.log"] and log.read_bytes() == LINES


@pytest.mark.parametrize("selection", ['root = "@/data/cache"', 'root = "@/data"\nmatch = "**/*.tmp"\ntype = "file"'])
def test_a_rotation_does_not_scan_a_policy_that_cannot_select_the_log(world, selection):
    world.policy(f'{KEYS}\n[policy.other]\n{selection}\nmax_age = "1d"')
    world.file("data/app.log", DAY, LINES)
    world.file("data/cache/x.tmp", 5 * DAY)
    patch = "import os\nseams.looking_at_other_policy.before(lambda *_: os._exit(9))"
    assert world.run("-p", "p", "--execute", patch=patch).names("ROTATED") == ["app.log"]
