"""Write leases: the kernel grants one only if nobody else has the file open, and then makes openers wait."""

import ctypes
import fcntl
import os
import signal
import time
from collections.abc import Iterable

from sweeper._text import with_parents
from sweeper.linux.mounts import remote_mount_points
from sweeper.linux.syscalls import die_with, libc

_RETRY_SECONDS = 0.002
_TRIES_IF_HARD_LINKED = 3
_PR_SET_PDEATHSIG, _PR_GET_PDEATHSIG = 1, 2
_PROBE = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK | os.O_NOCTTY


def take_lease(descriptor: int, timeout: float) -> bool:
    """Returns whether a lease was granted in time. It lasts until the descriptor is closed. For workers only."""
    signal.signal(signal.SIGIO, signal.SIG_IGN)  # how a waiting opener is announced
    deadline = time.monotonic() + timeout
    while True:
        try:
            _request(descriptor)
            return True
        except BlockingIOError:
            if time.monotonic() >= deadline:
                return False
            time.sleep(_RETRY_SECONDS)


def is_open_elsewhere(descriptor: int) -> bool:
    """Whether a lease is refused because of another descriptor. False where none can be had. For workers only."""
    try:
        return not take_lease(descriptor, 0)
    except OSError:
        return False


def believable_in(directories: Iterable[str]) -> frozenset[str]:
    """Returns the directories in which a refused lease means that a file is open: those on local filesystems."""
    # An NFSv4 client with no delegation refuses a lease just as if the file were open.
    remote = set(remote_mount_points())
    return frozenset(path for path in directories if remote.isdisjoint(with_parents(path)))


def is_open(directory: int, name: str, status: os.stat_result) -> bool:
    """Whether any process on this host, in any namespace, has a regular file open. False where that cannot be told."""
    if not _is_refused(directory, name, status.st_uid):
        return False
    # Another worker may have been asking about the same file, under another of its names.
    for _ in range(_TRIES_IF_HARD_LINKED - 1 if status.st_nlink > 1 else 0):
        time.sleep(_RETRY_SECONDS * os.urandom(1)[0] / 255)
        if not _is_refused(directory, name, status.st_uid):
            return False
    return True


def _is_refused(directory: int, name: str, owner: int) -> bool:
    try:
        descriptor = os.open(name, _PROBE, dir_fd=directory)
        try:
            # An opener is announced by a signal. Unlike SIGIO, this one is ignored by default.
            fcntl.fcntl(descriptor, fcntl.F_SETSIG, signal.SIGURG)
            try:
                fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_WRLCK)
            except PermissionError:
                if os.geteuid():
                    raise
                _request_as(owner, descriptor)
        finally:
            os.close(descriptor)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False


def _request_as(owner: int, descriptor: int) -> None:
    """For a container's root, who lacks CAP_LEASE. Only this thread changes its user."""
    at_parents_death = ctypes.c_int()
    libc.prctl(_PR_GET_PDEATHSIG, ctypes.byref(at_parents_death), 0, 0, 0)
    parent, user = os.getppid(), libc.setfsuid(owner)
    try:
        fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_WRLCK)
    finally:
        libc.setfsuid(user)
        if at_parents_death.value:  # a change of user cancels it
            libc.prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(at_parents_death.value), 0, 0, 0)
            if os.getppid() != parent:
                os.kill(os.getpid(), at_parents_death.value)


def _request(descriptor: int) -> None:
    try:
        fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_WRLCK)
    except PermissionError:
        # A sandboxed root may lack CAP_LEASE, which the file's owner does not need.
        parent, user = os.getppid(), os.geteuid()
        os.seteuid(os.fstat(descriptor).st_uid)
        try:
            fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_WRLCK)
        finally:
            os.seteuid(user)
            die_with(parent)  # a change of user cancels it
