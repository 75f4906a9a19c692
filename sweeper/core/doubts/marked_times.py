"""A keep marker renews the directory that it is put in. The doubts must not take that for a new arrival."""

from array import array
from collections.abc import Callable, Container, Mapping, Sequence
from dataclasses import replace
from functools import cache
from heapq import nlargest
from itertools import filterfalse, pairwise
from statistics import median_low

from sweeper.core.decision import Decision
from sweeper.core.items import Items, grouped
from sweeper.core.objection import Cause, Objection
from sweeper.core.shapes import read_name

_RECENT = 500
_ENOUGH_UNMARKED = 8
"""A scan leaves most young directories unread. So a series is searched, newest first, until this many are unmarked."""


def before_marking(found: Items, decision: Decision, objections: Mapping[int, Objection]) -> tuple[Items, Decision]:
    """Returns `found` and `decision` with each marked directory dated by its other contents. Only doubts read these."""
    if not found.time_before_marking:
        return found, decision
    time_of = cache(found.time_before_marking)
    suspects = {index for index, objection in objections.items() if objection.cause is Cause.MARKER}
    if 1 in decision.delete_mask:
        for series in decision.series:
            suspects.update(_newest(series.members, found, time_of))
    earlier = {index: time_of(index) for index in suspects.difference(found.owners)}
    changed = {index: time for index, time in earlier.items() if time is not None and time < found.times[index]}
    if not changed:
        return found, decision
    times, items = array("d", found.times), decision.items
    for index, time in changed.items():
        times[index] = time
    for series in decision.series:
        if not changed.keys().isdisjoint(series.members):
            _put_in_turn(found, series.members, changed, times)
    of_heads = array("d", times)
    for head, entries in items.sets.items():
        of_heads[head] = max(times[index] for index in entries if index not in found.owners)

    def own_mtime(index: int) -> float | None:
        own = found.own_mtime(index)
        return min(own, times[index]) if own and index in changed else own

    return replace(found, times=times, own_mtime=own_mtime), replace(decision, items=replace(items, times=of_heads))


def _put_in_turn(found: Items, members: Sequence[int], marked: Container[int], times: "array[float]") -> None:
    """Where numbers rise with time, moves a marked item that seems older than the one before it a step past that.

    Its files only seem to date it: those from an archive are older than their directory.
    """
    recent = nlargest(_RECENT, filterfalse(found.owners.__contains__, members), key=found.times.__getitem__)
    names = {index: name for index in recent if (name := read_name(found.path_of(index))).rank}
    by_name = sorted(names, key=lambda index: (names[index].rank, times[index]))
    for alike in grouped(by_name, lambda index: names[index].shape).values():
        steps = [later - earlier for earlier, later in pairwise(times[i] for i in alike if i not in marked)]
        if steps and min(steps) >= 0:
            for before, index in pairwise(alike):
                if times[index] < times[before] and index in marked:
                    times[index] = min(times[before] + median_low(steps), found.times[index])


def _newest(members: Sequence[int], found: Items, time_of: Callable[[int], float | None]) -> list[int]:
    """Returns the newest members, with enough unmarked ones among them. Sorting a whole series would cost more."""
    wanted = _ENOUGH_UNMARKED
    while True:
        newest = nlargest(wanted, members, key=found.times.__getitem__)
        if len(newest) < wanted or sum(time_of(index) is None for index in newest) >= _ENOUGH_UNMARKED:
            return newest
        wanted *= 2
