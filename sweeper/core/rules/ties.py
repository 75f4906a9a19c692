"""What sets and chains mean for the rules and the limits, and the order in which their members go."""

import heapq
from collections.abc import Container, Iterable, Iterator, Mapping
from itertools import compress, count
from operator import itemgetter

from sweeper.core.decision import Decision, Series
from sweeper.core.items import Items, natural_key
from sweeper.core.objection import Objection
from sweeper.core.reasons import Reason
from sweeper.core.ties import keep_needed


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
