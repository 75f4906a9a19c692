"""Copies a file, a symlink or a tree with its metadata, and compares copies. Follows no link and crosses no mount."""

import contextlib
import errno
import os
import stat
from collections.abc import Callable, Generator, Iterator
from itertools import groupby
from typing import NamedTuple

from sweeper.linux.archive import compressed, copy_access, unpacks_to
from sweeper.linux.cursor import Cursor
from sweeper.linux.files import open_file, write_all
from sweeper.linux.stopping import Stop
from sweeper.linux.syscalls import checked, libc

_CHUNK = 1 << 20
_BLOCK = 4096
_AT_EMPTY_PATH = 0x1000
_CAPABILITIES = "security.capability"
_DEFAULT_ACL = "system.posix_acl_default"


class NameAt(NamedTuple):
    directory: int
    name: str

    def status(self) -> os.stat_result:
        return os.lstat(self.name, dir_fd=self.directory)


class Encoding(NamedTuple):
    """How a regular file's content is written to its copy, and how the two are compared."""

    write: Callable[[int, int, Stop], None]
    is_same: Callable[[int, int, Stop], bool]


def copy(source: NameAt, target: NameAt, encoding: Encoding, stop: Stop) -> None:
    """Returns once a new copy is on disk and has been read back. After an `OSError`, a part of it may be left."""
    for original, made, status in _pairs(source, target, stop, make_directories=True):
        if stat.S_ISDIR(status.st_mode):
            copy_metadata(original.directory, made.directory, status)
            os.fsync(made.directory)
        elif stat.S_ISLNK(status.st_mode):
            _copy_link(original, made, status)
        elif stat.S_ISREG(status.st_mode):
            _copy_file(original, made, encoding, stop)
        else:
            raise OSError(errno.EOPNOTSUPP, f"{original.name} is a FIFO, a socket or a device, which is never copied")


def is_copy(source: NameAt, target: NameAt, encoding: Encoding) -> bool:
    """Whether two entries have the same names, types and contents throughout."""
    stop = Stop()
    try:
        return all(_is_same(*each, encoding, stop) for each in _pairs(source, target, stop))
    except (FileNotFoundError, NotADirectoryError):
        return False


def remove_copied(source: NameAt, target: NameAt, pace: Callable[[], None]) -> None:
    """Removes a directory that keeps its name meanwhile. Raises `OSError` at the first entry that the copy lacks."""
    stop = Stop()
    for entry, made, status in _pairs(source, target, stop, leave=Cursor.leave_and_remove):
        pace()
        if stat.S_ISDIR(status.st_mode):
            continue
        if not _is_same(entry, made, status, PLAIN, stop):
            raise OSError(errno.ESTALE, f"{entry.name} has changed since it was copied")
        os.unlink(entry.name, dir_fd=entry.directory)


def regular_files(top: NameAt, stop: Stop) -> Generator[int, None, None]:
    """Yields a descriptor for each regular file in a tree, which stays open until the next is asked for."""
    for entry, _, status in _pairs(top, top, stop):
        if stat.S_ISREG(status.st_mode):
            with _opened(entry) as descriptor:
                yield descriptor


def copy_metadata(source: int, target: int, status: os.stat_result) -> None:
    """Gives an open file or directory the extended attributes, ACL, owner and mode of another, and these times."""
    names = _attributes(source)
    for name in names:
        if name != _CAPABILITIES:
            _copy_attribute(source, target, name)
    if stat.S_ISDIR(status.st_mode) and _DEFAULT_ACL not in names and _DEFAULT_ACL in _attributes(target):
        os.removexattr(target, _DEFAULT_ACL)  # inherited from the directory above
    copy_access(source, target)
    if status.st_mode & 0o7000:  # after the owner, whose change clears these bits
        os.fchmod(target, stat.S_IMODE(status.st_mode))
    os.utime(target, ns=(status.st_atime_ns, status.st_mtime_ns))


def _pairs(
    source: NameAt,
    target: NameAt,
    stop: Stop,
    make_directories: bool = False,
    leave: Callable[[Cursor], object] = Cursor.leave,
) -> Iterator[tuple[NameAt, NameAt, os.stat_result]]:
    """Yields each entry of a tree with its counterpart. A directory comes after its contents, open, as "."."""
    if not stat.S_ISDIR((status := source.status()).st_mode):  # as for most items, which so need no cursors
        stop.check()
        yield source, target, status
        return
    with Cursor(os.dup(source.directory)) as here, Cursor(os.dup(target.directory)) as there:
        stack = [[(source.name, target.name)]]
        while stack[-1] or len(stack) > 1:
            stop.check()
            if not stack[-1]:
                yield NameAt(here.descriptor, "."), NameAt(there.descriptor, "."), here.status
                stack.pop()
                leave(here)
                there.leave()
                continue
            name, other = stack[-1].pop()
            status = os.lstat(name, dir_fd=here.descriptor)
            if not stat.S_ISDIR(status.st_mode):
                yield NameAt(here.descriptor, name), NameAt(there.descriptor, other), status
                continue
            if make_directories:
                os.mkdir(other, 0o700, dir_fd=there.descriptor)
            here.enter(name)
            there.enter(other)
            stack.append([(each, each) for each in os.listdir(here.descriptor)])


