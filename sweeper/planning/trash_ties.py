"""Keeps what is held in the trash, and keeps sets whole and chains unbroken there and between trashes and roots."""

import os
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from copy import copy
from functools import cache, cached_property, partial
from itertools import zip_longest
from math import inf
from operator import itemgetter

from sweeper._dataclass import dataclass
from sweeper.config.policy import PathsPolicy
from sweeper.core.inventory import Inventory
from sweeper.core.listing import TrashListing
from sweeper.core.plan import Plan, RootPlan, Stage, Step
from sweeper.core.ties import Departed, Needs, Tie, lasting_name, paths_of, stays_with, with_own_name
from sweeper.core.verbs import Verb
from sweeper.core.veto import Veto
from sweeper.host.context import RunContext
from sweeper.stores.files.trash.directory import trash_paths
from sweeper.stores.holds import HoldGuard

_Key = tuple[int, int]
"""The id of a listing in a trash and a position in it, or 0 and an index in the root."""
GoesElsewhere = Callable[[TrashListing, int], bool]
"""Whether the entry at a position of another policy's batch is to go as well."""
TIES_UNKNOWN = Veto("unreadable", "its set or chain may go on in a batch that cannot be read")


@dataclass(eq=False, slots=True)
class _Entry:
    key: _Key
    path: str
    ties: Sequence[Tie]
    veto: Veto | None = None


def with_guarded_trash(found: Inventory, guard: HoldGuard | None, context: RunContext) -> Inventory:
    """Returns a copy in which reading a batch of the trash vetoes all in it that must stay. Nothing is read yet."""
    inventory = copy(found)
    reads = [cache(partial(_read_with_holds, each.read, guard)) for each in inventory.trash]
    has_neighbours = inventory.directory and len(context.config.policies) > 1
    near = _trashes_near(inventory.root, context) if has_neighbours else []
    if near or ((reads or inventory.directory) and context.host.known_trashes):
        from sweeper.stores.files.trash import survey

        if unknown := set(near).difference(context.host.known_trashes):  # `state_dir` may have lost them
            survey.note_batches(context.host, unknown)
        # What a policy trashed before it gave up its trash binds it as another's would.
        root, listings = (
            inventory.root,
            partial(survey.tied_in_other_trash, context, inventory.root, with_own=not reads),
        )
        inventory.other_trash = cache(lambda: [_with_holds(each, guard) for each in listings()])
        departed = partial(survey.departed_from_other_trash, context, root, with_own=not reads)
        inventory.departed = [*found.departed, departed]
        damaged = partial(survey.damaged_in_other_trash, context, root, near, with_own=not reads)
        inventory.damaged_other_trash = cache(damaged)
    trash = _Trash(inventory, reads)
    inventory.trash = [each._replace(read=cache(partial(trash.read, at))) for at, each in enumerate(inventory.trash)]
    return inventory


def _trashes_near(root: str, context: RunContext) -> list[str]:
    """Returns those that exist, of the policies with a root in, at or above a root."""
    found = set[str]()
    for name, path in context.host.neighbours([root]).roots_near([root]):
        if isinstance(policy := context.config.policies[name], PathsPolicy):
            found |= trash_paths(path, policy.trash_dir)
    return sorted(filter(os.path.lexists, found))


def needed_in_root(root: RootPlan, ties: Iterable[tuple[int, Tie]], now: float = inf) -> dict[int, Veto]:
    """Vetoes those of some entries in the root that a guarded entry of any trash needs.

    Each comes with a tie as a manifest would name it. What another policy's trash still keeps at `now` counts too.
    """
    in_trash = _tied([*_listings(root), *root.inventory.other_trash()])
    kept = {id(listing) for listing in root.inventory.other_trash() if listing.keeper and listing.expires > now}
    entries = in_trash + [_Entry((0, index), root.inventory.target(index), [tie]) for index, tie in ties]
    guarded = _needed([each for each in in_trash if each.veto], entries, Needs())
    needed = _needed([each for each in in_trash if each.key[0] in kept], entries, Needs()) | guarded
    return {index: veto for (listing, index), veto in needed.items() if not listing}


def ties_of_restored(inventory: Inventory) -> Iterator[tuple[int, Tie]]:
    """Yields the ties that a root's entries had in any trash. A set that is only partly back has another name now."""
    for each in _departed(inventory):
        if each.is_in_place and (index := inventory.find(each.path)) is not None:
            yield index, each.tie


def ties_by_manifests(root: RootPlan) -> Iterator[tuple[int, Tie]]:
    """Yields the entries of a root that a manifest names a tie after, or has left behind. That takes no keys."""
    listings = [*_listings(root), *root.inventory.other_trash()]
    named = {(tie.name, Tie(tie.name, 0)) for each in _tied(listings) for tie in each.ties}
    for name, tie in named.union(*(listing.left_behind for listing in listings)):
        yield from ((index, tie) for index in map(root.inventory.find, paths_of(name)) if index is not None)


