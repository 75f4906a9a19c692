"""The verifier's view of order, sets and chains, and of other policies. It shares only the reading of names."""

from array import array
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import chain, compress, count, groupby, pairwise
from operator import itemgetter

from sweeper.config.policy import Arrangement
from sweeper.core.inventory import Inventory
from sweeper.core.items import Health, Items, Role, natural_key
from sweeper.core.naming import Naming
from sweeper.core.objection import uncounted
from sweeper.core.plan import OtherRoot, Plan, RootPlan
from sweeper.core.verbs import Verb

_Links = list[tuple[list[int], list[int]]]
"""Pairs of sets, the second of which builds on the first."""
_DAY = 86400.0


class OrderCheck:
    def __init__(self, items: Items, goes: bytes | bytearray, keys: Arrangement) -> None:
        self._items, self._goes, self._keys = items, goes, keys
        self._naming = naming = Naming(items, keys)
        entries = set(range(len(items))).difference(items.companions())
        found = {index: naming.rank_key(index) for index in entries}
        self._unranked = {index for index in entries if found[index] is None}
        ranked: list[int] = []
        for _, run in groupby(
            sorted((found[i], items.times[i], i) for i in entries - self._unranked), itemgetter(0, 1)
        ):
            tied = [index for _, _, index in run]
            ranked += sorted(tied, key=lambda index: natural_key(items.name_of(index))) if len(tied) > 1 else tied
        self._ranks = dict.fromkeys(self._unranked, -1) | dict(zip(ranked, count()))
        self._series = [self._sets_among(members) for _, members in items.series()]

    def violations(self, plan: Plan, root: RootPlan) -> Iterator[str]:
        """Checks the running policy's own root."""
        items, goes, name = self._items, self._goes, self._items.name_of
        for index in self._unranked:
            if goes[index] and items.health.get(index) is not Health.UNFINISHED:
                yield f"{name(index)} would go although its name has no version"
        order = _removal_order(plan, root)
        for sets, links in zip(self._series, self._links, strict=True):
            yield from self._check_ties(sets, links)
            yield from self._check_kept_chains(plan, sets, links)
            for earlier, later in (pair for pair in links if goes[pair[0][0]]):
                if min(order.get(i, (-1, 0)) for i in earlier) <= max(order.get(i, (0, 0)) for i in later):
                    yield f"{name(earlier[0])} could go before {name(later[0])}, which needs it"

    def broken_ties(self) -> Iterator[str]:
        for sets, links in zip(self._series, self._links, strict=True):
            yield from self._check_ties(sets, links)

    @cached_property
    def _links(self) -> list[_Links]:
        return [list(self._links_of_chains(sets)) for sets in self._series]

    def _check_ties(self, sets: list[list[int]], links: _Links) -> Iterator[str]:
        goes, name = self._goes, self._items.name_of
        for members in sets:
            if len({goes[index] for index in members}) > 1:
                yield f"the set of {name(members[0])} would be split"
        for earlier, later in links:
            if goes[earlier[0]] and not goes[later[0]]:
                yield f"{name(earlier[0])} would go although {name(later[0])} needs it"

    def _check_kept_chains(self, plan: Plan, sets: list[list[int]], links: _Links) -> Iterator[str]:
        """Unless a limit may take it, a member of a chain goes only if `keep_chains` newer ones stay."""
        if not (count := plan.policy.keep_chains) or plan.policy.takes_kept_items:
            return
        goes, followers = self._goes, {later[0] for _, later in links}
        place = self._items.times.__getitem__ if self._keys.order_by == "time" else self._ranks.__getitem__
        starts = [each for each in sets if each[0] not in followers and not goes[each[0]]]
        for members in sorted((each for each in sets if goes[each[0]]), key=lambda each: place(each[-1]))[-1:]:
            if sum(place(start[-1]) >= place(members[-1]) for start in starts) < count:
                yield f"{self._items.name_of(members[0])} would go although it is in one of the keep_chains newest"

    def counted(self, marked: set[int]) -> tuple[Items, set[int]]:
        """Returns the items as floors count them, ranked and with one entry for each set, and which are marked."""
        items = self._items
        times, roles, marked = array("d", items.times), dict(items.roles), set(marked)
        health = items.health | dict.fromkeys(self._unranked - items.health.keys(), Health.UNRANKED)
        owners = dict(items.owners)
        for sets in self._series:
            usable = (each for each in sets if self._is_usable(each, health))
            fewest = min((len(health.keys() & each) for each in usable), default=0)
            for members in (each for each in sets if len(each) > 1):
                real = self._real(members)
                bad = [index for index in members if index in health]
                failed = [index for index in bad if health[index] is Health.INVALID]
                is_partly_valid = failed == bad and 0 < len(failed) < len(real)
                times[last := members[-1]] = max(items.times[index] for index in members)
                marked.update([last] if marked.intersection(members) else [])
                if bad and not is_partly_valid:
                    health[last] = health[next((index for index in bad if index not in failed), bad[0])]
                else:
                    health.pop(last, None)
                roles.pop(last, None)
                if (
                    not real
                    or (is_partly_valid and len(failed) > fewest)
                    or any(index in items.roles for index in real)
                ):
                    roles[last] = Role.LINK
                roles.update(dict.fromkeys(members[:-1], Role.COMPANION))
                owners.update(dict.fromkeys(members[:-1], last))
        ranks = (
            None if self._keys.order_by == "time" else array("d", (self._ranks.get(i, -1) for i in range(len(times))))
        )
        return replace(items, times=times, ranks=ranks, roles=roles, health=health, owners=owners), marked

    def _real(self, members: Sequence[int]) -> list[int]:
        return [index for index in members if self._items.roles.get(index) is not Role.LINK]

    def _is_usable(self, members: Sequence[int], health: dict[int, Health]) -> bool:
        """Whether a set has a valid item, and no fault but invalid ones."""
        real, faults = self._real(members), [health[index] for index in members if index in health]
        return self._items.roles.keys().isdisjoint(real) and faults.count(Health.INVALID) == len(faults) < len(real)

    def _sets_among(self, members: Sequence[int]) -> list[list[int]]:
        """Returns each set with its newest member last."""
        sets: dict[Hashable, list[int]] = {}
        for index in sorted(filter(self._items.can_be_tied, members), key=self._ranks.__getitem__):
            sets.setdefault(self._naming.set_key(index) or index, []).append(index)
        return list(sets.values())

    def _links_of_chains(self, sets: list[list[int]]) -> Iterator[tuple[list[int], list[int]]]:
        """Yields each set that begins no chain, behind the one that it builds on."""
        items = self._items
        if not self._keys.chain_start:
            return iter(())
        starts = set(filter(self._naming.starts_chain, chain.from_iterable(sets)))
        failed = starts.intersection(items.health)

        def is_start(members: list[int]) -> bool:
            return not starts.isdisjoint(members) and failed.isdisjoint(members)

        def are_parts(*pair: list[int]) -> bool:
            return all(map(is_start, pair)) and len({max(items.times[i] for i in each) for each in pair}) == 1

        def place(members: list[int]) -> tuple[float, bool, int]:
            rank = self._ranks[members[-1]]
            return items.times[members[-1]] if self._keys.order_by == "time" else rank, not is_start(members), rank

        placed = sorted(filter(self._unranked.isdisjoint, sets), key=place)
        for at in (at for at, members in enumerate(placed) if is_start(members)):  # a move shifts the further parts
            # What was written while a full backup ran follows it.
            began = min(self._naming.began(i) for i in placed[at] if self._naming.starts_chain(i))
            is_part = at and are_parts(placed[at - 1], placed[at])
            if is_part or began >= items.times[placed[at][-1]]:
                continue
            first, end = at, at + 1
            while first and not is_start(placed[first - 1]) and items.times[placed[first - 1][-1]] >= began:
                first -= 1
            while end < len(placed) and are_parts(placed[end - 1], placed[end]):
                end += 1
            placed[first:end] = placed[at:end] + placed[first:at]
        return (pair for pair in pairwise(placed) if not is_start(pair[1]) or are_parts(*pair))


