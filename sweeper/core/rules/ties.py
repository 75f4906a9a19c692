"""Sets and chains in a root: how they are found, what they keep, and the order in which their members go.

A set is judged through its head, which is its newest member. The head takes on the facts of the whole set, and the
other members follow it as companions do. So no counting rule or limit needs to know of sets.
"""

import heapq
from array import array
from collections import defaultdict
from collections.abc import Container, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import compress, count, filterfalse, pairwise, takewhile
from typing import Any

from sweeper.config.policy import Arrangement
from sweeper.core.decision import Decision, Reason, Series
from sweeper.core.items import Health, Items, Role, natural_key
from sweeper.core.naming import Naming
from sweeper.core.ties import Tie
from sweeper.core.verbs import Verb
from sweeper.core.veto import Veto

Family = tuple[float, int, list[int]]
"""The time, the head and the entries of an item with its companions, or of a whole set."""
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
        _rank(items, found, naming)
    if keys.set_by or keys.chain_start:
        _tie(items, found, naming, has_chains=bool(keys.chain_start))
    for companion, owner in found.owners.items():
        items.owners[companion] = head = items.owners.get(owner, owner)
        if head in items.sets:
            items.sets[head].append(companion)
    return items


def _rank(items: Items, found: Items, naming: Naming) -> None:
    name_ranks, companions = found.name_ranks, set(found.companions())
    keys: Sequence[Any] = naming.rank_keys()
    ranked = []
    for index in filterfalse(companions.__contains__, range(len(items))):
        if keys[index] is not None:
            ranked.append(index)
        elif items.health.get(index) is not Health.UNFINISHED:
            items.health[index] = Health.UNRANKED
    for column in (name_ranks, items.times, keys):  # the last decides first; a tuple of all three takes far more memory
        ranked.sort(key=column.__getitem__)
    items.ranks = array("d", [-1]) * len(items)
    for rank, index in enumerate(ranked):
        items.ranks[index] = rank


def _tie(items: Items, found: Items, naming: Naming, *, has_chains: bool) -> None:
    """Adds the sets and chains of each series."""
    untied, set_keys, flawed = found.untied(), naming.set_keys(), items.roles.keys() | items.health.keys()
    starts = naming.starts() if has_chains else set()
    # A full backup that failed starts nothing: what follows it may build on the one before.
    failed = starts.intersection(items.health)
    for _, members in items.series():
        by_name = sorted(filterfalse(untied.__contains__, members), key=found.name_ranks.__getitem__)
        sets = _split_into_sets(sorted(by_name, key=items.order.__getitem__), set_keys)
        _judge_flaws(items, sets, flawed)
        _merge_sets(items, sets)
        if has_chains:
            fulls = (each for each in sets if not starts.isdisjoint(each) and failed.isdisjoint(each))
            began = {each[0]: min(map(naming.began, starts.intersection(each))) for each in fulls}
            chains = _split_into_chains(items, [each[0] for each in reversed(sets)], began)
            _move_what_overlaps(items, chains, began)
            items.chains += chains
            items.starts |= began.keys() & {chain[0] for chain in chains}


def _split_into_sets(oldest_first: Sequence[int], keys: Sequence[Hashable]) -> list[list[int]]:
    """Returns the sets and their members, newest first. An entry that is in no set is a set of its own."""
    sets = defaultdict[Hashable, list[int]](list)
    for index in reversed(oldest_first):
        sets[keys[index]].append(index)
    return list(sets.values())


def _judge_flaws(items: Items, sets: list[list[int]], flawed: set[int]) -> None:
    """Gives each head the role and the health of its whole set. `flawed` are the entries that have either."""
    with_flaws = list(filterfalse(flawed.isdisjoint, sets))
    failures: dict[int, int] = {}  # for each set that has a valid item, how many are invalid
    for members in with_flaws:
        head = members[0]
        real = [index for index in members if items.roles.get(index) is not Role.LINK]
        roles = {items.roles.get(index) for index in real}
        states = {items.health.get(index) for index in members if index in items.health or index in real}
        if roles == {None} and states - {Health.INVALID} == {None}:
            failures[head] = sum(index in items.health for index in members)
        if len(members) == 1:
            continue
        for index in members:
            items.health.pop(index, None)
            items.roles.pop(index, None)
        if Role.OWN in roles or not real:
            items.roles[head] = Role.OWN if real else Role.LINK
        if unjudged := [health for health in _UNJUDGED if health in states]:
            items.health[head] = unjudged[0]
        elif states == {Health.INVALID}:
            items.health[head] = Health.INVALID
    # Judged as a link, a damaged set pushes out no better one. Not all are damaged if some part is always small.
    fewest = min(failures.values(), default=0) if len(with_flaws) == len(sets) else 0
    items.roles.update({head: Role.LINK for head, count in failures.items() if count > fewest})


