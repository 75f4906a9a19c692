"""The verifier's check of the trash: nothing bypasses it or leaves it early, except for `min_free`."""

from collections.abc import Iterator

from sweeper.core.items import Health
from sweeper.core.plan import Plan, RootPlan, Stage, Step
from sweeper.core.trash import TrashListing
from sweeper.core.verbs import Verb


def check_trash(plan: Plan, by_rules: bool) -> Iterator[str]:
    """Without `by_rules`, trash may go before its time."""
    for stage in plan.stages:
        for step in stage.steps:
            if not step.batch.veto and (fault := _fault(plan, stage, step, by_rules)):
                yield f"{fault} in {step.batch.listing.prefix}"
    for root in plan.roots:
        yield from _check_ties(plan, root)


def _check_ties(plan: Plan, root: RootPlan) -> Iterator[str]:
    """By the manifests, no entry goes that is needed by one that stays: of the same run, or back in its place."""
    batches = [batch for stage in plan.stages for its, batch in stage.steps if its is root and not batch.veto]
    if not any(isinstance(batch.listing, TrashListing) and batch.listing.ties for batch in batches):
        return
    goes = {(id(batch.listing), position) for batch in batches for position in batch.positions}
    listings = [listing for each in root.inventory.trash if isinstance(listing := each.read(), TrashListing)]
    entries = [(listing, position, tie) for listing in listings for position, tie in listing.ties.items()]
    stays = [(it.run, tie) for it, position, tie in entries if (id(it), position) not in goes]
    stays += [("", each.tie) for read in root.inventory.departed for each in read() if each.is_in_place]
    highest = {(run, name): place for run, (name, place) in sorted(stays)}
    for listing, position, (name, place) in entries:
        needed_up_to = max(highest.get((run, name), -1) for run in (listing.run, ""))
        if (id(listing), position) in goes and place <= needed_up_to:
            yield f"{listing.origins[position]} would leave the trash although its set or chain needs it"


def _fault(plan: Plan, stage: Stage, step: Step, by_rules: bool) -> str | None:
    (root, batch), period = step, plan.policy.trash_period
    listing, items = batch.listing, root.inventory.items
    if period is None:
        return "a policy without trash would use one" if batch.verb in (Verb.TRASH, Verb.EXPIRE) else None
    has_min_free = plan.policy.min_free is not None
    if isinstance(listing, TrashListing):
        if not listing.objections.keys().isdisjoint(batch.positions):
            return "trash would go although it is held"
        is_due = listing.is_half_deleted or plan.now >= max(listing.expires, listing.trashed + period)
        return (
            None if is_due or not by_rules or (has_min_free and stage.until_free) else "trash would go before its time"
        )
    if batch.verb is not Verb.DELETE or (has_min_free and stage.until_free):
        return None
    for position in batch.positions:
        index = listing.start + position if listing.indexes is None else listing.indexes[position]
        owner = items.owners.get(index, index)
        is_link = owner in items.link_targets or owner in root.inventory.links_to_other_roots
        if items.health.get(index) is not Health.UNFINISHED and not (has_min_free and is_link):
            return "an item would bypass the trash"
    return None
