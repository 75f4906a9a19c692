"""The keys of a policy, by kind. A model takes a millisecond to define, so most kinds are loaded when asked for."""

import importlib
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING

from sweeper.config.policy.base import CALENDAR_RULES, KEEP_RULES, LIMITS, Arrangement, Conflict, Policy
from sweeper.config.policy.files import (
    ActiveQuery,
    FilesPolicy,
    PathsPolicy,
    RootedPolicy,
)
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

_CLASSES = {
    "paths": "FilesPolicy",
    "worktrees": "WorktreesPolicy",
    "rows": "RowsPolicy",
    "logfile": "LogfilePolicy",
    "s3": "S3Policy",
}
"""Each is in the module that is named like its kind, but for the first."""


class _Kinds(Mapping[str, type[Policy]]):
    def __getitem__(self, kind: str) -> type[Policy]:
        name = _CLASSES[kind]
        model: type[Policy] = globals().get(name) or getattr(importlib.import_module(f"{__name__}.{kind}"), name)
        return model

    def __iter__(self) -> Iterator[str]:
        return iter(_CLASSES)

    def __len__(self) -> int:
        return len(_CLASSES)


KINDS = _Kinds()

if TYPE_CHECKING:
    from sweeper.config.policy.logfile import LogfilePolicy
    from sweeper.config.policy.rows import RowsPolicy
    from sweeper.config.policy.s3 import S3Policy
    from sweeper.config.policy.worktrees import WorktreesPolicy
else:

    def __getattr__(name):
        for kind, each in _CLASSES.items():
            if each == name:
                return KINDS[kind]
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
