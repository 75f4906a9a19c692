"""Signs that a policy is not doing its job, whatever the run's exit code."""

from typing import Literal, NamedTuple

from sweeper.core.veto import DOUBTS, GuardId

ProblemKind = Literal[
    "producer-stopped",  # nothing new within expect_every, or the usual pace
    "mixed-series",  # a count covers the items of several producers
    "bad-item",  # the latest item is far too small, lacks a part, or is invalid
    "limit-missed",  # max_count, max_total_size, min_free, or a log that cannot be rotated
    "nothing-selected",  # name_format rejects every entry, no item has a usable time, or a review policy is broken
    "marker-holds-all",  # one keep marker holds every due item
    "near-miss",  # an exclude or a keep marker matches only if letter case and Unicode form are ignored
    "all-blocked",  # a lasting obstacle, such as a foreign key, holds every due item
    "destination-blocked",  # an item cannot be compressed or moved, as something is in its way or it is hard-linked
    "policy-conflict",  # another policy keeps what is due and neither is narrower, or it cannot be read
    "rule-change",  # an edit waits for approval
    "clock-jump",  # what only a jump of the clock makes due waits for approval
    "left-in-dry-run",  # recorded dry runs follow real ones
    "damaged-state",  # a journal or a manifest cannot be used
    "unfinished-work",  # no policy will finish a half-deleted tree, or empty trash that is overdue
    "not-recorded",  # the history could not be written, as on a full disk
]
"""The word in `status`, in JSON and in the metric's `problem` label, which operators' alerts match."""

DOUBT_GUARDS: dict[str, GuardId] = {word: word for word in DOUBTS}
"""From the problem that a doubt reports to the word in its SKIPPED lines."""


class Problem(NamedTuple):
    """Makes a policy unhealthy until a later run finds it gone."""

    kind: ProblemKind
    message: str
    """Logged as a WARNING, so do not add it to the warnings too. Paths in it are already escaped."""


class SeenRoot(NamedTuple):
    items: int
    device: int
    top: str
    """The highest directory on that device: where it is mounted."""
    identity: str
    """The filesystem's id and the root's inode, which mostly outlast a change of the device's number."""
