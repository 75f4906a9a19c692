"""SIGKILL at any moment of a restore leaves each item in one place, held once it is back, and logged once."""

import itertools
import os
import shutil
import signal
import sys
from collections import Counter

import pytest

from sweeper.records.holds.store import read_holds
from tests.faults import forked
from tests.faults.scale import dice, scaled
from tests.support import seams
from tests.support.trash import state_of
from tests.support.world import DAY, beneath, targets

POLICY = """
max_age = "1d"
trash = "7d"
match = ["*.item", "a/*.item", "a/b/*.item", "c/d/e/*.item"]
companions = ["{name}.sum"]
prune_empty_dirs = true
"""
# A profiler cannot see a call through ctypes, so `checked`, which follows each rename, counts too.
_CALLS = {os.write, os.open, os.mkdir, os.chown, os.chmod, os.rmdir, os.utime, os.unlink, os.fsync, os.fdatasync}


def killing_at(nth, step_size):
    def count(frame, event, function):
        is_step = function in _CALLS if event == "c_call" else event == "call" and frame.f_code.co_name == "checked"
        if is_step and next(calls) == nth:
            forked.die()

    def watched(*arguments):
        sys.setprofile(count)
        try:
            return real(*arguments)
        finally:
            sys.setprofile(None)

    def patch():
        seams.restoring_policy.set(watched)
        seams.restore_most_entries.set(step_size)

    real, calls = seams.restoring_policy.get(), itertools.count(1)
    return patch


def make_items(world, dice):
    """Returns the inode of each item and companion, by path."""
    paths = []
    for number in range(dice.randint(3, 9)):
        name = f"data/{dice.choice(('', 'a/', 'a/b/', 'c/d/e/'))}{number}.item"
        paths.append(world.tree(name) if dice.random() < 0.3 else world.file(name))
        paths += [world.file(f"{name}.sum")] if dice.random() < 0.3 else []
    for directory in filter(os.path.isdir, beneath(world / "data")):
        os.chmod(directory, dice.choice((0o755, 0o750, 0o2775)))
    world.age("data", 9 * DAY)
    world.file("data/new.item")
    return {str(path): path.lstat().st_ino for path in paths}


def check_at_any_moment(world, inodes):
    trashed = Counter(path.lstat().st_ino for path in (world / "data/.sweeper-trash").glob("2*/[0-9]*"))
    held = {hold.target.path for hold in read_holds(str(world.state_dir)).holds}
    back = set(filter(os.path.lexists, inodes))
    assert all(trashed[inode] + (path in back) == 1 for path, inode in inodes.items()), "not in exactly one place"
    assert back <= held, "back without a hold"
    assert back >= set(targets(world.audit().rpartition("\n")[0], "RESTORED")), "logged too soon"
    return len(back)


def trial(world, dice, seen, patches=()):
    for name in ("data", "state", "log"):
        shutil.rmtree(world / name, ignore_errors=True)
    world.policy(POLICY)
    inodes = make_items(world, dice)
    before = state_of(world / "data")
    forked.run(world, "--execute")
    back, reach = 0, 200
    while back < len(inodes):
        kill = killing_at(dice.randint(1, reach), dice.choice((2, 4096)))
        ran = forked.run(world, "restore", world / "data", "--execute", code=None, patches=[*patches, kill])
        assert ran.code in (0, -signal.SIGKILL), ran
        reach += 60  # so that the last calls are hit too, and a restore ends
        back = check_at_any_moment(world, inodes)
        seen["kills"] += ran.code != 0
        seen["left lines to infer"] += back > len(targets(world.audit(), "RESTORED"))
    forked.run(world, "--execute", patches=patches)
    for word in ("TRASHED", "RESTORED"):
        assert sorted(targets(world.audit(), word)) == sorted(inodes), "lost or doubled line"
    after = state_of(world / "data")
    assert {path: after[path][:3] for path in after} == {path: before[path][:3] for path in before}
    assert all(after[path][3] < (world.now - DAY) * 1e9 for path in after if path != "new.item"), "renewed"
    assert not list(world.state_dir.glob("journal-*"))


@pytest.mark.timeout(0)  # each run has its own
def test_random_kills_leave_each_item_in_one_place_with_one_line(world, report):
    seen, trials = Counter(), itertools.count()
    while seen["kills"] < scaled(40, 334):
        trial(world, dice("restore", next(trials)), seen)
    report(f"{dict(seen)} in {next(trials)} trials")
    assert seen["left lines to infer"]


def test_trials_fail_without_the_journal(world):
    with pytest.raises(AssertionError, match=r"lost or doubled line|renewed"):
        for number in range(50):
            patch = lambda: seams.window_begun.set(lambda self, entries: None)  # noqa: E731
            trial(world, dice("restore without a journal", number), Counter(), [patch])
