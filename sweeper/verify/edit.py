"""The verifier's check of what waits for approval. It reads the batches, not what the brakes held."""

from collections.abc import Iterator

from sweeper.core.batch import Action
from sweeper.core.edit import Taken
from sweeper.core.plan import Plan


def check_unapproved(plan: Plan) -> Iterator[str]:
    """Until an edit or a jump of the clock is approved, nothing goes that would stay without it."""
    if plan.edit and plan.edit.needs_approval:
        yield from _check(plan, plan.edit.taken_before or Taken(), "an unapproved edit")
    if plan.clock_jump:
        yield from _check(plan, plan.clock_jump.taken_before or Taken(), "a jump of the clock")


def _check(plan: Plan, before: Taken, cause: str) -> Iterator[str]:
    for _, batch in (step for stage in plan.stages for step in stage.steps):
        for name in () if batch.held or batch.action is Action.MAINTAIN else batch.names():
            path = target = batch.listing.prefix + name
            if batch.verb is Action.DELETE and target in before.trashed:
                yield f"{target} would bypass the trash although only {cause} says so"
            if target in before.targets[batch.action]:
                continue
            while path and path not in before.trees:
                path = path.rpartition("/")[0]
            if not path:
                yield f"{target} would go although only {cause} takes it"
