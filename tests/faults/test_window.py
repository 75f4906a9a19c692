"""How long after its last check a file is removed: what is written to it in that time is lost."""

import mmap
import os
import statistics
import time

import pytest

from sweeper.linux.statuses import Statuses
from tests.faults import forked
from tests.faults.scale import scaled
from tests.support import seams
from tests.support.world import DAY


class Stopwatch:
    """From the start of a file's last stat to the end of its unlink. Files are named by their number."""

    def __init__(self, count):
        self.windows, self.calls_between = (memoryview(mmap.mmap(-1, 8 * count)).cast("q") for _ in range(2))

    def __call__(self):
        lstat, unlink, clock, checked, calls = os.lstat, os.unlink, time.perf_counter_ns, {}, [0]

        def timed_lstat(name, *, dir_fd=None):
            calls[0] += 1
            checked[name] = (clock(), calls[0], os.getpid())
            return lstat(name, dir_fd=dir_fd)

        def timed_statuses(directory, names):
            calls[0] += len(names)
            checked.update(dict.fromkeys(names, (clock(), calls[0], os.getpid())))
            return Statuses(directory, names)

        def timed_unlink(name, *, dir_fd=None):
            unlink(name, dir_fd=dir_fd)
            now = clock()
            if name.isdigit():
                then, call, pid = checked[name]
                assert pid == os.getpid(), "the worker did not check it afresh"
                self.windows[int(name)], self.calls_between[int(name)] = now - then, calls[0] - call
            calls[0] += 1

        os.lstat, os.unlink = timed_lstat, timed_unlink
        seams.tree_statuses.set(timed_statuses)

    def __str__(self):
        cuts = statistics.quantiles(self.windows, n=100)
        figures = {"median": cuts[49], "99th percentile": cuts[98], "longest": max(self.windows)}
        return f"{len(self.windows)} files: " + ", ".join(f"{key} {ns / 1e6:.3f} ms" for key, ns in figures.items())


def sweep_timed(world, paths):
    world.policy('max_age = "7d"\nmin_keep = 0', "workers = 1")
    for path in paths:
        world.file(f"data/{path}")
    world.age("data", 30 * DAY)
    watch = Stopwatch(len(paths))
    forked.run(world, "--execute", patches=[watch])
    assert not world.names() and all(watch.windows)
    return watch


@pytest.mark.timeout(600)
def test_a_file_is_unlinked_straight_after_its_check(world, report):
    watch = sweep_timed(world, range(scaled(1000, 20_000)))
    assert not any(watch.calls_between)
    report(watch)


@pytest.mark.timeout(600)
@pytest.mark.parametrize("size", scaled([100], [100, 10_000]))
def test_a_directory_is_removed_straight_after_it_is_read_again(world, report, size):
    watch = sweep_timed(world, [f"tree-{number // size}/{number}" for number in range(scaled(1000, 20_000))])
    assert max(watch.calls_between) < 2 * size + 50  # its own files only, not a whole batch of trees
    report(watch)
