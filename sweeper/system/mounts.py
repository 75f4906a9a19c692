"""Mount points and free space."""

import os
import re
from typing import NamedTuple


class Space(NamedTuple):
    size: int
    free: int
    """Bytes that an ordinary user can still write."""
    inodes: int
    """0 on a filesystem that makes them as needed."""
    free_inodes: int


def space(path: str) -> Space:
    found = os.statvfs(path)
    return Space(found.f_blocks * found.f_frsize, found.f_bavail * found.f_frsize, found.f_files, found.f_favail)


def mount_points() -> list[str]:
    """Bind mounts included."""
    with open("/proc/self/mountinfo", "rb") as table:
        escaped = [line.split(b" ")[4] for line in table]
    return [os.fsdecode(re.sub(rb"\\([0-7]{3})", lambda code: bytes([int(code[1], 8)]), each)) for each in escaped]
