"""Bare loops: what plain Python takes on every core, with no guards, no journal and no log.

Usage: python floor.py files|indexed|trees|releases ROOT

Each makes the looks that sweeper's promises need: one to plan, and another just before a removal.
`indexed` skips the directories that are unchanged and have nothing due, by notes that it keeps beside the root.
"""

import marshal
import os
import sys
import time
from functools import partial

CUTOFF = time.time() - 30 * 86400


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


def sweep_files(root, names):
    def sweep(name, dir_fd):
        if os.lstat(name, dir_fd=dir_fd).st_mtime < CUTOFF:
            os.lstat(name, dir_fd=dir_fd)
            os.unlink(name, dir_fd=dir_fd)

    for name in names:
        walk(root, name, sweep)


def sweep_indexed(root, names, index):
    notes = {}
    if os.path.exists(index):
        with open(index, "rb") as file:
            notes = marshal.loads(file.read())

    def read(parent, name):
        directory, oldest, subdirectories = enter(parent, name), float("inf"), []
        for entry in list(os.scandir(directory)):
            if entry.is_dir(follow_symlinks=False):
                subdirectories.append(entry.name)
            elif (mtime := os.lstat(entry.name, dir_fd=directory).st_mtime) >= CUTOFF:
                oldest = min(oldest, mtime)
            elif os.lstat(entry.name, dir_fd=directory).st_mtime < CUTOFF:
                os.unlink(entry.name, dir_fd=directory)
        os.close(directory)
        return oldest, subdirectories

    def visit(parent, names):
        for name in names:
            status = os.lstat(name, dir_fd=parent)
            note = notes.get(status.st_ino)
            if not note or note[0] != status.st_ctime_ns or note[1] < CUTOFF:
                note = notes[status.st_ino] = status.st_ctime_ns, *read(parent, name)
            if note[2]:
                visit(directory := enter(parent, name), note[2])
                os.close(directory)

    visit(root, names)
    with open(index, "wb") as file:
        file.write(marshal.dumps(notes))


def sweep_trees(root, names, reads_all=False):
    for name in names:
        if os.lstat(name, dir_fd=root).st_mtime < CUTOFF:
            walk(root, name, os.lstat)
            walk(root, name, os.lstat)
            os.rename(name, f".{name}", src_dir_fd=root, dst_dir_fd=root)
            walk(root, f".{name}", os.unlink, os.rmdir)
        elif reads_all:  # under a count, a marker or a date in a tree that stays can free its slot
            walk(root, name, os.lstat)


def main(mode, path):
    root, cores = enter(None, path), len(os.sched_getaffinity(0))
    names = sorted(os.listdir(root))
    run = 16 if len(names) > 100 else 1  # every other name may be due, so each process takes runs of them
    for core in range(cores):
        if not os.fork():
            share = [name for number, name in enumerate(names) if number // run % cores == core]
            indexed = partial(sweep_indexed, index=f"{path}.notes-{core}")
            releases = partial(sweep_trees, reads_all=True)
            {"files": sweep_files, "indexed": indexed, "trees": sweep_trees, "releases": releases}[mode](root, share)
            os._exit(0)
    sys.exit(max(os.wait()[1] for _ in range(cores)) != 0)


if __name__ == "__main__":
    main(*sys.argv[1:])
