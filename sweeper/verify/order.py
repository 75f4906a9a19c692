"""The verifier's view of order, sets and chains, and of other policies. It shares only the reading of names."""

from array import array
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, compress, count, filterfalse, pairwise
from typing import Any

from sweeper._text import with_parents
from sweeper.config.policy import Arrangement
from sweeper.core.inventory import Inventory
from sweeper.core.items import Health, Items, Role
from sweeper.core.naming import Naming
from sweeper.core.plan import OtherRoot, Plan, RootPlan
from sweeper.core.verbs import Verb
from sweeper.core.veto import uncounted
from sweeper.stores.selection.misleading import leaves_its_series

_Links = list[tuple[int, int]]
"""Pairs of sets, the second of which builds on the first."""
_DAY = 86400.0


class OrderCheck:
    """A set is known by its newest member. An entry that is in none is a set of its own."""

    def __init__(self, items: Items, goes: bytes | bytearray, keys: Arrangement) -> None:
        self._items, self._goes, self._keys = items, goes, keys
        self._naming = Naming(items, keys)
        self._ranks, self._unranked = _rank(items, self._naming.rank_keys())
        self._places = items.times if keys.order_by == "time" else self._ranks
        self._members: dict[int, list[int]] = {}
        """Of each set that has several, oldest first."""
        untied, set_keys = items.untied(), self._naming.set_keys()
        self._series = [self._sets_among(filterfalse(untied.__contains__, it), set_keys) for _, it in items.series()]
        starts = self._naming.starts() if keys.chain_start else None
        self._links = [[] if starts is None else self._links_of_chains(sets, starts) for sets in self._series]

    def violations(self, plan: Plan, root: RootPlan) -> Iterator[str]:
        """Checks the running policy's own root."""
        items, goes, name = self._items, self._goes, self._items.name_of
        for index in self._unranked:
            if goes[index] and items.health.get(index) is not Health.UNFINISHED:
                yield f"{name(index)} would go although its name has no version"
        yield from self.broken_ties()
        if Verb.of(plan.policy).moves_away:
            parted = (later for earlier, later in chain.from_iterable(self._links) if goes[later] > goes[earlier])
            yield from (f"{name(index)} would move without what it builds on" for index in parted)
        for sets, links in zip(self._series, self._links, strict=True):
            yield from self._check_kept_chains(plan, sets, links)
        if self._members or self._keys.chain_start:
            yield from self._check_removal_order(_removal_order(plan, root))

    def _check_removal_order(self, order: Sequence[int]) -> Iterator[str]:
        """Each member of a set or chain must have a place in the order, and those of a chain newest first."""
        goes, name, first = self._goes, self._name, self._of_each_set(min, order)
        for newest in self._members:
            if goes[newest] and not first[newest]:
                yield f"the set of {name(newest)} might not go whole"
        last = self._of_each_set(max, order) if self._keys.chain_start else ()
        for earlier, later in chain.from_iterable(self._links):
            if goes[earlier] and not 0 < last[later] < first[earlier]:
                yield f"{name(earlier)} could go before {name(later)}, which needs it"

    def broken_ties(self) -> Iterator[str]:
        """Checks only what goes, and not in which order."""
        goes, name = self._goes, self._name
        for newest, members in self._members.items():
            if len(set(map(goes.__getitem__, members))) > 1:
                yield f"the set of {name(newest)} would be split"
        for earlier, later in chain.from_iterable(self._links):
            if goes[earlier] and not goes[later]:
                yield f"{name(earlier)} would go although {name(later)} needs it"

    def _check_kept_chains(self, plan: Plan, sets: list[int], links: _Links) -> Iterator[str]:
        """Unless a limit may take it, a member of a chain goes only if `keep_chains` newer ones stay."""
        if not (count := plan.policy.keep_chains) or plan.policy.takes_kept_items:
            return
        goes, place, followers = self._goes, self._places.__getitem__, {later for _, later in links}
        starts = [each for each in sets if each not in followers and not goes[each]]
        for newest in sorted(filter(goes.__getitem__, sets), key=place)[-1:]:
            if sum(place(start) >= place(newest) for start in starts) < count:
                yield f"{self._name(newest)} would go although it is in one of the keep_chains newest"

    def counted(self, marked: set[int]) -> tuple[Items, set[int]]:
        """Returns the items as floors count them, ranked and with one entry for each set, and which are marked."""
        items = self._items
        health = items.health | dict.fromkeys(self._unranked - items.health.keys(), Health.UNRANKED)
        others = {index: newest for newest, members in self._members.items() for index in members[:-1]}
        roles = items.roles | dict.fromkeys(others, Role.COMPANION)
        flawed = {others.get(index, index) for index in (*health, *items.roles)}
        for sets in self._series:
            self._count_flaws(sets, flawed, roles, health)
        times = array("d", self._of_each_set(max, items.times)) if self._members else items.times
        ranks = None if self._keys.order_by == "time" else self._ranks
        counted = replace(items, times=times, ranks=ranks, roles=roles, health=health, owners=items.owners | others)
        return counted, marked | {others[index] for index in marked if index in others}

    def _count_flaws(
        self, sets: list[int], flawed: set[int], roles: dict[int, Role], health: dict[int, Health]
    ) -> None:
        """Gives each set of a series the role and the health that follow from those of its members."""
        with_flaws = [self._members_of(each) for each in sets if each in flawed]
        usable = (each for each in with_flaws if self._is_usable(each, health))
        fewest = min((len(health.keys() & each) for each in usable), default=0) if flawed.issuperset(sets) else 0
        for members in (each for each in with_flaws if len(each) > 1):
            real, newest = self._real(members), members[-1]
            bad = [index for index in members if index in health]
            failed = [index for index in bad if health[index] is Health.INVALID]
            is_partly_valid = failed == bad and 0 < len(failed) < len(real)
            if bad and not is_partly_valid:
                health[newest] = health[next((index for index in bad if index not in failed), bad[0])]
            else:
                health.pop(newest, None)
            roles.pop(newest, None)
            if not real or (is_partly_valid and len(failed) > fewest) or self._items.roles.keys() & real:
                roles[newest] = Role.LINK

    def _real(self, members: Sequence[int]) -> list[int]:
        return [index for index in members if self._items.roles.get(index) is not Role.LINK]

    def _is_usable(self, members: Sequence[int], health: dict[int, Health]) -> bool:
        """Whether a set has a valid item, and no fault but invalid ones."""
        real, faults = self._real(members), [health[index] for index in members if index in health]
        return self._items.roles.keys().isdisjoint(real) and faults.count(Health.INVALID) == len(faults) < len(real)

    def _members_of(self, newest: int) -> list[int]:
        return self._members.get(newest) or [newest]

    def _name(self, newest: int) -> str:
        return self._items.name_of(self._members_of(newest)[0])

    def _of_each_set(self, choose: Callable[[Iterable[float]], float], column: Sequence[float]) -> list[float]:
        """Returns a copy of a column in which each set has the value that is chosen from its members'."""
        chosen = list(column)
        for newest, members in self._members.items():
            chosen[newest] = choose(map(column.__getitem__, members))
        return chosen

    def _sets_among(self, entries: Iterable[int], keys: Sequence[Hashable]) -> list[int]:
        ranked = sorted(entries, key=self._ranks.__getitem__)
        if not self._keys.set_by:
            return ranked
        sets = defaultdict[Hashable, list[int]](list)
        for index in ranked:
            sets[keys[index]].append(index)
        self._members |= {members[-1]: members for members in sets.values() if len(members) > 1}
        return [members[-1] for members in sets.values()]

    def _links_of_chains(self, sets: list[int], starts: set[int]) -> _Links:
        """Returns each set that begins no chain, behind the one that it builds on."""
        times, members_of = self._items.times, self._members_of
        candidates = (each for each in sets if each in starts or each in self._members)
        its_starts = {each: found for each in candidates if (found := starts.intersection(members_of(each)))}
        fulls = {each for each, found in its_starts.items() if self._items.health.keys().isdisjoint(found)}

        def are_parts(*pair: int) -> bool:
            return fulls.issuperset(pair) and len({max(times[i] for i in members_of(each)) for each in pair}) == 1

        placed = [each for each in sets if self._unranked.isdisjoint(members_of(each))] if self._unranked else [*sets]
        placed.sort(key=self._ranks.__getitem__)
        placed.sort(key=fulls.__contains__, reverse=True)
        placed.sort(key=self._places.__getitem__)
        for at in (at for at, each in enumerate(placed) if each in fulls):  # a move shifts the further parts
            # What was written while a full backup ran follows it.
            began = min(map(self._naming.began, its_starts[placed[at]]))
            if began >= times[placed[at]] or (at and are_parts(placed[at - 1], placed[at])):
                continue
            first, end = at, at + 1
            while first and placed[first - 1] not in fulls and times[placed[first - 1]] >= began:
                first -= 1
            while end < len(placed) and are_parts(placed[end - 1], placed[end]):
                end += 1
            placed[first:end] = placed[at:end] + placed[first:at]
        return [pair for pair in pairwise(placed) if pair[1] not in fulls or are_parts(*pair)]


