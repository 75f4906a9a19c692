"""Each workload builds its tree in an empty directory and yields rows for the table."""

import os
import re
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from benchmarks import tools, trees
from benchmarks.measure import alternate, peak_pss
from benchmarks.trees import Shape


class Row(NamedTuple):
    workload: str
    sweeper: str
    peers: str
    result: str


@dataclass
class Bench:
    home: str
    scale: float
    rounds: int

    @property
    def root(self):
        return f"{self.home}/tree"

    @property
    def output(self):
        return f"{self.home}/output"

    def scaled(self, count):
        return max(int(count * self.scale), 8)


def _compare(title, timings, bar, rivals=None):
    ours = timings.pop("sweeper")
    ratio = ours.median / min(timings[name].median for name in rivals or timings)
    peers = "; ".join(f"{name} {timing}" for name, timing in timings.items())
    return Row(title, str(ours), peers, _against(ratio, bar))


def _against(value, bar, unit=""):
    shown = f"{value:.0f}{unit}" if unit else f"{value:.2f}"
    return shown if bar is None else f"{shown} ({'meets' if value <= bar else 'MISSES'} {bar}{unit})"


def _list(bench, root, shape):
    commands = {"sweeper": tools.sweeper(bench.home, root, tools.FILES_POLICY), "find": tools.find_files(root)}
    expired = trees.files_in(root) - shape.survivors()

    def check(name):
        if set(re.findall(f"{re.escape(root)}/(.*)", Path(bench.output).read_text())) != expired:
            sys.exit(f"{name} listed the wrong files")

    return alternate(commands, bench.rounds, bench.output, after=check)


def _delete(bench, root, shape, commands, disk=None):
    survivors = shape.survivors()

    def restore():
        Path(bench.home, "audit.log").unlink(missing_ok=True)
        if disk:
            trees.remount(disk, "async")
        trees.build(root, shape, only_expired=True)
        if len(trees.files_in(root)) != shape.total:
            sys.exit("the tree was not restored")
        if disk:
            trees.remount(disk, "sync")

    def check(name):
        if trees.files_in(root) != survivors:
            sys.exit(f"{name} left the wrong survivors")

    return alternate(commands, bench.rounds, bench.output, restore, check)


def _deleters(bench, root):
    return {
        "sweeper": tools.sweeper(bench.home, root, tools.FILES_POLICY, "--execute"),
        "find": tools.find_files(root, "-delete"),
        "systemd-tmpfiles": tools.tmpfiles(bench.home, root),
    }


def listing(bench):
    medians = {}
    for directories, bar in ((100, None), (200, 2.0), (1000, 1.25)):
        shape, root = Shape(bench.scaled(directories), 1000), f"{bench.root}-{directories}"
        trees.build(root, shape)
        timings = _list(bench, root, shape)
        medians[directories] = timings["sweeper"].median / shape.total
        yield _compare(f"{shape.total:,} files, dry run", timings, bar)
    yield Row("Time per file, largest against smallest, dry run", "", "", _against(medians[1000] / medians[100], 1.3))
    for mode in ("--dry-run", "--execute"):
        megabytes = peak_pss(tools.sweeper(bench.home, root, tools.FILES_POLICY, mode)) / 1e6
        yield Row(f"Peak summed PSS, {shape.total:,} files, {mode}", "", "", _against(megabytes, 200, " MB"))


def deleting(bench):
    medians = {}
    for directories, bar in ((100, None), (1000, 0.8)):
        shape, root = Shape(bench.scaled(directories), 1000), f"{bench.root}-{directories}"
        trees.build(root, shape)
        timings = _delete(bench, root, shape, {**_deleters(bench, root), "tmpreaper": tools.tmpreaper(root)})
        medians[directories] = timings["sweeper"].median / shape.total
        yield _compare(f"{shape.total:,} files, --execute", timings, bar, ("find", "systemd-tmpfiles"))
    yield Row("Time per file, largest against smallest, --execute", "", "", _against(medians[1000] / medians[100], 1.3))


def waiting(bench):
    if os.geteuid() != 0:
        yield Row("A disk that waits", "", "", "not run: a loop device needs root")
        return
    shape = Shape(bench.scaled(100), 1000, content=b"x" * 4096)
    with trees.loop_disk(bench.home, shape) as disk:
        root = f"{disk}/tree"
        trees.build(root, shape)
        timings = _delete(bench, root, shape, _deleters(bench, root), disk)
    yield _compare(f"{shape.total:,} files with data, sync loop device, --execute", timings, 0.5)


def builds(bench):
    shape = Shape(bench.scaled(200), 1000, whole_trees=True)
    trees.build(bench.root, shape)
    commands = {
        "sweeper": tools.sweeper(bench.home, bench.root, "", "--execute"),
        "find + rm": tools.find_trees(bench.root),
    }
    yield _compare(
        f"{shape.directories} trees of 1,000 files, --execute", _delete(bench, bench.root, shape, commands), 1.0
    )


def flat(bench):
    shape = Shape(1, bench.scaled(1_000_000))
    trees.build(bench.root, shape)
    commands = {name: command for name, command in _deleters(bench, bench.root).items() if name != "systemd-tmpfiles"}
    yield _compare(
        f"{shape.total:,} files in one directory, --execute", _delete(bench, bench.root, shape, commands), None
    )


def start_up(bench):
    trees.build(bench.root, Shape(141, 2, whole_trees=True))
    python = [sys.executable, "-c", "import pydantic, click"]
    scheduled = tools.sweeper(bench.home, bench.root, 'schedule = "15 3 * * *"')
    for title, command in (("--version", [tools.SWEEPER, "--version"]), ("Dry run of 141 builds", scheduled)):
        timings = alternate({"sweeper": command, "import pydantic, click": python}, 4 * bench.rounds + 1, bench.output)
        yield _compare(title, timings, None)


WORKLOADS = {each.__name__: each for each in (listing, deleting, waiting, builds, flat, start_up)}
