"""More would go at once than the operator expects: a wrong clock, a wrong root or a wrong rule."""

from math import inf

from sweeper.config.policy import Policy
from sweeper.config.units import Share
from sweeper.errors import AbortError


def most(total: int, policy: Policy) -> float:
    """Returns how many of a root's items may go in one run."""
    limit = policy.max_delete
    return inf if limit is None else limit.of(total) if isinstance(limit, Share) else limit


def check(going: int, total: int, policy: Policy, root: str, approved: int = 0, command: str | None = None) -> None:
    """That many `approved` deletions do not count. `command` is the one that approves."""
    if going - approved > most(total, policy):
        fix = f"accept this once with: {command}" if command else "raise max_delete"
        raise AbortError(
            "max-delete",
            f"{going} of the {total} items in {root} would go, more than max_delete = {policy.max_delete}; "
            f"check the rules and the clock, then {fix}",
        )
