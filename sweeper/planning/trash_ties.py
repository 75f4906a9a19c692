"""Keeps what is held in the trash, and keeps sets whole and chains unbroken there and between trashes and roots."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache, cached_property, partial
from itertools import chain

from sweeper._dataclass import dataclass
from sweeper.core.inventory import Inventory, Listing, TrashListing
from sweeper.core.objection import Objection
from sweeper.core.plan import RootPlan, Stage, Step
from sweeper.core.ties import Departed, Needs, Tie, stays_with
from sweeper.core.verbs import Verb
from sweeper.host.context import RunContext
from sweeper.stores.holds import HoldGuard

_Key = tuple[int, int]
"""The id of a listing in a trash and a position in it, or 0 and an index in the root."""
_PARTLY_SEEN = Objection("unreadable", "its set or chain may go on in a batch that cannot be read")


@dataclass(eq=False, slots=True)
class _Entry:
    key: _Key
    path: str
    ties: Sequence[Tie]
    objection: Objection | None = None


def guard_trash(inventory: Inventory, guard: HoldGuard | None, context: RunContext) -> None:
    """From now on, reading a batch of the trash gives an objection to all in it that must stay. Nothing is read yet."""
    reads = [cache(partial(_read_with_holds, each.read, guard)) for each in inventory.trash]
    if reads or (guard and inventory.directory):
        inventory.other_trash = cache(partial(_trash_of_others, inventory.root, guard, context))
    trash = _Trash(inventory, reads)
    inventory.trash = [each._replace(read=cache(partial(trash.read, at))) for at, each in enumerate(inventory.trash)]


def needed_in_root(root: RootPlan, ties: Iterable[tuple[int, Tie]]) -> dict[int, Objection]:
    """Objects to those of some entries in the root that a guarded entry of any trash needs.

    Each comes with a tie as a manifest would name it.
    """
    in_trash = _tied([*_listings(root), *root.inventory.other_trash()])
    in_root = (_Entry((0, index), root.inventory.target(index), [tie]) for index, tie in ties)
    needed = _needed([each for each in in_trash if each.objection], chain(in_trash, in_root), Needs())
    return {index: objection for (listing, index), objection in needed.items() if not listing}


def ties_of_restored(inventory: Inventory) -> Iterator[tuple[int, Tie]]:
    """Yields the ties that a root's entries had in any trash. A set that is only partly back has another name now."""
    back = [(each.path, each.tie) for read in inventory.departed for each in read() if each.is_in_place]
    for listing in inventory.other_trash():
        if isinstance(listing, TrashListing):
            back += [(listing.origins[at], tie) for at in listing.restored for tie in listing.all_ties[at]]
    for path, tie in back:
        if (index := inventory.find(path)) is not None:
            yield index, tie


def keep_what_is_needed(stages: Iterable[Stage]) -> Iterator[Stage]:
    """Vetoes each step in the trash that would take what is needed by an entry that no step so far has taken.

    Call it last, so that it does not matter why that entry stays.
    """
    going: set[_Key] = set()
    for stage in stages:
        steps = [step for step in stage.steps if step.batch.ties and isinstance(step.batch.listing, TrashListing)]
        going.update((id(it.listing), each) for _, it in steps if not it.veto for each in it.positions)
        needed: dict[_Key, Objection] = {}
        for root in {id(root): root for root, _ in steps}.values():
            needed |= _needed_by_the_rest(_listings(root), going)
        going.difference_update(needed)
        yield stage._replace(steps=list(_without(needed, stage.steps))) if needed else stage


def _without(needed: dict[_Key, Objection], steps: Iterable[Step]) -> Iterator[Step]:
    for root, batch in steps:
        parts = batch.sift(lambda verb, listing, position, target: needed.get((id(listing), position)))
        yield from (Step(root, part) for part in parts)


def _needed_by_the_rest(listings: Sequence[TrashListing], going: set[_Key]) -> dict[_Key, Objection]:
    """What needs an entry was trashed before it, or by the same run. Later runs may only have used the same names."""
    runs: dict[str, list[TrashListing]] = {}
    for listing in sorted(listings, key=lambda each: (each.trashed, each.run)):
        runs.setdefault(listing.run, []).append(listing)
    needs, needed = Needs[_Entry](), dict[_Key, Objection]()
    for entries in map(_tied, runs.values()):
        needed |= _needed([each for each in entries if each.key not in going], entries, needs)
    return needed


