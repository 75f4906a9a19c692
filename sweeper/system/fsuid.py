"""Lets one thread of root's write files with no more than another user's rights."""

import ctypes
import os
from collections.abc import Iterator
from contextlib import contextmanager

_LIBC = ctypes.CDLL(None)
_CAPABILITY_VERSION_3 = 0x20080522
_CAP_DAC_READ_SEARCH = 1 << 2


@contextmanager
def writing_as(uid: int, gid: int) -> Iterator[None]:
    """Changes nothing without CAP_SETUID. Unlike `seteuid`, it leaves the process's other threads alone."""
    old_gid, old_uid = _LIBC.setfsgid(gid), _LIBC.setfsuid(uid)
    try:
        if os.geteuid() == 0:
            _keep_reading()
        yield
    finally:
        _LIBC.setfsuid(old_uid)
        _LIBC.setfsgid(old_gid)


def _keep_reading() -> None:
    """The owner of a container's volume has no way to it from the host's /."""
    header = (ctypes.c_uint32 * 2)(_CAPABILITY_VERSION_3, 0)
    sets = (ctypes.c_uint32 * 6)()  # effective, permitted and inheritable: the low words, then the high ones
    if _LIBC.capget(header, sets) == 0:
        sets[0] |= sets[1] & _CAP_DAC_READ_SEARCH
        _LIBC.capset(header, sets)
