"""Cuts a plan down to its policy's share of the room that `purge --free` makes."""

from collections.abc import Container, Iterator

from sweeper.core.batch import Batch
from sweeper.core.plan import Plan, RootPlan
from sweeper.core.reasons import Reason
from sweeper.core.rules.judge import keep_dependents


def keep_all_but(plan: Plan, share: Container[str]) -> None:
    plan.is_partial = True
    for root in plan.roots:
        _keep_items(root, share)
        root.expiry = [part for batch in root.expiry for part in _part_in(batch, share)]
        root.early_expiry = [(time, part) for time, batch in root.early_expiry for part in _part_in(batch, share)]


def _keep_items(root: RootPlan, share: Container[str]) -> None:
    decision, inventory = root.decision, root.inventory
    for listing, span in inventory.spans():
        for index, name in zip(span, listing.names(), strict=True):
            is_due = not decision.stays(index) or index in decision.spared
            if is_due and listing.prefix + name not in share:
                decision.spared.pop(index, None)
                decision.reasons[index] = Reason.NOT_ASKED
    keep_dependents(decision, inventory.objections)


def _part_in(batch: Batch, share: Container[str]) -> Iterator[Batch]:
    named = zip(batch.positions, batch.names(), strict=True)
    if positions := [position for position, name in named if batch.listing.prefix + name in share]:
        yield batch.part(positions)