def _needed(staying: Sequence[_Entry], entries: Iterable[_Entry], needs: Needs[_Entry]) -> dict[_Key, Objection]:
    """Returns the further entries that are needed: by those that stay, and by what `needs` knows already."""
    if not (staying or needs):
        return {}
    goes = dict.fromkeys(entries, 1) | dict.fromkeys(staying, 0)
    needed = {}
    for entry, cause in needs.keep(goes, [(each, tie) for each in goes for tie in each.ties]).items():
        is_same_set = any(tie in cause.ties for tie in entry.ties)
        needed[entry.key] = entry.objection = stays_with(cause.path, cause.objection, is_same_set=is_same_set)
    return needed


def _listings(root: RootPlan) -> list[TrashListing]:
    return [listing for trashed in root.inventory.trash if isinstance(listing := trashed.read(), TrashListing)]


def _tied(listings: Iterable[Listing]) -> list[_Entry]:
    return [
        _Entry((id(listing), position), listing.origins[position], ties, listing.objections.get(position))
        for listing in listings
        if isinstance(listing, TrashListing)
        for position, ties in listing.all_ties.items()
    ]


def _read_with_holds(read: Callable[[], Listing | None], guard: HoldGuard | None) -> TrashListing | None:
    listing = read()
    return _with_holds(listing, guard) if isinstance(listing, TrashListing) else None


def _trash_of_others(root: str, guard: HoldGuard | None, context: RunContext) -> list[TrashListing]:
    if not context.host.known_trashes:
        return []
    from sweeper.stores.files.trash.survey import tied_in_other_trash

    return [_with_holds(listing, guard) for listing in tied_in_other_trash(context, root)]


def _with_holds(listing: TrashListing, guard: HoldGuard | None) -> TrashListing:
    """A hold on an entry's former path keeps it too, and what keeps one of a family keeps all."""
    if guard:
        for position, name in enumerate(listing.names()):
            if objection := guard.screen(Verb.EXPIRE, listing, position, listing.prefix + name):
                listing.objections[position] = objection
    if listing.objections:
        for family in listing.families():
            if objection := next(filter(None, map(listing.objections.get, family)), None):
                listing.objections.update(dict.fromkeys(family, objection))
    return listing


class _Trash:
    """The trash of one root. All of it is read, but only once a batch with ties is asked for."""

    def __init__(self, inventory: Inventory, reads: Sequence[Callable[[], TrashListing | None]]) -> None:
        self._inventory, self._reads = inventory, reads

    def read(self, number: int) -> TrashListing | None:
        """Objects to each entry of a batch that is needed by a guarded one, or by one that was restored."""
        if listing := self._reads[number]():
            for position, ties in listing.all_ties.items():
                if objection := self._needed.get((id(listing), position)) or self._trashed_later(listing, ties):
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
        return [listing for read in self._reads if (listing := read())]

    @cached_property
    def _departed(self) -> list[Departed]:
        return [each for read in self._inventory.departed for each in read()]

    @cached_property
    def _needed(self) -> dict[_Key, Objection]:
        """What the guarded entries need, and those that are back in a root. Both can be of any policy's trash."""
        others = self._inventory.other_trash()
        restored = {(id(each), at) for each in others if isinstance(each, TrashListing) for at in each.restored}
        own, of_others = _tied(self._listings), _tied(others)
        self._add_former_ties(own, of_others)
        entries = [*own, *of_others]
        staying = [each for each in entries if each.objection or each.key in restored]
        staying += [_Entry((0, 0), each.path, [each.tie]) for each in self._departed if each.is_in_place]
        return _needed(staying, entries, Needs())

    def _add_former_ties(self, own: Sequence[_Entry], of_others: Sequence[_Entry]) -> None:
        """What was trashed again still belongs to the set that it was restored from."""
        former: dict[tuple[int, str], list[Tie]] = {}
        for departed, now_in in chain.from_iterable(self._trashed_again.values()):
            former.setdefault((id(now_in), departed.path), []).append(departed.tie)
        for entry in own:
            entry.ties = [*entry.ties, *former.get((entry.key[0], entry.path), ())]
        for entry in of_others:  # their inodes are not known, so the path decides
            entry.ties = [*entry.ties, *(each.tie for each in self._departed_by_path.get(entry.path, ()))]

    @cached_property
    def _departed_by_path(self) -> dict[str, list[Departed]]:
        found: dict[str, list[Departed]] = {}
        for each in self._departed:
            found.setdefault(each.path, []).append(each)
        return found

    @cached_property
    def _trashed_again(self) -> dict[str, list[tuple[Departed, TrashListing]]]:
        """By the name of their former tie: the entries that a later run took from the root, with a new one."""
        found: dict[str, list[tuple[Departed, TrashListing]]] = {}
        for listing in self._listings:
            for path, inode in zip(listing.origins, listing.inodes, strict=True):
                for each in self._departed_by_path.get(path, ()):
                    if each.run != listing.run and each.inode in (None, inode):
                        found.setdefault(each.tie.name, []).append((each, listing))
        return found
