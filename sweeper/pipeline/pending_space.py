"""Measures free space on filesystems that report a deletion late, and not at all while a snapshot holds the data."""

import contextlib
import os
import time
from enum import Enum, auto

from sweeper.config.policy import Policy, RootedPolicy
from sweeper.errors import SweeperError
from sweeper.linux.expand import expand
from sweeper.linux.mounts import disk_of, filesystem_type, space
from sweeper.linux.stopping import Stop
from sweeper.linux.syscalls import checked, libc
from sweeper.planning.free_space import shortfall

# A sync is enough on btrfs. The others free in the background: ZFS over a few transaction groups of 5 seconds.
_SECONDS_TO_SETTLE = {"btrfs": 1, "zfs": 20, "bcachefs": 20}
_MOST_COMPRESSION = 64  # btrfs gives a file's size before compression, which is up to 32 times what it frees


class Gain(Enum):
    SOME = auto()
    NONE = auto()
    UNKNOWN = auto()
    """Nothing was deleted, others write fast enough to hide what it freed, or the run is stopping."""


class SpaceMeter:
    """Tells whether the deletions since its last reading freed any space."""

    def __init__(self, root: str, seconds: int, stop: Stop) -> None:
        self._root, self._seconds, self._stop = root, seconds, stop
        self._read()

    def gain_from(self, deleted: int) -> Gain:
        if not deleted:
            return Gain.UNKNOWN
        before, began = self.free, self._read_at
        self._read()
        after, ended = self.free, self._read_at
        enough = before + deleted / _MOST_COMPRESSION
        # The wait lets late space arrive, and shows how fast the disk fills while nothing is deleted.
        for _ in range(self._seconds):
            if self.free >= enough:
                break
            time.sleep(1)
            self._stop.check()
            if self._stop.is_asked:  # the rest of a set must go before the run is killed
                return Gain.UNKNOWN
            self._read()
        if self.free >= enough:
            return Gain.SOME
        written = max(before - after, (after - self.free) * (ended - began) / (self._read_at - ended))
        return Gain.UNKNOWN if written >= deleted / 2 else Gain.NONE

    def _read(self) -> None:
        _sync(self._root)
        found = space(self._root)
        self.free, self._read_at = int(min(found.free, found.size)), time.monotonic()


def seconds_to_settle(root: str) -> int:
    """Returns how long freed space may take to show, or 0 on a filesystem where it shows at once."""
    descriptor = os.open(root, os.O_PATH)
    try:
        return _SECONDS_TO_SETTLE.get(filesystem_type(descriptor), 0)
    finally:
        os.close(descriptor)


def commit_if_short(policy: Policy) -> None:
    """Syncs, once, each such filesystem of the policy that misses `min_free`. The scan reports a bad root."""
    if not isinstance(policy, RootedPolicy) or not (target := policy.min_free):
        return
    seen: set[int] = set()
    for glob in policy.root:
        with contextlib.suppress(SweeperError):
            for root in expand(glob, []):
                with contextlib.suppress(OSError):
                    if (device := disk_of(root)) not in seen and shortfall(root, target):
                        seen.add(device)
                        if seconds_to_settle(root):
                            _sync(root)


def _sync(root: str) -> None:
    descriptor = os.open(root, os.O_RDONLY | os.O_DIRECTORY)
    try:
        checked(libc.syncfs(descriptor))
    finally:
        os.close(descriptor)