def _merge_sets(items: Items, sets: list[list[int]]) -> None:
    """Makes the other members of each set follow its head."""
    merged = {members[0]: members for members in sets if len(members) > 1}
    followers = {index: head for head, members in merged.items() for index in members[1:]}
    items.sets |= merged
    items.owners |= followers
    items.roles |= dict.fromkeys(followers, Role.COMPANION)
    if items.ranks is not None:  # else the head is the latest
        for head, members in merged.items():
            items.times[head] = max(map(items.times.__getitem__, members))


def _split_into_chains(items: Items, oldest_first: Iterable[int], starts: Container[int]) -> list[list[int]]:
    """What comes before the first start is a chain too, since its start may only be out of sight."""

    def is_further_part(start: int, before: int) -> bool:
        """Two starts of one time may be the volumes of one full backup, or a backup and its checksum."""
        return before in starts and items.times[before] == items.times[start]

    health = items.health
    placed = [head for head in oldest_first if head not in health or health[head] is not Health.UNRANKED]
    placed.sort(key=starts.__contains__, reverse=True)  # on a full backup's day, that comes first
    chains: list[list[int]] = []
    for head in sorted(placed, key=items.order.__getitem__):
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


def with_sets(items: Items, vetoes: Mapping[int, Veto]) -> Mapping[int, Veto]:
    """Returns the vetoes, with one to the head of each set that has any. A marker counts first, then a pin."""
    if not (items.sets and vetoes):
        return vetoes
    merged = dict(vetoes)
    for head, entries in items.sets.items():
        if found := [vetoes[index] for index in entries if index in vetoes]:
            merged[head] = max(found, key=lambda veto: (veto.is_uncounted, veto.is_pin))
    return merged


def chains_in(items: Items, series: Series) -> list[list[int]]:
    """Returns the chains of one series, oldest first."""
    places = items.places
    firsts = [index for index in series.members if index in places and not places[index][1]]
    return [places[index][0] for index in items.ranked(firsts, newest_first=False)]


def ties_in_doubt(items: Items, chains: Iterable[Sequence[int]]) -> dict[int, Tie]:
    """Returns lasting ties for the entries of a doubt's chains, where those differ from the chains of the rules.

    They are named as the rules name the full backup's chain, so they still hold in a run that has no doubt.
    What only the doubt adds to that chain is placed behind it, since equal places would make a set.
    """
    found: dict[int, Tie] = {}
    for heads in chains:
        by_rules = items.lasting_ties(heads)
        name, end = by_rules[0].name, len(items.places[heads[0]][0])
        if any(tie.name != name for tie in by_rules):
            for place, (head, tie) in enumerate(zip(heads, by_rules, strict=True), end):
                found |= dict.fromkeys(items.sets.get(head, [head]), tie if tie.name == name else Tie(name, place))
    return found


def free_of_chains(decision: Decision, offered: set[int], guarded: Container[int]) -> set[int]:
    """Returns those of a limit's possible victims that no later member of their chain will always need.

    Where a chain only goes whole, its newest victim stands for all.
    """
    free, goes_whole = set(offered), Verb.of(decision.policy).moves_away
    for chain in decision.items.chains:
        is_needed = False
        for head in reversed(chain):
            is_due = decision.delete_mask[head] or decision.reasons[head] == Reason.CHAIN_START
            is_needed |= head in guarded or not (is_due or head in offered)
            if is_needed or is_due:  # one that is due goes as soon as the later ones do
                free.discard(head)
        if goes_whole:
            victims = [head for head in chain if head in free]
            free.difference_update(victims if is_needed else victims[:-1])
    return free


def released_by(decision: Decision, head: int, guarded: Container[int]) -> Iterator[int]:
    """Yields the members before one in its chain that go with it: those that stay only for its sake, or else all."""
    chain, position = decision.items.places.get(head, ([], 0))
    goes_whole = Verb.of(decision.policy).moves_away
    for at in reversed(range(position)):
        if not goes_whole and (decision.reasons[chain[at]] != Reason.CHAIN_START or chain[at] in guarded):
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
    runs = {run[0]: run for chain in items.chains if (run := list(filter(wanted.__contains__, reversed(chain))))}
    leaders = wanted.difference(*runs.values()).union(runs)
    queues = [items.ranked(leaders.intersection(members), newest_first=False) for _, members in items.series()]
    # A single queue is not asked for any key but its first.
    merged = heapq.merge(*queues, key=lambda head: (items.times[head], natural_key(items.name_of(head))))
    return ((items.times[leader], head) for leader in merged for head in runs.get(leader) or [leader])


def families_in_order(items: Items, mask: bytes | bytearray) -> Iterator[Family]:
    """Yields the family of each item that a mask picks, in `removal_order`.

    The entries are in index order, in which each companion directly follows its item.
    """
    owners, families = items.owners, defaultdict[int, list[int]](list)
    heads = bytearray(mask)
    for index in filter(mask.__getitem__, sorted({*owners, *owners.values()})):
        families[owners.get(index, index)].append(index)
        heads[index] = 0
    for head in families:
        heads[head] = 1
    for time, head in removal_order(items, compress(count(), heads)):
        yield time, head, families.get(head) or [head]
