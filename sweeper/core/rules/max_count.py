"""`max_count`: takes the oldest items of a series, even ones that a keep rule holds."""

from collections.abc import Mapping
from itertools import islice

from sweeper.core.decision import Decision, Series
from sweeper.core.objection import Objection
from sweeper.core.reasons import SURVIVORS, Reason
from sweeper.core.rules import floors, ties

# An item that only a floor holds uses no place, or adding the floor would push another item out.
_COUNTED = tuple(reason for reason in SURVIVORS if reason not in (Reason.MIN_AGE, Reason.MIN_KEEP))


def apply(decision: Decision, series: Series, objections: Mapping[int, Objection], limit: int) -> None:
    items = decision.items
    kept = {*decision.with_reason(series.valid, *_COUNTED), *series.first}
    # An item that cannot go for now still takes room. A pinned one is on top of the limit: it gets a SKIPPED line.
    stuck = {i for i in series.valid if i in objections and not objections[i].is_pin} if objections else set()
    if (excess := len(kept | stuck) - limit) <= 0:
        return
    min_keep = floors.newest_for_min_keep(decision, kept)
    offered = (index for index in kept - stuck if floors.lets_a_limit_take(decision, index, min_keep))
    taken = list(islice(items.ranked(offered, newest_first=False), excess))
    # Links are not counted, so nothing else would ever take those that the series has left behind.
    passed = max((items.order[index] for index in taken if index not in objections), default=float("-inf"))
    taken += [i for i in series.links if items.order[i] < passed and floors.lets_a_limit_take(decision, i, ())]
    for index in taken:
        decision.reasons[index] = Reason.MAX_COUNT


def missed_by(decision: Decision, series: Series, objections: Mapping[int, Objection], limit: int) -> int:
    """Returns how many items over the limit survive. What only a pin or a chain keeps is not counted."""
    objections, reasons = ties.with_sets(decision.items, objections), decision.reasons
    surviving = [i for i in series.valid if not decision.delete_mask[i] and reasons[i] != Reason.CHAIN_START]
    surviving = [index for index in surviving if index not in decision.doubted]
    due = (index for index in surviving if not decision.stays(index) or reasons[index] == Reason.SET_BY)
    pinned = sum(index in objections and objections[index].is_pin for index in due)
    return max(len(surviving) - pinned - limit, 0)
