"""Finds the files that have lost their last name, but keep their space because a process holds them."""

import contextlib
import os
import stat
from collections.abc import Iterator
from dataclasses import dataclass, field

from sweeper.linux import procfs
from sweeper.linux.syscalls import Identity, identity, peek

_SUFFIX = " (deleted)"


@dataclass
class DeletedFile:
    path: str
    """As it was, and as its first holder sees it."""
    blocks: int
    holders: dict[int, str] = field(default_factory=dict)
    """The name of each process, by its pid."""


def deleted_files(device: int, mount: int) -> tuple[list[DeletedFile], bool]:
    """Returns those on a device or opened through a mount, largest first, and whether every process was inspected."""
    pids = sorted(int(name) for name in os.listdir("/proc") if name.isdigit())
    found: dict[Identity, DeletedFile] = {}
    is_complete = 1 in pids and procfs.is_first_pid_namespace()
    for pid in pids:
        try:
            for link in _links(pid, device):
                if held := _read(link, device, mount):
                    found.setdefault(*held).holders[pid] = procfs.name(pid)
        except procfs.GONE:
            continue
        except OSError:
            is_complete = is_complete and not procfs.is_alive(pid)
    return sorted(found.values(), key=lambda file: (-file.blocks, file.path)), is_complete


def _links(pid: int, device: int) -> Iterator[str]:
    """Yields the links in /proc to a process's open files, its program and its deleted mappings on a device."""
    base = (procfs.state(pid) == "Z" and procfs.other_thread(pid)) or f"/proc/{pid}"
    yield from (f"{base}/fd/{number}" for number in os.listdir(f"{base}/fd"))
    yield f"{base}/exe"
    listed = f"{os.major(device):02x}:{os.minor(device):02x}"
    for line in procfs.read(f"{base}/maps").split("\n"):
        if line.endswith(_SUFFIX) and (columns := line.split())[3] == listed:
            start, end = (int(address, 16) for address in columns[0].split("-"))
            yield f"{base}/map_files/{start:x}-{end:x}"  # with no leading zeros, unlike in maps


def _read(link: str, device: int, mount: int) -> tuple[Identity, DeletedFile] | None:
    try:
        path = os.readlink(link)
        # Only then is stat safe: a file elsewhere may be on a server that does not answer.
        if not path.endswith(_SUFFIX) or (peek(link)[0][0] != device and _mount_of(link) != mount):
            return None
        status = os.stat(link)
    except PermissionError:
        raise
    except OSError:
        return None
    if status.st_nlink or not status.st_blocks or not stat.S_ISREG(status.st_mode):
        return None
    return identity(status), DeletedFile(path.removesuffix(_SUFFIX), status.st_blocks)


def _mount_of(link: str) -> int | None:
    """On overlayfs and btrfs, a file can report another device than the directory that was asked about."""
    if "/fd/" in link:
        with contextlib.suppress(OSError, IndexError):
            return int(procfs.read(link.replace("/fd/", "/fdinfo/")).partition("mnt_id:")[2].split()[0])
    return None
