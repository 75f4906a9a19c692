"""Removes a directory tree, without following a link or crossing a mount."""

import contextlib
import os
import stat
from collections.abc import Iterator
from functools import partial

from sweeper.linux.cursor import Cursor, MovedError, list_directory
from sweeper.linux.stopping import StoppedError, Throttle

_ONE_BLOCK = 4096


def remove_tree(
    parent: int | Cursor,
    name: str,
    inode: int,
    throttle: Throttle | None = None,
    rmdir_only: bool = False,
    files: list[str] | None = None,
) -> OSError | None:
    """Removes all that it can of the directory with that name and inode, and returns the first failure.

    Under a `throttle` one tree can take hours, so a stop then counts as a failure, and leaves the rest.
    With `rmdir_only`, the kernel refuses wherever there is anything but directories.
    `files` are all that it has just been seen to contain. It is then listed only if it has more.
    """
    cursor = parent if isinstance(parent, Cursor) else Cursor(parent)
    clear = _list_subdirectories if rmdir_only else _unlink_files
    failures: list[OSError] = []
    try:
        cursor.enter(name)
        if cursor.identity[1] != inode:
            raise MovedError
        if files is not None:
            _unlink(cursor, files, failures, throttle)
        elif inner := clear(cursor, failures, throttle):
            leave = partial(_remove_emptied, cursor, failures, throttle)
            for subdirectories in cursor.descend(inner, lambda _, error: _note(failures, error), leave):
                try:
                    subdirectories += clear(cursor, failures, throttle)
                except OSError as error:
                    _note(failures, error)
        cursor.leave_and_remove()  # not throttled: the executor counts the item itself
    except OSError as error:
        if files is not None:
            cursor.rewind()
            return remove_tree(cursor, name, inode, throttle)
        return (*failures, error)[0]
    except StoppedError:
        return (*failures, InterruptedError("the run ended part of the way through, and the next goes on"))[0]
    finally:
        cursor.rewind()
    return None


def _remove_emptied(cursor: Cursor, failures: list[OSError], throttle: Throttle | None) -> None:
    depth = len(cursor.parts)
    if throttle:
        _wait_for(throttle)
    try:
        cursor.leave_and_remove()
    except OSError as error:
        if len(cursor.parts) == depth:  # the way up is lost
            raise
        _note(failures, error)


def _wait_for(throttle: Throttle) -> None:
    if not throttle.wait():
        raise StoppedError
    throttle.count(1)


def _paced(names: list[str], throttle: Throttle) -> Iterator[str]:
    for name in names:
        _wait_for(throttle)
        yield name


def _list_subdirectories(cursor: Cursor, *_: object) -> list[str]:
    return list_directory(cursor.descriptor)[0]


def _unlink_files(cursor: Cursor, failures: list[OSError], throttle: Throttle | None) -> list[str]:
    """Unlinks all but the subdirectories, which it returns."""
    if cursor.mode & stat.S_IRWXU != stat.S_IRWXU:
        # Only directories: a file's mode is shared with its hard links outside the tree.
        with contextlib.suppress(OSError):
            os.fchmod(cursor.descriptor, stat.S_IMODE(cursor.mode) | stat.S_IRWXU)
    subdirectories, others = list_directory(cursor.descriptor, by_inode=cursor.size > _ONE_BLOCK)
    _unlink(cursor, others, failures, throttle)
    return subdirectories


def _unlink(cursor: Cursor, names: list[str], failures: list[OSError], throttle: Throttle | None) -> None:
    unlink, directory = os.unlink, cursor.descriptor
    for name in _paced(names, throttle) if throttle else names:
        try:
            unlink(name, dir_fd=directory)
        except OSError as error:
            _note(failures, error)


def _note(failures: list[OSError], error: OSError) -> None:
    """Keeps the first failure. What somebody else removed first is none."""
    if not failures and not isinstance(error, FileNotFoundError):
        failures.append(error)
