"""Writes and checks gzip archives, on descriptors."""

import errno
import gzip
import os
import stat
import zlib
from collections.abc import Iterator
from contextlib import suppress

from sweeper.linux.stopping import Stop

_CHUNK = 1 << 20
_GZIP = 16 + zlib.MAX_WBITS
_MAGIC = b"\x1f\x8b"
_SHORTEST = 18
_ACL = "system.posix_acl_access"
_TORN = (EOFError, zlib.error, gzip.BadGzipFile)


def written_size(log: int) -> int:
    """Returns a log's size without its leading hole, which a writer without O_APPEND leaves in an emptied log."""
    try:
        start = os.lseek(log, 0, os.SEEK_DATA)
    except OSError as error:
        if error.errno != errno.ENXIO:
            raise
        return 0
    return os.fstat(log).st_size - start


def compressed(log: int, start: int, end: int, stop: Stop) -> Iterator[bytes]:
    """Yields part of a log as one gzip member. Members that follow each other read as one file."""
    packer = zlib.compressobj(wbits=_GZIP)
    while start < end:
        stop.check()
        if not (data := os.pread(log, min(_CHUNK, end - start), start)):
            raise OSError(errno.ESTALE, "something else truncated it meanwhile")
        start += len(data)
        yield packer.compress(data)
    yield packer.flush()


def copy_access(log: int, archive: int) -> None:
    """Gives the archive the log's owner, group, mode and ACL."""
    status = os.fstat(log)
    try:
        os.setxattr(archive, _ACL, os.getxattr(log, _ACL))
    except OSError as error:
        if error.errno not in (errno.ENODATA, errno.EOPNOTSUPP):
            raise
        if error.errno == errno.ENODATA and _ACL in os.listxattr(archive):  # inherited from the directory
            os.removexattr(archive, _ACL)
    os.fchown(archive, -1, status.st_gid)
    os.fchmod(archive, stat.S_IMODE(status.st_mode) & 0o777)
    os.fchown(archive, status.st_uid, -1)


def is_start_of(log: int, archive: int) -> bool:
    """Whether the log still begins with all that can be read from the archive, which may be torn."""
    try:
        return _matching_length(log, archive, Stop()) is not None
    except _TORN:
        return True


def unpacks_to(file: int, archive: int, stop: Stop) -> bool:
    """Whether an archive is whole, and holds exactly the file."""
    try:
        return _matching_length(file, archive, stop) == os.fstat(file).st_size
    except _TORN:
        return False


def content_size(archive: int, read_up_to: int) -> int:
    """Returns a lower bound for the size of an archive's content. One that is no gzip file counts as it is.

    The trailer has that size modulo 4 GiB. So if it has less than `read_up_to`, so many bytes are unpacked.
    """
    size = os.fstat(archive).st_size
    if size < _SHORTEST or os.pread(archive, len(_MAGIC), 0) != _MAGIC:
        return size
    if (stated := int.from_bytes(os.pread(archive, 4, size - 4), "little")) >= read_up_to:
        return stated
    with suppress(*_TORN), open(archive, "rb", closefd=False) as packed, gzip.open(packed) as unpacked:
        return unpacked.seek(read_up_to)
    return stated


def _matching_length(file: int, archive: int, stop: Stop) -> int | None:
    """Returns the length of the archive's content, or None unless the file begins with it."""
    offset = os.lseek(archive, 0, os.SEEK_SET)
    with open(archive, "rb", closefd=False) as packed, gzip.open(packed) as unpacked:
        while data := unpacked.read1(_CHUNK):
            stop.check()
            if os.pread(file, len(data), offset) != data:
                return None
            offset += len(data)
    return offset
