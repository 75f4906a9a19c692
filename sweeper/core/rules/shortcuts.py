"""Tells a scan what it need not read, because no verdict depends on it."""

from sweeper.config.policy import CALENDAR_RULES, PathsPolicy


def surely_kept_after(policy: PathsPolicy, now: float) -> float:
    """Returns the time after which an item stays whatever it contains.

    Read such items until `young_items_needed` of them are valid and unmarked. The rest can be skipped.
    """
    is_ranked = policy.takes_kept_items or policy.keep_first or any(getattr(policy, key) for key in CALENDAR_RULES)
    by_field = policy.grouped and policy.group_by != "parent"
    if not policy.max_age or is_ranked or policy.arrangement or by_field or _looks_inside(policy):
        return float("inf")
    return now - policy.max_age


def young_items_needed(policy: PathsPolicy) -> int:
    return max(policy.floor, policy.keep_last or 0)


def keeps_all(policy: PathsPolicy, count: int) -> bool:
    """Whether every entry of a series of this size stays, whatever it contains."""
    needs_more = policy.takes_kept_items or policy.arrangement or _looks_inside(policy)
    return count <= (policy.keep_last or 0) and not needs_more


def _looks_inside(policy: PathsPolicy) -> bool:
    return bool(policy.valid_marker or policy.valid_min_size or policy.expect_every or policy.selects_by_size)
