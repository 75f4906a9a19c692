"""The verifier's check of what waits for approval. It reads the batches, not what the brakes held."""

from collections.abc import Iterator

from sweeper.core.edit import Taken
from sweeper.core.plan import Plan
from sweeper.core.verbs import Verb


def check_unapproved(plan: Plan) -> Iterator[str]:
    """Until an edit or a jump of the clock is approved, nothing goes that would stay without it."""
    if plan.edit and plan.edit.needs_approval:
        yield from _check(plan, plan.edit.taken_before or Taken(), "an unapproved edit")
    if plan.clock_jump:
        yield from _check(plan, plan.clock_jump.taken_before or Taken(), "a jump of the clock")


def _check(plan: Plan, before: Taken, cause: str) -> Iterator[str]:
    for _, batch in plan.steps():
        for name in () if batch.veto or batch.verb is Verb.MAINTAIN else batch.names():
            path = target = batch.listing.prefix + name
            if batch.verb is Verb.DELETE and target in before.trashed:
                yield f"{target} would bypass the trash although only {cause} says so"
            if target in before.targets[Verb.DELETE if batch.verb.takes_items else batch.verb]:
                continue
            while path and path not in before.trees:
                path = path.rpartition("/")[0]
            if not path:
                yield f"{target} would go although only {cause} takes it"
