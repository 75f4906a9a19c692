"""More would go at once than the operator expects: a wrong clock, a wrong root or a wrong rule."""

from sweeper.config.policy import Policy
from sweeper.config.units import Share
from sweeper.errors import AbortError


def check(going: int, total: int, policy: Policy, root: str) -> None:
    limit = policy.max_delete
    if limit is not None and going > (limit.of(total) if isinstance(limit, Share) else limit):
        raise AbortError(
            "max-delete",
            f"{going} of the {total} items in {root} would go, more than max_delete = {limit}; "
            "check the rules and the clock, then raise max_delete",
        )