@contextlib.contextmanager
def _opened(entry: NameAt) -> Iterator[int]:
    descriptor = open_file(*entry)
    try:
        if not stat.S_ISREG(os.fstat(descriptor).st_mode):
            raise OSError(errno.ESTALE, f"{entry.name} was replaced meanwhile")
        yield descriptor
    finally:
        os.close(descriptor)


def _copy_file(source: NameAt, target: NameAt, encoding: Encoding, stop: Stop) -> None:
    with _opened(source) as original:
        status = os.fstat(original)
        made = os.open(target.name, os.O_RDWR | os.O_CREAT | os.O_EXCL | os.O_NOATIME, 0o600, dir_fd=target.directory)
        try:
            encoding.write(original, made, stop)
            copy_metadata(original, made, status)
            if encoding is PLAIN:  # nobody runs a compressed file
                _copy_capabilities(original, made, source.name)
            os.fsync(made)
            os.posix_fadvise(made, 0, 0, os.POSIX_FADV_DONTNEED)  # so that it is read back from the disk
            if not encoding.is_same(original, made, stop):
                raise OSError(errno.EIO, "its copy read back differently")
        finally:
            os.close(made)


def _copy_link(source: NameAt, target: NameAt, status: os.stat_result) -> None:
    os.symlink(os.readlink(source.name, dir_fd=source.directory), target.name, dir_fd=target.directory)
    # By descriptor, or the directory's owner could swap in a file, and be given it.
    link = os.open(target.name, os.O_PATH | os.O_NOFOLLOW, dir_fd=target.directory)
    try:
        if not stat.S_ISLNK(os.fstat(link).st_mode):
            raise OSError(errno.ESTALE, "its copy was replaced meanwhile")
        checked(libc.fchownat(link, b"", status.st_uid, status.st_gid, _AT_EMPTY_PATH))
    finally:
        os.close(link)
    times = status.st_atime_ns, status.st_mtime_ns
    os.utime(target.name, ns=times, dir_fd=target.directory, follow_symlinks=False)


def _copy_attribute(source: int, target: int, name: str) -> None:
    try:
        os.setxattr(target, name, os.getxattr(source, name))
    except OSError:
        if name.startswith(("user.", "system.posix_acl")):  # the others are for the destination's host to decide
            raise


def _copy_capabilities(source: int, target: int, name: str) -> None:
    """Call it after the owner is set, which clears them."""
    if _CAPABILITIES not in _attributes(source):
        return
    try:
        os.setxattr(target, _CAPABILITIES, os.getxattr(source, _CAPABILITIES))
    except OSError as error:
        why = (
            "that needs root with CAP_SETFCAP; run sweeper arm again" if error.errno == errno.EPERM else error.strerror
        )
        raise OSError(error.errno, f"cannot give the copy of {name} its file capabilities: {why}") from None


def _attributes(descriptor: int) -> list[str]:
    try:
        return os.listxattr(descriptor)
    except OSError as error:
        if error.errno != errno.EOPNOTSUPP:
            raise
        return []


def _is_same(source: NameAt, target: NameAt, status: os.stat_result, encoding: Encoding, stop: Stop) -> bool:
    if stat.S_IFMT(status.st_mode) != stat.S_IFMT(target.status().st_mode):
        return False
    if stat.S_ISDIR(status.st_mode):
        return set(os.listdir(source.directory)) == set(os.listdir(target.directory))
    if stat.S_ISLNK(status.st_mode):
        return os.readlink(source.name, dir_fd=source.directory) == os.readlink(target.name, dir_fd=target.directory)
    with _opened(source) as original, _opened(target) as made:
        return encoding.is_same(original, made, stop)


def _write_plain(source: int, target: int, stop: Stop) -> None:
    """A sparse file gets a hole for each block of zeros. Any other keeps all its blocks, as a swap file must."""
    offset, is_sparse = 0, _has_holes(source)
    while data := os.pread(source, _CHUNK, offset):
        stop.check()
        for start, end in _data_in(data) if is_sparse else [(0, len(data))]:
            os.lseek(target, offset + start, os.SEEK_SET)
            write_all(target, data[start:end])
        offset += len(data)
    os.ftruncate(target, offset)


def _has_holes(descriptor: int) -> bool:
    """Asks in two ways: blocks can lie beyond the end, and not every filesystem knows SEEK_HOLE."""
    status = os.fstat(descriptor)
    with contextlib.suppress(OSError):
        if os.lseek(descriptor, 0, os.SEEK_HOLE) < status.st_size:
            return True
    return status.st_blocks * 512 < status.st_size


def _data_in(chunk: bytes) -> Iterator[tuple[int, int]]:
    """Yields the start and the end of each run of blocks that are not all zeros."""
    if chunk == bytes(len(chunk)):
        return
    zeros = bytes(_BLOCK)
    for is_hole, run in groupby(range(0, len(chunk), _BLOCK), lambda at: zeros.startswith(chunk[at : at + _BLOCK])):
        if not is_hole:
            starts = list(run)
            yield starts[0], starts[-1] + _BLOCK


def _is_equal(source: int, target: int, stop: Stop) -> bool:
    offset = 0
    while (data := os.pread(source, _CHUNK, offset)) == os.pread(target, _CHUNK, offset):
        stop.check()
        if not data:
            return True
        offset += len(data)
    return False


def _write_gzip(source: int, target: int, stop: Stop) -> None:
    for data in compressed(source, 0, os.fstat(source).st_size, stop):
        write_all(target, data)


PLAIN = Encoding(_write_plain, _is_equal)
GZIP = Encoding(_write_gzip, unpacks_to)
