"""The run that happens every night or every hour, on a tree that gains as many files as it loses.

A real run takes no other time than the present, so the tree is aged instead of the clock. Before each round, some files
are backdated and as many are added. The directories of the backdated files are touched, so that they are read as they
would be once due. So is the share of all directories whose weekly rereading would fall to that run.
"""

import os
import random
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

from benchmarks import tools, trees
from benchmarks.bench import Row, compare
from benchmarks.measure import Timing, peak_pss, timed
from benchmarks.trees import MAX_AGE_DAYS, Shape

NIGHTLY, HOURLY = 24, 1
_WEEK_HOURS = 7 * 24
_SETTLING_SECONDS = 2.1  # the index trusts no note on a directory that has just changed


class _Tree:
    def __init__(self, root, shape):
        self.root, self.shape = root, shape
        trees.build(root, shape)
        self.files = shape.survivors()
        self.directories = [shape.directory(number) for number in range(shape.directories)]
        self._random, self._added = random.Random(0), 0

    def advance(self, hours):
        """Ages the tree, and returns the files that are now due."""
        due, new = self._turnover(hours)
        for path in due:
            os.unlink(f"{self.root}/{path}")
        trees.make_files(self.root, new, time.time())
        for directory in self._random.sample(self.directories, round(len(self.directories) * hours / _WEEK_HOURS)):
            os.utime(f"{self.root}/{directory}")
        self.files.difference_update(due)
        self.files.update(new)
        return due

    def _new_name(self):
        self._added += 1
        return f"new-{self._added:08}.log"


class _HourlyDirectories(_Tree):
    def __init__(self, root, bench):
        super().__init__(root, Shape(744, bench.scaled(1344), due="none"))
        self.title = f"{self.shape.total:,} files in hourly directories"
        self._oldest = 0

    def _turnover(self, hours):
        emptied = set(self.directories[self._oldest : self._oldest + hours])
        self._oldest += hours
        added = [self.shape.directory(len(self.directories) + hour) for hour in range(hours)]
        self.directories += added
        due = [f"{each}/{name}" for each in sorted(emptied) for name in os.listdir(f"{self.root}/{each}")]
        return due, [f"{directory}/{self._new_name()}" for directory in added for _ in range(self.shape.files)]


class _HashedCache(_Tree):
    def __init__(self, root, bench):
        super().__init__(root, Shape(bench.scaled(256 * 256), 4, fan_out=256, due="none"))
        self.title = f"{self.shape.directories:,} directories of 4 files"

    def _turnover(self, hours):
        count = max(len(self.files) * hours // (MAX_AGE_DAYS * 24), 1)
        new = [f"{directory}/{self._new_name()}" for directory in self._random.choices(self.directories, k=count)]
        return self._random.sample(sorted(self.files), count), new


def _measure(bench, tree, commands, hours, before=lambda: None):
    timings = {name: Timing() for name in commands}
    for _ in range(bench.rounds):
        due = tree.advance(hours)
        for name in reversed(commands):  # sweeper is last, so the check after it covers what any of them took
            trees.make_files(tree.root, due, trees.long_ago())  # fails if the last command left one
            settled = time.monotonic() + _SETTLING_SECONDS
            os.sync()
            before()
            if name == "sweeper":
                time.sleep(max(settled - time.monotonic(), 0))
            timings[name].seconds.append(timed(commands[name], bench.output))
        if trees.files_in(tree.root) != tree.files:
            sys.exit(f"the wrong files survived in {tree.title}")
    return timings


def _forget(home):
    trees.forget_cache(home)
    for path in Path(home).glob("*/state/**/*"):
        if path.is_file():
            trees.forget_file(path)


def steady(bench):
    """On a disk of its own, whose cache can be dropped."""
    if os.geteuid() != 0:
        yield Row("Nightly and hourly runs", "not run: a loop device needs root")
        return
    for kind, keys, find in (
        (_HourlyDirectories, tools.FILES_POLICY, tools.find_files),
        (_HashedCache, tools.CACHE_POLICY, tools.find_cache),
    ):
        os.mkdir(home := f"{bench.home}/{kind.__name__}")
        with trees.loop_disk(bench.home, Shape(bench.scaled(80_000), 16)) as disk:
            tree = kind(f"{disk}/tree", bench)
            commands = {
                "sweeper": tools.sweeper(home, tree.root, keys, "--execute", "--incremental"),
                "find": find(tree.root, "-delete"),
                **tools.floors(bench, "indexed", tree.root),
            }
            time.sleep(_SETTLING_SECONDS)
            subprocess.run(commands["sweeper"], stdout=subprocess.DEVNULL, check=True)  # writes the index
            yield compare(f"Hourly, {tree.title}", _measure(bench, tree, commands, HOURLY))
            _sweep_once(tree, commands["sweeper"])
            yield compare(f"Nightly, {tree.title}", _measure(bench, tree, commands, NIGHTLY))
            cold = _measure(bench, tree, commands, NIGHTLY, partial(_forget, bench.home))
            yield compare(f"Nightly, {tree.title}, cold cache", cold)


def _sweep_once(tree, command):
    """A night's run finds the deletions of the night before as changes, so one that is not timed comes first."""
    trees.make_files(tree.root, tree.advance(NIGHTLY), trees.long_ago())
    time.sleep(_SETTLING_SECONDS)
    subprocess.run(command, stdout=subprocess.DEVNULL, check=True)


def memory(bench):
    """The larger of the run that writes the index, and of the next, which reads it and finds half of all files due."""
    if os.geteuid() != 0:
        yield Row("Peak memory", "not run: a loop device needs root")
        return
    shape = Shape(bench.scaled(250_000), 4, fan_out=256, due="none")
    with trees.loop_disk(bench.home, shape) as disk:
        trees.build(root := f"{disk}/tree", shape)
        time.sleep(_SETTLING_SECONDS)
        command = tools.sweeper(bench.home, root, tools.CACHE_POLICY, "--execute", "--incremental")
        writing = peak_pss(command)
        half_due = shape.with_due("files")
        trees.backdate(root, half_due)
        deleting = peak_pss(command)
        if trees.files_in(root) != half_due.survivors():
            sys.exit("sweeper left the wrong survivors")
    title = f"Peak memory of all processes, {shape.total:,} files in {shape.directories:,} directories, with the index"
    yield Row(title, f"{writing / 1e6:.0f} MB with nothing due, {deleting / 1e6:.0f} MB with half due")
