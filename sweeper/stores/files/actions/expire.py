"""Deletes entries of the trash for good. Each is looked at afresh, and the guards are asked again."""

import contextlib
import os
import stat
import time
from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby

from sweeper.core.batch import Batch, JournalData, Outcome
from sweeper.core.listing import TrashListing
from sweeper.core.ties import Staying, Tie
from sweeper.core.verbs import Verb
from sweeper.core.veto import Veto
from sweeper.core.weight import Weight, combined
from sweeper.errors import cause
from sweeper.guards.facts import GuardContext
from sweeper.host.guard_context import with_fresh_links
from sweeper.linux import landlock
from sweeper.linux.cursor import opened
from sweeper.linux.files import OUT_OF_SPACE
from sweeper.linux.remove import remove_tree
from sweeper.linux.stopping import Stop, StoppedError
from sweeper.records.trash_format import DELETING, remove_if_empty
from sweeper.stores.files.actions.base import SharedState, WorkerAction
from sweeper.stores.files.opener import VANISHED, veto_for
from sweeper.stores.files.trash.directory import open_batch, open_journalled, open_trash
from sweeper.stores.files.trash.expiry import BatchInspector
from sweeper.stores.files.trash.markers import TrashMarkers
from sweeper.stores.files.trash.ties import remove_spent_manifests
from sweeper.stores.files.unlinking import BATCH_SECONDS, report


class Expire(WorkerAction[Batch]):
    verb = Verb.EXPIRE

    def open(self, shared: SharedState) -> None:
        super().open(shared)
        steps = [step for step in shared.plan.steps() if step.batch.verb is self.verb]
        self._roots = {batch.listing.prefix: shared.roots[root.inventory.root] for root, batch in steps}
        markers, listings = TrashMarkers(self.context), (step.batch.listing for step in steps)
        self._find_markers = {
            each.prefix: markers.finder(each.prefix[:-1], self.context.name, each.root)
            for each in listings
            if isinstance(each, TrashListing)
        }
        self._trashes = {os.path.dirname(prefix[:-1]) for prefix in self._roots}

    def journal_entry(self, batch: Batch) -> JournalData:
        root, (trash, name) = self._roots[batch.listing.prefix], os.path.split(batch.listing.prefix[:-1])
        return {"root": root.path, "root_inode": root.identity[1], "trash": trash, "batch": name, "expiry": True}

    def confine(self) -> None:
        landlock.confine(self._open_trashes())

    def act(self, guard_context: GuardContext, batch: Batch) -> Outcome:
        path, name = os.path.split(batch.listing.prefix[:-1])
        with contextlib.ExitStack() as stack:
            try:
                trash = stack.enter_context(open_trash(path))
                descriptor = stack.enter_context(opened(name, trash))
                inspector = self._inspector(descriptor, batch, guard_context)
            except OSError as error:
                return Outcome(skipped=[(each, veto_for(error)) for each in batch.names()])
            outcome = _delete_families(descriptor, batch, inspector, self.context.stop)
            remove_if_empty(trash, name)
            return outcome

    def recheck(self, batch: Batch) -> Veto | None:
        try:
            with open_batch(batch.listing.prefix[:-1]) as descriptor:
                inspector = self._inspector(descriptor, batch, self.guard_context())
                return next(filter(None, (inspector.look(number)[3] for number in batch.names())), None)
        except OSError as error:
            return veto_for(error)

    def close(self) -> None:
        for path in self._trashes:
            remove_spent_manifests(path, self.context.name)

    @classmethod
    def recover(cls, names: list[str], note: JournalData) -> Outcome:
        with open_journalled(note) as batch:  # an expiry that has ended removes the empty batch
            left = set() if batch is None else {name.removesuffix(DELETING) for name in os.listdir(batch)}
        return Outcome(done=[name for name in names if name not in left])

    def _inspector(self, descriptor: int, batch: Batch, snapshot: GuardContext) -> BatchInspector:
        prefix = batch.listing.prefix
        context, markers = with_fresh_links(snapshot, self.policy, self._roots[prefix]), self._find_markers[prefix]()
        return BatchInspector(descriptor, prefix[:-1], self.policy, context, markers, self.context.stop)

    def _open_trashes(self) -> Iterator[int]:
        for path in self._trashes:
            with contextlib.suppress(OSError), open_trash(path) as trash:  # its batches will find the same, and say so
                yield trash


def _delete_families(descriptor: int, batch: Batch, inspector: BatchInspector, stop: Stop) -> Outcome:
    """Takes each item with its companions, or each set, in turn."""
    outcome, weights, reached, staying = Outcome(), list[Weight](), 0, Staying()
    listing = batch.listing
    assert isinstance(listing, TrashListing)
    names, owners, deadline = listing.names(), listing.owners, time.monotonic() + BATCH_SECONDS
    for tie, run in groupby(batch.positions, lambda each: batch.ties.get(each) or owners.get(each, each)):
        if stop.requested:
            break
        if reached and time.monotonic() > deadline:
            outcome.again.append(replace(batch, positions=batch.positions[reached:]))
            break
        positions, done_before = list(run), len(outcome.done)
        family = [names[position] for position in positions]
        reached += len(family)
        if isinstance(tie, Tie) and (veto := staying.veto(tie)):
            outcome.skipped += [(number, veto) for number in family]
            continue
        try:
            weights += _delete_family(descriptor, family, inspector, outcome, stop)
        except StoppedError:
            break
        if isinstance(tie, Tie) and len(outcome.done) - done_before < len(family):
            staying.add(tie, listing.origins[positions[0]])
    outcome.freed = combined(weights)
    return outcome


def _delete_family(
    descriptor: int, family: list[str], inspector: BatchInspector, outcome: Outcome, stop: Stop
) -> list[Weight]:
    """None goes unless the guards pass them all. Returns the weights of those that went."""
    members = []
    for number in family:
        try:
            name, status, weight, veto = inspector.look(number)
        except OSError as error:
            veto = veto_for(error)
        if veto == VANISHED:
            outcome.skipped.append((number, VANISHED))
            family = [each for each in family if each != number]
        elif veto:
            outcome.skipped += [(each, veto) for each in family]
            return []
        else:
            members.append((number, name, status, weight))
    weights = []
    for number, name, status, weight in members:
        try:
            if stat.S_ISDIR(status.st_mode):
                _delete_tree(descriptor, number, name, status.st_ino, stop)
            else:
                os.unlink(name, dir_fd=descriptor)
        except OSError as error:
            report(outcome, number, error)
        else:
            outcome.done.append(number)
            weights.append(weight)
    return weights


def _delete_tree(descriptor: int, number: str, name: str, inode: int, stop: Stop) -> None:
    """Renames it first, so that a half-deleted tree cannot be taken for one that can be restored.

    One that cannot be renamed goes without waiting for `max_rate`, so that no timeout leaves a part of it.
    """
    if name == number:
        try:
            os.rename(number, number + DELETING, src_dir_fd=descriptor, dst_dir_fd=descriptor)
            name += DELETING
        except OSError as error:
            if error.errno not in OUT_OF_SPACE:
                raise
    if failure := remove_tree(descriptor, name, inode, None if name == number else stop.throttle):
        raise OSError(f"{cause(failure)}; part of it is deleted")


ACTION = Expire
