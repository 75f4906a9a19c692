"""What a systemd sandbox must allow, worked out from the config."""

import contextlib
import os
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Annotated

from sweeper._text import escape, with_parents
from sweeper.config.model import STDOUT_ONLY, Config, Settings
from sweeper.config.policy import PathsPolicy
from sweeper.errors import SweeperError, UsageError
from sweeper.host.snapshot import Host
from sweeper.pipeline.runner import resources_of
from sweeper.records.state_file import stored_as

SHARED_VARIABLE = "SWEEPER_SANDBOX_IS_SHARED"
"""Set by a unit that has both a network and capabilities."""
_GRANTS = {
    "sets_owners": "giving files to the owner of the data",
    "acts_as_owner": "acting as the owner of the data",
    "opens_databases": "opening a database as its owner",
    "network": "reaching a server",
    "moves_files": "moving a file with its capabilities",
}


@dataclass(frozen=True)
class Sandbox:
    writable: Annotated[tuple[str, ...], stored_as(list[str], tuple)]
    sets_owners: bool
    """Files made beside another user's must become that user's: SQLite's sidecars, a log's archive."""
    acts_as_owner: bool
    opens_databases: bool = False
    """SQLite runs with the file rights of the database's owner."""
    network: bool = False
    remote_only: bool = False
    """No policy has items on this host, and root owns what is written, so the runs need no capability."""
    moves_files: bool = False
    """A copy keeps its file capabilities."""

    def lacks(self, needed: "Sandbox") -> list[str]:
        """Returns what it does not allow, in words that follow "does not allow"."""
        allowed = set(self.writable)
        missing = [f"writing to {escape(path)}" for path in needed.writable if allowed.isdisjoint(with_parents(path))]
        missing += [what for flag, what in _GRANTS.items() if getattr(needed, flag) and not getattr(self, flag)]
        if self.remote_only and not needed.remote_only:
            missing.append("working on other users' files")
        return missing


def needed_sandbox(config: Config, names: Iterable[str], host: Host) -> Sandbox:
    """Returns what these policies need. The directories need not exist."""
    settings = config.settings
    writable = own_directories(settings)
    if settings.metrics_file:
        writable.append(os.path.dirname(settings.metrics_file))
    policies = {name: config.policies[name] for name in names}
    resources = [resources_of(config, name, host) for name in policies]
    writable += [path for each in resources for path in each.writable]
    network = any(each.network for each in resources) or any(each.uses_network for each in policies.values())
    has_local_items = any(each.server is None for each in policies.values())
    return Sandbox(
        writable=_outermost(map(os.path.realpath, writable)),
        sets_owners=any(each.sets_owners for each in resources),
        acts_as_owner=any(each.acts_as_owner for each in resources),
        opens_databases=any(each.databases for each in policies.values()),
        network=network,
        remote_only=network and not has_local_items and _are_roots([*writable, log_file(settings) or "/"]),
        moves_files=any(isinstance(each, PathsPolicy) and each.move_to for each in policies.values()),
    )


def _are_roots(paths: Iterable[str]) -> bool:
    """Whether root can write these as an ordinary owner. The metrics' directory often belongs to the exporter."""
    reached = {each for path in paths for each in with_parents(os.path.realpath(path))}
    return all(os.stat(path).st_uid == 0 for path in reached if os.path.exists(path))


def mountable(needed: Sandbox, settings: Settings) -> Sandbox:
    """Widens each directory to one that can be a bind mount: it exists, and a unit file can name it."""
    made_at_start = set(map(os.path.realpath, own_directories(settings)))
    paths = (
        path if path in made_at_start and path.isprintable() else _nearest_mountable(path) for path in needed.writable
    )
    return replace(needed, writable=_outermost(paths))


def own_directories(settings: Settings) -> list[str]:
    log = log_file(settings)
    return list(dict.fromkeys([settings.state_dir, *([os.path.dirname(os.path.realpath(log))] if log else [])]))


def log_file(settings: Settings) -> str | None:
    """Returns the audit log's path, or None if it is a stream."""
    log = settings.audit_log
    is_stream = log == STDOUT_ONLY or (log.startswith(("/dev/", "/proc/")) and not log.startswith("/dev/shm/"))
    return None if is_stream else log


def _nearest_mountable(path: str) -> str:
    nameable = [each for each in with_parents(path) if each.isprintable() and each != "/"]
    if not nameable:
        raise UsageError(f"no sandbox can allow writing to {escape(path)} alone; name a directory, or arm cron")
    # Never / itself: a missing top-level directory becomes writable at the first start after it appears.
    return next(filter(os.path.isdir, nameable), nameable[-1])


def _outermost(paths: Iterable[str]) -> tuple[str, ...]:
    """Drops paths within another: the guards would take a bind beneath a root for a mount, and keep its item."""
    unique = set(paths)
    return tuple(sorted(path for path in unique if unique.isdisjoint(with_parents(path)[1:])))


def is_sandbox_shared() -> bool:
    return SHARED_VARIABLE in os.environ


def narrow_sandbox(config: Config, name: str) -> None:
    """The daemon has one unit for all its policies. Leaves this process only the network or capabilities of one."""
    if not is_sandbox_shared():
        return
    from sweeper.linux.seccomp import forbid_network
    from sweeper.linux.users import drop_capabilities

    with contextlib.suppress(OSError, SweeperError):  # the run reports what is wrong with its data
        needed = needed_sandbox(config, [name], Host(config))
        if not needed.network:
            forbid_network()
        if needed.remote_only:
            drop_capabilities()