def _rank(items: Items, keys: Sequence[Any]) -> tuple["array[float]", set[int]]:
    """Returns each entry's rank, and the items whose key is None. Those and companions have the rank -1."""
    entries = list(filterfalse(set(items.companions()).__contains__, range(len(items))))
    unranked = {index for index in entries if keys[index] is None}
    entries = list(filterfalse(unranked.__contains__, entries))
    for column in (items.name_ranks, items.times, keys):  # the last decides first
        entries.sort(key=column.__getitem__)
    ranks = array("d", [-1]) * len(items)
    for rank, index in enumerate(entries):
        ranks[index] = rank
    return ranks, unranked


def _removal_order(plan: Plan, wanted: RootPlan) -> list[int]:
    """Returns when each entry goes, from 1 on. Only batches with ties, in ordered stages, keep to any order."""
    steps = (step for stage in plan.stages if stage.ordered for step in stage.steps)
    batches = (batch for root, batch in steps if root is wanted and batch.ties and batch.verb.takes_items)
    order = [0] * len(wanted.inventory)
    for step, index in enumerate(chain.from_iterable(batch.indexes() for batch in batches), start=1):
        order[index] = step
    return order


def check_others(plan: Plan) -> Iterator[str]:
    """Checks what other policies protect. It reads their scans and keys, and neither their decisions nor the gates'."""
    verb = Verb.of(plan.policy)
    for root in (root for root in plan.roots if 1 in root.delete_mask):
        going = set(compress(root.inventory.targets(), root.delete_mask))
        for other in plan.others:
            goes, policy = b"", other.policy
            if not verb.is_in_place:
                goes = _taken_from(other.inventory, going.union(_emptied(other, root)) if other.emptied else going)
            elif policy.min_age or policy.min_keep or policy.keep_first:
                goes = _renamed_out_of(other, going, verb.suffix)
            if 1 in goes:
                faults = _faults(other, goes, plan.now, with_ties=not verb.is_in_place)
                yield from (f"{fault} in policy {other.name}" for fault in faults)


