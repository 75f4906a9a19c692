"""Carries out the batches of a policy that compresses or moves."""

import contextlib
import os
from collections.abc import Callable, Container, Iterator, Sequence

from sweeper.config.policy import PathsPolicy
from sweeper.core.batch import Batch, JournalData, Outcome
from sweeper.core.plan import Plan
from sweeper.guards.facts import GuardContext
from sweeper.host.context import RunContext
from sweeper.host.roots import links_of
from sweeper.linux import landlock
from sweeper.stores.files import recovery
from sweeper.stores.files.actions.destination import Destination
from sweeper.stores.files.actions.job import fate_job
from sweeper.stores.files.actions.obstacles import obstacles_to
from sweeper.stores.files.file_actor import FileActor
from sweeper.stores.files.listing import PathBatch
from sweeper.stores.files.removal import remover
from sweeper.stores.files.timestamps import set_mtime


class FateActor(FileActor):
    def __init__(
        self,
        plan: Plan,
        context: RunContext,
        guard_context: Callable[[Container[int]], GuardContext],
        destination: Destination | None,
        renamed: set[str],
    ) -> None:
        """`renamed` has the roots whose items need no copying."""
        self._policy = policy = context.policy_as(PathsPolicy)
        self._destination, self._renamed = destination, renamed
        self._mtimes: dict[tuple[str, ...], float] = {}
        job = fate_job(remover(policy, context.stop), context.stop, destination, renamed)
        rights = landlock.COPY | (landlock.MOVE if renamed else 0)
        super().__init__(plan, context, guard_context, job, rights, bundled=False)
        self._roots |= {destination.top} if destination else set()

    def journal_entry(self, batch: Batch, describe: Callable[..., JournalData] = recovery.journal_entry) -> JournalData:
        entry = super().journal_entry(batch, describe)
        if not batch.verb.keeps_data:
            return entry
        assert isinstance(batch, PathBatch)
        listing = batch.listing
        entry |= {"fate": batch.verb.name, "token": batch.token, "links": links_of(self._policy, listing.root)}
        # What has one of these names already is not this run's, whatever it looks like.
        entry["taken"] = list(obstacles_to(listing, batch.names(), batch.verb, self._destination))
        if destination := self._destination:
            parts = destination.parts_for(listing.prefix)
            entry["destination"] = {
                "path": destination.top.path,
                "inode": destination.top.identity[1],
                "parts": parts,
                "mtimes": self._wanted_mtimes(destination, parts, max(map(listing.newest_mtime, batch.positions))),
                "renames": listing.root.path in self._renamed,
            }
        return entry

    def perform(self, batches: Iterator[Batch], ordered: bool) -> Iterator[tuple[Batch, Outcome]]:
        for batch, outcome in super().perform(batches, ordered):
            if batch.verb.keeps_data and self._destination:
                self._set_mtimes(self._destination, self._destination.parts_for(batch.listing.prefix))
            yield batch, outcome

    def _wanted_mtimes(self, destination: Destination, parts: Sequence[str], newest: float) -> list[float]:
        """Returns the mtime for each directory from `move_to` down: its own, or that of the newest arrival if later.

        Such a directory may be an item of another policy, which must not take it for new.
        """
        levels = [tuple(parts[:depth]) for depth in range(len(parts) + 1)]
        if levels[-1] not in self._mtimes:
            for level, descriptor in destination.way_to(parts):
                self._mtimes.setdefault(level, os.fstat(descriptor).st_mtime)
        for level in levels:
            self._mtimes[level] = max(self._mtimes.get(level, newest), newest)
        return [self._mtimes[level] for level in levels]

    def _set_mtimes(self, destination: Destination, parts: Sequence[str]) -> None:
        for level, descriptor in destination.way_to(parts):
            with contextlib.suppress(OSError):  # only its owner may; it then looks new, and is kept for longer
                set_mtime(descriptor, self._mtimes[level])
