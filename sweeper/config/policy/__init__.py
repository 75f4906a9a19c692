"""The keys of a policy, by kind."""

from sweeper.config.policy.base import CALENDAR_RULES, KEEP_RULES, LIMITS, Arrangement, Conflict, Policy
from sweeper.config.policy.files import (
    ActiveQuery,
    FilesPolicy,
    LogfilePolicy,
    PathsPolicy,
    RootedPolicy,
    WorktreesPolicy,
)
from sweeper.config.policy.rows import RowsPolicy
from sweeper.config.policy.s3 import S3Policy
from sweeper.config.policy.selection import ArrangedPolicy, SelectingPolicy, TreePolicy

__all__ = [
    "CALENDAR_RULES",
    "KEEP_RULES",
    "KINDS",
    "LIMITS",
    "ActiveQuery",
    "ArrangedPolicy",
    "Arrangement",
    "Conflict",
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
