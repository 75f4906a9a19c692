"""Removes some entries of one open directory: every item is looked at afresh, and the guards asked again."""

import contextlib
import errno
import os
import stat
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import groupby
from time import monotonic

from sweeper.config.globs import Matcher
from sweeper.config.policy import PathsPolicy
from sweeper.core.batch import JournalData, Outcome
from sweeper.core.objection import TARGET_STAYS, Objection
from sweeper.core.weight import Weight, combined
from sweeper.errors import cause
from sweeper.guards import current
from sweeper.guards.facts import GuardContext, Item, Place
from sweeper.guards.item_guards import first_objection
from sweeper.linux.files import OUT_OF_SPACE, exists
from sweeper.linux.remove import remove_empty_tree, remove_tree
from sweeper.linux.stopping import Stop, StoppedError
from sweeper.linux.syscalls import rename_new
from sweeper.linux.tree import TreeScanOptions
from sweeper.stores.files import listing as packed
from sweeper.stores.files import unlinking
from sweeper.stores.files.filters import Filter
from sweeper.stores.files.inspect import inspect, is_unremarkable, malformed, needing_a_look, objection_to_any_file
from sweeper.stores.files.listing import PathBatch
from sweeper.stores.files.open_files import OPEN_ELSEWHERE, has_open_file
from sweeper.stores.files.opener import VANISHED, FreshLinks, objection_for
from sweeper.stores.files.remnants import companion_note, item_is_back, item_is_unfinished, remnant_note
from sweeper.stores.files.unlinking import NO_LONGER_SELECTED, Unlinker, owner_check, report

_CANNOT_RENAME = (*OUT_OF_SPACE, errno.EXDEV)  # overlayfs cannot rename a directory of a lower layer
_ITEM_CAME_BACK = Objection("changed", "its item came back")