def _renamed_out_of(other: OtherRoot, going: set[str], suffix: str) -> bytes:
    """Returns 1 for each entry that a new name takes out of its series."""
    inventory = other.inventory
    return bytes(
        target in going and leaves_its_series(other.policy, inventory.items.path_of(index), suffix)
        for index, target in enumerate(inventory.targets())
    )


def _emptied(other: OtherRoot, root: RootPlan) -> set[str]:
    """Returns another policy's directories that lose all their files."""
    fates = defaultdict[str, set[int]](set)
    for prefix, _, span in root.inventory.by_directory():
        for above in with_parents(prefix.removesuffix("/")):
            fates[above].update(root.delete_mask[span.start : span.stop])
    return {path for path in map(other.inventory.target, other.emptied) if fates[path] == {1}}


def _taken_from(inventory: Inventory, going: set[str]) -> bytes:
    """Returns 1 for each entry that goes, or that lies in a directory which does."""

    def is_taken(path: str) -> bool:
        while path not in going and "/" in path and inventory.has_paths:
            path = path.rpartition("/")[0]
        return path in going

    return bytes(map(is_taken, inventory.targets()))


def _faults(other: OtherRoot, goes: bytes, now: float, with_ties: bool) -> Iterator[str]:
    items, policy = other.inventory.items, other.policy
    marked = uncounted(other.inventory.early_vetoes)
    for index in filter(goes.__getitem__, marked):
        yield f"{items.name_of(index)} would go although it is marked or held"
    for companion, owner in items.owners.items():
        if with_ties and goes[companion] and not goes[owner]:
            yield f"{items.name_of(owner)} would lose its companion {items.name_of(companion)}"
    if keys := policy.arrangement:
        order = OrderCheck(items, goes, keys)
        if with_ties:
            yield from order.broken_ties()
        items, marked = order.counted(marked)
    for index in compress(count(), goes):
        if policy.min_age and index not in items.owners and items.times[index] > now - policy.min_age:
            yield f"{items.name_of(index)} would go although it is under min_age"
    if policy.min_keep or policy.keep_first:
        yield from _check_counts(items, marked, goes, policy.min_keep or 0, policy.keep_first, now)


def _check_counts(
    items: Items, marked: set[int], goes: bytes, min_keep: int, keep_first: int, now: float
) -> Iterator[str]:
    """Items that rank alike can stand in for each other."""
    others = {*items.roles, *items.health, *marked}
    for _, members in items.series():
        counted = [index for index in members if index not in others and items.times[index] <= now + _DAY]
        staying = [items.order[index] for index in counted if not goes[index]]
        if not (lost := [items.order[index] for index in counted if goes[index]]):
            continue
        newest, oldest = max(lost), min(lost)
        if sum(place >= newest for place in staying) < min_keep:
            yield f"one of the min_keep newest items of {items.root} would go"
        if sum(place <= oldest for place in staying) < keep_first:
            yield f"one of the keep_first oldest items of {items.root} would go"
