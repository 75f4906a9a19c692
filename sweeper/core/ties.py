"""The relation "goes only after" and its closure: in a root, in the trash, and between policies."""

from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise
from typing import Generic, NamedTuple, Protocol, TypeVar

from sweeper.core.verbs import SUFFIXES
from sweeper.core.veto import Veto

_K = TypeVar("_K", bound=Hashable)
_Key = TypeVar("_Key", contravariant=True)


class Tie(NamedTuple):
    """Entries with equal ties are a set, and go together. They go only after all with their name and a higher place."""

    name: str
    place: int


def lasting_name(path: str) -> str:
    """Returns what a manifest's ties call an entry: the same before and after it is compressed."""
    for suffix in SUFFIXES:
        path = path.removesuffix(suffix)
    return path


def paths_of(name: str) -> tuple[str, ...]:
    """Returns where the entry can be that has a lasting name, or that a manifest's tie is named after."""
    path = "/" + name.partition("/")[2]  # a policy's name can come first
    return path, *map(path.__add__, SUFFIXES)


def with_own_name(ties: Sequence[Tie], path: str) -> Sequence[Tie]:
    """A set that starts a chain can gain a member, so an earlier run may have named the chain after any of them."""
    is_start = any(not tie.place for tie in ties)
    return [*ties, own] if is_start and (own := Tie(lasting_name(path), 0)) not in ties else ties


class Departed(NamedTuple):
    """A member of a set or a chain that a manifest lists, but that is not in its batch."""

    tie: Tie
    run: str
    trashed: float
    path: str
    """Its former one, or that of the compressed file which has taken its place."""
    inode: int | None
    """None if that is not known."""
    is_in_place: bool
    """It is at `path`: it was restored, or never left."""


class Goes(Protocol[_Key]):
    """1 for each entry that is to go: a mask, or a dict."""

    def __getitem__(self, key: _Key, /) -> int: ...
    def __setitem__(self, key: _Key, value: int, /) -> None: ...


class Needs(Generic[_K]):
    """The highest place that stays in each chain, and who has it."""

    def __init__(self) -> None:
        self._highest: dict[str, tuple[int, _K]] = {}

    def __bool__(self) -> bool:
        return bool(self._highest)

    def note(self, tie: Tie, who: _K) -> None:
        if tie.name not in self._highest or tie.place > self._highest[tie.name][0]:
            self._highest[tie.name] = tie.place, who

    def of(self, tie: Tie) -> tuple[int, _K] | None:
        """Returns the place and the entry that need a tie."""
        found = self._highest.get(tie.name)
        return found if found and found[0] >= tie.place else None

    def keep(self, goes: Goes[_K], ties: Collection[tuple[_K, Tie]], *after: Mapping[_K, _K]) -> dict[_K, _K]:
        """The closure. Takes out of `goes` all that cannot go, and returns each with the entry for whose sake it stays.

        An entry can have several ties: one that stays for a chain of one policy keeps its set of another, and so on.
        Each of `after` gives some entries the one that they go only after: a link its target, a companion its item.
        """
        kept: dict[_K, _K] = {}
        while True:
            for key, tie in ties:
                if not goes[key]:
                    self.note(tie, key)
            threatened = ((key, tie) for key, tie in ties if tie.name in self._highest and goes[key])
            more = {key: found[1] for key, tie in threatened if (found := self.of(tie))}
            more |= {key: first for each in after for key, first in each.items() if goes[key] and not goes[first]}
            if not more:
                return kept
            for key in more:
                goes[key] = 0
            kept |= more


def goes_after(ties: Iterable[Tie]) -> dict[Tie, Tie]:
    """Returns, for each set that has one among these, the next in its chain: the one that must have gone first."""
    return {earlier: later for earlier, later in pairwise(sorted(ties)) if earlier.name == later.name}


def keep_needed(goes: Goes[_K], ties: Mapping[_K, Tie], *after: Mapping[_K, _K]) -> dict[_K, _K]:
    """The closure within one root."""
    return Needs[_K]().keep(goes, ties.items(), *after)


class Staying(Needs[tuple[str, Veto | None]]):
    """For a worker, which learns of one entry at a time that stays."""

    def add(self, tie: Tie, path: str, veto: Veto | None = None) -> None:
        self.note(tie, (path, veto))

    def veto(self, tie: Tie) -> Veto | None:
        found = self.of(tie)
        return stays_with(*found[1], is_same_set=found[0] == tie.place) if found else None


def stays_with(path: str, its_own: Veto | None = None, *, is_same_set: bool) -> Veto:
    """Returns the veto on an entry that stays for the sake of another."""
    if its_own and its_own.guard == "hold":  # its words say who placed it, and until when
        return Veto("hold", its_own.detail)
    return Veto("set" if is_same_set else "chain", f"{path.rpartition('/')[2]} stays")


def merged(ties: Iterable[tuple[int, Tie]]) -> dict[int, Tie]:
    """Returns one tie for each entry that is bound to another, so that all of the given ones are obeyed.

    Chains that share an entry become one. If they disagree on the order, they become one set.
    """
    chains: dict[str, dict[int, list[int]]] = {}
    for entry, (name, place) in ties:
        chains.setdefault(name, {}).setdefault(place, []).append(entry)
    sets, bound = _Partition(), _Partition()
    for places in chains.values():
        bound.join(entry for entries in places.values() for entry in entries)
        for entries in places.values():
            sets.join(entries)
    orders: dict[int, TopologicalSorter[int]] = {}
    for places in chains.values():
        heads = [sets.find(places[place][0]) for place in sorted(places)]
        order = orders.setdefault(bound.find(heads[0]), TopologicalSorter())
        order.add(heads[0])
        for earlier, later in pairwise(heads):
            if earlier != later:
                order.add(later, earlier)
    place_of: dict[int, int] = {}
    for order in orders.values():
        try:
            place_of |= {head: place for place, head in enumerate(order.static_order())}
        except CycleError:
            continue
    groups = (each for each in bound.groups() if len(each) > 1)
    return {entry: Tie(f"+{each[0]}", place_of.get(sets.find(entry), 0)) for each in groups for entry in each}


class _Partition:
    def __init__(self) -> None:
        self._parents: dict[int, int] = {}

    def find(self, entry: int) -> int:
        parents = self._parents
        while (parent := parents.setdefault(entry, entry)) != entry:
            parents[entry] = parents[parent]
            entry = parent
        return entry

    def join(self, entries: Iterable[int]) -> None:
        first, *others = map(self.find, entries)
        self._parents.update(dict.fromkeys(others, first))

    def groups(self) -> Iterable[list[int]]:
        found: dict[int, list[int]] = {}
        for entry in list(self._parents):
            found.setdefault(self.find(entry), []).append(entry)
        return found.values()
