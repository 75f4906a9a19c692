"""Checks the limits again after a real run, in which items can stay that the plan counted as gone."""

from collections.abc import Iterator, Mapping, Sequence

from sweeper._text import human_size, plural
from sweeper.core.objection import Objection
from sweeper.core.plan import Plan, RootPlan
from sweeper.core.problem import Problem
from sweeper.planning.free_space import shortfall
from sweeper.planning.obstacles import obstacles_blocking_all
from sweeper.planning.problems import missed_limit, missed_limits, missed_rotations
from sweeper.records.history import Run


def limits_missed_after_run(plan: Plan, refused: Mapping[str, Objection], runs: Sequence[Run]) -> list[Problem]:
    """Returns the problems that the plan did not foresee. Takes the `refused` targets out of the plan."""
    policy, found = plan.policy, list(missed_rotations(plan, refused))
    blocked = list(obstacles_blocking_all(plan, refused, runs)) if refused else []
    if refused and (policy.max_count or policy.max_total_size or policy.min_free):
        for root in plan.roots:
            _take_out(root, refused)
        found += missed_limits(plan)
    foreseen = set(plan.problems)
    if not plan.reports_min_free:
        found += _missed_min_free(plan)
    return [problem for problem in found or blocked if problem not in foreseen]


def _take_out(root: RootPlan, refused: Mapping[str, Objection]) -> None:
    for listing, positions in root.inventory.select(root.delete_mask):
        names = listing.names()
        for position in positions:
            if objection := refused.get(listing.prefix + names[position]):
                root.inventory.objections[listing.start + position] = objection
                root.delete_mask[listing.start + position] = 0
                root.has_late_holds = True


def _missed_min_free(plan: Plan) -> Iterator[Problem]:
    target = plan.policy.min_free
    for root in plan.roots:
        if target and root.has_late_holds and not root.abort and (missing := shortfall(root.inventory.root, target)):
            amount = human_size(missing.bytes) if missing.bytes > 0 else plural(missing.inodes, "inode")
            yield missed_limit("min_free", amount, root.inventory.root)
