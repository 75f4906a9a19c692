"""Reads the mtimes of part of a git directory, and puts them back after a change."""

import contextlib
import os
import stat
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from sweeper.linux.cursor import Cursor, MountError, MovedError, open_directory

_TOP = "."
_OUT_OF_REACH = (FileNotFoundError, NotADirectoryError, MountError)  # a link counts as not a directory


class Scope(NamedTuple):
    """What one change can touch, relative to the git directory. The directories above each path are included."""

    paths: Sequence[str] = ()
    trees: Sequence[str] = ()
    """Directories with everything in them."""


class Times(NamedTuple):
    """The mtimes in a scope, in nanoseconds, by relative path."""

    directory: str
    inode: int
    scope: Scope
    mtimes: dict[str, int]


def read_times(directory: str, scope: Scope) -> Times:
    with Cursor(open_directory(directory)) as cursor:
        return Times(directory, cursor.status.st_ino, scope, dict(_walk(cursor, scope)))


def restore_times(before: Times, written: range | None = None) -> None:
    """Makes the newest mtime in the scope what it was. Raises the first `OSError`, after doing all that it can.

    With `written`, an entry is changed only if its mtime is in that range or is still the former one.
    """
    failures = []
    with Cursor(open_directory(before.directory)) as cursor:
        if cursor.status.st_ino != before.inode:
            raise MovedError
        present = dict(_walk(cursor, before.scope))
        for path, wanted in _wanted_times(before.mtimes, present).items():
            mtime = present[path]
            if mtime != wanted and (written is None or mtime in written or mtime == before.mtimes.get(path)):
                try:
                    _set_mtime(cursor, path, mtime, wanted)
                except OSError as error:
                    failures.append(error)
    if failures:
        raise failures[0]


def _wanted_times(before: dict[str, int], present: dict[str, int]) -> dict[str, int]:
    """A new entry takes its directory's former time. A removed one hands its time to the directory that stays."""
    wanted = {path: before[_nearest(path, before)] for path in present}
    for path in before.keys() - present.keys():
        heir = _nearest(path, present)
        wanted[heir] = max(wanted[heir], before[path])
    return wanted


def _nearest(path: str, among: dict[str, int]) -> str:
    while path not in among and path != _TOP:
        path = os.path.dirname(path) or _TOP
    return path


def _walk(cursor: Cursor, scope: Scope) -> Iterator[tuple[str, int]]:
    named = {_TOP}
    for path in (*scope.paths, *scope.trees):
        while path:
            named.add(path)
            path = os.path.dirname(path)
    pending = [(path, path in scope.trees) for path in named]
    while pending:
        path, is_tree = pending.pop()
        with contextlib.suppress(*_OUT_OF_REACH):
            name = _go_to_parent(cursor, path)
            status = os.lstat(name, dir_fd=cursor.descriptor)
            yield path, status.st_mtime_ns
            if is_tree and stat.S_ISDIR(status.st_mode):
                cursor.enter(name)
                pending += [(f"{path}/{child}", True) for child in os.listdir(cursor.descriptor)]


def _go_to_parent(cursor: Cursor, path: str) -> str:
    *parents, name = path.split("/")
    cursor.go_to(parents)
    return name


def _set_mtime(cursor: Cursor, path: str, expected: int, wanted: int) -> None:
    with contextlib.suppress(*_OUT_OF_REACH):
        name = _go_to_parent(cursor, path)
        descriptor = os.open(name, os.O_PATH | os.O_NOFOLLOW, dir_fd=cursor.descriptor)
        try:
            status = os.fstat(descriptor)
            # A hard link shares its times with a file that may be anywhere. Git writes no such file.
            is_own = stat.S_ISDIR(status.st_mode) or (stat.S_ISREG(status.st_mode) and status.st_nlink == 1)
            if is_own and status.st_mtime_ns == expected:
                # Through the descriptor, so that the entry cannot be swapped after the check.
                os.utime(f"/proc/self/fd/{descriptor}", ns=(status.st_atime_ns, wanted))
        finally:
            os.close(descriptor)
