"""Removes some entries of one open directory: every item is looked at afresh, and the guards asked again."""

import contextlib
import os
import stat
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import filterfalse, groupby

from sweeper.config.policy import RootedPolicy
from sweeper.core.batch import JournalData, Outcome
from sweeper.core.veto import TARGET_STAYS, Veto
from sweeper.core.weight import Weight, combined
from sweeper.guards.facts import GuardContext, Item
from sweeper.guards.item_guards import first_veto
from sweeper.linux.files import exists
from sweeper.linux.stopping import Stop, StoppedError
from sweeper.linux.tree import TreeReader, TreeScanOptions
from sweeper.stores.files import listing as packed
from sweeper.stores.files.filters import Filter
from sweeper.stores.files.inspect import (
    OPEN_ELSEWHERE,
    has_open_file,
    inspect,
    is_unremarkable,
    links_are_like_files,
    malformed,
    needing_a_look,
    veto_on_any_file,
)
from sweeper.stores.files.listing import RECORD, PathBatch
from sweeper.stores.files.opener import VANISHED, FreshLinks, OpenDirectory, veto_for
from sweeper.stores.files.remnants import companion_note, item_is_back, item_is_unfinished, remnant_note
from sweeper.stores.files.renaming import ITEM_STAYED
from sweeper.stores.files.tree_removal import TreeRemoval
from sweeper.stores.files.unlinking import NO_LONGER_SELECTED, Deadline, Unlinker, owner_check, report

_ITEM_CAME_BACK = Veto("changed", "its item came back")
_ENTRIES_SET_ASIDE = 128


