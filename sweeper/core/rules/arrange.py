"""Applies `order_by`, `set_by` and `chain_start` to the facts from a scan, before any rule sees them.

A set is judged through its head, which is its newest member. The head takes on the facts of the whole set, and the
other members follow it as companions do. So no counting rule or limit needs to know of sets.
"""

from array import array
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import replace
from itertools import groupby, pairwise, takewhile

from sweeper.config.policy import Arrangement
from sweeper.core.items import Health, Items, Role, natural_key
from sweeper.core.naming import Naming

_UNJUDGED = (Health.UNRANKED, Health.UNDATED, Health.UNREADABLE)


def arrange(found: Items, keys: Arrangement) -> Items:
    """Returns the items as the rules see them. Indexes do not change, and `found` is left as it is."""
    items = replace(
        found,
        times=array("d", found.times),
        roles=dict(found.roles),
        health=dict(found.health),
        owners=dict(found.owners),
        sets={},
        chains=[],
        starts=set(),
        is_arranged=True,
    )
    naming = Naming(found, keys)
    if keys.order_by != "time":
        _rank(items, naming)
    for _, members in items.series() if keys.set_by or keys.chain_start else ():
        sets = _split_into_sets(items, naming, [index for index in members if found.can_be_tied(index)])
        starts = {each[0] for each in sets if keys.chain_start and _starts_chain(items, naming, each)}
        _merge_sets(items, sets)
        if keys.chain_start:
            began = {
                each[0]: min(map(naming.began, filter(naming.starts_chain, each))) for each in sets if each[0] in starts
            }
            chains = _split_into_chains(items, [each[0] for each in sets], starts)
            _move_what_overlaps(items, chains, began)
            items.chains += chains
            items.starts |= starts.intersection(chain[0] for chain in chains)
    for companion, owner in found.owners.items():
        items.owners[companion] = head = items.owners.get(owner, owner)
        if head in items.sets:
            items.sets[head].append(companion)
    return items


def _rank(items: Items, naming: Naming) -> None:
    keyed = []
    for index in range(len(items)):
        if items.roles.get(index) is Role.COMPANION:
            continue
        if (key := naming.rank_key(index)) is not None:
            keyed.append((key, items.times[index], natural_key(items.name_of(index)), index))
        elif items.health.get(index) is not Health.UNFINISHED:
            items.health[index] = Health.UNRANKED
    items.ranks = array("d", [-1]) * len(items)
    for rank, (*_, index) in enumerate(sorted(keyed)):
        items.ranks[index] = rank


def _split_into_sets(items: Items, naming: Naming, indexes: Iterable[int]) -> list[list[int]]:
    """Returns each set's members, head first. An entry that is in no set is a set of its own."""
    sets: dict[Hashable, list[int]] = {}
    for index in items.ranked(indexes, newest_first=True):
        sets.setdefault(naming.set_key(index) or index, []).append(index)
    return list(sets.values())


def _starts_chain(items: Items, naming: Naming, members: Sequence[int]) -> bool:
    """A full backup that failed starts nothing: what follows it may build on the one before."""
    starts = list(filter(naming.starts_chain, members))
    return bool(starts) and not any(index in items.health for index in starts)


def _merge_sets(items: Items, sets: list[list[int]]) -> None:
    failures: dict[int, int] = {}  # for each set that has a valid item, how many are invalid
    for members in sets:
        head = members[0]
        real = [index for index in members if items.roles.get(index) is not Role.LINK]
        roles = {items.roles.get(index) for index in real}
        states = {items.health.get(index) for index in members if index in items.health or index in real}
        if roles == {None} and states - {Health.INVALID} == {None}:
            failures[head] = sum(index in items.health for index in members)
        if len(members) == 1:
            continue
        items.sets[head] = members
        items.times[head] = max(map(items.times.__getitem__, members))
        for index in members:
            items.health.pop(index, None)
            items.roles[index], items.owners[index] = Role.COMPANION, head
        del items.roles[head], items.owners[head]
        if Role.OWN in roles or not real:
            items.roles[head] = Role.OWN if real else Role.LINK
        if unjudged := [health for health in _UNJUDGED if health in states]:
            items.health[head] = unjudged[0]
        elif states == {Health.INVALID}:
            items.health[head] = Health.INVALID
    # Judged as a link, a damaged set pushes out no better one. Not all are damaged if some part is always small.
    fewest = min(failures.values(), default=0)
    items.roles.update({head: Role.LINK for head, count in failures.items() if count > fewest})


def _split_into_chains(items: Items, heads: Iterable[int], starts: set[int]) -> list[list[int]]:
    """What comes before the first start is a chain too, since its start may only be out of sight."""

    def is_further_part(start: int, before: int) -> bool:
        """Two starts of one time may be the volumes of one full backup, or a backup and its checksum."""
        return before in starts and items.times[before] == items.times[start]

    placed = (head for head in heads if items.health.get(head) is not Health.UNRANKED)
    chains: list[list[int]] = []
    for _, tied in groupby(items.ranked(placed, newest_first=False), items.order.__getitem__):
        for head in sorted(tied, key=lambda head: head not in starts):  # on a full backup's day, that comes first
            if not chains or (head in starts and not is_further_part(head, chains[-1][-1])):
                chains.append([])
            chains[-1].append(head)
    return chains


def _move_what_overlaps(items: Items, chains: list[list[int]], began: dict[int, float]) -> None:
    """Gives each full backup what was written while it ran."""
    for earlier, chain in pairwise(chains):
        if began[chain[0]] < items.times[chain[0]]:
            parts = sum(1 for _ in takewhile(began.__contains__, chain))
            while earlier and earlier[-1] not in began and items.times[earlier[-1]] >= began[chain[0]]:
                chain.insert(parts, earlier.pop())
    chains[:] = filter(None, chains)
