"""After any changes, an incremental run does just what a full one would. A backdated file can wait for a week."""

import contextlib
import os
import random
import shutil
import subprocess
import time
from dataclasses import replace
from types import SimpleNamespace

import pytest

import sweeper
from tests.support import seams
from tests.support.world import DAY, HOUR, beneath

WEEK = 7 * DAY
POLICIES = [
    'match = "**/*.log"\ntype = "file"\nmin_keep = 0\nprune_empty_dirs = true',
    'match = "**/*.log"\ntype = "file"\nexclude = ["d3", "f1*"]',
    'match = "**/*.log"\ntype = "file"\nmin_keep = 3\nkeep_marker = "{name}.keep"\ntrash = "900d"',
    'match = ["*/*.log", "*/*/*.log"]\nmin_keep = 2\non_min_keep = "trim"',
    'match = "**/*.log"\ntype = "file"\nmin_keep = 0\naction = "compress"',
    'match = "d*"\ntype = "dir"',
]


class Tree:
    """Changes at random, on a clock of its own."""

    def __init__(self, world, mounts, seed):
        self.world, self.mounts, self.random = world, mounts, random.Random(seed)
        self.top, self.now = str(world / "data"), world.now + 100 * DAY
        self.backdated = {}
        """By inode, when it happened."""
        for number in range(20):
            os.makedirs(f"{self.top}/d{number}/d0")
        for _ in range(8):
            self.make_directory()
        for _ in range(90):
            self.create()
        self.date_changed_directories(40 * DAY)

    def change(self):
        steps = (60, HOUR, HOUR, DAY, DAY, 3 * DAY, -HOUR, 8 * DAY)
        self.now += self.random.choice(steps)
        changes = [self.create] * 6 + [self.make_directory, self.write, self.rename, self.link, self.symlink]
        changes += [self.remove, self.replace_directory, self.mark, self.backdate]
        for change in self.random.choices([*changes * 2, self.mount], k=5):
            with contextlib.suppress(OSError, IndexError):  # such as a directory moved into itself
                change()
        self.date_changed_directories(0)

    def date_changed_directories(self, age):
        """The kernel has dated them by its own clock."""
        for path in filter(os.path.isdir, beneath(self.top)):
            if os.lstat(path).st_mtime < self.world.now + DAY:
                self.date(path, age)

    def pick(self, test, *more):
        found = (path for path in sorted(beneath(self.top)) if test(path) and not os.path.islink(path))
        return self.random.choice([*(path for path in found if ".sweeper-trash" not in path), *more])

    def new_path(self, name):
        return f"{self.pick(os.path.isdir, self.top)}/{name.format(self.random.randrange(30))}"

    def date(self, path, age):
        os.utime(path, (self.now - age,) * 2, follow_symlinks=False)

    def make_directory(self):
        os.makedirs(self.new_path("d{}"), exist_ok=True)

    def create(self):
        with contextlib.suppress(FileExistsError), open(path := self.new_path("f{}.log"), "x"):
            self.date(path, self.random.uniform(0, 33 * DAY))

    def write(self):
        self.date(self.pick(os.path.isfile), 0)

    def rename(self):
        path = self.pick(os.path.exists)
        os.rename(path, self.new_path("d{}" if os.path.isdir(path) else "f{}.log"))

    def link(self):
        os.link(self.pick(os.path.isfile), self.new_path("f{}.log"))

    def symlink(self):
        os.symlink(self.pick(os.path.exists), path := self.new_path("f{}.log"))
        self.date(path, self.random.uniform(0, 60 * DAY))

    def remove(self):
        os.unlink(self.pick(os.path.isfile))

    def replace_directory(self):
        """The new one is likely to get the same inode."""
        shutil.rmtree(path := self.pick(os.path.isdir))
        os.mkdir(path)
        self.date(self.world.file(f"{path}/f0.log"), 40 * DAY)

    def mark(self):
        self.world.file(self.random.choice([self.new_path(".sweeper-keep"), self.pick(os.path.isdir) + ".keep"]))

    def backdate(self):
        self.date(path := self.pick(os.path.isfile), 50 * DAY)
        self.backdated[os.stat(path).st_ino] = self.now

    def mount(self):
        if os.path.ismount(path := self.pick(os.path.isdir)):
            subprocess.run(["umount", path], check=True)
        else:
            self.date(self.world.file(self.mounts.tmpfs(path) / "f0.log"), 40 * DAY)

    def may_wait(self, path):
        """Whether a path is or contains a file that was backdated in the last week."""
        inodes = (os.lstat(each).st_ino for each in (path, *beneath(path)))
        return any(self.now - self.backdated.get(inode, 0) < WEEK for inode in inodes)


@pytest.mark.slow
@pytest.mark.root
@pytest.mark.parametrize("seed", range(int(os.environ.get("INDEX_SEEDS", len(POLICIES)))))
def test_an_incremental_run_takes_what_a_full_one_would(world, mounts, monkeypatch, seed):
    world.policy(f'max_age = "30d"\n{POLICIES[seed % len(POLICIES)]}')
    tree, config, unread = Tree(world, mounts, seed), sweeper.load_config(world.config_file), []
    monkeypatch.setattr(*seams.run_clock.place, SimpleNamespace(time=lambda: tree.now))
    monkeypatch.setattr(*seams.reading_processes.place, lambda *_: seams.Holdings.get()())
    plan = seams.making_plan.get()

    def counting(scan, *arguments, **options):
        unread.extend(len(listing.unread) for each in scan.result.inventories for listing in each.listings)
        return plan(scan, *arguments, **options)

    monkeypatch.setattr(*seams.making_plan.place, counting)
    for _ in range(10):
        tree.change()
        time.sleep(0.01)  # the kernel's clock must tick, as the tree's clock has
        full, quick = (sweeper.run(config, incremental=each).policies["p"] for each in (False, True))
        assert {*quick.events} <= {*full.events}
        if missed := {*full.events} - {*quick.events}:
            assert all(tree.may_wait(each.path) for each in missed if each.action != "pruned")
            assert (quick.total, quick.aborts) == (full.total, full.aborts)
        else:
            assert replace(quick, events=()) == replace(full, events=())
        real = sweeper.run(config, execute=True, incremental=True).policies["p"]
        assert {*map(_words, real.events)} == {*map(_words, quick.events)}
    assert sum(unread), "the index was never used"


def _words(event):
    return event.action, event.path
