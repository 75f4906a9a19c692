"""Keeps sets whole and chains unbroken in the trash, and between the trash and the root."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache, cached_property, partial

from sweeper.core.inventory import Inventory
from sweeper.core.objection import Objection
from sweeper.core.plan import RootPlan, Stage, Step
from sweeper.core.ties import Departed, Staying, Tie, stays_with
from sweeper.core.trash import TrashListing

Read = Callable[[], TrashListing | None]
_Entry = tuple[str, int]
"""The prefix of a batch in the trash, and a position in it."""


def with_ties(inventory: Inventory, reads: Iterable[Read]) -> list[Read]:
    """Makes a read object to each entry that is needed by a guarded one, or by one that was restored."""
    needs = _NeededInTrash(inventory, [cache(read) for read in reads])
    return [cache(partial(needs.applied_to, read)) for read in needs.reads]


def needed_in_root(root: RootPlan) -> dict[int, Objection]:
    """Objects to the entries in the root that some entry of the trash needs, which cannot go itself."""
    items = root.decision.items
    if not (items.sets or items.chains) or not (staying := _guarded(_listings(root))):
        return {}
    objections = enumerate(map(staying.objection, items.lasting_ties(range(len(items)))))
    return {index: objection for index, objection in objections if objection}


def keep_what_is_needed(stages: Iterable[Stage]) -> Iterator[Stage]:
    """Vetoes each step in the trash that would take what is needed by an entry that no step so far has taken.

    Call it last, so that it does not matter why that entry stays.
    """
    going: set[_Entry] = set()
    for stage in stages:
        steps = [step for step in stage.steps if step.batch.ties and isinstance(step.batch.listing, TrashListing)]
        going.update((it.listing.prefix, each) for _, it in steps if not it.veto for each in it.positions)
        roots = {id(root): root for root, _ in steps}.values()
        needed = dict(found for root in roots for found in _needed_by_the_rest(_listings(root), going))
        going.difference_update(needed)
        yield stage._replace(steps=list(_without(needed, stage.steps))) if needed else stage


def _without(needed: dict[_Entry, Objection], steps: Iterable[Step]) -> Iterator[Step]:
    for root, batch in steps:
        parts = batch.sift(lambda verb, listing, position, target: needed.get((listing.prefix, position)))
        yield from (Step(root, part) for part in parts)


def _needed_by_the_rest(listings: Sequence[TrashListing], going: set[_Entry]) -> Iterator[tuple[_Entry, Objection]]:
    """What needs an entry was trashed before it, or by the same run. Later runs may only have used the same names."""
    runs: dict[str, list[TrashListing]] = {}
    for listing in listings:
        runs.setdefault(listing.run, []).append(listing)
    staying = Staying()
    for its in runs.values():
        entries = [(listing, position, tie) for listing in its for position, tie in listing.ties.items()]
        for listing, position, tie in entries:
            if (listing.prefix, position) not in going:
                staying.add(tie, listing.origins[position])
        for listing, position, tie in entries:
            if (key := (listing.prefix, position)) in going and (objection := staying.objection(tie)):
                yield key, objection


def _listings(root: RootPlan) -> list[TrashListing]:
    return [listing for trashed in root.inventory.trash if isinstance(listing := trashed.read(), TrashListing)]


def _guarded(listings: Iterable[TrashListing]) -> Staying:
    staying = Staying()
    for listing in listings:
        for position, objection in listing.objections.items():
            if tie := listing.ties.get(position):
                staying.add(tie, listing.origins[position], objection)
    return staying


class _NeededInTrash:
    """Reads the whole trash, but only once a batch with ties is asked for."""

    def __init__(self, inventory: Inventory, reads: Sequence[Read]) -> None:
        self._inventory, self.reads = inventory, reads

    def applied_to(self, read: Read) -> TrashListing | None:
        if listing := read():
            for position, tie in listing.ties.items():
                if objection := self._staying.objection(tie) or self._needed_by_successor(listing, tie):
                    listing.objections.setdefault(position, objection)
        return listing

    def _needed_by_successor(self, listing: TrashListing, tie: Tie) -> Objection | None:
        for former, now_in in self._trashed_again.get(tie.name, ()):
            if former.tie.place >= tie.place and now_in.run != listing.run and now_in.trashed > listing.trashed:
                return stays_with(former.path, is_same_set=former.tie.place == tie.place)
        return None

    @cached_property
    def _listings(self) -> list[TrashListing]:
        return [listing for read in self.reads if (listing := read())]

    @cached_property
    def _departed(self) -> list[Departed]:
        return [each for read in self._inventory.departed for each in read()]

    @cached_property
    def _staying(self) -> Staying:
        staying = _guarded(self._listings)
        for each in self._departed:
            if each.is_in_place:
                staying.add(each.tie, each.path)
        return staying

    @cached_property
    def _trashed_again(self) -> dict[str, list[tuple[Departed, TrashListing]]]:
        """By the name of their former tie: the entries that a later run took from the root, with a new one."""
        departed: dict[str, list[Departed]] = {}
        for each in self._departed:
            departed.setdefault(each.path, []).append(each)
        found: dict[str, list[tuple[Departed, TrashListing]]] = {}
        for listing in self._listings:
            for path, inode in zip(listing.origins, listing.inodes, strict=True):
                for each in departed.get(path, ()):
                    if each.run != listing.run and each.inode in (None, inode):
                        found.setdefault(each.tie.name, []).append((each, listing))
        return found
