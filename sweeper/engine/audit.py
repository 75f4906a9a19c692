"""The audit log: whole lines, appended by the parent process alone."""

import contextlib
import os
import re
import stat
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from sweeper._text import utc_stamp
from sweeper.engine.lock import Locks
from sweeper.engine.reserve import Reserve
from sweeper.errors import SweeperError, cause
from sweeper.system import files
from sweeper.system.syscalls import Identity, identity, make_room

STAMP_BYTES = len("2026-01-01T00:00:00Z ")
_STAMP = re.compile(rb"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ \[")
_SAMPLE = b"2026-01-01T00:00:00Z ["
_APPEND_PATIENCE = 5.0


class RecordError(SweeperError):
    """A deletion could not be put on record, so no more may happen."""


@contextmanager
def recording(what: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno in files.OUT_OF_SPACE:
            remedy = 'free a little space, or set audit_log = "-" to delete with a record on standard output only'
        else:
            remedy = "check the path, its permissions and its filesystem"
        raise RecordError(f"cannot write {what} ({cause(error)}); {remedy}") from None


class AuditLog:
    def __init__(self, path: str, locks: Locks, reserve: Reserve) -> None:
        self.path, self._locks, self._reserve = path, locks, reserve
        self._latest = 0.0
        self._descriptor = -1
        self._end = 0
        self._open()

    @property
    def identity(self) -> Identity:
        return identity(self._status)

    def close(self) -> None:
        os.close(self._descriptor)

    def mark(self) -> tuple[str, int]:
        """Every later line has at least this stamp and, in this file, at least this offset."""
        with self._appending():
            self._end = os.fstat(self._descriptor).st_size
            return self._stamp(), self._end

    def follow_rotation(self) -> bool:
        """Reopens the log if it was renamed. True if it was renamed or truncated."""
        try:
            status = os.stat(self.path)
        except OSError:
            status = None
        if status and identity(status) == self.identity:
            shrunk, self._end = status.st_size < self._end, status.st_size
            return shrunk
        self.sync()
        old = self._descriptor
        try:
            self._open()
        except RecordError:  # the renamed file still takes lines
            return False
        os.close(old)
        return True

    def append(self, lines: bytes) -> None:
        with self._appending():
            stamp = self._stamp().encode() + b" "
            rest = memoryview(stamp + lines[:-1].replace(b"\n", b"\n" + stamp) + b"\n")
            try:
                while rest:
                    rest = rest[self._reserve.retry(partial(os.write, self._descriptor, rest)) :]
            except OSError:
                with contextlib.suppress(OSError):
                    self._repair()
                raise

    def make_room(self, length: int) -> None:
        """Raises `OSError`. Space allocated to the log cannot be taken by whoever is filling the disk."""
        if self._is_file:
            make_room(self._descriptor, length)

    def sync(self) -> None:
        if self._is_file:
            with self._recording():
                os.fdatasync(self._descriptor)

    def _open(self) -> None:
        def open_log() -> int:
            files.make_directory(os.path.dirname(self.path))
            files.refuse_foreign_link(self.path)
            # Readable, to find a torn line. A pipe must not be: holding both ends would hide a lost reader.
            access = os.O_RDWR if os.path.isfile(self.path) or not os.path.exists(self.path) else os.O_WRONLY
            return os.open(self.path, access | os.O_APPEND | os.O_CREAT | os.O_NONBLOCK | os.O_NOCTTY, 0o640)

        with self._recording():
            self._descriptor = self._reserve.retry(open_log)
        os.set_blocking(self._descriptor, True)
        self._status = os.fstat(self._descriptor)
        self._is_file = stat.S_ISREG(self._status.st_mode)
        self._end = self._status.st_size

    def _recording(self) -> contextlib.AbstractContextManager[None]:
        return recording(f"the audit log {self.path}")

    @contextmanager
    def _appending(self) -> Iterator[None]:
        with self._recording(), self._locks.briefly(f"append {self.identity}", _APPEND_PATIENCE) as alone:
            if alone:  # otherwise the last line may be one that another run is still writing
                self._repair()
            yield

    def _repair(self) -> None:
        if self._is_file:
            repair_torn_line(self._descriptor)

    def _stamp(self) -> str:
        self._latest = max(self._latest, time.time())  # recovery relies on a run's stamps never going back
        return utc_stamp(self._latest)


def repair_torn_line(descriptor: int) -> None:
    """Cuts off an unfinished last line: the start of a path would claim the deletion of another one."""
    end = os.fstat(descriptor).st_size
    if not end or os.pread(descriptor, 1, end - 1) == b"\n":
        return
    start = end
    while start:
        block = os.pread(descriptor, min(start, 65536), max(start - 65536, 0))
        start -= len(block) - block.rfind(b"\n") - 1
        if b"\n" in block or not block:
            break
    head = os.pread(descriptor, len(_SAMPLE), start)
    if not _STAMP.match(head + _SAMPLE[len(head) :]):
        files.write_all(descriptor, b"\n")  # not sweeper's text, so not sweeper's to cut
        return
    try:
        os.ftruncate(descriptor, start)
    except PermissionError:  # an append-only file
        files.write_all(descriptor, b"\\ [torn line]\n")
