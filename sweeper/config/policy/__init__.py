"""The keys of a policy, by kind."""

from sweeper.config.policy.base import (
    CALENDAR_RULES,
    KEEP_RULES,
    LIMITS,
    PRESETS,
    Arrangement,
    Conflict,
    Emergency,
    Policy,
)
from sweeper.config.policy.files import (
    ActiveQuery,
    FilesPolicy,
    LogfilePolicy,
    PathsPolicy,
    RootedPolicy,
    WorktreesPolicy,
)
from sweeper.config.policy.remote import RowsPolicy, S3Policy
from sweeper.config.policy.selection import ArrangedPolicy, SelectingPolicy, TreePolicy

__all__ = [
    "CALENDAR_RULES",
    "KEEP_RULES",
    "KINDS",
    "LIMITS",
    "PRESETS",
    "ActiveQuery",
    "ArrangedPolicy",
    "Arrangement",
    "Conflict",
    "Emergency",
    "FilesPolicy",
    "LogfilePolicy",
    "PathsPolicy",
    "Policy",
    "RootedPolicy",
    "RowsPolicy",
    "S3Policy",
    "SelectingPolicy",
    "TreePolicy",
    "WorktreesPolicy",
]

KINDS: dict[str, type[Policy]] = {
    "paths": FilesPolicy,
    "worktrees": WorktreesPolicy,
    "rows": RowsPolicy,
    "logfile": LogfilePolicy,
    "s3": S3Policy,
}
