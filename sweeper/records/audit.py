"""The audit log: whole lines, appended by the parent process alone, and read back with its rotated copies."""

import contextlib
import importlib
import os
import re
import shlex
import stat
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

from sweeper._text import encode, utc_stamp
from sweeper.config.model import STDOUT_ONLY
from sweeper.errors import SweeperError, cause
from sweeper.linux import files
from sweeper.linux.syscalls import Identity, identity, make_room
from sweeper.records.locks import Locks
from sweeper.records.reserve import Reserve

STAMP_BYTES = len("2026-01-01T00:00:00Z ")
_DECOMPRESSORS = {".gz": "gzip", ".bz2": "bz2", ".xz": "lzma"}

_STAMP = re.compile(rb"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ \[")
_SAMPLE = b"2026-01-01T00:00:00Z ["
_APPEND_PATIENCE = 5.0

Mark = tuple[str, int]
"""A stamp and an offset."""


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
        self._is_same: dict[Identity, bool] = {}
        self.on_rotation: Callable[[Mark], None] = lambda mark: None
        """Told where the lines go on, before any is written there."""
        self._open()

    @property
    def identity(self) -> Identity:
        return identity(self._status)

    def close(self) -> None:
        os.close(self._descriptor)

    def is_same(self, other: Identity | None) -> bool:
        """Whether a file is this log, or was before a rotation."""
        if other is None:
            return False
        if other not in self._is_same:
            self._is_same[other] = self._is_file and other[0] == self.identity[0] and _is_rotated(self.path, other)
        return self._is_same[other]

    def mark(self) -> Mark:
        """Every later line has at least this stamp and, in this file, at least this offset."""
        self._follow_rotation()
        with self._appending():
            self._end = os.fstat(self._descriptor).st_size
            return self._stamp(), self._end

    def _follow_rotation(self) -> bool:
        """Reopens the log if it was renamed. True if it was renamed or truncated."""
        if not self._is_file:
            return False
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
        if self._follow_rotation():
            self.on_rotation(self.mark())
        with self._appending():
            stamp = self._stamp().encode() + b" "
            rest = memoryview(stamp + lines[:-1].replace(b"\n", b"\n" + stamp) + b"\n")
            self._end += len(rest)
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

    def free_bytes(self) -> float:
        """On the log's filesystem, for an ordinary user; endless where it does not say."""
        with self._recording():
            space = os.fstatvfs(self._descriptor) if self._is_file else None
        return space.f_bavail * space.f_frsize if space and space.f_blocks else float("inf")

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

        if os.path.isdir(self.path):
            fix = f"set audit_log to a file, or run: rmdir {shlex.quote(self.path)}"
            raise RecordError(f"cannot write the audit log {self.path}, which is a directory; {fix}")
        with self._recording():
            self._descriptor = self._reserve.retry(open_log)
        os.set_blocking(self._descriptor, True)
        self._status = os.fstat(self._descriptor)
        self._is_file = stat.S_ISREG(self._status.st_mode)
        self._end = self._status.st_size
        self._is_same[self.identity] = True

    def _recording(self) -> contextlib.AbstractContextManager[None]:
        return recording(f"the audit log {self.path}")

    @contextmanager
    def _appending(self) -> Iterator[None]:
        with self._recording(), _turn_at(self.identity, self._locks) as alone:
            if alone:  # otherwise the last line may be one that another run is still writing
                self._repair()
            yield

    def _repair(self) -> None:
        if self._is_file:
            _repair_torn_line(self._descriptor)

    def _stamp(self) -> str:
        self._latest = max(self._latest, time.time())  # recovery relies on a run's stamps never going back
        return utc_stamp(self._latest)


def logged_size(lines: bytes) -> int:
    """Returns how many bytes some lines take once each has its stamp."""
    return len(lines) + STAMP_BYTES * lines.count(b"\n")


@contextmanager
def logged(path: str, text: str, locks: Locks, reserve: Reserve) -> Iterator[None]:
    """Appends lines if the block succeeds. Room is made first, so that nothing is changed that cannot be logged."""
    if path == STDOUT_ONLY:
        yield
        return
    with contextlib.closing(AuditLog(path, locks, reserve)) as audit:
        with recording(f"the audit log {path}"):
            reserve.retry(lambda: audit.make_room(logged_size(encode(text))))
        yield
        audit.append(encode(text))
        audit.sync()


def repair_rotated(path: str, locks: Locks) -> None:
    """A run that has not noticed the rotation yet may still be writing to it."""
    with (
        contextlib.suppress(OSError),
        files.closed_after(files.open_private(path, os.O_RDWR | os.O_APPEND)) as descriptor,
        _turn_at(identity(os.fstat(descriptor)), locks) as alone,
    ):
        if alone:
            _repair_torn_line(descriptor)


def _turn_at(log: Identity, locks: Locks) -> contextlib.AbstractContextManager[bool]:
    return locks.briefly(f"append {log}", _APPEND_PATIENCE)


def _is_rotated(log: str, file: Identity) -> bool:
    """Only by number or date: `audit.log.out` may be where somebody wants the output."""
    directory, name = os.path.split(log)
    with contextlib.suppress(OSError):
        for each in os.listdir(directory):
            if each.startswith(name) and each[len(name) + 1 :][:1].isdigit():
                with contextlib.suppress(OSError):
                    if identity(os.stat(os.path.join(directory, each))) == file:
                        return True
    return False


def _repair_torn_line(descriptor: int) -> None:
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


def audit_files(path: str) -> list[str]:
    """The log and what logrotate made of it (`.1`, `.2.gz`, `-20260101`), oldest first."""
    directory, name = os.path.split(path)
    stem, extension = map(re.escape, os.path.splitext(name))
    rotated = re.compile(rf"{re.escape(name)}([.-].+)?|{stem}[.-][0-9-]+{extension}(\.\w+)?")
    found = []
    for each in filter(rotated.fullmatch, os.listdir(directory)):
        with contextlib.suppress(FileNotFoundError):
            if os.path.isfile(file := os.path.join(directory, each)):
                found.append((each == name, os.stat(file).st_mtime, file))
    return [file for *_, file in sorted(found)]


def is_compressed(path: str) -> bool:
    return os.path.splitext(path)[1] in (*_DECOMPRESSORS, ".zst")


def read_lines(path: str) -> Iterator[bytes]:
    """With their line ends. Raises `OSError`, for a damaged archive too."""
    module = _DECOMPRESSORS.get(os.path.splitext(path)[1])
    if module is None and is_compressed(path):
        raise OSError("its compression is not supported")
    try:
        with importlib.import_module(module).open(path, "rb") if module else open(path, "rb") as file:
            yield from file
    except OSError:
        raise
    except Exception as error:  # each decompressor has its own kinds
        raise OSError(f"it is damaged: {error}") from None
