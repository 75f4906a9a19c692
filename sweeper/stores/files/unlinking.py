"""Unlinks ordinary files, each straight after a last look at it. A large run spends most of its time here."""

import os
from collections.abc import Callable, Iterable, Mapping
from time import monotonic, thread_time

from sweeper.core.batch import Outcome
from sweeper.core.veto import Veto, marked_by
from sweeper.core.weight import Weight
from sweeper.errors import cause
from sweeper.guards.item_guards import differs
from sweeper.linux.lease import is_open
from sweeper.linux.stopping import Stop
from sweeper.linux.tree import BLOCK, Link, link_of
from sweeper.stores.files.filters import Filter
from sweeper.stores.files.inspect import OPEN_ELSEWHERE
from sweeper.stores.files.listing import FINGERPRINT, RECORD, PathBatch
from sweeper.stores.files.opener import VANISHED

BATCH_SECONDS = 0.5
"""After this long, the rest of a batch waits for a newer snapshot of the host."""
_FRESH_SECONDS = 0.01
NO_LONGER_SELECTED = Veto("changed", "no longer selected")
OwnerCheck = Callable[[int], Veto | None]
"""From a file's uid to what keeps it."""


def next_look(cpu_seconds: float) -> float:
    """Returns when to read the markers and the `current` links again, given what it took the last time."""
    # CPU time, since by the wall clock a busy host would widen the window.
    return monotonic() + max(_FRESH_SECONDS, 10 * cpu_seconds)


class Deadline:
    """Ends a batch after `BATCH_SECONDS`, or once a marker or a link has changed. The rest is then judged anew."""

    def __init__(self, has_changed: Callable[[], bool], cpu_seconds: float) -> None:
        """`cpu_seconds` is about what `has_changed` takes."""
        self._has_changed, self._end = has_changed, monotonic() + BATCH_SECONDS
        self.safe_until = min(self._end, next_look(cpu_seconds))
        """Until then it has not passed, so a hot loop need not ask."""

    def has_passed(self) -> bool:
        if (now := monotonic()) <= self.safe_until:
            return False
        began = thread_time()
        if now > self._end or self._has_changed():
            self._end = 0.0
            return True
        self.safe_until = min(self._end, next_look(thread_time() - began))
        return False


class Unlinker:
    """For one batch. `names` are its listing's. If it goes to the trash, files are renamed instead."""

    def __init__(
        self, batch: PathBatch, names: list[str], outcome: Outcome, stop: Stop, deadline: Deadline, use_leases: bool
    ) -> None:
        self._names, self._records, self._outcome, self._stopping = names, batch.listing.records, outcome, stop.flag
        self._move = batch.bin.mover(batch.listing.prefix) if batch.bin else None
        self._deadline, self._use_leases = deadline, use_leases
        self._blocks = self._inodes = 0
        self._first = batch.positions[0]  # each batch gets somewhere, however slow the disk
        self._links: list[Link] = []

    @property
    def must_end(self) -> bool:
        """Whether the batch's time is up, or the run is to stop."""
        return bool(self._stopping[0]) or self._deadline.has_passed()

    @property
    def freed(self) -> Weight:
        return Weight(self._blocks * BLOCK, self._inodes, self._links)

    def unlink(
        self,
        directory: int,
        positions: Iterable[int],
        name_starts: int,
        check_owner: OwnerCheck | None,
        may_end: bool = True,
    ) -> int | None:
        """Unlinks files of one directory. If it has to end early, returns the first position that it did not reach.

        `name_starts` is the length of the directory's part in each of `names`.
        """
        names, records, done, stopping = self._names, self._records, self._outcome.done, self._stopping
        lstat, unlink, planned, size = os.lstat, os.unlink, FINGERPRINT.unpack_from, RECORD.size
        move, use_leases, deadline = self._move, self._use_leases, self._deadline
        for position in positions:
            if may_end and (
                stopping[0] or (monotonic() > deadline.safe_until and position != self._first and deadline.has_passed())
            ):
                return position
            name = names[position][name_starts:]
            try:
                now = lstat(name, dir_fd=directory)
                then, found = planned(records, position * size), (now.st_mtime, now.st_ino, now.st_size, now.st_mode)
                if then != found and differs(then, found):
                    self._outcome.skipped.append((names[position], Veto("changed")))
                    continue
                if check_owner and (veto := check_owner(now.st_uid)):
                    self._outcome.skipped.append((names[position], veto))
                    continue
                if use_leases and is_open(directory, name, now):
                    self._outcome.skipped.append((names[position], OPEN_ELSEWHERE))
                    continue
                if move:
                    move(directory, name, names[position])
                else:
                    unlink(name, dir_fd=directory)
            except OSError as error:
                report(self._outcome, names[position], error)
                continue
            done.append(names[position])
            if now.st_nlink == 1:
                self._blocks += now.st_blocks
                self._inodes += 1
            else:
                self._links.append(link_of(now))
        return None


def owner_check(wanted: Filter, markers: Mapping[int, str]) -> OwnerCheck | None:
    """Returns None if any owner will do. A fingerprint has the size, but chown leaves it as it was."""

    def check(uid: int) -> Veto | None:
        if uid in markers:
            return marked_by(markers[uid])
        return None if wanted.takes_owner(uid) else NO_LONGER_SELECTED

    return check if wanted.by_owner or markers else None


def report(outcome: Outcome, name: str, error: OSError) -> None:
    """Records why an entry could not be removed."""
    if isinstance(error, FileNotFoundError):
        outcome.skipped.append((name, VANISHED))
    else:
        outcome.failed.append((name, cause(error)))
