"""Finds the series that pile up as one chain, since nothing in them starts another."""

from collections.abc import Iterator

from sweeper._text import escape
from sweeper.core.plan import Plan
from sweeper.core.problem import Problem
from sweeper.core.reasons import Reason


def unstarted_chains(plan: Plan) -> Iterator[Problem]:
    for decision in (root.decision for root in plan.roots if root.decision.items.chains):
        for series in decision.series:
            has_start = not decision.items.starts.isdisjoint(series.members)
            if not has_start and Reason.CHAIN_START in decision.reasons_of(series.members):
                yield Problem(
                    "nothing-selected",
                    f"no valid item in {escape(series.label)} matches chain_start, so all are one chain and the older "
                    "ones stay; check the pattern, that full backups are made, and that group_by or root does not part "
                    "them from the others",
                )