class ItemRemoval:
    def __init__(
        self, policy: RootedPolicy, stop: Stop, guard_context: GuardContext, batch: PathBatch, opened: OpenDirectory
    ) -> None:
        directory, place = opened.descriptor, opened.place
        self._policy, self._stop = policy, stop
        self._batch, self._listing, self._place, self._directory = batch, batch.listing, place, directory
        self._names, self._owners = batch.listing.names(), batch.listing.owners
        self._modes = packed.modes(batch.listing.records)
        self._exclude, self._filter = opened.exclude, Filter(policy)
        self._outcome = Outcome()
        self._weights: list[Weight] = []
        self._links = FreshLinks(guard_context, policy, place.root)
        self._use_leases = place.root.path in guard_context.lease_roots
        self._trees = TreeRemoval(batch, self._names, directory, self._links, self._outcome)
        self._aside: list[tuple[int, Item]] = []
        """Trees that have passed their last look and lost their names, but are still whole."""
        self._entries_aside = 0
        self._context = guard_context
        self._remarkable: set[int] | None = None
        """What `_for_the_guards` has found under that context."""
        self._go_by(self._links.read())
        deadline = Deadline(self._links, self._context, opened.has_changed, opened.cpu_seconds)
        check_owner = owner_check(self._filter, place.owner_markers)
        self._unlinker = Unlinker(batch, self._names, self._outcome, stop, deadline, check_owner, self._use_leases)

    def delete(self) -> Outcome:
        batch, note = self._batch, self._listing.companion_note
        item = self._owners.get(batch.positions[0])  # companions are handed back after their item has gone
        if (note and item_is_back(note, self._directory)) or (
            item is not None and exists(self._names[item], self._directory)
        ):
            self._skip(batch.positions, _ITEM_CAME_BACK)
        elif note and item_is_unfinished(note, self._directory):
            self._skip(batch.positions, ITEM_STAYED)
        elif item is not None:
            self._remove_family(list(batch.positions))
        elif batch.ties and len(list(batch.families())) > 1:
            self._remove_sets()
        else:
            self._remove_in_order()
        self._outcome.freed = combined(self._weights)
        return self._outcome

    def veto(self, positions: Sequence[int] = ()) -> Veto | None:
        """Returns what keeps one of some entries, or of all in the batch."""
        self._read_links()
        for position in positions or self._batch.positions:
            found = self._ask_guards(position)
            if isinstance(found, Veto) and not (found == VANISHED and position in self._owners):
                return found
        return None

    def _remove_in_order(self) -> None:
        """Leaves the files that concern no guard to an `Unlinker`, and hands back what there is no time for."""
        positions, unlinker = self._batch.positions, self._unlinker
        singled_out = {*self._for_the_guards(), *self._owners, *self._owners.values()}
        if self._any_file:
            self._skip(filterfalse(singled_out.__contains__, positions), self._any_file)
            positions = list(filter(singled_out.__contains__, positions))
        unreached = None
        for is_singled_out, run in groupby(positions, singled_out.__contains__):
            if is_singled_out:
                unreached = self._remove_families(list(run), positions[0])
            else:
                unreached = unlinker.unlink(self._directory, run)
            if unreached is not None:
                break
        if unreached is not None and not self._stop.requested:
            self._hand_back(positions[positions.index(unreached) :])
        self._weights.append(unlinker.freed)

    def _for_the_guards(self) -> set[int]:
        """Returns the positions that the guards must see one by one."""
        if self._remarkable is None:
            listing, context, positions = self._listing, self._context, self._batch.positions
            with_links = self._links.has_any or self._policy.type == "dangling" or not links_are_like_files(context)
            start, end = min(positions), max(positions) + 1  # a batch can be a small part of its listing
            names, records = self._names[start:end], listing.records[start * RECORD.size : end * RECORD.size]
            odd = needing_a_look(names, records, self._place, context, with_links) | malformed(names)
            self._remarkable = {start + each for each in odd}.union(listing.links_to_items)
            self._remarkable.update(positions if self._batch.take else ())
        return self._remarkable

    def _as_plain_files(self, family: list[int]) -> list[Item] | None:
        """Returns the entries as they are now, if they are unchanged files that concern no guard."""
        if self._any_file or self._listing.remnant or not self._for_the_guards().isdisjoint(family):
            return None
        items, look = [], self._unlinker.look
        for position in family:
            if not (status := look(self._directory, 0, position)):
                return None
            items.append(Item(self._place, self._names[position], status))
        return items

    def _remove_families(self, positions: list[int], first: int) -> int | None:
        """Returns the position at which it had to end, if any. Each batch gets past its `first`."""
        try:
            for family in self._batch.part(positions).families():
                if self._unlinker.must_end and (family[0] != first or self._stop.requested):
                    return family[0]
                self._remove_family(family, may_wait=not self._stop.throttle)
            return None
        finally:
            self._finish_those_aside()

    def _remove_sets(self) -> None:
        """Removes sets in order, looks at all of a set before any of it goes, and ends only between sets."""
        batch, outcome, reached = self._batch, self._outcome, 0
        stop, self._stop = self._stop, Stop()  # these trees are small, and half a set would pass for a backup
        self._go_by(self._context)
        for _, run in groupby(batch.families(), lambda family: batch.ties[family[0]]):
            if stop.requested:
                return
            if reached and self._unlinker.must_end:
                outcome.again.append(batch.part(batch.positions[reached:]))
                return
            first, *others = run
            end = reached + len(first) + sum(map(len, others))
            has_trouble = any(map(self._must_stay, others))  # the first gets its look as it goes
            for family in (first, *others):
                if not has_trouble:
                    self._remove_family(family)
                    reached += len(family)
                    has_trouble = len(outcome.done) < reached
            if has_trouble:
                outcome.again += batch.handed_back(reached, end)
                return

    def _must_stay(self, family: list[int]) -> bool:
        self._read_links()
        return not self._as_plain_files(family) and self.veto(family) is not None

    def _remove_family(self, family: list[int], may_wait: bool = False) -> None:
        """An item and its companions: none goes unless the guards pass them all, and the item goes first.

        With `may_wait`, a lone tree can be left to `_finish_those_aside`.
        """
        goes_aside = self._trees.renames_aside and len(family) == 1 and stat.S_ISDIR(self._modes[family[0]])
        # Those aside have had their last look, so they must not wait while a large tree is read.
        if not goes_aside or self._entries_aside + self._listing.entries(family[0]) > _ENTRIES_SET_ASIDE:
            self._finish_those_aside()
        self._read_links(quickly=goes_aside)
        if not (items := self._as_plain_files(family)):
            family, items = self._passed_by_the_guards(family)
        if not items:
            return
        if take := self._batch.bin.move_family if self._batch.bin else self._batch.take:
            take(self._directory, self._listing.prefix, items, self._links.veto, self._outcome)
        elif goes_aside and may_wait:
            self._put_off(family[0], items[0])
        else:
            self._delete_members(family, items)

    def _passed_by_the_guards(self, family: list[int]) -> tuple[list[int], list[Item]]:
        """Returns the positions and the entries of what is left of a family, or none if it must stay."""
        items = []
        for position in family:
            try:
                found = self._ask_guards(position)
            except StoppedError:
                return [], []
            if isinstance(found, Item):
                items.append(found)
            elif found == VANISHED and position != family[0]:
                self._skip([position], found)
                family = [each for each in family if each != position]
            else:
                self._skip(family, found)
                return [], []
        return family, items

    def _put_off(self, position: int, item: Item) -> None:
        """Only sets a tree aside. Small ones go a fifth faster when the kernel gets one kind of work at a time."""
        assert item.tree
        if (is_aside := self._trees.set_aside(position, item)) is None:
            self._hand_back([position], in_place=True)
        elif is_aside:
            self._aside.append((position, item))
            self._entries_aside += item.tree.entries

    def _finish_those_aside(self) -> None:
        for position, item in self._aside:
            if self._trees.finish(position, item):
                self._count(position, item)
        self._aside, self._entries_aside = [], 0

    def _read_links(self, quickly: bool = False) -> None:
        if (guard_context := self._links.read(quickly)) is not self._context:
            self._go_by(guard_context)

    def _go_by(self, guard_context: GuardContext) -> None:
        """Sets the facts by which the guards judge from now on."""
        if not guard_context.watches_the_same_as(self._context):
            self._remarkable = None
        self._context, self._any_file = guard_context, veto_on_any_file(self._place, guard_context)
        options = TreeScanOptions(
            self._stop,
            guard_context.inodes,
            self._policy.keep_marker,
            list_links=True,
            why_excluded=self._filter.contents_test,
        )
        self._reader = TreeReader(self._directory, options, self._exclude)

    def _ask_guards(self, position: int) -> Item | Veto:
        """Returns an entry as it is now, or why it must stay."""
        listing, context = self._listing, self._context
        name = listing.remnant or self._names[position]
        # First, so that it adds nothing to the time between the last look and the removal.
        if self._use_leases and not malformed([name]) and has_open_file(self._directory, name, context, self._stop):
            return OPEN_ELSEWHERE
        try:
            status = os.lstat(name, dir_fd=self._directory)
            item = inspect(self._directory, self._place, name, status, self._reader, self._names[position])
        except OSError as error:
            return veto_for(error)
        item.planned, item.found = listing.fingerprint(position), packed.fingerprint(status, item.tree)
        if veto := self._any_file if is_unremarkable(item, context) else first_veto(item, context):
            return veto
        is_companion, wanted = position in self._owners, self._filter
        if item.resolves_to and self._policy.type == "dangling" and not (is_companion or listing.companion_note):
            return Veto("changed")  # its target has come back
        has_any_size, size = is_companion or listing.remnant, item.tree.size if item.tree else status.st_size
        if wanted and not (wanted.takes_owner(status.st_uid) and (has_any_size or wanted.takes_size(size))):
            return NO_LONGER_SELECTED
        return TARGET_STAYS if item.resolves_to and position in listing.links_to_items else item

    def _delete_members(self, family: list[int], items: list[Item]) -> None:
        outcome, has_item, throttle = self._outcome, family[0] not in self._owners, self._stop.throttle
        for number, item in enumerate(items):
            position = family[number]
            removed = self._trees.remove(position, item, throttle) if item.tree else self._unlink(item.name)
            if removed:
                self._count(position, item)
                # A throttled tree may have taken hours, so the guards must be asked about its companions again.
                if item.tree and throttle and (rest := family[number + 1 :]):
                    self._hand_back(rest)
                    self._note_companions(rest if has_item else [])
                    return
            elif removed is None:
                self._hand_back(family[number:], in_place=True)
                self._note_companions(family[number:] if has_item and number else [])
                return
            elif has_item and not number:
                self._skip(family[1:], ITEM_STAYED)
                if outcome.unfinished and (note := outcome.unfinished[-1])["name"] == self._names[position]:
                    self._note_companions(family[1:], note)
                return

    def _count(self, position: int, item: Item) -> None:
        assert item.status
        self._outcome.done.append(self._names[position])
        self._weights.append(packed.weight_of(item.status, item.tree))

    def _unlink(self, name: str) -> bool:
        try:
            os.unlink(name, dir_fd=self._directory)
        except OSError as error:
            report(self._outcome, name, error)
            return False
        return True

    def _note_companions(self, positions: list[int], item_remnant: JournalData | None = None) -> None:
        """Journals companions that have outlived their item, so that a later run can remove them."""
        listing = self._listing
        for position in positions:
            name, item = self._names[position], self._names[self._owners[position]]
            with contextlib.suppress(OSError):
                note = remnant_note(listing.root.path, listing.parts, self._directory, name, name)
                planned = listing.fingerprint(position)
                self._outcome.unfinished.append(companion_note(note, item, planned.mtime, planned.size, item_remnant))

    def _hand_back(self, positions: Sequence[int], in_place: bool = False) -> None:
        in_place |= self._batch.in_place
        self._outcome.again.append(replace(self._batch, positions=positions, in_place=in_place, also=()))

    def _skip(self, positions: Iterable[int], veto: Veto) -> None:
        self._outcome.skipped += [(self._names[position], veto) for position in positions]
