"""Reading and writing sweeper's own files, and git's pointer files."""

import contextlib
import errno
import fcntl
import functools
import os
import re
import shlex
import stat
from collections.abc import Iterator

from sweeper.linux.trace import trace

OUT_OF_SPACE = (errno.ENOSPC, errno.EDQUOT)
_TEMPORARY = re.compile(r"\.sweeper-[0-9a-f]{16}\.tmp")
_MOST_BYTES = 8192


def exists(name: str, directory: int, *, follow_symlinks: bool = False) -> bool:
    """Whether a directory has an entry. Unlike `os.access`, it raises `OSError` when it cannot tell."""
    try:
        os.stat(name, dir_fd=directory, follow_symlinks=follow_symlinks)
    except OSError as error:
        if error.errno in (errno.ENOENT, errno.ENOTDIR, errno.ELOOP, errno.ENAMETOOLONG):
            return False
        raise
    return True


def open_file(directory: int | None, name: str, access: int = os.O_RDONLY) -> int:
    """Opens a file without following a link, waiting for a FIFO or, where allowed, changing its atime."""
    flags = access | os.O_NOFOLLOW | os.O_NONBLOCK | os.O_NOCTTY
    try:
        return os.open(name, flags | os.O_NOATIME, dir_fd=directory)
    except PermissionError:
        return os.open(name, flags, dir_fd=directory)


@contextlib.contextmanager
def closed_after(descriptor: int) -> Iterator[int]:
    """Yields the descriptor, and closes it when the block ends."""
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def try_flock(descriptor: int, mode: int) -> bool:
    """Takes a lock without waiting. Returns False if another holds it."""
    try:
        fcntl.flock(descriptor, mode | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def write_all(descriptor: int, data: bytes) -> None:
    rest = memoryview(data)
    while rest:
        rest = rest[os.write(descriptor, rest) :]


def make_directory(path: str, mode: int = 0o750) -> None:
    refuse_foreign_link(path)
    os.makedirs(path, mode, exist_ok=True)


def refuse_foreign_link(path: str) -> None:
    """Another user's link could turn root's write onto any file."""
    if link := trace(path).foreign_link:
        raise PermissionError(errno.EPERM, f"the symlink {link} belongs to another user")


def names_like(directory: str, start: str, end: str) -> list[str]:
    """Returns the names with this start and end, sorted. It takes no Python step for the others. Raises `OSError`."""
    return sorted(
        re.findall(rf"/({re.escape(start)}[^/]*{re.escape(end)})(?![^/])", "/".join(["", *os.listdir(directory)]))
    )


def read_file(path: str, most: int = -1, flags: int = 0) -> bytes:
    """A FIFO in the file's place cannot hang an unattended run."""
    with open(path, "rb", opener=lambda name, mode: os.open(name, mode | flags | os.O_NONBLOCK)) as file:
        return file.read(most) or b""


def open_private(path: str, flags: int) -> int:
    """Opens a file that only this user can have written, whatever its directory allows."""
    if not flags & os.O_DIRECTORY and os.path.isdir(path):
        command = shlex.join(["mv", "-T", path, f"{path}.moved"])
        raise IsADirectoryError(errno.EISDIR, f"a directory is in the file's place; to move it away, run: {command}")
    descriptor = os.open(path, flags | os.O_NOFOLLOW | os.O_NONBLOCK, 0o600)
    status = os.fstat(descriptor)
    if status.st_uid != os.geteuid() or status.st_mode & 0o022:
        os.close(descriptor)
        raise PermissionError(errno.EPERM, "another user owns it or can write it")
    return descriptor


def replace_file(path: str, data: bytes, mode: int = 0o640) -> None:
    """Readers see the old content or the new, never a part."""
    with new_file(path, mode) as descriptor:
        write_all(descriptor, data)


@contextlib.contextmanager
def new_file(path: str, mode: int, *, sync: bool = True) -> Iterator[int]:
    """Yields a descriptor to write to. The file is synced, and gets its name, only if the block succeeds."""
    directory = os.path.dirname(path) or "."
    _remove_abandoned(directory)
    temporary, descriptor = _locked_temporary(directory, mode)
    try:
        os.fchmod(descriptor, mode)
        yield descriptor
        if sync:
            os.fdatasync(descriptor)
        os.replace(temporary, path)
    except BaseException:
        with contextlib.suppress(OSError):
            os.unlink(temporary)
        raise
    finally:
        os.close(descriptor)


def _locked_temporary(directory: str, mode: int) -> tuple[str, int]:
    """The lock shows that its writer lives."""
    while True:
        path = os.path.join(directory, f".sweeper-{os.urandom(8).hex()}.tmp")
        descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL | os.O_APPEND, mode)
        with contextlib.suppress(OSError):  # where nobody can lock it, nobody removes it
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        if os.fstat(descriptor).st_nlink:  # else it was taken for abandoned just before the lock
            return path, descriptor
        os.close(descriptor)


@functools.cache
def _remove_abandoned(directory: str) -> None:
    """Removes the temporary files of writers that were killed. Once in a process is enough."""
    with contextlib.suppress(OSError):
        for name in filter(_TEMPORARY.fullmatch, os.listdir(directory)):
            path = os.path.join(directory, name)
            with contextlib.suppress(OSError), open(open_file(None, path), "rb") as file:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                os.unlink(path)


def sync_directory(path: str) -> None:
    with closed_after(os.open(path, os.O_RDONLY | os.O_DIRECTORY)) as descriptor:
        os.fsync(descriptor)


class PointerError(Exception):
    """The file is not one of git's pointers."""


def pointer_target(pointer: str, prefix: str = "") -> str:
    """Returns the path in a pointer file, with its symlinks unresolved."""
    if not stat.S_ISREG(os.lstat(pointer).st_mode):
        raise PointerError(f"{pointer} is not a regular file")
    with open(open_file(None, pointer), "rb") as file:
        text = os.fsdecode(file.read(_MOST_BYTES) or b"").rstrip("\r\n")
    if not text.startswith(prefix) or text == prefix or "\0" in text:
        raise PointerError(f"{pointer} does not name a directory")
    return os.path.join(os.path.dirname(pointer), text.removeprefix(prefix))
