"""Unlinks ordinary files, each straight after a last look at it. A large run spends most of its time here."""

import os
from collections.abc import Callable, Iterable, Mapping
from time import monotonic

from sweeper.core.batch import Outcome
from sweeper.core.objection import Objection, marked_by
from sweeper.core.weight import Weight
from sweeper.errors import cause
from sweeper.guards.item_guards import differs
from sweeper.linux.lease import is_open
from sweeper.linux.stopping import Stop
from sweeper.linux.tree import BLOCK, Link, link_of
from sweeper.stores.files.filters import Filter
from sweeper.stores.files.listing import FINGERPRINT, RECORD, PathBatch
from sweeper.stores.files.open_files import OPEN_ELSEWHERE
from sweeper.stores.files.opener import VANISHED

BATCH_SECONDS = 0.5
"""After this long, the rest of a batch waits for a newer snapshot of the host."""
NO_LONGER_SELECTED = Objection("changed", "no longer selected")
OwnerCheck = Callable[[int], Objection | None]
"""From a file's uid to what holds it."""


class Unlinker:
    """For one batch. `names` are its listing's. If it goes to the trash, files are renamed instead."""

    def __init__(
        self,
        batch: PathBatch,
        names: list[str],
        outcome: Outcome,
        stop: Stop,
        check_owner: OwnerCheck | None,
        use_leases: bool,
    ) -> None:
        self._check_owner, self._use_leases = check_owner, use_leases
        self._names, self._records, self._outcome, self._stopping = names, batch.listing.records, outcome, stop.flag
        self._move = batch.bin.mover(batch.listing.prefix) if batch.bin else None
        self._deadline = monotonic() + BATCH_SECONDS
        self._blocks = self._inodes = 0
        self._has_begun = False  # each batch gets somewhere, however slow the disk
        self._links: list[Link] = []

    @property
    def must_end(self) -> bool:
        """Whether the batch's time is up, or the run is to stop."""
        return bool(self._stopping[0]) or monotonic() > self._deadline

    @property
    def freed(self) -> Weight:
        return Weight(self._blocks * BLOCK, self._inodes, self._links)

    def look(self, directory: int, name_starts: int, position: int) -> os.stat_result | None:
        """Returns a file's status if `unlink` would find nothing against it."""
        name = self._names[position][name_starts:]
        try:
            now = os.lstat(name, dir_fd=directory)
            must_stay = (
                FINGERPRINT.unpack_from(self._records, position * RECORD.size)
                != (now.st_mtime, now.st_ino, now.st_size, now.st_mode)
                or (self._check_owner and self._check_owner(now.st_uid))
                or (self._use_leases and is_open(directory, name, now))
            )
        except OSError:
            return None
        return None if must_stay else now

    def unlink(
        self, directory: int, positions: Iterable[int], name_starts: int = 0, may_end: bool = True
    ) -> int | None:
        """Unlinks files of one directory. If it has to end early, returns the first position that it did not reach.

        `name_starts` is the length of the directory's part in each of `names`.
        """
        names, records, done, stopping = self._names, self._records, self._outcome.done, self._stopping
        lstat, unlink, planned, size = os.lstat, os.unlink, FINGERPRINT.unpack_from, RECORD.size
        move, check_owner, use_leases = self._move, self._check_owner, self._use_leases
        for position in positions:
            if may_end and (stopping[0] or (monotonic() > self._deadline and self._has_begun)):
                return position
            self._has_begun = True
            name = names[position][name_starts:]
            try:
                now = lstat(name, dir_fd=directory)
                then, found = planned(records, position * size), (now.st_mtime, now.st_ino, now.st_size, now.st_mode)
                if then != found and differs(then, found):
                    self._outcome.skipped.append((names[position], Objection("changed")))
                    continue
                if check_owner and (objection := check_owner(now.st_uid)):
                    self._outcome.skipped.append((names[position], objection))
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

    def check(uid: int) -> Objection | None:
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
