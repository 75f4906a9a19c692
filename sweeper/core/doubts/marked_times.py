"""A keep marker renews the directory that it is put in. The doubts must not take that for a new arrival."""

from array import array
from collections.abc import Container, Mapping, Sequence
from dataclasses import replace
from functools import cache
from heapq import nlargest
from itertools import accumulate, filterfalse, pairwise, takewhile
from statistics import median_low

from sweeper.core.decision import Decision
from sweeper.core.items import Items, grouped
from sweeper.core.shapes import read_name
from sweeper.core.veto import Cause, Veto

_RECENT = 500
_ENOUGH_UNMARKED = 8
"""A scan leaves most young directories unread. So a series is searched, newest first, until this many are unmarked."""


def before_marking(found: Items, decision: Decision, vetoes: Mapping[int, Veto]) -> tuple[Items, Decision]:
    """Returns `found` and `decision` with each marked directory dated by its other contents. Only doubts read these."""
    suspects = {index for index, why in vetoes.items() if why.cause is Cause.MARKER and index not in found.owners}
    if not found.time_before_marking or not (suspects or 1 in decision.delete_mask):
        return found, decision
    time_of, is_companion = cache(found.time_before_marking), found.owners.__contains__
    newest = [nlargest(_RECENT, filterfalse(is_companion, s.members), found.times.__getitem__) for s in decision.series]
    for recent in newest:
        unmarked = accumulate(time_of(index) is None for index in recent)
        suspects.update(recent[: len([*takewhile(lambda count: count < _ENOUGH_UNMARKED, unmarked)])])
    changed = {index: time for index in suspects if (time := time_of(index)) is not None and time < found.times[index]}
    if not changed:
        return found, decision
    times, items = array("d", found.times), decision.items
    for index, time in changed.items():
        times[index] = time
    for recent in filterfalse(changed.keys().isdisjoint, newest):
        _put_in_order(found, recent, changed, times)
    of_heads = array("d", times)
    for head, entries in items.sets.items():
        of_heads[head] = max(times[index] for index in entries if index not in found.owners)

    def own_mtime(index: int) -> float | None:
        own = found.own_mtime(index)
        return min(own, times[index]) if own and index in changed else own

    return replace(found, times=times, own_mtime=own_mtime), replace(decision, items=replace(items, times=of_heads))


def _put_in_order(found: Items, recent: Sequence[int], marked: Container[int], times: "array[float]") -> None:
    """Where numbers rise with time, moves a marked item that seems older than the one before it a step past that.

    Its files only seem to date it: those from an archive are older than their directory.
    """
    names = {index: name for index in recent if (name := read_name(found.path_of(index))).rank}
    by_name = sorted(names, key=lambda index: (names[index].rank, times[index]))
    for alike in grouped(by_name, lambda index: names[index].shape).values():
        steps = [later - earlier for earlier, later in pairwise(times[i] for i in alike if i not in marked)]
        if steps and min(steps) >= 0:
            for before, index in pairwise(alike):
                if times[index] < times[before] and index in marked:
                    times[index] = min(times[before] + median_low(steps), found.times[index])