def _removal_order(plan: Plan, wanted: RootPlan) -> dict[int, tuple[int, int]]:
    """Returns each entry's step, in the stages whose steps run one at a time, and its turn in that step."""
    steps = (step for stage in plan.stages if stage.ordered for step in stage.steps)
    return {
        batch.index_of(position): (number, turn if batch.ties else 0)
        for number, (root, batch) in enumerate(steps)
        if root is wanted and batch.verb.takes_items
        for turn, position in enumerate(batch.positions)
    }


def check_others(plan: Plan) -> Iterator[str]:
    """Checks what other policies protect. It reads their scans and keys, and neither their decisions nor the gates'."""
    if Verb.of(plan.policy).is_in_place:
        return
    for root in (root for root in plan.roots if 1 in root.delete_mask):
        going = set(compress(root.inventory.targets(), root.delete_mask))
        for other in plan.others:
            if 1 in (goes := _taken_from(other.inventory, going)):
                yield from (f"{fault} in policy {other.name}" for fault in _faults(other, goes, plan.now))


def _taken_from(inventory: Inventory, going: set[str]) -> bytes:
    """Returns 1 for each entry that goes, or that lies in a directory which does."""

    def is_taken(path: str) -> bool:
        while path not in going and "/" in path and inventory.has_paths:
            path = path.rpartition("/")[0]
        return path in going

    return bytes(map(is_taken, inventory.targets()))


def _faults(other: OtherRoot, goes: bytes, now: float) -> Iterator[str]:
    items, policy = other.inventory.items, other.policy
    marked = uncounted(other.inventory.objections)
    for index in filter(goes.__getitem__, marked):
        yield f"{items.name_of(index)} would go although it is marked or held"
    for companion, owner in items.owners.items():
        if goes[companion] and not goes[owner]:
            yield f"{items.name_of(owner)} would lose its companion {items.name_of(companion)}"
    if keys := policy.arrangement:
        order = OrderCheck(items, goes, keys)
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
