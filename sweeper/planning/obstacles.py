"""Finds lasting obstacles, such as a foreign key or a taken name, that keep a policy from cleaning."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import compress
from math import inf

from sweeper._text import escape, plural
from sweeper.core.objection import Objection
from sweeper.core.plan import Plan, RootPlan
from sweeper.core.problem import Problem
from sweeper.core.reasons import Reason, mask_of
from sweeper.core.verbs import Verb
from sweeper.records.history import Run

_RECENT_SECONDS = 7 * 86400
_LIMITS = (Reason.MAX_COUNT, Reason.MAX_TOTAL_SIZE, Reason.MIN_FREE)


def obstacles_blocking_all(plan: Plan, refused: Mapping[str, Objection], runs: Sequence[Run]) -> Iterator[Problem]:
    """Yields a problem if items are due and none goes. `refused` are the deletions that a real run had to skip."""
    if plan.is_partial or plan.deletions > len(refused):
        return
    objections = Counter(refused.values())
    objections.update(objection for root in plan.roots for _, objection in root.skipped())
    obstacle = next((each for each, _ in objections.most_common() if each.is_lasting), None)
    if obstacle and not _are_leftovers(objections.total(), runs, plan.now):
        where = escape(", ".join(root.inventory.root for root in plan.roots))
        yield Problem(
            "all-blocked",
            f"nothing is cleaned in {where}, as all that is due ({plural(objections.total(), 'item')}) is blocked "
            f"({escape(str(obstacle))}); remove the obstacle, or narrow the policy so that it leaves these out",
        )


def blocked_copies(plan: Plan) -> Iterator[Problem]:
    """Yields a problem for the items that cannot be compressed or moved, and that are due or a limit has passed."""
    if not (verb := Verb.of(plan.policy)).keeps_data:
        return
    for root in plan.roots:
        inventory, found = root.inventory, sorted(_wanted(plan, root))
        failing = f"in {escape(inventory.root)} cannot be {verb.past}"
        if blocked := [each for _, each in found if each.guard == "destination"]:
            why = f"sweeper overwrites nothing and follows no link; clear the way: {escape(blocked[0].detail)}"
            yield Problem("destination-blocked", f"{plural(len(blocked), 'item')} {failing}, as {why}")
        if linked := [inventory.target(index) for index, each in found if each.guard == "hard-link"]:
            why = f"a copy would break hard links; remove the other names, or use exclude: {escape(linked[0])}"
            yield Problem("destination-blocked", f"{plural(len(linked), 'item')} {failing}, as {why}")


def _wanted(plan: Plan, root: RootPlan) -> Iterator[tuple[int, Objection]]:
    """Yields the items with an objection that would have gone without it."""
    items, decision = root.inventory.items, root.decision
    passed = max(compress(items.times, mask_of(decision.reasons, *_LIMITS)), default=-inf)
    is_missed = decision.excess_bytes or plan.reports_min_free
    for index, objection in root.inventory.objections.items():
        if index not in items.owners and (is_missed or not decision.stays(index) or items.times[index] <= passed):
            yield index, objection


def _are_leftovers(blocked: int, runs: Sequence[Run], now: float) -> bool:
    """Whether recent runs have cleaned more than that around them. A quiet hour then says nothing of the policy."""
    cleaning = [run for run in runs if run.execute and run.deleted and now - run.started < _RECENT_SECONDS]
    return sum(run.deleted for run in cleaning) > blocked and cleaning[-1].skipped >= blocked
