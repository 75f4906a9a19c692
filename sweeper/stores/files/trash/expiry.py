"""Examines the entries of a batch in the trash, and deletes them for good."""

import contextlib
import os
import stat
import time
from dataclasses import replace
from itertools import groupby

from sweeper.config.policy import PathsPolicy
from sweeper.core.batch import Batch, Outcome
from sweeper.core.inventory import SEPARATOR
from sweeper.core.objection import Objection
from sweeper.core.ties import Staying, Tie
from sweeper.core.trash import TrashListing
from sweeper.core.weight import Weight, combined
from sweeper.errors import cause
from sweeper.guards.facts import Active, GuardContext, Place, Root
from sweeper.guards.item_guards import first_objection
from sweeper.host.guard_context import with_fresh_links
from sweeper.linux.files import OUT_OF_SPACE
from sweeper.linux.remove import remove_tree
from sweeper.linux.stopping import Stop, StoppedError
from sweeper.linux.syscalls import identity
from sweeper.linux.trace import trace
from sweeper.linux.tree import NO_EXCLUDES, TreeScanOptions
from sweeper.records.trash_format import DELETING, Header, ManifestError, read_entries, remove_if_empty
from sweeper.stores.files.inspect import inspect, objection_to_any_file
from sweeper.stores.files.listing import weight_of
from sweeper.stores.files.opener import VANISHED, objection_for
from sweeper.stores.files.trash.directory import open_trash, opened
from sweeper.stores.files.unlinking import BATCH_SECONDS, report


class Examiner:
    """Asks the guards about the entries of one open batch."""

    def __init__(self, batch: int, path: str, policy: PathsPolicy, context: GuardContext, stop: Stop) -> None:
        trash, name = os.path.split(path)
        root = Root(trash, tuple(map(identity, trace(trash).lineage)))
        self._batch, self._place = batch, Place(root, (name,), (identity(os.fstat(batch)),))
        # An entry's number is no name that the `active` query could mean.
        self._context = replace(
            context, active=Active(identities=context.active.identities, failure=context.active.failure)
        )
        self._options = TreeScanOptions(stop, context.inodes, policy.keep_marker, list_links=True)
        self._any_file = objection_to_any_file(self._place, self._context)

    def look(self, number: str) -> tuple[str, os.stat_result, Weight, Objection | None]:
        """Returns an entry's present name, its status, its weight and what holds it. Raises `OSError`."""
        try:
            name, status = number, os.lstat(number, dir_fd=self._batch)
        except FileNotFoundError:
            name, status = number + DELETING, os.lstat(number + DELETING, dir_fd=self._batch)
        if stat.S_ISREG(status.st_mode) and status.st_ino not in self._context.inodes:
            return name, status, weight_of(status, None), self._any_file
        item = inspect(self._batch, self._place, name, status, self._options, NO_EXCLUDES)
        item.resolves_to = None  # a link in the trash is nobody's way to the live item
        return name, status, weight_of(status, item.tree), first_objection(item, self._context)


def read_listing(
    batch: int, path: str, header: Header, numbers: list[int], is_half_deleted: bool, examiner: Examiner
) -> TrashListing:
    """Raises `OSError` or `ManifestError`."""
    entries = read_entries(batch)
    if numbers[-1] >= len(entries.paths):
        raise ManifestError(f"its manifest lacks the entry {numbers[-1]}")
    weights, objections, owners, first = [], {}, {}, dict[int, int]()
    inodes = [0] * len(numbers)
    for position, number in enumerate(numbers):
        if (owner := first.setdefault(entries.companions.get(number, number), position)) != position:
            owners[position] = owner
        try:
            _, status, weight, objection = examiner.look(str(number))
            inodes[position] = status.st_ino
        except OSError as error:
            weight, objection = Weight(), objection_for(error)
        weights.append(weight)
        if objection:
            objections[position] = objection
    is_tied = numbers[-1] < len(entries.ties) and not is_half_deleted  # a half-deleted tree needs nothing
    return TrashListing(
        prefix=path + "/",
        packed_names=SEPARATOR.join(map(str, numbers)),
        owners=owners,
        objections=objections,
        run=header.run,
        trashed=header.time,
        expires=header.expires,
        is_half_deleted=is_half_deleted,
        origins=[f"{header.root}/{entries.paths[number]}" for number in numbers],
        weights=weights,
        inodes=inodes,
        ties={at: Tie(*entries.ties[each]) for at, each in enumerate(numbers)} if is_tied else {},
    )


def expire(policy: PathsPolicy, stop: Stop, root: Root, snapshot: GuardContext, batch: Batch) -> Outcome:
    """Deletes entries inside a worker. Each is looked at afresh, and the guards are asked again."""
    path = batch.listing.prefix[:-1]
    trash_path, name = os.path.split(path)
    with contextlib.ExitStack() as stack:
        try:
            trash = stack.enter_context(open_trash(trash_path))
            descriptor = stack.enter_context(opened(name, trash))
        except OSError as error:
            return Outcome(skipped=[(each, objection_for(error)) for each in batch.names()])
        examiner = Examiner(descriptor, path, policy, with_fresh_links(snapshot, policy, root), stop)
        outcome = _delete_families(descriptor, batch, examiner, stop)
        remove_if_empty(trash, name)
        return outcome


def recheck(policy: PathsPolicy, stop: Stop, root: Root, snapshot: GuardContext, batch: Batch) -> Objection | None:
    """Returns what would keep some entry of a batch if it were deleted now. Changes nothing."""
    path = batch.listing.prefix[:-1]
    try:
        with open_trash(os.path.dirname(path)) as trash, opened(os.path.basename(path), trash) as descriptor:
            examiner = Examiner(descriptor, path, policy, with_fresh_links(snapshot, policy, root), stop)
            return next(filter(None, (examiner.look(number)[3] for number in batch.names())), None)
    except OSError as error:
        return objection_for(error)


def _delete_families(descriptor: int, batch: Batch, examiner: Examiner, stop: Stop) -> Outcome:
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
        if isinstance(tie, Tie) and (objection := staying.objection(tie)):
            outcome.skipped += [(number, objection) for number in family]
            continue
        try:
            weights += _delete_family(descriptor, family, examiner, outcome, stop)
        except StoppedError:
            break
        if isinstance(tie, Tie) and len(outcome.done) - done_before < len(family):
            staying.add(tie, listing.origins[positions[0]])
    outcome.freed = combined(weights)
    return outcome


def _delete_family(
    descriptor: int, family: list[str], examiner: Examiner, outcome: Outcome, stop: Stop
) -> list[Weight]:
    """None goes unless the guards pass them all. Returns the weights of those that went."""
    members = []
    for number in family:
        try:
            name, status, weight, objection = examiner.look(number)
        except OSError as error:
            objection = objection_for(error)
        if objection == VANISHED:
            outcome.skipped.append((number, VANISHED))
            family = [each for each in family if each != number]
        elif objection:
            outcome.skipped += [(each, objection) for each in family]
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
