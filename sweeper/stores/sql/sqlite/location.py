"""The guards that judge where a database and its backups lie."""

import os

from sweeper.config.policy import RowsPolicy
from sweeper.core.objection import Objection
from sweeper.errors import AbortError
from sweeper.guards import root as root_guard
from sweeper.guards import tier
from sweeper.guards.facts import GuardContext, Root
from sweeper.host.snapshot import Host
from sweeper.linux.syscalls import identity
from sweeper.linux.trace import Trace, is_within, trace

_SYSTEM_TREES = ("/etc", "/boot", "/proc", "/sys")


def check_database(policy: RowsPolicy, host: Host) -> Trace:
    """Resolves the database's path. Raises `AbortError` if rows may not be deleted there."""
    traced = trace(policy.database)
    if traced.is_missing and not traced.foreign_link:
        raise AbortError("root", f"the database {policy.database} does not exist; mount it or correct the path")
    root_guard.check_way(policy.database, traced, host.root_limits.boundary)
    if any(is_within(traced.path, tree) for tree in _SYSTEM_TREES):
        raise AbortError("root", f"{traced.path} lies in a system directory; sweeper deletes nothing there")
    _check_tier(traced, policy, host)
    own = host.snapshot().own
    for status in traced.lineage[-2:]:
        if what := own.get(identity(status)):
            raise AbortError("self", f"{traced.path} is part of {what}; keep the database elsewhere")
    return traced


def objection_to_backup(path: str, policy: RowsPolicy, host: Host) -> Objection | None:
    """Returns why a surplus backup must stay, if it must."""
    traced, snapshot = trace(path), host.snapshot()
    if not traced.target:
        return Objection("changed", "vanished")
    try:
        _check_tier(traced, policy, host)
    except AbortError:
        return Objection("tier")
    if identity(traced.target) in snapshot.live.way:
        return Objection("current")
    if identity(traced.target) in snapshot.holdings.holders:
        return Objection("in-use")
    if os.path.lexists(os.path.join(os.path.dirname(path), ".sweeper-keep")):
        return Objection("active", "keep marker")
    return None


def _check_tier(traced: Trace, policy: RowsPolicy, host: Host) -> None:
    guard_context = GuardContext(areas=host.snapshot().areas, allowed_tiers=policy.allow_tier)
    tier.check_root(Root(traced.path, tuple(map(identity, traced.lineage))), guard_context)
