"""Tells how late items reach a policy that gets them from another: as compressed files, or in its `move_to`."""

import os

from sweeper.config.policy import FilesPolicy, Policy
from sweeper.config.schedule import MANUAL, next_run
from sweeper.core.doubts.evidence import Lag
from sweeper.core.items import Items
from sweeper.core.verbs import Verb
from sweeper.host.context import RunContext
from sweeper.linux.trace import is_within

_HOUR, _DAY = 3600, 86400
_RUNS_COMPARED = 8


def lag_of(context: RunContext, items: Items, index: int) -> Lag:
    """Returns how long the other policies may have kept an item before it came to the running one."""
    policy, policies = context.policy, context.config.policies
    if len(policies) == 1 or not isinstance(policy, FilesPolicy) or not _came_late(items, index):
        return Lag()
    near = {root.name for root in context.host.neighbours([items.root]).roots_near([items.root])}
    others = ((name, each) for name, each in policies.items() if name != context.name)
    feeders = [each for name, each in others if _feeds(each, policy, items.root, is_near=name in near)]
    return Lag(
        age=max((max(each.max_age or 0, each.min_age or 0) for each in feeders), default=0),
        newest=max((each.keep_last or 0 for each in feeders), default=0),
        between_runs=max((_between_runs(each.schedule, context.now) for each in feeders), default=0),
    )


def _came_late(items: Items, index: int) -> bool:
    """Compressing and moving renew only the ctime. A job that writes straight into the root does not pass."""
    try:
        status = os.lstat(items.name_of(index))
    except OSError:
        return False
    return status.st_ctime - max(status.st_mtime, items.times[index]) > _HOUR


def _feeds(other: Policy, policy: FilesPolicy, root: str, *, is_near: bool) -> bool:
    if isinstance(other, FilesPolicy) and other.move_to:
        return is_within(root, os.path.realpath(other.move_to))
    suffix = Verb.of(other).suffix
    return bool(suffix and is_near and _selects_only(policy, suffix))


def _selects_only(policy: FilesPolicy, suffix: str) -> bool:
    if policy.name_format and all(each.text.endswith(suffix) for each in policy.name_format.formats):
        return True
    return all(pattern[-1].endswith(suffix) for pattern in policy.patterns)


def _between_runs(schedule: str, now: float) -> float:
    """Returns the longest time between a schedule's next runs. Whatever starts a manual policy is taken to be daily."""
    if schedule == MANUAL:
        return _DAY
    longest, run = 0.0, next_run(schedule, now)
    for _ in range(_RUNS_COMPARED):
        if run and (following := next_run(schedule, run)):
            longest, run = max(longest, following - run), following
    return longest
