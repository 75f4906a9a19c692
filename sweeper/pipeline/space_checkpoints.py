"""Runs the `min_free` stage in growing rounds where a deletion may free nothing, and stops it if one did not."""

import contextlib
import os
import time
from collections import deque
from collections.abc import Iterator, Sequence
from functools import partial

from sweeper._text import escape
from sweeper.core.objection import Objection
from sweeper.core.plan import Step
from sweeper.errors import cause
from sweeper.host.context import RunContext
from sweeper.linux.mounts import disk_of
from sweeper.pipeline.pending_space import Gain, SpaceMeter, seconds_to_settle
from sweeper.planning.free_space import shortfall
from sweeper.records.min_free_pause import pause_path, read_pause, write_pause
from sweeper.records.reserve import Reserve
from sweeper.records.run_log import RunLog

_INLINE_BYTES = 4096  # a file of one block may live in the metadata, which free space does not count
_FREED_NOTHING = Objection("min_free", "deleting freed no space")

Round = tuple[Sequence[Step], Objection | None]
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
            if seconds := seconds_to_settle(root):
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
            self._log.problem(pause.problem(root, path))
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
