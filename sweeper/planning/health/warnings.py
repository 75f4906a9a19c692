"""Warnings about what the rules decided."""

from collections.abc import Iterator
from itertools import islice

from sweeper._text import escape, plural, utc_stamp
from sweeper.core.items import Health, Role
from sweeper.core.plan import Plan, RootPlan
from sweeper.core.reasons import Reason
from sweeper.core.rules.keep_rules import slots_by_rule
from sweeper.records.lines import MOST_ALIKE

_MANY_LINKS = 10


def about_rules(plan: Plan) -> Iterator[str]:
    for root in plan.roots:
        yield from _piled_up_links(root)
        flagged = _unjudged_items(root)
        yield from islice(flagged, MOST_ALIKE)  # a table can have a million undated rows
        if more := sum(1 for _ in flagged):
            yield f"{plural(more, 'more item')} in {escape(root.inventory.root)} kept for such reasons"


def about_spared_items(plan: Plan) -> Iterator[str]:
    """These recur for as long as a root is idle, which is no fault unless `expect_every` says so."""
    for series in (series for root in plan.roots for series in root.decision.open_series() if series.spared):
        spared, where = plural(series.spared, "expired item"), escape(series.label)
        yield f"min_keep = {plan.policy.floor} spares the newest {spared} in {where}; has the producer stopped?"


def _piled_up_links(root: RootPlan) -> Iterator[str]:
    decision = root.decision
    counting = (*slots_by_rule(decision.policy), Reason.MIN_KEEP, Reason.KEEP_FIRST, Reason.WITHIN_LIMITS)
    for series in decision.series:
        kept = [
            link
            for link in decision.with_reason(series.links, *counting)
            if link not in decision.items.link_targets and root.inventory.items.roles.get(link) is Role.LINK
        ]
        if len(kept) > max(len(series.valid), _MANY_LINKS):
            yield (
                f"{len(kept)} symlinks stay in {escape(series.label)}, as links fill no slot beside real items; "
                'to count them, give them a policy with type = "symlink"'
            )


def _unjudged_items(root: RootPlan) -> Iterator[str]:
    inventory, decision = root.inventory, root.decision
    for index in decision.future:
        stamp = utc_stamp(inventory.items.times[index])
        yield f"kept, as it is dated in the future ({stamp}): {escape(inventory.target(index))}"
    for index, health in decision.items.health.items():
        if health is Health.UNRANKED and index not in inventory.items.link_targets:
            yield f"kept, as its name has no version: {escape(inventory.target(index))}"
        elif health is Health.UNDATED:
            yield f"kept, as its time cannot be read: {escape(inventory.target(index))}"
        elif health is Health.UNREADABLE and decision.stays(index):
            yield f"kept, and not counted, as it is unreadable: {escape(inventory.target(index))}"
