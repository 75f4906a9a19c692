"""Who is running sweeper, and how one thread of root's writes files with no more than another user's rights."""

import ctypes
import os
import pwd
from collections.abc import Iterator
from contextlib import contextmanager

from sweeper.errors import SweeperError, cause
from sweeper.linux.syscalls import checked, libc

_CAPABILITY_VERSION_3 = 0x20080522
_CAP_DAC_READ_SEARCH = 1 << 2
_QUERY = -1  # no valid id, so the call changes nothing


def user_name(uid: int) -> str:
    try:
        return pwd.getpwuid(uid).pw_name
    except KeyError:
        return f"uid {uid}"


def acting_user() -> str:
    """Returns the user's name, and under sudo the person's too: "alice as root"."""
    name, person = user_name(os.geteuid()), os.environ.get("SUDO_USER")
    return f"{person} as {name}" if person and person != name else name


@contextmanager
def writing_as(uid: int, gid: int) -> Iterator[None]:
    """Uses these ids for file access, or raises `SweeperError`. Unlike `seteuid`, it leaves other threads alone."""
    old_gid, old_uid = libc.setfsgid(gid), libc.setfsuid(uid)
    try:
        _complete_switch(uid, gid)
        yield
    finally:
        libc.setfsuid(old_uid)
        libc.setfsgid(old_gid)


def _complete_switch(uid: int, gid: int) -> None:
    problem = f"cannot act as the owner of the data (uid {uid})"
    fix = "arm again, run sweeper as that user, or allow CAP_SETUID, CAP_SETGID, setfsuid, setfsgid and capset"
    # These calls report no refusal. They return the present id, as a signed number.
    if (libc.setfsuid(_QUERY) % 2**32, libc.setfsgid(_QUERY) % 2**32) != (uid, gid):
        raise SweeperError(f"{problem}; {fix}")
    try:
        _keep_reading()
    except OSError as error:
        raise SweeperError(f"{problem}, because capset failed ({cause(error)}); {fix}") from None


def _keep_reading() -> None:
    """Keeps root's right to read and search: the owner of a container's volume cannot reach it from the host's /."""
    header = (ctypes.c_uint32 * 2)(_CAPABILITY_VERSION_3, 0)
    sets = (ctypes.c_uint32 * 6)()  # effective, permitted and inheritable: the low words, then the high ones
    checked(libc.capget(header, sets))
    sets[0] |= sets[1] & _CAP_DAC_READ_SEARCH
    checked(libc.capset(header, sets))


def drop_capabilities() -> None:
    """Gives up every capability. Under NoNewPrivileges no program that is started gets one back."""
    checked(libc.capset((ctypes.c_uint32 * 2)(_CAPABILITY_VERSION_3, 0), (ctypes.c_uint32 * 6)()))
