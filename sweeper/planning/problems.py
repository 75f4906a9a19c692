"""Finds the signs in a plan that a policy is not doing its job."""

from collections.abc import Iterator, Mapping
from itertools import chain

from sweeper._text import escape, human_size, human_span, plural
from sweeper.core.decision import Series
from sweeper.core.items import Health
from sweeper.core.objection import Objection
from sweeper.core.plan import Plan, RootPlan
from sweeper.core.problem import Problem
from sweeper.core.rules import max_count, size_limits
from sweeper.core.rules.judge import FUTURE_AFTER
from sweeper.core.verbs import Verb
from sweeper.planning.empty_selection import empty_selections
from sweeper.planning.markers import markers_holding_all
from sweeper.planning.obstacles import blocked_copies


def find_problems(plan: Plan) -> Iterator[Problem]:
    if plan.policy.expect_every:
        yield from _stopped_producers(plan, plan.policy.expect_every)
    yield from _roots_without_ages(plan)
    yield from empty_selections(plan)
    yield from missed_limits(plan)
    yield from missed_rotations(plan, {})
    yield from markers_holding_all(plan)
    yield from blocked_copies(plan)


def missed_limit(key: str, amount: str, where: str) -> Problem:
    return Problem("limit-missed", f"{key} is missed by {amount} in {escape(where)}; floors and guards hold the rest")


def missed_limits(plan: Plan) -> Iterator[Problem]:
    """Yields each `max_count` and `max_total_size` that the surviving items exceed."""
    for root in plan.roots:
        if limit := plan.policy.max_count:
            for series in root.decision.open_series():
                if over := max_count.missed_by(root.decision, series, root.inventory.objections, limit):
                    yield missed_limit("max_count", plural(over, "item"), series.label)
        if not root.abort and (excess := _excess_bytes(root)) > 0:
            yield missed_limit("max_total_size", human_size(excess), root.inventory.root)


def missed_rotations(plan: Plan, refused: Mapping[str, Objection]) -> Iterator[Problem]:
    """Yields a problem for each oversized log that a guard held in the plan, or that is among `refused`."""
    for step in plan.extra_steps:
        for name in step.names() if step.verb is Verb.ROTATE else ():
            path = step.listing.prefix + name
            objection = step.veto or refused.get(path)
            # The kind reports a lack of space itself, with the size that it needs.
            if objection and not objection.is_pin and objection.guard != "space":
                cause = escape(str(objection))
                yield Problem("limit-missed", f"max_size is missed, as a log is not rotated ({cause}): {escape(path)}")


def _roots_without_ages(plan: Plan) -> Iterator[Problem]:
    """Yields a problem for each root in which no rule can judge any item."""
    for root in plan.roots:
        items = root.decision.items
        if any(series.valid for series in root.decision.series):
            continue
        unranked = {index for index, health in items.health.items() if health is Health.UNRANKED}.difference(
            items.roles
        )
        if len(unranked) == len(items) - len(items.roles) > 0:
            fault = f"no item in {escape(items.root)} has a version in its name, so nothing is cleaned"
            yield Problem("nothing-selected", f"{fault}; check order_by")
        unknown = (index for index, health in items.health.items() if health in (Health.UNDATED, Health.UNREADABLE))
        unjudged = {*root.decision.future, *unknown}.difference(items.roles)
        if (
            len(unjudged)
            == len(items) - len(items.roles)
            > sum(each.awaiting_a_time for each in root.inventory.listings)
        ):
            where, count = escape(items.root), plural(len(unjudged), "item")
            fault = f"no item in {where} has a usable time ({count}), so nothing is cleaned"
            yield Problem("nothing-selected", f"{fault}; check their dates and the clock")


def _excess_bytes(root: RootPlan) -> int:
    limit = root.decision.policy.max_total_size
    if not limit or not root.has_late_holds:
        return root.decision.excess_bytes
    offer = size_limits.Evictable(root.decision, root.inventory.objections, root.inventory.weigh)
    return offer.weight(deleted=False).occupied - limit


def _stopped_producers(plan: Plan, interval: float) -> Iterator[Problem]:
    if not plan.roots and not plan.aborts and not getattr(plan.policy, "missing_ok", False):
        yield _stopped(f"there is no valid item in {escape(', '.join(plan.policy.sources))}, despite expect_every")
    for root in plan.roots:
        for series in root.decision.series:
            newest = _newest_time(root, series)
            if newest is None:
                yield _stopped(f"there is no valid item in {escape(series.label)}, despite expect_every")
            elif plan.now - newest > interval:
                age = human_span(plan.now - newest)
                yield _stopped(f"the newest item in {escape(series.label)} is {age} old, over expect_every")


def _newest_time(root: RootPlan, series: Series) -> float | None:
    """Returns the time of the newest valid item. Marked items count: the producer made them too."""
    items, horizon = root.decision.items, root.decision.now + FUTURE_AFTER
    marked = filter(items.marked.__contains__, series.members) if items.marked else ()
    counted = (i for i in marked if i not in items.health and i not in items.roles and items.times[i] <= horizon)
    return max(map(items.times.__getitem__, chain(series.valid, counted)), default=None)


def _stopped(finding: str) -> Problem:
    return Problem("producer-stopped", f"{finding}; has the producer stopped?")
