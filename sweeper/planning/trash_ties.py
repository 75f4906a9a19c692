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
_PARTLY_SEEN = Objection("unreadable", "its set or chain may go on in a batch that cannot be read")


def with_ties(inventory: Inventory, reads: Iterable[Read]) -> list[Read]:
    """Makes a read object to each entry that is needed by a guarded one, or by one that was restored."""
    needs = _NeededInTrash(inventory, [cache(read) for read in reads])
    return [cache(partial(needs.applied_to, read)) for read in needs.reads]


def needed_in_root(root: RootPlan) -> dict[int, Objection]:
    """Objects to the entries in the root that some entry of the trash needs, which cannot go itself."""
    items = root.decision.items
    return needed_among(root, enumerate(items.lasting_ties(range(len(items))))) if items.sets or items.chains else {}


def needed_among(root: RootPlan, ties: Iterable[tuple[int, Tie]]) -> dict[int, Objection]:
    """Does `needed_in_root` for some entries, each with a tie as a manifest would name it."""
    staying = _guarded(listings := [*_listings(root), *_of_others(root.inventory)])
    _keep_needed(staying, _tied_entries(listings))
    return {index: objection for index, tie in ties if (objection := staying.objection(tie))}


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
        entries = _tied_entries(its)
        for listing, position in entries:
            if (listing.prefix, position) not in going:
                _add(staying, listing, position)
        yield from _keep_needed(staying, [(it, at) for it, at in entries if (it.prefix, at) in going]).items()


def _keep_needed(staying: Staying, entries: Sequence[tuple[TrashListing, int]]) -> dict[_Entry, Objection]:
    """Returns those of some entries that are needed, and adds them to `staying`.

    One that stays for a chain of one policy keeps its set of another, and so on.
    """
    needed: dict[_Entry, Objection] = {}
    while staying:
        rest = []
        for listing, position in entries:
            if objection := next(filter(None, map(staying.objection, listing.all_ties[position])), None):
                needed[listing.prefix, position] = objection
                _add(staying, listing, position, objection)
            else:
                rest.append((listing, position))
        if len(rest) == len(entries):
            break
        entries = rest
    return needed


def _add(staying: Staying, listing: TrashListing, position: int, objection: Objection | None = None) -> None:
    for tie in listing.all_ties.get(position, ()):
        staying.add(tie, listing.origins[position], objection)


def _listings(root: RootPlan) -> list[TrashListing]:
    return [listing for trashed in root.inventory.trash if isinstance(listing := trashed.read(), TrashListing)]


def _of_others(inventory: Inventory) -> list[TrashListing]:
    return [listing for listing in inventory.other_trash if isinstance(listing, TrashListing)]


def _tied_entries(listings: Iterable[TrashListing]) -> list[tuple[TrashListing, int]]:
    return [(listing, position) for listing in listings for position in listing.all_ties]


def _guarded(listings: Iterable[TrashListing]) -> Staying:
    staying = Staying()
    for listing in listings:
        for position, objection in listing.objections.items():
            _add(staying, listing, position, objection)
    return staying


class _NeededInTrash:
    """Reads the whole trash, but only once a batch with ties is asked for."""

    def __init__(self, inventory: Inventory, reads: Sequence[Read]) -> None:
        self._inventory, self.reads = inventory, reads

    def applied_to(self, read: Read) -> TrashListing | None:
        if listing := read():
            for position, ties in listing.all_ties.items():
                if objection := self._needed.get((listing.prefix, position)) or self._trashed_later(listing, ties):
                    listing.objections.setdefault(position, objection)
                elif ties and self._inventory.is_trash_damaged():
                    listing.objections.setdefault(position, _PARTLY_SEEN)
        return listing

    def _trashed_later(self, listing: TrashListing, ties: Sequence[Tie]) -> Objection | None:
        """Objects to an entry that is needed by one which was restored, and which a later run has trashed again."""
        for tie in ties:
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
    def _needed(self) -> dict[_Entry, Objection]:
        """What the guarded entries need, and those that are back in the root."""
        staying = _guarded(listings := [*self._listings, *_of_others(self._inventory)])
        for each in self._departed:
            if each.is_in_place:
                staying.add(each.tie, each.path)
        return _keep_needed(staying, _tied_entries(listings))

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
