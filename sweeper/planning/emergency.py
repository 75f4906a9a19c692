"""What `purge --free` changes in a policy's plan: strays do not go early, and only its share of the room goes."""

from collections.abc import Container, Iterator

from sweeper.core.batch import Batch
from sweeper.core.decision import Decision
from sweeper.core.plan import Plan, RootPlan
from sweeper.core.reasons import Reason
from sweeper.core.rules.judge import keep_dependents
from sweeper.core.rules.producers import find_producers


def protect_strays(decision: Decision) -> None:
    """No later item replaces a README or a dump made by hand, so being the oldest is no reason for it to go early."""
    heads = [index for series in decision.series for index in series.valid]
    decision.protected.update(find_producers(decision.items, heads).strays)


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
