"""System calls that the standard library lacks."""

import ctypes
import errno
import os
import signal
import stat
import struct
import threading
from typing import NamedTuple

libc = ctypes.CDLL(None, use_errno=True)

AT_FDCWD = -100
_AT_SYMLINK_NOFOLLOW = 0x100
_AT_EMPTY_PATH = 0x1000
_AT_STATX_DONT_SYNC = 0x4000
_STATX_TYPE_NLINK_INO = 0x105
_STATX_ATTR_MOUNT_ROOT = 0x2000
_STATX_BTIME = 0x800
_STATX_MNT_ID = 0x1000
_RENAME_NOREPLACE = 1
_FALLOC_FL_KEEP_SIZE = 1
_MFD_CLOEXEC = 1
_PR_SET_PDEATHSIG = 1
_DIRECTORY_FIELDS = 0x783 | _STATX_MNT_ID  # type, mode, ctime, inode, size and blocks
_DIRECTORY = struct.Struct("=I24xH2xQQQ40xqI28xIIQ")
_STATX = struct.Struct("=I4xQI8xH2xQ40xqI44xII")

Identity = tuple[int, int]
"""Device and inode."""


class _Extended(NamedTuple):
    mask: int
    attributes: int
    links: int
    mode: int
    inode: int
    birth_seconds: int
    birth_nanoseconds: int
    major: int
    minor: int


def identity(status: os.stat_result) -> Identity:
    return status.st_dev, status.st_ino


def checked(result: int) -> int:
    if result < 0:
        code = ctypes.get_errno()
        raise OSError(code, os.strerror(code))
    return result


def _statx(directory: int, name: str, flags: int, mask: int) -> _Extended | None:
    """None where the C library or the kernel has no statx."""
    if not hasattr(libc, "statx"):
        return None
    buffer = ctypes.create_string_buffer(256)
    try:
        checked(libc.statx(directory, os.fsencode(name), flags, mask, buffer))
    except OSError as error:
        if error.errno in (errno.ENOSYS, errno.EPERM):
            return None
        raise
    return _Extended._make(_STATX.unpack_from(buffer))


class _DirectoryBuffer(threading.local):
    def __init__(self) -> None:
        self.value = ctypes.create_string_buffer(256)


_directory_buffer = _DirectoryBuffer()
_quick_statx = getattr(ctypes.CDLL(None), "statx", None)  # unlike with `libc`, errno is not saved


def describe_directory(descriptor: int) -> tuple[int, Identity, int, int, int, tuple[int, int]]:
    """Returns an open directory's mount id, identity, mode, size, blocks, and ctime in seconds and nanoseconds.

    The mount id tells a bind mount from its surroundings, which the device cannot.
    """
    buffer = _directory_buffer.value
    if _quick_statx and not _quick_statx(
        descriptor, b"", _AT_EMPTY_PATH | _AT_STATX_DONT_SYNC, _DIRECTORY_FIELDS, buffer
    ):
        mask, mode, inode, size, blocks, seconds, nanoseconds, major, minor, mount = _DIRECTORY.unpack_from(buffer)
        if mask & _STATX_MNT_ID:
            return mount, (os.makedev(major, minor), inode), mode, size, blocks, (seconds, nanoseconds)
    status = os.fstat(descriptor)
    with open(f"/proc/self/fdinfo/{descriptor}", "rb") as info:
        mount = int(info.read().partition(b"mnt_id:")[2].split()[0])
    return mount, identity(status), status.st_mode, status.st_size, status.st_blocks, divmod(status.st_ctime_ns, 10**9)


def birth_time(directory: int, name: str) -> float | None:
    """Returns when an entry was created, or None if that is unknown."""
    return reported_birth_time(directory, name) or None


def reported_birth_time(directory: int, name: str) -> float | None:
    """Returns None if the filesystem has no btime, and 0 for an entry that was made without one."""
    status = _statx(directory, name, _AT_SYMLINK_NOFOLLOW, _STATX_BTIME)
    if status and status.mask & _STATX_BTIME:
        return status.birth_seconds + status.birth_nanoseconds / 1e9
    return None


def peek(path: str | int) -> tuple[Identity, bool]:
    """The identity, and whether a path or an open file is one of several hard links.

    Follows symlinks, but does not ask a network filesystem's server, which may be dead.
    """
    start, name, flags = (path, "", _AT_EMPTY_PATH) if isinstance(path, int) else (AT_FDCWD, path, 0)
    status = _statx(start, name, flags | _AT_STATX_DONT_SYNC, _STATX_TYPE_NLINK_INO)
    if status is None:
        return identity(os.stat(path)), False
    # The name of a mounted file says nothing about which link is behind it.
    linked = status.links > 1 and stat.S_ISREG(status.mode) and not status.attributes & _STATX_ATTR_MOUNT_ROOT
    return (os.makedev(status.major, status.minor), status.inode), linked


def rename_new(directory: int, old: str, new: str, new_directory: int | None = None) -> None:
    """Renames, by default within one directory, and fails rather than replace anything."""
    target = directory if new_directory is None else new_directory
    if hasattr(libc, "renameat2"):
        try:
            checked(libc.renameat2(directory, os.fsencode(old), target, os.fsencode(new), _RENAME_NOREPLACE))
            return
        except OSError as error:
            if error.errno not in (errno.EINVAL, errno.ENOSYS):  # NFS takes no flags
                raise
    try:
        os.lstat(new, dir_fd=target)
    except FileNotFoundError:
        os.rename(old, new, src_dir_fd=directory, dst_dir_fd=target)
    else:
        raise OSError(errno.EEXIST, os.strerror(errno.EEXIST))


def make_room(descriptor: int, length: int) -> None:
    """Makes sure that `length` more bytes can be appended, or raises ENOSPC."""
    fallocate = getattr(libc, "fallocate64", None) or libc.fallocate
    end = ctypes.c_int64(os.fstat(descriptor).st_size)
    try:
        checked(fallocate(descriptor, _FALLOC_FL_KEEP_SIZE, end, ctypes.c_int64(length)))
    except OSError as error:
        if error.errno not in (errno.EOPNOTSUPP, errno.ENOSYS, errno.EPERM):
            raise
        space = os.fstatvfs(descriptor)
        if space.f_blocks and space.f_bavail * space.f_frsize < length:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC)) from None


def memory_file(name: str) -> int:
    """Returns the descriptor of a new file in memory. Some builds of Python lack `os.memfd_create`."""
    return checked(libc.memfd_create(os.fsencode(name), _MFD_CLOEXEC))


def release_freed_memory() -> None:
    """Gives back what glibc keeps for later allocations. Other C libraries have no such call."""
    if trim := getattr(libc, "malloc_trim", None):
        trim(0)


def die_with(parent: int) -> None:
    """Has the kernel kill this process when `parent` ends, however it ends."""
    checked(libc.prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL), 0, 0, 0))
    if os.getppid() != parent:
        os._exit(1)
