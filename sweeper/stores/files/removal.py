"""Removes one batch, inside a confined worker, a directory at a time.

Ordinary files that no guard watches are unlinked after one last look. All else goes to `ItemRemoval`.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import filterfalse, groupby

from sweeper.config.policy import RootedPolicy
from sweeper.core.batch import Outcome
from sweeper.core.weight import combined
from sweeper.guards.facts import GuardContext
from sweeper.linux.stopping import Stop
from sweeper.stores.files.item_removal import ItemRemoval
from sweeper.stores.files.listing import PathBatch
from sweeper.stores.files.opener import DirectoryOpener
from sweeper.stores.files.recheck import Recheck
from sweeper.stores.files.unlinking import Deadline, Unlinker


class Removal:
    """The loop over one batch. `slow_branch` takes the entries that the guards must see one by one."""

    def __init__(
        self,
        policy: RootedPolicy,
        stop: Stop,
        snapshot: GuardContext,
        batch: PathBatch,
        opener: DirectoryOpener,
        slow_branch: type[ItemRemoval],
    ) -> None:
        self._stop, self._batch, self._outcome, owners = stop, batch, Outcome(), batch.listing.owners
        self._in_families = {*owners, *owners.values()}
        self._has_sets = bool(batch.ties) and len(next(batch.families())) < len(batch.positions)
        # Trees in a batch of sets are small, and half a set would pass for a backup. So no stop is heard inside one.
        self._recheck = recheck = Recheck(policy, Stop() if self._has_sets else stop, snapshot, batch, opener)
        recheck.enter(recheck.directory_of(batch.positions[0]))
        deadline = Deadline(recheck.has_changed, recheck.cpu_seconds)
        self._unlinker = Unlinker(batch, recheck.names, self._outcome, stop, deadline, recheck.use_leases)
        self._items = slow_branch(batch, recheck, self._unlinker, self._outcome)

    def run(self) -> Outcome:
        """Hands back what there is no time for."""
        batch, outcome = self._batch, self._outcome
        unreached = self._remove_sets() if self._has_sets else self._remove_by_directory()
        if unreached is not None and not self._stop.requested:
            outcome.again.append(replace(batch.part(batch.positions[batch.positions.index(unreached) :]), also=()))
        outcome.freed = combined([*self._items.weights, self._unlinker.freed])
        return outcome

    def _remove_by_directory(self) -> int | None:
        """Returns the position at which it had to end, if any. So do the methods below."""
        recheck, unlink = self._recheck, self._unlinker.unlink
        for directory, positions in recheck.by_directory():
            recheck.enter(directory)
            if self._in_families or not recheck.are_plain(positions):
                unreached = self._look_closer(positions)
            else:
                unreached = unlink(recheck.descriptor, positions, recheck.name_starts, recheck.check_owner)
            if unreached is not None:
                return unreached
        return None

    def _look_closer(self, positions: Sequence[int]) -> int | None:
        """For a directory in which some entries, or all, concern a guard or have companions."""
        recheck, unlink = self._recheck, self._unlinker.unlink
        any_file, singled_out = recheck.any_file, self._in_families | recheck.remarkable.intersection(positions)
        for is_singled_out, group in groupby(positions, singled_out.__contains__):
            run, unreached = list(group), None
            if is_singled_out:
                unreached = self._remove_families(run)
            elif not any_file:
                unreached = unlink(recheck.descriptor, run, recheck.name_starts, recheck.check_owner)
            elif self._must_end_at(run[0]):
                unreached = run[0]
            else:
                self._items.skip(run, any_file)
            if unreached is not None:
                return unreached
        return None

    def _remove_families(self, positions: list[int]) -> int | None:
        try:
            for family in self._batch.part(positions).families():
                if self._must_end_at(family[0]):
                    return family[0]
                self._items.remove(family, may_wait=not self._stop.throttle)
            return None
        finally:
            self._items.finish_those_aside()

    def _remove_sets(self) -> int | None:
        """Looks at all of a set before any of it goes, and ends only between sets.

        At the first trouble it hands the rest back, so that the executor decides what must stay with what.
        """
        batch, done, reached = self._batch, self._outcome.done, 0
        for _, members in batch.sets():
            if self._must_end_at(members[0]):
                return members[0]
            families = list(batch.part(members).families()) if self._in_families else [[each] for each in members]
            end = reached + len(members)
            if self._may_all_go(members[len(families[0]) :]):  # the first gets its look as it goes
                for family in families:
                    self._remove_member(family)
                    if len(done) < (reached := reached + len(family)):
                        break
            if len(done) < end:
                self._outcome.again += batch.handed_back(reached, end)
                break
        return None

    def _may_all_go(self, positions: list[int]) -> bool:
        recheck = self._recheck
        for directory, group in groupby(positions, recheck.directory_of):
            recheck.enter(directory)
            if not recheck.spans_directories:
                recheck.read_links()
            run = list(group)
            doubtful = list(filterfalse(recheck.unchanged, run)) if recheck.are_plain(run) else run
            if doubtful and recheck.veto(doubtful):
                return False
        return True

    def _remove_member(self, family: list[int]) -> None:
        recheck = self._recheck
        recheck.enter(recheck.directory_of(family[0]))
        if recheck.spans_directories and recheck.are_plain(family):
            self._unlinker.unlink(recheck.descriptor, family, recheck.name_starts, recheck.check_owner, may_end=False)
        else:
            self._items.remove(family)

    def _must_end_at(self, position: int) -> bool:
        """Each batch gets past its first entry, however slow the disk."""
        return self._unlinker.must_end and (position != self._batch.positions[0] or self._stop.requested)
