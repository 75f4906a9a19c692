"""Sets and chains in a root: how they are found, what they keep, and the order in which their members go.

A set is judged through its head, which is its newest member. The head takes on the facts of the whole set, and the
other members follow it as companions do. So no counting rule or limit needs to know of sets.
"""

import heapq
from array import array
from collections.abc import Container, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import compress, count, groupby, pairwise, takewhile
from operator import itemgetter

from sweeper.config.policy import Arrangement
from sweeper.core.decision import Decision, Reason, Series
from sweeper.core.items import Health, Items, Role, natural_key
from sweeper.core.naming import Naming
from sweeper.core.objection import Objection
from sweeper.core.ties import keep_needed

_UNJUDGED = (Health.UNRANKED, Health.UNDATED, Health.UNREADABLE)


def arrange(found: Items, keys: Arrangement) -> Items:
    """Applies `order_by`, `set_by` and `chain_start` to a copy of what a scan found. Indexes do not change."""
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
    if keys.set_by or keys.chain_start:
        for _, members in items.series():
            _tie(items, naming, [index for index in members if found.can_be_tied(index)], bool(keys.chain_start))
    for companion, owner in found.owners.items():
        items.owners[companion] = head = items.owners.get(owner, owner)
        if head in items.sets:
            items.sets[head].append(companion)
    return items


def _tie(items: Items, naming: Naming, members: list[int], has_chains: bool) -> None:
    """Adds the sets and chains of one series."""
    sets = _split_into_sets(items, naming, members)
    fulls = [each for each in sets if has_chains and _starts_chain(items, naming, each)]
    _merge_sets(items, sets)
    if has_chains:
        began = {each[0]: min(map(naming.began, filter(naming.starts_chain, each))) for each in fulls}
        chains = _split_into_chains(items, [each[0] for each in sets], began)
        _move_what_overlaps(items, chains, began)
        items.chains += chains
        items.starts |= began.keys() & {chain[0] for chain in chains}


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


def _split_into_chains(items: Items, heads: Iterable[int], starts: Container[int]) -> list[list[int]]:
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


def with_sets(items: Items, objections: Mapping[int, Objection]) -> Mapping[int, Objection]:
    """Returns the objections, with one to the head of each set that has any. A marker counts first, then a pin."""
    if not (items.sets and objections):
        return objections
    merged = dict(objections)
    for head, entries in items.sets.items():
        if found := [objections[index] for index in entries if index in objections]:
            merged[head] = max(found, key=lambda objection: (objection.is_uncounted, objection.is_pin))
    return merged


def chains_in(items: Items, series: Series) -> list[list[int]]:
    """Returns the chains of one series, oldest first."""
    places = items.places
    firsts = [index for index in series.members if index in places and not places[index][1]]
    return [places[index][0] for index in items.ranked(firsts, newest_first=False)]


def keep_tied(decision: Decision, objections: Container[int]) -> None:
    """Takes out of `delete_mask` all that cannot go without something that stays, and gives it a reason."""
    items, mask, reasons = decision.items, decision.delete_mask, decision.reasons
    broken = {tie for index, tie in items.ties.items() if not mask[index]}
    beside_marked = (index for head in decision.marked.intersection(items.sets) for index in items.sets[head])
    kept = [index for index in beside_marked if reasons[index] == Reason.KEEP_MARKER and index not in objections]
    for index in (*kept, *keep_needed(mask, items.ties, items.link_targets, items.owners)):
        if tie := items.ties.get(index):
            reason = Reason.SET_BY if tie in broken else Reason.CHAIN_START
        else:
            reason = Reason.LINK_TARGET if index in items.link_targets else Reason(reasons[items.owners[index]])
        decision.spared[index], reasons[index] = reasons[index], reason


def free_of_chains(decision: Decision, offered: set[int], guarded: Container[int]) -> set[int]:
    """Returns those of a limit's possible victims that no later member of their chain will always need."""
    free = set(offered)
    for chain in decision.items.chains:
        is_needed = False
        for head in reversed(chain):
            is_due = decision.delete_mask[head] or decision.reasons[head] == Reason.CHAIN_START
            is_needed |= head in guarded or not (is_due or head in offered)
            if is_needed or is_due:  # one that is due goes as soon as the later ones do
                free.discard(head)
    return free


def released_by(decision: Decision, head: int, guarded: Container[int]) -> Iterator[int]:
    """Yields the members before one in its chain that stay only for its sake."""
    chain, position = decision.items.places.get(head, ([], 0))
    for at in reversed(range(position)):
        if decision.reasons[chain[at]] != Reason.CHAIN_START or chain[at] in guarded:
            return
        yield chain[at]


def needed_by(decision: Decision, head: int) -> int | None:
    """Returns the next member of a chain that stays for a reason of its own."""
    chain, position = decision.items.places.get(head, ([], 0))
    later = (each for each in chain[position + 1 :] if not decision.delete_mask[each])
    return next((each for each in later if decision.reasons[each] != Reason.CHAIN_START), None)


def removal_order(items: Items, heads: Iterable[int]) -> Iterator[tuple[float, int]]:
    """Yields items, oldest first, each with the time by which it competes with those of other roots.

    A series gives up its items in the order of `order_by`. A chain has the turn of its newest member among `heads`,
    and goes from that one backwards.
    """
    if items.ranks is None and not items.chains:
        return ((items.times[head], head) for head in items.ranked(heads, newest_first=False))
    wanted = set(heads)
    queues = [_queue(items, wanted.intersection(members)) for _, members in items.series()]
    return ((time, head) for (time, _), head in heapq.merge(*queues, key=itemgetter(0)))


def families_in_order(items: Items, mask: bytes | bytearray) -> Iterator[tuple[float, int, list[int]]]:
    """Yields the time, the head and the entries of each item that a mask picks, in `removal_order`.

    The entries are in index order, in which each companion directly follows its item.
    """
    heads, companions = bytearray(mask), dict[int, list[int]]()
    for companion in sorted(filter(mask.__getitem__, items.owners)):
        companions.setdefault(owner := items.owners[companion], []).append(companion)
        heads[companion], heads[owner] = 0, 1
    for time, head in removal_order(items, compress(count(), heads)):
        entries = [head] if mask[head] else []
        yield time, head, sorted(entries + companions[head]) if head in companions else entries


def _queue(items: Items, heads: set[int]) -> Iterator[tuple[tuple[float, tuple[str, str]], int]]:
    runs: dict[int, list[int]] = {}
    for head in heads:
        runs.setdefault(items.places[head][0][0] if head in items.places else head, []).append(head)
    for run in runs.values():
        if len(run) > 1:
            run.sort(key=lambda head: items.places[head][1], reverse=True)
    by_newest = {run[0]: run for run in runs.values()}
    for newest in items.ranked(by_newest, newest_first=False):
        turn = items.times[newest], natural_key(items.name_of(newest))
        yield from ((turn, head) for head in by_newest[newest])
