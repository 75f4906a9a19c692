"""The verifier's check of `action`: a policy that compresses or moves does only that, and no other does either."""

from collections.abc import Iterator

from sweeper.core.items import Health
from sweeper.core.plan import Plan
from sweeper.core.verbs import Verb


def check_action(plan: Plan) -> Iterator[str]:
    wanted = plan.policy.action
    for root, batch in plan.steps():
        verb, health = batch.verb, root.inventory.items.health
        if not verb.takes_items or (verb.present if verb.keeps_data else "delete") == wanted:
            continue
        is_remnant = all(health.get(batch.index_of(each)) is Health.UNFINISHED for each in batch.positions)
        if verb is not Verb.DELETE or not is_remnant:
            yield f"an item in {batch.listing.prefix} would be {verb.past} although action is {wanted}"