def keep_what_is_needed(stages: Iterable[Stage], goes_elsewhere: GoesElsewhere, waits: bool = True) -> Iterator[Stage]:
    """Vetoes each step in the trash that would take what is needed by an entry that no step so far has taken.

    Call it last, so that it does not matter why that entry stays. With `waits`, the older part of a chain also
    stays until what goes elsewhere has gone. `min_free` has counted all this as freed, so it costs no other item.
    """
    going: set[_Key] = set()
    for stage in stages:
        steps = [step for step in stage.steps if step.batch.ties and isinstance(step.batch.listing, TrashListing)]
        going.update((id(it.listing), each) for _, it in steps if not it.veto for each in it.positions)
        needed: dict[_Key, Veto] = {}
        for root in {id(root): root for root, _ in steps}.values():
            others = root.inventory.other_trash()
            runs = _by_run([*_listings(root), *others], _departed(root.inventory))
            there = ((each, at) for each in others for at in each.all_ties)
            also = {(id(each), at) for each, at in there if goes_elsewhere(each, at)}
            needed |= _needed_by_the_rest(runs, going | also, _awaited(runs, going, also) if waits else ())
        going.difference_update(needed)
        yield stage._replace(steps=list(_without(needed, stage.steps))) if needed else stage


def awaited_trash(plan: Plan) -> Iterator[TrashListing]:
    """Yields the other policies' batches with the rest of a set or chain that must wait in the plan's trash."""
    waiting: dict[int, set[str]] = {}
    for root, batch in plan.steps():
        if batch.veto and batch.veto.guard in ("set", "chain") and isinstance(listing := batch.listing, TrashListing):
            ties = (tie for position in batch.positions for tie in listing.all_ties.get(position, ()))
            waiting.setdefault(id(root), set()).update(tie.name for tie in ties)
    for root in (root for root in plan.roots if id(root) in waiting):
        for listing in (listing for listing in root.inventory.other_trash() if listing.keeper):
            if any(tie.name in waiting[id(root)] for ties in listing.all_ties.values() for tie in ties):
                yield listing


def _without(needed: dict[_Key, Veto], steps: Iterable[Step]) -> Iterator[Step]:
    for root, batch in steps:
        parts = batch.sift(lambda verb, listing, position, target: needed.get((id(listing), position)))
        yield from (Step(root, part) for part in parts)


def _by_run(listings: Sequence[TrashListing], departed: Iterable[Departed]) -> list[list[_Entry]]:
    """Returns the entries of each run, oldest first. One that was restored and trashed again is in both its runs."""
    placed = [(listing.trashed, listing.run, _tied([listing])) for listing in listings]
    for former, listing, position in _trashed_again(listings, departed):
        placed.append((former.trashed, former.run, [_Entry((id(listing), position), former.path, [former.tie])]))
    runs: dict[str, list[_Entry]] = {}
    for _, run, entries in sorted(placed, key=itemgetter(0, 1)):
        runs.setdefault(run, []).extend(entries)
    return list(runs.values())


def _trashed_again(
    listings: Iterable[TrashListing], departed: Iterable[Departed]
) -> Iterator[tuple[Departed, TrashListing, int]]:
    """Yields what has left one run's batch and is in another run's now, with that batch and its position there."""
    by_path: dict[str, list[Departed]] = {}
    for each in departed:
        by_path.setdefault(lasting_name(each.path), []).append(each)
    if not by_path:
        return
    for listing in listings:
        for position, (path, inode) in enumerate(zip_longest(listing.origins, listing.inodes)):
            for each in by_path.get(lasting_name(path), ()):
                is_same = (
                    inode is None or each.inode in (None, inode) or path != each.path
                )  # compressing makes a new file
                if each.run != listing.run and is_same:
                    yield each, listing, position


def _awaited(runs: Sequence[Sequence[_Entry]], ours: set[_Key], theirs: set[_Key]) -> set[_Key]:
    """Returns the due entries of other trashes that can go first. Both sides take turns, until neither can take more.

    What is left then would wait in a circle, as ties can contradict each other after a restore.
    """
    going, left = ours | theirs, theirs
    while left:
        ours = ours.intersection(_needed_by_the_rest(runs, going, left))
        before, left = left, left.intersection(_needed_by_the_rest(runs, going, ours))
        if left == before:
            break
    return theirs - left


def _needed_by_the_rest(
    runs: Sequence[Sequence[_Entry]], going: set[_Key], awaited: Container[_Key] = ()
) -> dict[_Key, Veto]:
    """What needs an entry was trashed before it, or by the same run. Later runs may only have used the same names.

    The `awaited` go in another policy's run. Until then they need the older part of their chain, but not their set.
    """
    needed: dict[_Key, Veto] = {}
    while True:  # an entry that is in two runs can stay for the sake of either
        needs, before = Needs[_Entry](), len(needed)
        for entries in runs:
            for entry in (each for each in entries if each.key in awaited):
                for name, place in entry.ties:
                    needs.note(Tie(name, place - 1), entry)
            needed |= _needed([each for each in entries if each.key not in going or each.key in needed], entries, needs)
        if len(needed) == before:
            return needed


