"""Decides whether a plan may rest on the directory index."""

import gc
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace

from sweeper.config.policy import Policy
from sweeper.core.decision import Reason
from sweeper.core.plan import Plan, RootPlan
from sweeper.errors import StaleIndexError
from sweeper.host.context import RunContext
from sweeper.stores.interface import Scan

_Planned = tuple[Plan, Scan | None]


def plan_incrementally(
    context: RunContext, plan_for: Callable[[RunContext], _Planned], open_problems: Iterable[str]
) -> _Planned:
    """Plans with the index, and again from a full scan if the plan depends on how young the unread items are.

    A noted time proves that an item is not due, and nothing else. So only a full scan may raise an alarm that is about
    times or sizes, or end one. While such a kind is among `open_problems`, the full scan is the only one.
    """
    if context.incremental and not _needs_a_full_scan(open_problems, context.policy):
        with suppress(StaleIndexError):
            if _stands((planned := plan_for(context))[0]):
                return planned
            del planned
        gc.collect()  # or both inventories would be in memory
    return plan_for(replace(context, incremental=False))


def _stands(plan: Plan) -> bool:
    partly_read = [root for root in plan.roots if any(listing.unread for listing in root.inventory.listings)]
    if partly_read and _needs_a_full_scan((problem.kind for problem in plan.problems), plan.policy):
        return False
    return not any(map(_is_held_back, partly_read))


def _needs_a_full_scan(problem_kinds: Iterable[str], policy: Policy) -> bool:
    """The other problems are about what is due, or about directories that are never skipped."""
    about_all_items = {"producer-stopped", "bad-item", "mixed-series"}
    if getattr(policy, "name_format", None):
        about_all_items.add("nothing-selected")  # the dates in the names may be misread
    return not about_all_items.isdisjoint(problem_kinds)


def _is_held_back(root: RootPlan) -> bool:
    """Whether something due stays that a full scan might take.

    The aborts include the verifier's, when too few of the items that were read remain for `min_keep`.
    """
    decision = root.decision
    is_late = Reason.PRODUCER_LATE in decision.vetoes.quiet.values()
    return is_late or decision.aborts or any(series.spared for series in decision.series)
