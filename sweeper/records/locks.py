"""Locks and claims, as byte ranges: they need no disk space, and end with their process."""

import fcntl
import os
import struct
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from hashlib import blake2b

from sweeper._text import encode, human_span, with_parents
from sweeper.config.policy import Policy
from sweeper.errors import BusyError, SweeperError
from sweeper.linux.files import closed_after, make_directory, open_private
from sweeper.linux.stopping import Stop

_FLOCK = struct.Struct("hhqqi4x")
_POLL_SECONDS = 0.02
_DYING_SECONDS = 0.3  # a killed run's workers outlive it by a moment, and share its locks


def policy_key(name: str, policy: Policy | None) -> str:
    """Two runs are of the same policy when its name and its roots are the same."""
    sources = sorted(policy.sources) if policy else ()
    return blake2b(encode("\0".join((name, *sources))), digest_size=8).hexdigest()


def lock_path(state_dir: str) -> str:
    return os.path.join(state_dir, "lock")


class Locks:
    """On one owner-only file, so no other user can hold them. They last until the run's last worker is gone."""

    def __init__(self, state_dir: str, stop: Stop) -> None:
        make_directory(state_dir)
        self._descriptor = open_private(lock_path(state_dir), os.O_RDWR | os.O_CREAT)
        self._stop = stop

    def close(self) -> None:
        os.close(self._descriptor)

    def lock_policy(self, key: str) -> None:
        if not self._wait({f"policy {key}": fcntl.F_WRLCK}, _DYING_SECONDS):
            raise BusyError("this policy is already running")

    def lock_paths(self, paths: Iterable[str], patience: float) -> None:
        """Each path or URL alone and its ancestors shared, so that nested roots take turns too."""
        wanted: dict[str, int] = {}
        for path in paths:
            wanted[f"path {path}"] = fcntl.F_WRLCK
            for above in with_parents(path)[1:]:
                wanted.setdefault(f"path {above}", fcntl.F_RDLCK)
        if not self._wait(wanted, patience):
            raise SweeperError(
                f"another policy held this root for over {human_span(patience)}; run later, or raise lock_timeout"
            )

    def try_lock(self, label: str) -> bool:
        return self._set(label, fcntl.F_WRLCK)

    def release(self, label: str) -> None:
        self._set(label, fcntl.F_UNLCK)

    @contextmanager
    def briefly(self, label: str, patience: float, stoppable: bool = False) -> Iterator[bool]:
        """Yields whether the lock was had. By default a stop does not end the wait: a footer must still be written."""
        is_locked = self._wait({label: fcntl.F_WRLCK}, patience, stoppable)
        try:
            yield is_locked
        finally:
            self.release(label)

    def _wait(self, wanted: Mapping[str, int], patience: float, stoppable: bool = True) -> bool:
        """All or none, so that two runs cannot each hold what the other waits for."""
        deadline = time.monotonic() + patience
        pause = 0.0005
        while not all(self._set(label, mode) for label, mode in wanted.items()):
            for label in wanted:
                self.release(label)
            if stoppable:
                self._stop.check()
            if time.monotonic() > deadline:
                return False
            time.sleep(pause)
            pause = min(2 * pause, _POLL_SECONDS)
        return True

    def _set(self, label: str, mode: int) -> bool:
        offset = int.from_bytes(blake2b(encode(label), digest_size=7).digest())
        try:
            _control(self._descriptor, fcntl.F_OFD_SETLK, mode, offset, 1)
        except (BlockingIOError, PermissionError):
            return False
        return True


@contextmanager
def locked(state_dir: str, label: str, patience: float) -> Iterator[bool]:
    """Does `Locks.briefly` for a caller that holds no other lock. Raises `OSError`."""
    with closing(Locks(state_dir, Stop())) as locks, locks.briefly(label, patience) as is_locked:
        yield is_locked


@contextmanager
def claim(state_dir: str, serial: int) -> Iterator[None]:
    """Makes a change to the holds wait for the block, whose batches the holds with this serial have cleared.

    It is a shared lock on that byte of `state_dir` itself, which needs no right to write. A claim never waits.
    """
    descriptor = os.open(state_dir, os.O_RDONLY | os.O_DIRECTORY)
    try:
        _control(descriptor, fcntl.F_OFD_SETLK, fcntl.F_RDLCK, serial, 1)
        yield
    finally:
        _control(descriptor, fcntl.F_OFD_SETLK, fcntl.F_UNLCK, 0, 0)  # idle workers still share the descriptor
        os.close(descriptor)


def has_earlier_claims(state_dir: str, serial: int) -> bool:
    """Returns whether a batch that older holds had cleared is under way."""
    with closed_after(os.open(state_dir, os.O_RDONLY | os.O_DIRECTORY)) as descriptor:
        return _control(descriptor, fcntl.F_OFD_GETLK, fcntl.F_WRLCK, 0, serial) != fcntl.F_UNLCK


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
