"""Mount points and free space."""

import contextlib
import math
import os
import re
import struct
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import NamedTuple

from sweeper._text import with_parents
from sweeper.linux.syscalls import describe_directory

_REMOTE_TYPES = (
    *("9p", "afs", "autofs", "beegfs", "ceph", "cifs", "coda", "fuse", "gfs2", "gpfs", "lustre", "nfs", "ocfs2"),
    *("pvfs2", "smb", "virtiofs"),
)
"""Each is the start of a type, as in nfs4 and fuse.sshfs."""
_EXT4_SUPERBLOCK = 1024
_EXT4_FIELDS = struct.Struct("<8xI12xII308xI")
"""s_r_blocks_count_lo, s_log_block_size, s_log_cluster_size and s_r_blocks_count_hi."""


class Mount(NamedTuple):
    """A line of a mountinfo file."""

    number: int
    parent: int
    device: int
    source: str
    """The path that is mounted, from the top of its filesystem."""
    point: str
    is_writable: bool
    type: str

    @property
    def is_remote(self) -> bool:
        """Whether it depends on a server or a helper process, and can therefore hang."""
        return self.type.startswith(_REMOTE_TYPES)


class Space(NamedTuple):
    size: int
    """0 on a filesystem that reports none."""
    free: float
    """Bytes that an ordinary user can still write. Infinite without a size, so that unknown never reads as full."""
    inodes: int
    """0 on a filesystem that makes them as needed."""
    free_inodes: int
    overdrawn: int = 0
    """Bytes of root's reserve that are in use. `free` stays 0 until that many have been freed."""


def space(path: str | int) -> Space:
    found = os.statvfs(path)
    free = found.f_bavail * found.f_frsize if found.f_blocks else math.inf
    # With no free block at all, it is a project quota that is used up: ext4 keeps some back even from root.
    overdrawn = max(_reserved_blocks(path) - found.f_bfree, 0) if found.f_bfree and not found.f_bavail else 0
    return Space(found.f_blocks * found.f_frsize, free, found.f_files, found.f_favail, overdrawn * found.f_frsize)


def _reserved_blocks(path: str | int) -> int:
    """Returns how many blocks ext4 keeps from ordinary users. 0 elsewhere, and for one who may not read the device.

    statvfs shows them as `f_bfree - f_bavail`, but only until root has begun to use them.
    """
    try:
        device = os.stat(path).st_dev
        name = os.path.basename(os.readlink(f"/sys/dev/block/{os.major(device)}:{os.minor(device)}"))
        with open(f"/sys/fs/ext4/{name}/reserved_clusters") as for_metadata, open(f"/dev/{name}", "rb") as disk:
            if os.fstat(disk.fileno()).st_rdev != device:
                return 0
            superblock = os.pread(disk.fileno(), _EXT4_FIELDS.size, _EXT4_SUPERBLOCK)
            low, block_bits, cluster_bits, high = _EXT4_FIELDS.unpack(superblock)
            blocks_per_cluster = 1 << max(cluster_bits - block_bits, 0)  # more than one with bigalloc
            return int(int(for_metadata.read()) * blocks_per_cluster + (high << 32 | low))
    except OSError:
        return 0


def filesystem_type(descriptor: int) -> str:
    """Returns the type as the mount table has it, or "" for a mount that the table does not list."""
    wanted = describe_directory(descriptor)[0]
    return next((mount.type for mount in mount_table() if mount.number == wanted), "")


def disk_of(path: str) -> int:
    """Returns the device of the filesystem. `st_dev` will not do: each btrfs subvolume has its own."""
    descriptor = os.open(path, os.O_PATH)
    try:
        mount, (device, _), *_ = describe_directory(descriptor)
    finally:
        os.close(descriptor)
    return next((each.device for each in mount_table() if each.number == mount), device)


def is_same_mount(one: int, other: int) -> bool:
    """Whether a rename can pass between two open directories."""
    (mount, (device, _), *_), (other_mount, (other_device, _), *_) = map(describe_directory, (one, other))
    return (mount, device) == (other_mount, other_device)


def records_reads(path: str) -> bool:
    """Whether reading a file through this mount updates its atime."""
    return not os.statvfs(path).f_flag & (os.ST_NOATIME | os.ST_RDONLY)


def mount_points() -> list[str]:
    """Bind mounts included."""
    return [mount.point for mount in mount_table()]


def remote_mount_points() -> list[str]:
    return [mount.point for mount in mount_table() if mount.is_remote]


def mounts_to_avoid(near: Iterable[str]) -> frozenset[str]:
    """Returns the remote mounts that some resolved paths do not lie on: a dead one must not hang a local policy."""
    return frozenset(remote_mount_points()).difference(*map(with_parents, near))


def second_names() -> Iterator[tuple[str, str]]:
    """Each mount point with every other path to the same place. A later mount may hide either."""
    points = _points_by_source(mount_table())
    for (device, source), its_points in points.items():
        parts = source.split("/")
        for depth in range(1, len(parts) + 1):
            for wider in points.get((device, "/".join(parts[:depth])), ()):
                other = os.path.join(wider, *parts[depth:])
                yield from ((point, other) for point in its_points if point != other)


def bind_sources(processes: Iterable[str]) -> dict[str, str]:
    """Maps each path that is mounted somewhere to that mount point, here or for some processes' /proc directories."""
    own, found = mount_table(), {}
    ways, binds = _points_by_source(own), {(mount.device, mount.source): mount.point for mount in own}
    for process in processes:
        with contextlib.suppress(OSError):
            binds.update(((mount.device, mount.source), mount.point) for mount in mount_table(process))
    for (device, source), point in binds.items():
        parts = source.rstrip("/").split("/")
        for depth in range(1, len(parts)):
            for wider in ways.get((device, "/".join(parts[:depth])), ()):
                found[os.path.join(wider, *parts[depth:])] = point
    return found


def _points_by_source(mounts: Iterable[Mount]) -> dict[tuple[int, str], list[str]]:
    points: dict[tuple[int, str], list[str]] = {}
    for mount in mounts:
        points.setdefault((mount.device, mount.source.rstrip("/")), []).append(mount.point)
    return points


def mount_table(process: str = "/proc/self") -> tuple[Mount, ...]:
    with open(f"{process}/mountinfo", "rb") as table:
        return parse_mounts(table.read())


@lru_cache(maxsize=4)
def parse_mounts(table: bytes) -> tuple[Mount, ...]:
    """Takes the text of a mountinfo file, which a run reads many times and which seldom changes."""
    return tuple(map(_mount, filter(None, table.split(b"\n"))))


def _mount(line: bytes) -> Mount:
    number, parent, device, source, point, rest = line.split(b" ", 5)
    major, minor = map(int, device.split(b":"))
    return Mount(
        int(number),
        int(parent),
        os.makedev(major, minor),
        _unescape(source),
        _unescape(point),
        rest.startswith(b"rw"),
        os.fsdecode(rest.partition(b" - ")[2].partition(b" ")[0]),
    )


def _unescape(path: bytes) -> str:
    if b"\\" in path:
        path = re.sub(rb"\\([0-7]{3})", lambda code: bytes([int(code[1], 8)]), path)
    return os.fsdecode(path)
