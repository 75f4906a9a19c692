"""If every item of a series fails `valid_*`, the key is more likely wrong than the items."""

from sweeper._text import escape, plural
from sweeper.config.units import size_as_written
from sweeper.core.doubts.evidence import Doubt, Evidence
from sweeper.core.problem import Problem
from sweeper.core.reasons import Reason


def doubt(evidence: Evidence) -> Doubt | None:
    policy, series = evidence.policy, evidence.series
    if series.valid or series.marked or not series.invalid:
        return None
    if policy.min_keep == 0 and policy.max_age and not policy.counts_items:
        return None  # a valid item would go at the same age
    if {*evidence.decision.reasons_of(series.invalid)} <= {Reason.MAX_AGE, Reason.MIN_AGE}:
        return None  # the first build may still be running
    tests = {
        "valid_marker": policy.valid_marker and f"contains {escape(policy.valid_marker)}",
        "valid_min_size": policy.valid_min_size and f"has {size_as_written(policy.valid_min_size)} or more",
    }
    keys = [key for key, test in tests.items() if test]
    passes = " and ".join(str(tests[key]) for key in keys)
    count = plural(len(series.invalid), "item")
    message = f"none of the {count} in {evidence.where} {passes}, so nothing goes; check {' and '.join(keys)}"
    return Doubt(Problem("bad-item", message), aborts=True)
