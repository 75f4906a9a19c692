"""A keep marker renews the directory that it is put in. The doubts must not take that for a new arrival."""

from array import array
from collections.abc import Mapping
from dataclasses import replace
from heapq import nlargest

from sweeper.core.decision import Decision
from sweeper.core.items import Items
from sweeper.core.objection import Cause, Objection

_NEWEST = 8
"""A scan leaves most young directories unread, so this many in each series are searched for a marker."""


def before_marking(found: Items, decision: Decision, objections: Mapping[int, Objection]) -> tuple[Items, Decision]:
    """Returns both with the times that marked items had before. Those items stay, so the rules have no use for them."""
    if not (time_of := found.time_before_marking):
        return found, decision
    suspects = {index for index, objection in objections.items() if objection.cause is Cause.MARKER}
    if 1 in decision.delete_mask:
        for series in decision.series:
            suspects.update(nlargest(_NEWEST, series.members, key=found.times.__getitem__))
    earlier = {index: time_of(index) for index in suspects.difference(found.owners)}
    changed = {index: time for index, time in earlier.items() if time is not None and time < found.times[index]}
    if not changed:
        return found, decision
    times, items = array("d", found.times), decision.items
    for index, time in changed.items():
        times[index] = time
    of_heads = array("d", times)
    for head, entries in items.sets.items():
        of_heads[head] = max(times[index] for index in entries if index not in found.owners)

    def own_mtime(index: int) -> float | None:
        own = found.own_mtime(index)
        return min(own, changed[index]) if own and index in changed else own

    return replace(found, times=times, own_mtime=own_mtime), replace(decision, items=replace(items, times=of_heads))
