"""Removes one item at a time, with its companions: each is looked at afresh, and the guards are asked again."""

import contextlib
import os
import stat
from collections.abc import Iterable, Sequence
from dataclasses import replace

from sweeper.core.batch import JournalData, Outcome
from sweeper.core.veto import Veto
from sweeper.core.weight import Weight
from sweeper.guards.facts import Item
from sweeper.linux.files import exists
from sweeper.linux.stopping import StoppedError
from sweeper.stores.files import listing as packed
from sweeper.stores.files.listing import PathBatch
from sweeper.stores.files.opener import VANISHED
from sweeper.stores.files.recheck import Recheck
from sweeper.stores.files.remnants import companion_note, item_is_back, item_is_unfinished, remnant_note
from sweeper.stores.files.renaming import ITEM_STAYED
from sweeper.stores.files.tree_removal import TreeRemoval
from sweeper.stores.files.unlinking import Unlinker, report

_ITEM_CAME_BACK = Veto("changed", "its item came back")
_ENTRIES_SET_ASIDE = 128


class ItemRemoval:
    """For one batch. It works in the directory that `recheck` has entered."""

    def __init__(self, batch: PathBatch, recheck: Recheck, unlinker: Unlinker, outcome: Outcome) -> None:
        self._batch, self._listing, self._recheck, self._unlinker = batch, batch.listing, recheck, unlinker
        self._names, self._owners, self._outcome = recheck.names, batch.listing.owners, outcome
        self._modes = packed.modes(batch.listing.records)
        self.weights: list[Weight] = []
        """Of what it has removed."""
        self._trees = TreeRemoval(batch, recheck, outcome)
        self._aside: list[tuple[int, Item]] = []
        """Trees that have passed their last look and lost their names, but are still whole."""
        self._entries_aside = 0

    def remove(self, family: list[int], may_wait: bool = False) -> None:
        """An item and its companions: none goes unless the guards pass them all, and the item goes first.

        With `may_wait`, a lone tree can be left to `finish_those_aside`.
        """
        recheck = self._recheck
        if veto := recheck.failure or self._veto_on_left_companion(family[0]):
            self.skip(family, veto)
            return
        goes_aside = self._trees.renames_aside and len(family) == 1 and stat.S_ISDIR(self._modes[family[0]])
        # Those aside have had their last look, so they must not wait while a large tree is read.
        if not goes_aside or self._entries_aside + self._listing.entries(family[0]) > _ENTRIES_SET_ASIDE:
            self.finish_those_aside()
        recheck.read_links(quickly=goes_aside)
        if not (items := self._as_plain_files(family)):
            family, items = self._passed_by_the_guards(family)
        if not items:
            return
        if recheck.spans_directories:  # such a batch has only regular files, with no companions
            self._unlinker.unlink(recheck.descriptor, family, recheck.name_starts, recheck.check_owner, may_end=False)
        elif take := self._batch.bin.move_family if self._batch.bin else self._batch.take:
            take(recheck.descriptor, self._listing.prefix, items, recheck.links.veto, self._outcome)
        elif goes_aside and may_wait:
            self._put_off(family[0], items[0])
        else:
            self._delete_members(family, items)

    def _veto_on_left_companion(self, position: int) -> Veto | None:
        """A companion comes without its item if that went in an earlier batch or run. It must still be gone."""
        note, item, directory = self._listing.companion_note, self._owners.get(position), self._recheck.descriptor
        if (note and item_is_back(note, directory)) or (item is not None and exists(self._names[item], directory)):
            return _ITEM_CAME_BACK
        return ITEM_STAYED if note and item_is_unfinished(note, directory) else None

    def _as_plain_files(self, family: list[int]) -> list[Item] | None:
        """Returns the entries as they are now, if they are unchanged files that concern no guard."""
        recheck, items = self._recheck, []
        if not recheck.are_plain(family):
            return None
        for position in family:
            if not (status := recheck.unchanged(position)):
                return None
            items.append(Item(recheck.place, self._names[position][recheck.name_starts :], status))
        return items

    def _passed_by_the_guards(self, family: list[int]) -> tuple[list[int], list[Item]]:
        """Returns the positions and the entries of what is left of a family, or none if it must stay."""
        items = []
        for position in family:
            try:
                found = self._recheck.ask_guards(position)
            except StoppedError:
                return [], []
            if isinstance(found, Item):
                items.append(found)
            elif found == VANISHED and position != family[0]:
                self.skip([position], found)
                family = [each for each in family if each != position]
            else:
                self.skip(family, found)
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

    def finish_those_aside(self) -> None:
        for position, item in self._aside:
            if self._trees.finish(position, item):
                self._count(position, item)
        self._aside, self._entries_aside = [], 0

    def _delete_members(self, family: list[int], items: list[Item]) -> None:
        outcome, has_item, throttle = self._outcome, family[0] not in self._owners, self._recheck.stop.throttle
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
                self.skip(family[1:], ITEM_STAYED)
                if outcome.unfinished and (note := outcome.unfinished[-1])["name"] == self._names[position]:
                    self._note_companions(family[1:], note)
                return

    def _count(self, position: int, item: Item) -> None:
        assert item.status
        self._outcome.done.append(self._names[position])
        self.weights.append(packed.weight_of(item.status, item.tree))

    def _unlink(self, name: str) -> bool:
        try:
            os.unlink(name, dir_fd=self._recheck.descriptor)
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
                note = remnant_note(listing.root.path, listing.parts, self._recheck.descriptor, name, name)
                planned = listing.fingerprint(position)
                self._outcome.unfinished.append(companion_note(note, item, planned.mtime, planned.size, item_remnant))

    def _hand_back(self, positions: Sequence[int], in_place: bool = False) -> None:
        in_place |= self._batch.in_place
        self._outcome.again.append(replace(self._batch, positions=positions, in_place=in_place, also=()))

    def skip(self, positions: Iterable[int], veto: Veto) -> None:
        self._outcome.skipped += [(self._names[position], veto) for position in positions]
