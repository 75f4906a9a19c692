"""Full scans of files and directories. Each workload builds its tree, and yields rows for the table."""

import os
import shutil
import sys
from functools import partial
from pathlib import Path

from benchmarks import tools, trees
from benchmarks.bench import Row, compare
from benchmarks.measure import alternate, cpu_time
from benchmarks.trees import Shape


def _delete(bench, root, shape, commands, disk=None, before=lambda: None):
    """Builds the tree, and times commands that must each take just what is due."""
    survivors, is_built = shape.survivors(), False

    def restore():
        nonlocal is_built
        Path(bench.home, "audit.log").unlink(missing_ok=True)
        if disk:
            trees.remount(disk, "async")
        trees.build(root, shape, only_expired=is_built)
        is_built = True
        if disk:
            trees.remount(disk, "sync")
        before()

    def check(name):
        if trees.files_in(root) != survivors:
            sys.exit(f"{name} left the wrong survivors")

    return alternate(commands, bench.rounds, bench.output, restore, check)


def _log_deleters(bench, root):
    return {
        "sweeper": tools.sweeper(bench.home, root, tools.FILES_POLICY, "--execute"),
        "find": tools.find_files(root, "-delete"),
        **tools.floors(bench, "files", root),
    }


def large_directories(bench):
    shape = Shape(bench.scaled(400), 1000)
    timings = _delete(bench, bench.root, shape, _log_deleters(bench, bench.root))
    yield compare(f"Full scan, half due: {shape.total:,} files, 1,000 to a directory", timings)


def cache(bench):
    shape = Shape(bench.scaled(256 * 256), 4, fan_out=256)
    commands = {
        "sweeper": tools.sweeper(bench.home, bench.root, tools.CACHE_POLICY, "--execute"),
        "find": tools.find_cache(bench.root, "-delete"),
        **tools.floors(bench, "files", bench.root),
    }
    timings = _delete(bench, bench.root, shape, commands)
    yield compare(f"Full scan, half due: {shape.directories:,} directories of 4 files", timings)


def jobs(bench):
    shape = Shape(bench.scaled(30_000), 3, due="trees")
    commands = {
        "sweeper": tools.sweeper(bench.home, bench.root, "", "--execute"),
        "find with rm -rf": tools.find_trees(bench.root),
        **tools.floors(bench, "trees", bench.root),
    }
    timings = _delete(bench, bench.root, shape, commands)
    yield compare(f"{shape.directories:,} directories of 3 files as items, half due", timings)


def releases(bench):
    shape = Shape(12, bench.scaled(20_000), due="releases")
    commands = {
        "sweeper": tools.sweeper(bench.home, bench.root, "", "--execute", rules="keep_last = 10"),
        "ls with rm -rf": tools.all_but_newest(bench.root, 10),
        **tools.floors(bench, "releases", bench.root),
    }
    yield compare(f"12 releases of {shape.files:,} files, 2 go", _delete(bench, bench.root, shape, commands))


def waiting(bench):
    if os.geteuid() != 0:
        yield Row("A disk that waits", "not run: a loop device needs root")
        return
    shape = Shape(bench.scaled(100), 1000, content=b"x" * 4096)
    with trees.loop_disk(bench.home, shape) as disk:
        timings = _delete(bench, f"{disk}/tree", shape, _log_deleters(bench, f"{disk}/tree"), disk)
    yield compare(f"{shape.total:,} files with data on a loop device mounted sync, half due", timings)


def flat(bench):
    shape = Shape(1, bench.scaled(1_000_000))
    timings = _delete(bench, bench.root, shape, _log_deleters(bench, bench.root))
    yield compare(f"{shape.total:,} files in one directory, half due", timings)


def free_space(bench):
    """Each limit takes half of the files, whose ages are in another order than their names."""
    if os.geteuid() != 0:
        yield Row("min_free", "not run: a loop device needs root")
        return
    count = bench.scaled(10_000)
    with trees.loop_disk(bench.home, Shape(1, count, content=bytes(4096))) as disk:
        restore = partial(trees.build_shuffled, root := f"{disk}/tree", count)
        restore()
        wanted = shutil.disk_usage(disk).free + count // 2 * 4096
        limits = {"sweeper": f'min_free = "{wanted}B"', "max_count": f"max_count = {count - count // 2}"}
        commands = {
            name: tools.sweeper(bench.home, root, "", "--execute", rules=rule, name=name)
            for name, rule in limits.items()
        }

        def check(name):
            left = trees.files_in(root)
            is_half = abs(len(left) - count / 2) < 8  # the directory's own blocks vary
            if not is_half or left != {trees.shuffled_name(age, count) for age in range(len(left))}:
                sys.exit(f"{name} left the wrong survivors")

        timings = alternate(commands, bench.rounds, bench.output, restore, check, cpu_time)
    yield compare(f"min_free on {count:,} files in one directory, --execute, CPU time", timings)


def trash(bench):
    """Each shape has 100,000 expired files."""
    with_data = Shape(bench.scaled(200), 1000, content=bytes(4096))
    shapes = {
        "files of 4 KiB, 1,000 to a directory": (with_data, tools.FILES_POLICY),
        "empty files, 1,000 to a directory": (Shape(bench.scaled(200), 1000), tools.FILES_POLICY),
        "empty files in a hashed cache": (Shape(bench.scaled(50_000), 4, fan_out=256), tools.CACHE_POLICY),
    }
    for number, (where, (shape, keys)) in enumerate(shapes.items()):
        root = f"{bench.root}-{number}"
        bins = f"{bench.home}/trash"
        moving = f'{keys}\ntrash = "7d"\ntrash_dir = "{bins}"'
        commands = {
            "sweeper": tools.sweeper(bench.home, root, moving, "--execute", name=f"trashing-{number}"),
            "deleting": tools.sweeper(bench.home, root, keys, "--execute", name=f"deleting-{number}"),
        }

        def empty(bins=bins):
            shutil.rmtree(bins, ignore_errors=True)
            os.sync()

        timings = _delete(bench, root, shape, commands, before=empty)
        yield compare(f"Trashing {shape.total - len(shape.survivors()):,} {where}", timings)


def start_up(bench):
    trees.build(bench.root, Shape(141, 2, due="trees"))
    python = [sys.executable, "-c", "pass"]
    scheduled = tools.sweeper(bench.home, bench.root, 'schedule = "15 3 * * *"')
    timings = alternate({"sweeper": scheduled, "Python alone": python}, 4 * bench.rounds + 1, bench.output)
    yield compare("Start-up: a dry run of 141 builds", timings)