class ItemRemoval:
    def __init__(
        self,
        policy: PathsPolicy,
        stop: Stop,
        guard_context: GuardContext,
        batch: PathBatch,
        directory: int,
        place: Place,
        exclude: Matcher,
    ) -> None:
        self._policy, self._stop = policy, stop
        self._batch, self._listing, self._place, self._directory = batch, batch.listing, place, directory
        self._names = batch.listing.names()
        self._exclude, self._filter = exclude, Filter(policy)
        self._outcome = Outcome()
        self._weights: list[Weight] = []
        self._any_file: tuple[GuardContext | None, Objection | None] = None, None
        """The guards' latest answer for the entries that need no closer look."""
        self._links = FreshLinks(guard_context, policy, place.root)
        self._use_leases = place.root.path in guard_context.lease_roots

    def delete(self) -> Outcome:
        listing, guard_context = self._listing, self._links.read()
        if listing.companion_note and item_is_back(listing.companion_note, self._directory):
            return Outcome(skipped=[(self._names[0], _ITEM_CAME_BACK)])
        if listing.companion_note and item_is_unfinished(listing.companion_note, self._directory):
            return Outcome(skipped=[(self._names[0], Objection("changed", "its item stayed"))])
        families: dict[int, list[int]] = {}
        for companion, owner in listing.owners.items():
            families.setdefault(owner, []).append(companion)
        if self._batch.positions[0] in listing.owners:  # handed back after their item had gone
            if exists(self._names[listing.owners[self._batch.positions[0]]], self._directory):
                self._skip(self._batch.positions, _ITEM_CAME_BACK)
            else:
                self._family(list(self._batch.positions))
            self._outcome.freed = combined(self._weights)
            return self._outcome
        if self._batch.ties and len(list(self._batch.families())) > 1:
            self._remove_sets()
            self._outcome.freed = combined(self._weights)
            return self._outcome
        objection = objection_to_any_file(self._place, guard_context)
        singled_out = needing_a_look(self._names, listing.records, self._place, guard_context)
        singled_out.update(
            malformed(self._names), families, listing.owners, self._batch.positions if self._batch.take else ()
        )
        if objection:
            self._skip((each for each in self._batch.positions if each not in singled_out), objection)
            self._each([each for each in self._batch.positions if each in singled_out], singled_out, families)
        else:
            self._each(self._batch.positions, singled_out, families)
        self._outcome.freed = combined(self._weights)
        return self._outcome

    def _each(self, positions: Sequence[int], singled_out: set[int], families: dict[int, list[int]]) -> None:
        check_owner = owner_check(self._filter, self._place.owner_markers)
        unlinker = Unlinker(self._batch, self._names, self._outcome, self._stop, check_owner, self._use_leases)
        owners, unreached = self._listing.owners, None
        for is_singled_out, run in (
            groupby(positions, singled_out.__contains__) if singled_out else [(False, positions)]
        ):
            if not is_singled_out:
                unreached = unlinker.unlink(self._directory, run)
            for position in run if is_singled_out else ():
                if position in owners:
                    continue
                if self._stop.requested or (position != positions[0] and unlinker.must_end):
                    unreached = position
                    break
                self._family([position, *families.get(position, ())])
            if unreached is not None:
                break
        if unreached is not None and not self._stop.requested:
            rest = positions[positions.index(unreached) :]
            self._outcome.again.append(replace(self._batch, positions=rest, also=()))
        self._weights.append(unlinker.freed)

    def _remove_sets(self) -> None:
        """Removes sets in order, looks at all of a set before any of it goes, and ends only between sets."""
        batch, outcome, reached = self._batch, self._outcome, 0
        stop, self._stop = self._stop, Stop()  # these trees are small, and half a set would pass for a backup
        deadline, families = monotonic() + unlinking.BATCH_SECONDS, batch.families()
        for _, run in groupby(families, lambda family: batch.ties[family[0]]):
            if stop.requested:
                return
            if reached and monotonic() > deadline:
                outcome.again.append(batch.part(batch.positions[reached:]))
                return
            first, *others = run
            end = reached + len(first) + sum(map(len, others))
            has_trouble = any(map(self.objection, others))  # the first gets its look as it goes
            for family in (first, *others):
                if not has_trouble:
                    self._family(family)
                    reached += len(family)
                    has_trouble = len(outcome.done) < reached
            if has_trouble:
                outcome.again += batch.handed_back(reached, end)
                return

    def objection(self, positions: Sequence[int] = ()) -> Objection | None:
        """Returns what keeps one of some entries, or of all in the batch."""
        guard_context = self._links.read()
        for position in positions or self._batch.positions:
            _, objection = self._ask_guards(position, guard_context)
            if objection and not (objection == VANISHED and position in self._listing.owners):
                return objection
        return None

    def _ask_guards(
        self, position: int, guard_context: GuardContext
    ) -> tuple[tuple[Item, os.stat_result], None] | tuple[None, Objection]:
        """Returns an entry as it is now, or why it must stay."""
        name = self._listing.remnant or self._names[position]
        # First, so that it adds nothing to the time between the last look and the removal.
        if (
            self._use_leases
            and not malformed([name])
            and has_open_file(self._directory, name, guard_context, self._stop)
        ):
            return None, OPEN_ELSEWHERE
        try:
            item, status = self._look(position, guard_context)
            objection = self._objection(item, guard_context)
            if not objection and not self._is_still_selected(position, item, status):
                objection = NO_LONGER_SELECTED
        except OSError as error:
            return None, objection_for(error)
        if not objection and item.resolves_to and position in self._listing.links_to_items:
            objection = TARGET_STAYS
        return (None, objection) if objection else ((item, status), None)

    def _family(self, family: list[int]) -> None:
        """An item and its companions: none goes unless the guards pass them all, and the item goes first."""
        guard_context = self._links.read(quickly=self._is_renamed_first(family))
        members = []
        for position in family:
            try:
                found, objection = self._ask_guards(position, guard_context)
            except StoppedError:
                return
            if objection == VANISHED and position != family[0]:
                self._skip([position], objection)
                family = [each for each in family if each != position]
            elif objection:
                self._skip(family, objection)
                return
            elif found:
                members.append((position, *found))
        if take := self._batch.bin.move_family if self._batch.bin else self._batch.take:
            items = [item for _, item, _ in members]
            take(self._directory, self._listing.prefix, items, self._current_objection, self._outcome)
        else:
            self._delete_members(members, family)

    def _delete_members(self, members: list[tuple[int, Item, os.stat_result]], family: list[int]) -> None:
        for position, item, status in members:
            removed = self._remove_tree(position, item, family) if item.tree else self._unlink(item.name)
            if removed:
                self._outcome.done.append(self._names[position])
                self._weights.append(packed.weight_of(status, item.tree))
                if item.tree and self._stop.throttle and (rest := family[family.index(position) + 1 :]):
                    # The tree may have taken hours, so the guards must be asked about its companions again.
                    self._outcome.again.append(replace(self._batch, positions=rest, also=()))
                    if family[0] not in self._listing.owners:
                        self._note_companions(rest, None)
                    return
            elif removed is None:
                if position != family[0] and family[0] not in self._listing.owners:
                    self._note_companions(family[family.index(position) :], None)
                return
            elif position == family[0] and position not in self._listing.owners:
                self._skip(family[1:], Objection("changed", "its item stayed"))
                for note in self._outcome.unfinished[-1:]:
                    if note["name"] == self._names[position]:
                        self._note_companions(family[1:], note)
                return

    def _is_still_selected(self, position: int, item: Item, status: os.stat_result) -> bool:
        has_any_size = position in self._listing.owners or self._listing.remnant
        size = item.tree.size if item.tree else status.st_size
        return self._filter.takes_owner(status.st_uid) and bool(has_any_size or self._filter.takes_size(size))

    def _is_renamed_first(self, family: list[int]) -> bool:
        listing = self._listing
        is_tree = len(family) == 1 and stat.S_ISDIR(listing.record(family[0])[3])
        return is_tree and not listing.rmdir_only and not listing.remnant and not self._batch.in_place

    def _objection(self, item: Item, guard_context: GuardContext) -> Objection | None:
        if not is_unremarkable(item, guard_context):
            return first_objection(item, guard_context)
        if self._any_file[0] is not guard_context:
            self._any_file = guard_context, objection_to_any_file(self._place, guard_context)
        return self._any_file[1]

    def _note_companions(self, positions: list[int], item_remnant: JournalData | None) -> None:
        """Journals companions that have outlived their item, so that a later run can remove them."""
        listing = self._listing
        for position in positions:
            name, item = self._names[position], self._names[listing.owners[position]]
            with contextlib.suppress(OSError):
                note = remnant_note(listing.root.path, listing.parts, self._directory, name, name)
                planned = listing.fingerprint(position)
                self._outcome.unfinished.append(companion_note(note, item, planned.mtime, planned.size, item_remnant))

    def _look(self, position: int, guard_context: GuardContext) -> tuple[Item, os.stat_result]:
        name = self._listing.remnant or self._names[position]
        status = os.lstat(name, dir_fd=self._directory)
        options = TreeScanOptions(
            self._stop,
            guard_context.inodes,
            self._policy.keep_marker,
            list_links=True,
            why_excluded=self._filter.contents_test,
        )
        item = inspect(self._directory, self._place, name, status, options, self._exclude, self._names[position])
        item.planned, item.found = self._listing.fingerprint(position), packed.fingerprint(status, item.tree)
        is_companion = position in self._listing.owners or self._listing.companion_note
        if self._policy.type == "dangling" and item.resolves_to and not is_companion:
            item.found = item.found._replace(inode=0)  # its target has come back
        return item, status

    def _unlink(self, name: str) -> bool:
        try:
            os.unlink(name, dir_fd=self._directory)
        except OSError as error:
            report(self._outcome, name, error)
            return False
        return True

    def _remove_tree(self, position: int, item: Item, family: list[int]) -> bool | None:
        """Returns whether the directory was removed, or None if it must be tried again without renaming."""
        name, doomed = self._names[position], item.name
        if self._listing.rmdir_only:
            return self._remove_empty_tree(name, item)
        if not self._listing.remnant and not self._batch.in_place:
            doomed = packed.aside_name(self._batch.token, position)
            try:
                rename_new(self._directory, name, doomed)
            except OSError as error:
                if error.errno not in _CANNOT_RENAME:
                    report(self._outcome, name, error)
                    return False
                rest = family[family.index(position) :]
                self._outcome.again.append(replace(self._batch, positions=rest, in_place=True, also=()))
                return None
        assert item.planned
        if objection := self._last_look(item, doomed):
            return self._put_back(name, item.name, doomed, objection)
        throttle = self._stop.throttle
        if throttle and item.tree and doomed == name:
            # Under its own name, a part of it would pass for the whole. So it goes at once, and the wait comes after.
            throttle.count(item.tree.entries - 1)
            throttle = None
        if failure := remove_tree(self._directory, doomed, item.planned.inode, throttle):
            self._leave_remnant(name, doomed, cause(failure))
        return failure is None

    def _remove_empty_tree(self, name: str, item: Item) -> bool:
        assert item.planned
        failure = remove_empty_tree(self._directory, item.name, item.planned.inode, self._stop.throttle)
        if failure and failure.errno in (errno.ENOTEMPTY, errno.EEXIST, errno.ENOTDIR, errno.ESTALE):
            self._outcome.skipped.append((name, Objection("changed", "no longer empty")))
        elif failure:
            report(self._outcome, name, failure)
        return failure is None

    def _last_look(self, item: Item, doomed: str) -> Objection | None:
        """Once the directory has lost its name, no link can newly be pointed at it."""
        assert item.planned
        try:
            if os.lstat(doomed, dir_fd=self._directory).st_ino != item.planned.inode:
                return Objection("changed")
        except OSError:
            return VANISHED
        return self._current_objection(item, is_renamed=doomed != item.name)

    def _current_objection(self, item: Item, is_renamed: bool = True) -> Objection | None:
        detail = current.objection(item, self._links.read(quickly=is_renamed))
        return None if detail is None else Objection("current", detail)

    def _put_back(self, name: str, former: str, doomed: str, objection: Objection) -> bool:
        try:
            if doomed != former and objection != VANISHED:
                rename_new(self._directory, doomed, former)
            self._outcome.skipped.append((name, objection))
        except OSError as error:
            # Not journalled as a remnant: a guard wants it kept, so a person must decide.
            reason = f"held by {objection}, but could not be renamed back from {doomed}: {cause(error)}"
            self._outcome.failed.append((name, reason))
        return False

    def _leave_remnant(self, name: str, remnant: str, reason: str) -> None:
        listing = self._listing
        self._outcome.failed.append((name, f"{reason}; the rest is in {listing.prefix}{remnant}"))
        if not listing.remnant or listing.companion_note:
            with contextlib.suppress(OSError):  # somebody has moved it: it is no longer ours to finish
                note = remnant_note(listing.root.path, listing.parts, self._directory, name, remnant)
                self._outcome.unfinished.append(note)

    def _skip(self, positions: Iterable[int], objection: Objection) -> None:
        self._outcome.skipped += [(self._names[position], objection) for position in positions]
