"""Keeps a repository's age as it was while sweeper changes its git data.

If sweeper is killed before it has put the times back, the next run does so from a record in the state directory.
"""

import contextlib
import fcntl
import hashlib
import json
import os
import stat
import time
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from sweeper._text import escape
from sweeper.errors import SweeperError, cause
from sweeper.linux import files
from sweeper.linux.cursor import Cursor, MountError, MovedError, open_directory
from sweeper.records.state_file import DAMAGE, VERSION, check_version

_TOP = "."
_OUT_OF_REACH = (FileNotFoundError, NotADirectoryError, MountError)  # a link counts as not a directory
_SECOND = 10**9
_CHANGE_SECONDS = 5
"""After a kill, writes this soon after a change began count as sweeper's. Git waits 3 seconds for a lock."""
_LOCK_SECONDS = 120
_POLL_SECONDS = 0.02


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
        with files.closed_after(os.open(name, os.O_PATH | os.O_NOFOLLOW, dir_fd=cursor.descriptor)) as descriptor:
            status = os.fstat(descriptor)
            # A hard link shares its times with a file that may be anywhere. Git writes no such file.
            is_own = stat.S_ISDIR(status.st_mode) or (stat.S_ISREG(status.st_mode) and status.st_nlink == 1)
            if is_own and status.st_mtime_ns == expected:
                # Through the descriptor, so that the entry cannot be swapped after the check.
                os.utime(f"/proc/self/fd/{descriptor}", ns=(status.st_atime_ns, wanted))


class RepositoryAge:
    """Guards the times of one git directory. Methods raise `OSError` or `SweeperError`."""

    def __init__(self, directory: str, state_dir: str | None, warnings: list[str]) -> None:
        self._directory, self._warnings = directory, warnings
        key = hashlib.sha256(os.fsencode(directory)).hexdigest()[:16]
        self._record = f"{state_dir}/git-times-{key}.json" if state_dir else None

    @property
    def was_interrupted(self) -> bool:
        return bool(self._record and os.path.lexists(self._record))

    def recover(self) -> None:
        """Puts back the times that an interrupted change left behind, if there are any."""
        if self.was_interrupted:
            with self._locked_record():
                pass

    @contextlib.contextmanager
    def preserved(self, scope: Scope) -> Iterator[None]:
        """Puts the times in `scope` back on leaving."""
        with self._locked_record() as record:
            before = read_times(self._directory, scope)
            if record is not None:
                self._save(record, before)
            try:
                yield
            finally:
                try:
                    restore_times(before)
                except OSError as error:
                    self._warn(error)

    @contextlib.contextmanager
    def _locked_record(self) -> Iterator[int | None]:
        """Yields the record, replayed and empty. Its lock stops two runs from saving each other's fresh times."""
        record = _open_locked(self._record) if self._record else None
        if record is None:
            yield None
            return
        with files.closed_after(record):
            self._replay(record)
            try:
                os.ftruncate(record, 0)
                yield record
            finally:
                with contextlib.suppress(OSError):
                    os.unlink(str(self._record))

    def _save(self, record: int, before: Times) -> None:
        # A full disk must not stop the cleanup that frees it.
        with contextlib.suppress(OSError):
            saved = {"began": time.time_ns(), "inode": before.inode, "mtimes": before.mtimes, **before.scope._asdict()}
            files.write_all(record, json.dumps({"version": VERSION, **saved}).encode())
            os.fdatasync(record)
            files.sync_directory(os.path.dirname(str(self._record)))

    def _replay(self, record: int) -> None:
        try:
            saved = json.loads(os.pread(record, os.fstat(record).st_size, 0))
            check_version(saved.get("version", 1), str(self._record))
            before = Times(self._directory, saved["inode"], Scope(saved["paths"], saved["trees"]), saved["mtimes"])
            # The clock that stamps files runs a little behind, and some filesystems round down to the second.
            written = range(saved["began"] - 2 * _SECOND, saved["began"] + _CHANGE_SECONDS * _SECOND)
        except DAMAGE:  # empty or torn, so the change never began
            return
        try:
            restore_times(before, written)
        except (PermissionError, MovedError) as error:  # another try would do no better
            self._warn(error)

    def _warn(self, error: OSError) -> None:
        self._warnings.append(
            f"cannot put its times back ({escape(cause(error))}), so it may look newer: {escape(self._directory)}"
        )


def _open_locked(path: str) -> int | None:
    """Opens or creates a file and locks it. Returns None if the disk has no room for it."""
    deadline = time.monotonic() + _LOCK_SECONDS
    while time.monotonic() < deadline:
        try:
            descriptor = files.open_private(path, os.O_RDWR | os.O_CREAT | os.O_APPEND)
        except OSError as error:
            if error.errno in files.OUT_OF_SPACE or isinstance(error, FileNotFoundError):
                return None
            raise
        # Without a link, its last holder has just removed it.
        if files.try_flock(descriptor, fcntl.LOCK_EX) and os.fstat(descriptor).st_nlink:
            return descriptor
        os.close(descriptor)
        time.sleep(_POLL_SECONDS)
    raise SweeperError(f"another run has been changing the repository for {_LOCK_SECONDS} seconds")
