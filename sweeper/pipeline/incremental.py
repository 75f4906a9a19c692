"""Decides whether a plan may rest on the directory index."""

import gc
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from sweeper.core.plan import Plan
from sweeper.errors import StaleIndexError
from sweeper.host.context import RunContext
from sweeper.stores.interface import Scan

_Planned = tuple[Plan, Scan | None]


def plan_incrementally(context: RunContext, plan_for: Callable[[RunContext], _Planned]) -> _Planned:
    """Plans with the index, and again from a full scan if more than age has come into play.

    A noted time proves that an item is not due, and nothing else. So no alarm, abort or doubt may come from one. That
    includes the verifier's abort, when too few of the items that were read remain for `min_keep`.
    """
    if not context.incremental:
        return plan_for(context)
    with suppress(StaleIndexError):
        if _stands((planned := plan_for(context))[0]):
            return planned
        del planned
    gc.collect()  # or both inventories would be in memory
    return plan_for(replace(context, incremental=False))


def _stands(plan: Plan) -> bool:
    if not any(listing.unread for root in plan.roots for listing in root.inventory.listings):
        return True
    decisions = [root.decision for root in plan.roots]
    is_spared = any(each.doubted or any(series.spared for series in each.series) for each in decisions)
    return not (plan.problems or plan.aborts or is_spared)
