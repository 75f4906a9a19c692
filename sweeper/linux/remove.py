"""Removes a directory tree, without following a link or crossing a mount."""

import contextlib
import os
import stat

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
    try:
        cursor = parent if isinstance(parent, Cursor) else Cursor(parent)
    except OSError as error:
        return error
    failure = _Removal(cursor, throttle, rmdir_only).run(name, inode, files)
    return remove_tree(cursor, name, inode, throttle, rmdir_only) if failure and files is not None else failure


class _Removal:
    def __init__(self, cursor: Cursor, throttle: Throttle | None, rmdir_only: bool) -> None:
        self._cursor, self._throttle, self._rmdir_only = cursor, throttle, rmdir_only
        self._failure: OSError | None = None

    def run(self, name: str, inode: int, files: list[str] | None) -> OSError | None:
        cursor = self._cursor
        try:
            cursor.enter(name)
            if cursor.identity[1] != inode:
                raise MovedError
            if inner := self._clear(files):
                for subdirectories in cursor.descend(inner, lambda _, error: self._note(error), self._remove_emptied):
                    try:
                        subdirectories += self._clear()
                    except OSError as error:
                        self._note(error)
            cursor.leave_and_remove()  # not throttled: the executor counts the item itself
        except OSError as error:
            return self._failure or error
        except StoppedError:
            return self._failure or InterruptedError("the run ended part of the way through, and the next goes on")
        finally:
            cursor.rewind()
        return None

    def _clear(self, files: list[str] | None = None) -> list[str]:
        """Unlinks the `files` in the cursor's directory, or else all but the subdirectories, which it returns."""
        cursor, directory = self._cursor, self._cursor.descriptor
        if self._rmdir_only:
            return list_directory(directory)[0]
        if cursor.mode & stat.S_IRWXU != stat.S_IRWXU:
            # Only directories: a file's mode is shared with its hard links outside the tree.
            with contextlib.suppress(OSError):
                os.fchmod(directory, stat.S_IMODE(cursor.mode) | stat.S_IRWXU)
        subdirectories, files = list_directory(directory, cursor.size > _ONE_BLOCK) if files is None else ([], files)
        for name in files:
            if self._throttle:
                _wait_for(self._throttle)
            try:
                os.unlink(name, dir_fd=directory)
            except OSError as error:
                self._note(error)
        return subdirectories

    def _remove_emptied(self) -> None:
        depth = len(self._cursor.parts)
        if self._throttle:
            _wait_for(self._throttle)
        try:
            self._cursor.leave_and_remove()
        except OSError as error:
            if len(self._cursor.parts) == depth:  # the way up is lost
                raise
            self._note(error)

    def _note(self, error: OSError) -> None:
        """Keeps the first failure. What somebody else removed first is none."""
        if not self._failure and not isinstance(error, FileNotFoundError):
            self._failure = error


def _wait_for(throttle: Throttle) -> None:
    if not throttle.wait():
        raise StoppedError
    throttle.count(1)