def _needed(staying: Sequence[_Entry], entries: Iterable[_Entry], needs: Needs[_Entry]) -> dict[_Key, Veto]:
    """Returns the further entries that are needed: by those that stay, and by what `needs` knows already."""
    if not (staying or needs):
        return {}
    goes = dict.fromkeys(entries, 1) | dict.fromkeys(staying, 0)
    needed = {}
    for entry, cause in needs.keep(goes, [(each, tie) for each in goes for tie in each.ties]).items():
        is_same_set = any(tie in cause.ties for tie in entry.ties)
        needed[entry.key] = entry.veto = stays_with(cause.path, cause.veto, is_same_set=is_same_set)
    return needed


def _listings(root: RootPlan) -> list[TrashListing]:
    return [listing for trashed in root.inventory.trash if (listing := trashed.read())]


def _departed(inventory: Inventory) -> list[Departed]:
    return [each for read in inventory.departed for each in read()]


def _tied(listings: Iterable[TrashListing]) -> list[_Entry]:
    return [_entry(listing, position, ties) for listing in listings for position, ties in listing.all_ties.items()]


def _entry(listing: TrashListing, position: int, ties: Sequence[Tie]) -> _Entry:
    path = listing.origins[position]
    return _Entry((id(listing), position), path, with_own_name(ties, path), listing.vetoes.get(position))


def _read_with_holds(read: Callable[[], TrashListing | None], guard: HoldGuard | None) -> TrashListing | None:
    return (listing := read()) and _with_holds(listing, guard)


def _with_holds(listing: TrashListing, guard: HoldGuard | None) -> TrashListing:
    """A hold on an entry's former path keeps it too, and what keeps one of a family keeps all."""
    if guard:
        for position, name in enumerate(listing.names()):
            if veto := guard.screen(Verb.EXPIRE, listing, position, listing.prefix + name):
                listing.vetoes[position] = veto
    if listing.vetoes:
        for family in listing.families():
            if veto := next(filter(None, map(listing.vetoes.get, family)), None):
                listing.vetoes.update(dict.fromkeys(family, veto))
    return listing


class _Trash:
    """The trash of one root. All of it is read, but only once a batch with ties is asked for."""

    def __init__(self, inventory: Inventory, reads: Sequence[Callable[[], TrashListing | None]]) -> None:
        self._inventory, self._reads = inventory, reads

    def read(self, number: int) -> TrashListing | None:
        """Vetoes each entry of a batch that is needed by a guarded one, or by one that was restored."""
        if listing := self._reads[number]():
            for position, ties in listing.all_ties.items():
                if veto := self._needed.get((id(listing), position)) or self._trashed_later(listing, ties):
                    listing.vetoes.setdefault(position, veto)
                elif ties and (self._inventory.is_trash_damaged() or self._inventory.damaged_other_trash()):
                    listing.vetoes.setdefault(position, TIES_UNKNOWN)
        return listing

    def _trashed_later(self, listing: TrashListing, ties: Sequence[Tie]) -> Veto | None:
        """Vetoes an entry if a later member of its chain was restored, and is in a batch that goes after it."""
        for tie in ties:
            for former, now_in in self._in_later_batches.get(tie.name, ()):
                if former.tie.place > tie.place and now_in.run != listing.run and now_in.trashed > listing.trashed:
                    return stays_with(former.path, is_same_set=False)
        return None

    @cached_property
    def _listings(self) -> list[TrashListing]:
        return [listing for read in self._reads if (listing := read())]

    @cached_property
    def _departed(self) -> list[Departed]:
        return _departed(self._inventory)

    @cached_property
    def _needed(self) -> dict[_Key, Veto]:
        """What the guarded entries need, and those that are back in a root. Both can be of any policy's trash."""
        listings = [*self._listings, *self._inventory.other_trash()]
        entries = {each.key: each for each in _tied(listings)}
        for former, listing, position in _trashed_again(listings, self._departed):
            if entry := entries.get((id(listing), position)):  # it still belongs to the set that it was restored from
                entry.ties = [*entry.ties, former.tie]
        staying = [each for each in entries.values() if each.veto]
        staying += [_Entry((0, 0), each.path, [each.tie]) for each in self._departed if each.is_in_place]
        return _needed(staying, entries.values(), Needs())

    @cached_property
    def _in_later_batches(self) -> dict[str, list[tuple[Departed, TrashListing]]]:
        """By the name of their former tie.

        One whose new tie has that name too is left out. It waits for the earlier batch, so neither would ever go.
        """
        found: dict[str, list[tuple[Departed, TrashListing]]] = {}
        for former, listing, position in _trashed_again(self._listings, self._departed):
            if all(tie.name != former.tie.name for tie in listing.all_ties.get(position, ())):
                found.setdefault(former.tie.name, []).append((former, listing))
        return found
