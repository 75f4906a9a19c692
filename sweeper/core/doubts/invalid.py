"""Doubts about items that fail `valid_*`."""

from sweeper._text import escape, human_size, plural
from sweeper.config.units import size_as_written
from sweeper.core.doubts.evidence import Doubt, Evidence
from sweeper.core.naming import Naming
from sweeper.core.problem import Problem
from sweeper.core.reasons import Reason

_STILL_BUILDING = 6 * 3600


def the_latest(evidence: Evidence) -> Doubt | None:
    """`bad-item`: the latest item, or the latest full backup, fails `valid_*`."""
    policy, items = evidence.policy, evidence.items
    if not (policy.valid_marker or policy.valid_min_size):
        return None  # it is the rest of a split set, which has a problem of its own
    if not (evidence.found.health and evidence.series.valid and evidence.relies_on_its_newest):
        return None
    if not any(map(evidence.failed_parts, (*evidence.series.invalid, *evidence.series.links))):
        return None
    naming = Naming(evidence.found, keys) if (keys := policy.arrangement) and keys.chain_start else None
    failed = []
    for heads in evidence.producers.series.values():
        finished = (head for head in reversed(heads) if not _may_be_in_the_making(evidence, head))
        latest = next((h for h in finished if not naming or any(map(naming.starts_chain, evidence.parts_of(h)))), None)
        if latest is not None and evidence.failed_parts(latest) and not evidence.is_accepted(latest):
            failed.append(latest)
    if not failed:
        return None
    part = evidence.failed_parts(failed[0])[0]
    fault = f"the latest {'full backup' if naming else 'item'}, {evidence.name(part)}, {_why_invalid(evidence, part)}"
    fix = f". To be told only of later ones, run: {evidence.approve_command}" if evidence.approve_command else ""
    problem = Problem("bad-item", f"in {evidence.where}, {fault}; check the job that makes it{fix}")
    return Doubt(problem, newest_bad=max(items.times[head] for head in failed))


def _why_invalid(evidence: Evidence, index: int) -> str:
    policy, size = evidence.policy, evidence.found.file_size(index)
    least = f"valid_min_size ({size_as_written(policy.valid_min_size)})" if policy.valid_min_size else None
    if least and size is not None and not policy.valid_marker:
        return f"has {human_size(size)}, under {least}"
    lacks = [f"lacks {escape(policy.valid_marker)}"] if policy.valid_marker else []
    return " or ".join(lacks + ([f"is under {least}"] if least else []))


def _may_be_in_the_making(evidence: Evidence, head: int) -> bool:
    """A build that is still running looks just like a failed one. A file that nobody writes to is finished."""
    if not (parts := evidence.failed_parts(head)):
        return False
    if all(evidence.found.file_size(part) is not None for part in parts):
        return head in evidence.being_written
    return head in evidence.objections or evidence.items.times[head] > evidence.decision.now - _STILL_BUILDING


def all_of_them(evidence: Evidence) -> Doubt | None:
    """If every item of a series fails `valid_*`, the key is more likely wrong than the items."""
    policy, series = evidence.policy, evidence.series
    if series.valid or series.marked or not series.invalid or not (policy.valid_marker or policy.valid_min_size):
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
