"""Runs the `min_free` stage in growing rounds where freed space shows late or never, and stops it if none does."""

import contextlib
import os
import time
from collections import deque
from collections.abc import Iterator, Sequence
from enum import Enum, auto
from functools import partial

from sweeper._text import escape
from sweeper.config.policy import Policy, RootedPolicy
from sweeper.core.plan import Step
from sweeper.core.veto import Veto
from sweeper.errors import SweeperError, cause
from sweeper.host.context import RunContext
from sweeper.linux.expand import expand
from sweeper.linux.mounts import disk_of, filesystem_type, space
from sweeper.linux.stopping import Stop
from sweeper.linux.syscalls import checked, libc
from sweeper.planning.free_space import shortfall
from sweeper.records.min_free_pause import pause_path, read_pause, write_pause
from sweeper.records.reserve import Reserve
from sweeper.records.run_log import RunLog

# A sync is enough on btrfs. The others free in the background: ZFS over a few transaction groups of 5 seconds.
_SECONDS_UNTIL_SHOWN = {"btrfs": 1, "zfs": 20, "bcachefs": 20}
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


def seconds_until_shown(root: str) -> int:
    """Returns how long freed space may take to show, or 0 on a filesystem where it shows at once."""
    descriptor = os.open(root, os.O_PATH)
    try:
        return _SECONDS_UNTIL_SHOWN.get(filesystem_type(descriptor), 0)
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
                        if seconds_until_shown(root):
                            _sync(root)


def _sync(root: str) -> None:
    descriptor = os.open(root, os.O_RDONLY | os.O_DIRECTORY)
    try:
        checked(libc.syncfs(descriptor))
    finally:
        os.close(descriptor)


_INLINE_BYTES = 4096  # a file of one block may live in the metadata, which free space does not count
_FREED_NOTHING = Veto("min_free", "deleting freed no space")

Round = tuple[Sequence[Step], Veto | None]
"""Steps to perform, or to skip for a reason."""


class SpaceCheckpoints:
    def __init__(self, context: RunContext, reserve: Reserve, log: RunLog) -> None:
        self._context, self._reserve, self._log = context, reserve, log

    def rounds(self, steps: Sequence[Step]) -> Iterator[Round]:
        """Yields every step once. The caller finishes a round before it asks for the next."""
        devices = {root: disk_of(root) for root in {step.root.inventory.root for step in steps}}
        filesystems: dict[int, list[Step]] = {}
        for step in steps:
            filesystems.setdefault(devices[step.root.inventory.root], []).append(step)
        for its_steps in filesystems.values():
            root = its_steps[0].root.inventory.root
            if seconds := seconds_until_shown(root):
                yield from self._measured_rounds(root, deque(its_steps), seconds)
            else:
                yield its_steps, None

    def _measured_rounds(self, root: str, waiting: deque[Step], seconds: int) -> Iterator[Round]:
        context, result, count = self._context, self._log.result, 1
        target, path = (
            context.policy.min_free,
            pause_path(context.config.settings.state_dir, context.name, root),
        )
        assert target is not None
        meter = SpaceMeter(root, seconds, context.stop)
        while waiting and shortfall(root, target):
            before, steps = result.freed_bytes, _take(waiting, count)
            inodes = sum(batch.listing.weigh(batch.positions).inodes for _, batch in steps)
            yield steps, None
            context.stop.check()
            deleted, count = max(result.freed_bytes - before - inodes * _INLINE_BYTES, 0), 2 * count
            gain = meter.gain_from(deleted)
            if gain is Gain.SOME:
                with contextlib.suppress(OSError):  # the pause has ended either way
                    os.unlink(path)
            elif gain is Gain.NONE and shortfall(root, target) and self._pause(root, path, deleted, meter.free):
                yield waiting, _FREED_NOTHING
                return
        yield waiting, None

    def _pause(self, root: str, path: str, deleted: int, free: int) -> bool:
        """Records a round that freed nothing. Returns whether the evidence is now enough to stop."""
        pause = read_pause(path).extended(deleted, free, time.time())
        try:
            self._reserve.retry(partial(write_pause, path, pause))
        except OSError as error:
            self._log.warning(f"later runs will not know that deleting freed no space ({cause(error)}): {escape(path)}")
        if pause.seconds:
            self._log.problem(pause.problem(self._context.policy.min_free_name, root, path))
        return bool(pause.seconds)


def _take(waiting: deque[Step], count: int) -> list[Step]:
    """Removes and returns the steps for about `count` items."""
    taken = []
    while waiting and count > 0:
        root, batch = waiting.popleft()
        first, rest = batch.split(count)
        if rest:
            waiting.appendleft(Step(root, rest))
        taken.append(Step(root, first))
        count -= len(first.positions)
    return taken
