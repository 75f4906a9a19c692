"""Bare loops: what plain Python takes on every core, with no guards, no journal and no log.

Usage: python floor.py files|trees|releases ROOT once|twice

With `twice` it makes the looks that sweeper's promises need: one to plan, and another just before a removal.
"""

import os
import sys
import time

CUTOFF = time.time() - 30 * 86400
RELEASES_KEPT = 10


def enter(parent, name):
    return os.open(name, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=parent)


def walk(parent, name, on_file, on_leaving=None):
    directory = enter(parent, name)
    with os.scandir(directory) as entries:
        for entry in list(entries):
            if entry.is_dir(follow_symlinks=False):
                walk(directory, entry.name, on_file, on_leaving)
            else:
                on_file(entry.name, dir_fd=directory)
    os.close(directory)
    if on_leaving:
        on_leaving(name, dir_fd=parent)


def sweep_files(root, names, twice):
    def sweep(name, dir_fd):
        if os.lstat(name, dir_fd=dir_fd).st_mtime < CUTOFF:
            if twice:
                os.lstat(name, dir_fd=dir_fd)
            os.unlink(name, dir_fd=dir_fd)

    for name in names:
        walk(root, name, sweep)


def sweep_trees(root, names, twice):
    for name in names:
        if os.lstat(name, dir_fd=root).st_mtime < CUTOFF:
            if twice:
                walk(root, name, os.lstat)
                walk(root, name, os.lstat)
                os.rename(name, f".{name}", src_dir_fd=root, dst_dir_fd=root)
            walk(root, f".{name}" if twice else name, os.unlink, os.rmdir)


def main(mode, path, looks):
    root, cores = enter(None, path), len(os.sched_getaffinity(0))
    names = sorted(os.listdir(root))
    if mode == "releases":
        names = sorted(names, key=lambda name: os.lstat(name, dir_fd=root).st_mtime)[:-RELEASES_KEPT]
    run = max(min(len(names) // cores, 16), 1)  # every other name may be due, so each process takes runs of them
    for core in range(cores):
        if not os.fork():
            share = [name for number, name in enumerate(names) if number // run % cores == core]
            (sweep_files if mode == "files" else sweep_trees)(root, share, looks == "twice")
            os._exit(0)
    sys.exit(max(os.wait()[1] for _ in range(cores)) != 0)


if __name__ == "__main__":
    main(*sys.argv[1:])
