"""lstat for many names at once, as columns.

Building an `os.stat_result` costs as much as the system call behind it. So the kernel writes `struct statx`,
which is laid out alike on every architecture, straight into one buffer, and columns are sliced out of that.
"""

import ctypes
import errno
import os
import stat
import struct
import threading
from collections.abc import Iterable, Sequence
from itertools import chain, compress, count, repeat
from operator import add, mul

from sweeper.linux.syscalls import reported_birth_time

NEVER = float("-inf")
UNKNOWN = float("inf")
"""A time that was not recorded. It wins every `max`, so a tree with one such entry has no age either."""
_SIZE = 256
_LAYOUT = struct.Struct("=16xII4xH2xQQQ8xqI4x16xqI4xqI4x8xII112x")
_FLAGS = repeat(0x900)  # follow no symlink, trigger no automount
_FIELDS = repeat(0x7FF)  # what lstat gives
_IMMUTABLE = 0x30  # STATX_ATTR_IMMUTABLE and STATX_ATTR_APPEND
_CLOCK_OFFSETS = {"atime": 64, "ctime": 96, "mtime": 112}

_statx = getattr(ctypes.CDLL(None), "statx", None)


class _Scratch(threading.local):
    """Reused, since making a pointer costs a third of a call."""

    buffer = ctypes.create_string_buffer(0)
    slots: Sequence[object] = ()


_scratch = _Scratch()


class Statuses:
    """Of entries in one open directory. Names that have vanished are left out."""

    def __init__(self, directory: int, names: list[str]) -> None:
        self._directory = directory
        raw = _read_all(repeat(directory), names)
        self.names, raw = _read_each(directory, names) if raw is None else (names, raw)
        self._raw = memoryview(raw)

    @classmethod
    def across(cls, directories: Iterable[int], names: list[str]) -> "Statuses | None":
        """Reads each name in the directory that is given for it. Returns None unless all can be read.

        The result has no one directory, so it cannot be asked for a btime.
        """
        raw = _read_all(directories, names)
        return None if raw is None else cls._of(-1, names, raw)

    @classmethod
    def joined(cls, parts: "Sequence[Statuses]") -> "Statuses":
        names = list(chain.from_iterable(each.names for each in parts))
        return cls._of(parts[0]._directory if parts else -1, names, b"".join([each._raw for each in parts]))

    @classmethod
    def _of(cls, directory: int, names: list[str], raw: bytes | memoryview) -> "Statuses":
        found = cls.__new__(cls)
        found._directory, found.names, found._raw = directory, names, memoryview(raw)
        return found

    def __len__(self) -> int:
        return len(self.names)

    def __getitem__(self, position: int) -> os.stat_result:
        links, uid, mode, inode, size, blocks, *times, major, minor = _LAYOUT.unpack_from(self._raw, position * _SIZE)
        extra = {
            "st_mtime": times[4] + 1e-9 * times[5],
            "st_mtime_ns": times[4] * 10**9 + times[5],
            "st_blocks": blocks,
        }
        return os.stat_result((mode, inode, os.makedev(major, minor), links, uid, 0, size, 0, 0, 0), extra)

    def picked(self, rows: "Sequence[tuple[Statuses, int]]") -> "Statuses":
        """Some positions of these and of other statuses from the same directory."""
        raw = b"".join([source._raw[n * _SIZE : (n + 1) * _SIZE] for source, n in rows])
        return self._of(self._directory, [source.names[position] for source, position in rows], raw)

    def span(self, start: int, end: int) -> "Statuses":
        return self._of(self._directory, self.names[start:end], self._raw[start * _SIZE : end * _SIZE])

    def where(self, mask: Sequence[bool]) -> "Statuses":
        return self if all(mask) else self.picked([(self, position) for position in compress(count(), mask)])

    @property
    def links(self) -> memoryview:
        return self._raw.cast("I")[4 :: _SIZE // 4]

    @property
    def uids(self) -> memoryview:
        return self._raw.cast("I")[5 :: _SIZE // 4]

    @property
    def modes(self) -> memoryview:
        return self._raw.cast("H")[14 :: _SIZE // 2]

    @property
    def inodes(self) -> memoryview:
        return self._raw.cast("Q")[4 :: _SIZE // 8]

    @property
    def sizes(self) -> memoryview:
        return self._raw.cast("Q")[5 :: _SIZE // 8]

    @property
    def blocks(self) -> memoryview:
        return self._raw.cast("Q")[6 :: _SIZE // 8]

    def immutable(self) -> list[int]:
        """Returns the positions of those that `chattr +i` or `+a` keeps from being removed."""
        attributes = self._raw.cast("Q")[1 :: _SIZE // 8]
        if not any(each & _IMMUTABLE for each in distinct(attributes)):
            return []
        return [position for position, each in enumerate(attributes) if each & _IMMUTABLE]

    def clock(self, name: str) -> tuple[memoryview, memoryview]:
        """Seconds and nanoseconds."""
        offset = _CLOCK_OFFSETS[name]
        return self._raw.cast("q")[offset // 8 :: _SIZE // 8], self._raw.cast("I")[offset // 4 + 2 :: _SIZE // 4]

    def times(self, name: str) -> list[float]:
        """One of the times that `age_from` can name, rounded as `os.stat` rounds it."""
        if name == "btime":
            return [self._birth(each) for each in self.names]
        seconds, nanoseconds = self.clock(name)
        times = list(map(add, seconds, map(mul, repeat(1e-9), nanoseconds)))
        if name != "atime":
            return times
        # Any look, a dry run's too, refreshes the access time of a directory or a link.
        modified = zip(times, self.times("mtime"), self.modes, strict=True)
        return [atime if stat.S_ISREG(mode) else mtime for atime, mtime, mode in modified]

    def _birth(self, name: str) -> float:
        seconds = reported_birth_time(self._directory, name)
        if seconds is None:
            raise OSError(errno.ENODATA, "the filesystem records no btime")
        return seconds or UNKNOWN


def distinct(column: memoryview) -> set[int]:
    """Quick for the usual column, in which all are the same."""
    raw = column.tobytes()
    return set(column[:1] if raw == raw[: column.itemsize] * len(column) else column)


def _read_all(directories: Iterable[int], names: list[str]) -> bytes | None:
    """None if any call failed, or there is no statx."""
    if not names or not _statx:
        return None if names else b""
    if len(_scratch.slots) < len(names):
        _scratch.buffer = ctypes.create_string_buffer(2 * len(names) * _SIZE)
        _scratch.slots = [ctypes.byref(_scratch.buffer, slot * _SIZE) for slot in range(2 * len(names))]
    encoded = os.fsencode("\0".join(names)).split(b"\0")
    if len(encoded) != len(names) or any(map(_statx, directories, encoded, _FLAGS, _FIELDS, _scratch.slots)):
        return None
    return ctypes.string_at(_scratch.buffer, len(names) * _SIZE)


def _read_each(directory: int, names: list[str]) -> tuple[list[str], bytes]:
    """The slow way, which tells a vanished name from an error, and works without statx."""
    found = {}
    for name in names:
        try:
            s = os.lstat(name, dir_fd=directory)
        except FileNotFoundError:
            continue
        times = (part for time in (s.st_atime_ns, s.st_ctime_ns, s.st_mtime_ns) for part in divmod(time, 10**9))
        device = os.major(s.st_dev), os.minor(s.st_dev)
        found[name] = _LAYOUT.pack(s.st_nlink, s.st_uid, s.st_mode, s.st_ino, s.st_size, s.st_blocks, *times, *device)
    return list(found), b"".join(found.values())
