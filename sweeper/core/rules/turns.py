"""The order in which a limit in bytes takes items, and in which a run removes them."""

import heapq
from collections.abc import Iterable, Iterator
from operator import itemgetter

from sweeper.core.items import Items, natural_key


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
