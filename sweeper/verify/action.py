"""The verifier's check of `action`: a policy that compresses or moves does only that, and no other does either."""

from collections.abc import Iterator

from sweeper.core.batch import Action
from sweeper.core.items import Health
from sweeper.core.plan import Plan

_FATES = {"delete": None, "compress": Action.COMPRESS, "move": Action.MOVE}


def check_fate(plan: Plan) -> Iterator[str]:
    wanted = _FATES[plan.policy.action]
    for root, batch in (step for stage in plan.stages for step in stage.steps):
        if batch.action is not Action.DELETE or batch.fate is wanted:
            continue
        listing, health = batch.listing, root.inventory.items.health
        is_remnant = all(health.get(listing.start + each) is Health.UNFINISHED for each in batch.positions)
        if batch.fate or not is_remnant:
            verb = batch.verb.word.lower()
            yield f"an item in {listing.prefix} would be {verb} although action is {plan.policy.action}"
