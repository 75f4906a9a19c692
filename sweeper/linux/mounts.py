"""Mount points and free space."""

import contextlib
import math
import os
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from sweeper.linux.syscalls import describe_directory

_REMOTE_TYPES = (b"nfs", b"cifs", b"smb", b"fuse", b"ceph", b"9p", b"afs", b"lustre", b"gpfs", b"autofs", b"virtiofs")


class Space(NamedTuple):
    size: int
    """0 on a filesystem that reports none."""
    free: float
    """Bytes that an ordinary user can still write. Infinite without a size, so that unknown never reads as full."""
    inodes: int
    """0 on a filesystem that makes them as needed."""
    free_inodes: int


def space(path: str | int) -> Space:
    found = os.statvfs(path)
    free = found.f_bavail * found.f_frsize if found.f_blocks else math.inf
    return Space(found.f_blocks * found.f_frsize, free, found.f_files, found.f_favail)


def filesystem_type(descriptor: int) -> str:
    """Returns the type as the mount table has it, or "" for a mount that the table does not list."""
    wanted = b"%d" % describe_directory(descriptor)[0]
    types = (columns[5].partition(b" - ")[2].split(b" ")[0] for columns in _table() if columns[0] == wanted)
    return os.fsdecode(next(types, b""))


def disk_of(path: str) -> int:
    """Returns the device of the filesystem. `st_dev` will not do: each btrfs subvolume has its own."""
    descriptor = os.open(path, os.O_PATH)
    try:
        mount, (device, _), *_ = describe_directory(descriptor)
    finally:
        os.close(descriptor)
    listed = (os.makedev(*map(int, columns[2].split(b":"))) for columns in _table() if int(columns[0]) == mount)
    return next(listed, device)


def records_reads(path: str) -> bool:
    """Whether reading a file through this mount updates its atime."""
    return not os.statvfs(path).f_flag & (os.ST_NOATIME | os.ST_RDONLY)


def mount_points() -> list[str]:
    """Bind mounts included."""
    return [_unescape(columns[4]) for columns in _table()]


def remote_mount_points() -> list[str]:
    """Returns the mounts that depend on a server or a helper process, and can therefore hang."""
    return [
        _unescape(columns[4])
        for columns in _table()
        if columns[5].partition(b" - ")[2].split(b" ")[0].startswith(_REMOTE_TYPES)
    ]


def second_names() -> Iterator[tuple[str, str]]:
    """Each mount point with every other path to the same place. A later mount may hide either."""
    points: dict[tuple[bytes, str], list[str]] = {}
    for columns in _table():
        points.setdefault((columns[2], _unescape(columns[3]).rstrip("/")), []).append(_unescape(columns[4]))
    for (device, source), its_points in points.items():
        parts = source.split("/")
        for depth in range(1, len(parts) + 1):
            for wider in points.get((device, "/".join(parts[:depth])), ()):
                other = os.path.join(wider, *parts[depth:])
                yield from ((point, other) for point in its_points if point != other)


def bind_sources(processes: Iterable[str]) -> dict[str, str]:
    """Maps each path that is mounted somewhere to that mount point, here or for some processes' /proc directories."""
    own, ways, found = _table(), dict[tuple[bytes, str], list[str]](), {}
    for columns in own:
        ways.setdefault((columns[2], _unescape(columns[3]).rstrip("/")), []).append(_unescape(columns[4]))
    binds = {(columns[2], columns[3]): columns[4] for columns in own}
    for process in processes:
        with contextlib.suppress(OSError):
            binds.update(((columns[2], columns[3]), columns[4]) for columns in _table(process))
    for (device, source), point in binds.items():
        parts = _unescape(source).rstrip("/").split("/")
        for depth in range(1, len(parts)):
            for wider in ways.get((device, "/".join(parts[:depth])), ()):
                found[os.path.join(wider, *parts[depth:])] = _unescape(point)
    return found


def _table(process: str = "/proc/self") -> list[list[bytes]]:
    with open(f"{process}/mountinfo", "rb") as table:
        return [line.split(b" ", 5) for line in table]


def _unescape(path: bytes) -> str:
    return os.fsdecode(re.sub(rb"\\([0-7]{3})", lambda code: bytes([int(code[1], 8)]), path))
