"""SIGKILL at any moment of a move, an expiry or their recovery leaves each item in one place, with one line a step."""

import itertools
import os
import shutil
import signal
import time
from collections import Counter
from types import SimpleNamespace

import pytest

from tests.faults import forked
from tests.faults.kills import Tripwire
from tests.faults.scale import dice, scaled
from tests.support import seams
from tests.support.world import DAY, beneath, targets

TRASH = "data/.sweeper-trash"
_KEYS = 'max_age = "1d"\ntrash = "7d"\nprune_empty_dirs = true\nmatch = "*/*/*.item"\n'
_KINDS = [("removal", "parent", "parent"), ("removal", "worker", "parent"), ("removal", "worker", "worker")]
_IN_RECOVERY = ("recovery", "parent", "parent")


class Trial:
    """Some items, which are followed by inode from the root through the trash."""

    def __init__(self, world, dice, seen, patches=()):
        self.world, self.dice, self.seen = world, dice, seen
        for name in ("data", "state", "log"):
            shutil.rmtree(world / name, ignore_errors=True)
        has_companions = dice.random() < 0.6
        world.policy(_KEYS + 'companions = "{name}.sum"' * has_companions, f"workers = {dice.randint(1, 3)}")
        self.families = []
        for number in range(dice.randint(4, 12)):
            name = f"data/{dice.choice('ab')}/{dice.choice('xyz')}/{number}.item"
            family = [world.tree(name) if dice.random() < 0.3 else world.file(name)]
            family += [world.file(f"{name}.sum")] if has_companions and dice.random() < 0.5 else []
            self.families.append(list(map(str, family)))
        world.age("data", 9 * DAY)
        self.young = world.file("data/a/x/young.item", -DAY / 2)
        self.inodes = {path: os.lstat(path).st_ino for family in self.families for path in family}
        self.sizes = {inode: len(beneath(path)) for path, inode in self.inodes.items()}
        window = dice.choice((1, 2, 4096))
        self._patches = [*patches, lambda: seams.most_batches.set(window)]

    def entries(self):
        """Maps each entry of the trash to its inode. A tree that can be restored must be whole."""
        found = {str(path): path.lstat().st_ino for path in (self.world / TRASH).glob("2*/[0-9]*")}
        for path, inode in found.items():
            assert path.endswith(".deleting") or len(beneath(path)) == self.sizes[inode], "a damaged entry"
        return {path.removesuffix(".deleting"): inode for path, inode in found.items()}

    def lines(self, word):
        return targets(self.world.audit().rpartition("\n")[0], word)

    def trash(self):
        def check():
            trashed = Counter(self.entries().values())
            places = {trashed[inode] + os.path.lexists(path) for path, inode in self.inodes.items()}
            assert places == {1}, "not in exactly one place"
            assert not any(map(os.path.lexists, self.lines("TRASHED"))), "logged too soon"
            self.seen["left lines to infer"] += trashed.total() > len(self.lines("TRASHED"))
            self.seen["parted a family"] += any(len({*map(os.path.lexists, each)}) > 1 for each in self.families)

        self._kill_then_finish("trash", 0, check)
        assert sorted(self.lines("TRASHED")) == sorted(self.inodes), "lost or doubled line"
        assert sorted(self.entries().values()) == sorted(self.inodes.values()) and not self.lines("DELETED")
        batch_of = {inode: os.path.dirname(path) for path, inode in self.entries().items()}
        assert all(len({batch_of[self.inodes[path]] for path in each}) == 1 for each in self.families), "parted"

    def expire(self):
        def check():
            assert self.entries().keys().isdisjoint(self.lines("DELETED")), "logged too soon"
            self.seen["left half a tree"] += any((self.world / TRASH).glob("2*/*.deleting"))

        entries = self.entries()
        self._kill_then_finish("expiry", 7.2 * DAY, check)
        assert sorted(self.lines("DELETED")) == sorted(entries), "lost or doubled line"
        assert self.world.names(TRASH) == [] and self.young.exists()

    def _kill_then_finish(self, step, ahead, check):
        clock = SimpleNamespace(time=lambda: time.time() + ahead)
        patches = [*self._patches, lambda: seams.run_clock.set(clock)]
        for _ in range(self.dice.randint(1, 5)):
            must_recover = any(self.world.state_dir.glob("journal-*")) and self.dice.random() < 0.3
            kind = _IN_RECOVERY if must_recover else self.dice.choice(_KINDS)
            wire = Tripwire(kind, self.dice.randint(1, self.dice.choice((20, 60, 150))))
            ran = forked.run(self.world, "--execute", code=None, patches=[*patches, wire])
            assert ran.code in ((0, 1, -signal.SIGKILL) if wire.fired else (0,)), ran
            check()
            if not wire.fired:
                break
            self.seen[f"kills in {step}"] += 1
        forked.run(self.world, "--execute", patches=patches)
        check()


@pytest.mark.timeout(0)  # each run has its own
def test_random_kills_leave_each_item_in_one_place_or_logged_as_deleted(world, report):
    seen, trials = Counter(), itertools.count()
    wanted = scaled(48, 1000)
    # Only about one kill in fifteen leaves lines to infer.
    while seen["kills in trash"] + seen["kills in expiry"] < (wanted if seen["left lines to infer"] else 10 * wanted):
        trial = Trial(world, dice("trash", next(trials)), seen)
        trial.trash()
        trial.expire()
    report(f"{dict(seen)} in {next(trials)} trials")
    assert seen["kills in trash"] and seen["kills in expiry"] and seen["left lines to infer"]


def test_trials_fail_without_the_journal(world):
    patches = [lambda: seams.window_begun.set(lambda self, entries: None)]
    with pytest.raises(AssertionError, match=r"lost or doubled line|parted"):
        for number in range(50):
            Trial(world, dice("trash without a journal", number), Counter(), patches).trash()


def kill_parent_and_worker():
    os.kill(os.getppid(), signal.SIGKILL)
    forked.die()


def test_an_item_that_somebody_else_removed_gets_no_line(world):
    world.policy('max_age = "1d"\nmin_keep = 0\ntrash = "7d"')
    moved, removed = (world.file(f"data/{name}", 5 * DAY) for name in "ab")
    at_the_second_rename = forked.before("os.rename", kill_parent_and_worker, 2)
    forked.run(world, "--execute", code=-signal.SIGKILL, patches=[at_the_second_rename])
    removed.unlink()
    forked.run(world, "--execute")
    assert targets(world.audit(), "TRASHED") == [str(moved)] and not targets(world.audit(), "DELETED")


@pytest.mark.parametrize("has_companion", [True, False])
def test_recovery_puts_back_a_parted_family_and_the_target_of_current(world, has_companion):
    keys = 'max_age = "1d"\ntrash = "7d"\ncompanions = "{name}.sum"\ncurrent = "@/current"'
    world.policy(keys, "workers = 1")
    world.tree("data/a", 5 * DAY), world.link("current", world.tree("data/live"))
    other = world.file("data/a.sum", 5 * DAY) if has_companion else world.tree("data/b", 5 * DAY)
    before_the_last_look = forked.before(seams.trash_last_look, kill_parent_and_worker)
    forked.run(world, "--execute", code=-signal.SIGKILL, patches=[before_the_last_look])
    assert not (world / "data/a").exists() and other.exists()
    if not has_companion:
        world.link("current", world / "data/a")
    world.policy(keys.replace("1d", "30d"))
    forked.run(world, "--execute")
    assert (world / "data/a/lib/core.so").exists() and other.exists() and not targets(world.audit(), "TRASHED")
