"""Lets a change to the holds wait for the batches that runs began before it.

While a run has batches under way, it claims the serial of the holds that cleared them: a shared lock on that byte of
`state_dir` itself, which takes no space and needs no right to write. A claim never waits.
"""

import fcntl
import os
import struct
import time

from sweeper.linux.stopping import Stop

_FLOCK = struct.Struct("hhqqi4x")
_POLL_SECONDS = 0.01


def claim(state_dir: str, serial: int) -> int:
    """Returns the descriptor to give to `end_claim`. Raises `OSError`."""
    descriptor = os.open(state_dir, os.O_RDONLY | os.O_DIRECTORY)
    try:
        _control(descriptor, fcntl.F_OFD_SETLK, fcntl.F_RDLCK, serial, 1)
    except OSError:
        os.close(descriptor)
        raise
    return descriptor


def end_claim(descriptor: int) -> None:
    _control(descriptor, fcntl.F_OFD_SETLK, fcntl.F_UNLCK, 0, 0)  # idle workers still share the descriptor
    os.close(descriptor)


def has_earlier_claims(state_dir: str, serial: int) -> bool:
    """Returns whether a batch that older holds had cleared is under way."""
    descriptor = os.open(state_dir, os.O_RDONLY | os.O_DIRECTORY)
    try:
        return _control(descriptor, fcntl.F_OFD_GETLK, fcntl.F_WRLCK, 0, serial) != fcntl.F_UNLCK
    finally:
        os.close(descriptor)


def wait_for_earlier_claims(state_dir: str, serial: int, patience: float, stop: Stop) -> bool:
    """Returns whether every batch that older holds had cleared has ended, within `patience` seconds."""
    deadline = time.monotonic() + patience
    while has_earlier_claims(state_dir, serial):
        if stop.requested or time.monotonic() > deadline:
            return False
        time.sleep(_POLL_SECONDS)
    return True


def _control(descriptor: int, command: int, mode: int, start: int, length: int) -> int:
    return int(_FLOCK.unpack(fcntl.fcntl(descriptor, command, _FLOCK.pack(mode, os.SEEK_SET, start, length, 0)))[0])
