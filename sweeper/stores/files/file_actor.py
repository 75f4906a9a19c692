"""Carries out a file kind's batches, in worker processes that Landlock confines to the roots."""

import os
from collections.abc import Callable, Container, Iterator
from dataclasses import replace

from sweeper.config.policy import PathsPolicy
from sweeper.core.batch import Batch, JournalData, Outcome
from sweeper.core.objection import Objection
from sweeper.core.plan import Plan
from sweeper.core.verbs import Verb
from sweeper.guards.facts import GuardContext
from sweeper.host.context import RunContext
from sweeper.linux import landlock
from sweeper.linux.cursor import open_known
from sweeper.linux.pool import Crash, Pool
from sweeper.records.journal import FOLLOW_UP
from sweeper.stores.files import recovery
from sweeper.stores.files.listing import PathBatch, PathListing
from sweeper.stores.files.remnants import emptied_note
from sweeper.stores.files.removal import recheck
from sweeper.stores.files.timestamps import DirectoryTimes

Job = Callable[[GuardContext, PathBatch], Outcome]
"""What a worker does with one batch."""


class FileActor:
    def __init__(
        self,
        plan: Plan,
        context: RunContext,
        guard_context: Callable[[Container[int]], GuardContext],
        job: Job,
        rights: int,
        bundled: bool,
    ) -> None:
        """`guard_context` is given the workers' pids. With `bundled`, a batch that was taken may wait behind others."""
        listings = [step.batch.listing for stage in plan.stages for step in stage.steps]
        self._roots = {listing.root for listing in listings if isinstance(listing, PathListing)}
        self._context, self._guard_context, self._rights = context, guard_context, rights
        self._times = DirectoryTimes(plan)
        self._to_prune = {step.listing.prefix + step.listing.packed_names + "/" for step in _prunings(plan)}
        self._pool = Pool(job, context.config.settings.workers, self._confine, listings, bundled)

    def journal_entry(self, batch: Batch, describe: Callable[..., JournalData] = recovery.journal_entry) -> JournalData:
        assert isinstance(batch, PathBatch)
        listing = batch.listing
        if batch.verb is Verb.PRUNE and listing.in_outer_item:
            # The parent inherits its time, and no batch of this run has read that if an earlier run emptied it.
            self._times.remember(_inside(batch))
        mtime = self._times.remember(batch)
        entry = describe(batch) | ({} if mtime is None else {"directory_mtime": mtime})
        if self._to_prune and (emptied := self._emptied_by(batch)):
            entry[FOLLOW_UP] = emptied
        return entry

    def _emptied_by(self, batch: PathBatch) -> list[JournalData]:
        """Returns a note for each of the batch's directories that is to be pruned."""
        listing, notes = batch.listing, {}
        for position, name in zip(batch.positions, batch.names(), strict=True):
            *parts, last = name.split("/")
            if (prefix := listing.prefix + name.removesuffix(last)) in self._to_prune and prefix not in notes:
                inode = listing.directory_inode(position)
                notes[prefix] = emptied_note(listing.root.path, (*listing.parts, *parts), inode)
        return list(notes.values())

    def perform(self, batches: Iterator[Batch], ordered: bool) -> Iterator[tuple[Batch, Outcome]]:
        def next_batch() -> PathBatch | None:
            if batch := next(batches, None):
                assert isinstance(batch, PathBatch)
                self._times.started(batch)
                return batch
            return None

        for batch, result in self._pool.run(next_batch, lambda: self._guard_context(self._pool.pids), ordered):
            outcome = Outcome(crash=result.reason) if isinstance(result, Crash) else result
            outcome.warnings += self._times.restore(batch, outcome.unfinished)
            yield batch, outcome

    def recheck(self, batch: Batch) -> Objection | None:
        assert isinstance(batch, PathBatch)
        policy = self._context.policy_as(PathsPolicy)
        return recheck(policy, self._context.stop, self._guard_context(self._pool.pids), batch)

    def close(self) -> None:
        self._pool.close()
        self._times.restore_all()

    def _confine(self) -> None:
        landlock.confine(self._open_roots(), self._rights)

    def _open_roots(self) -> Iterator[int]:
        for root in self._roots:
            try:
                descriptor = open_known(root.path, root.identity)
            except OSError:  # its batches will find the same, and say so
                continue
            yield descriptor
            os.close(descriptor)


def _prunings(plan: Plan) -> Iterator[Batch]:
    return (step for step in plan.extra_steps if step.verb is Verb.PRUNE and not step.veto)


def _inside(pruning: PathBatch) -> PathBatch:
    """Returns an empty batch in the directory that is to be pruned."""
    above = pruning.listing
    directory = above.directory[0], above.fingerprint(0).inode
    return PathBatch(
        listing=replace(above, parts=(*above.parts, above.packed_names), directory=directory), positions=[]
    )
