"""One policy's backups, and the steps around the deletions: a backup before them, and then the removal of old ones."""

import contextlib
import hashlib
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Literal

from sweeper._text import encode, escape
from sweeper.config.model import Config
from sweeper.config.policy import RowsPolicy
from sweeper.core.batch import Batch, ExtraSteps, Outcome, SideEffect
from sweeper.core.inventory import Listing
from sweeper.core.objection import Objection
from sweeper.core.verbs import Verb
from sweeper.errors import AbortError, SweeperError, cause
from sweeper.guards import tier
from sweeper.guards.facts import GuardContext, Root
from sweeper.host.context import RunContext
from sweeper.host.snapshot import Host
from sweeper.linux import files
from sweeper.linux.syscalls import identity
from sweeper.linux.trace import Trace, trace

_NEW, _OLD, _UNUSED = "new backup", "old backup", "unused backup"
_Task = Literal["backup", "removal of old backups", "vacuum"]


class BackupStore:
    """One policy's backups. Other policies on the same database have their own, so they cannot push these out.

    A new backup is marked as unused, by an empty file beside it, until rows are deleted after it.
    """

    _sidecars: Sequence[str] = ()

    def __init__(self, policy: RowsPolicy, config: Config, policy_name: str, database: str, suffix: str) -> None:
        self.directory, self._suffix = os.path.realpath(backup_directory(policy, config)), suffix
        tag = hashlib.sha256(encode(f"{database}\0{policy_name}")).hexdigest()[:8]
        self._stem = f"{os.path.basename(database).lstrip('.')[:32]}.{policy_name[:24]}-{tag}"
        self._partial = f".sweeper-partial-{tag}"
        self._mark_prefix = f".sweeper-unused-{tag}"

    def make(self, directory: int) -> str:
        """Makes a backup, marked as unused, and returns its name. Raises `OSError` or `SweeperError`."""
        self._remove_partial(directory)  # of a run that was killed
        try:
            self._fill(os.open(self._partial, os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=directory))
            name = self._next_name()
            self.mark_unused(name)
            os.rename(self._partial, name, src_dir_fd=directory, dst_dir_fd=directory)
            os.fsync(directory)
            return name
        finally:
            self._remove_partial(directory)

    def existing(self) -> list[str]:
        """Returns the names of the backups, oldest first."""
        pattern = re.compile(re.escape(self._stem) + r"\.[0-9]{8}T[0-9]{6}\.[0-9]{6}Z" + re.escape(self._suffix))
        try:
            with os.scandir(self.directory) as entries:
                return sorted(e.name for e in entries if pattern.fullmatch(e.name) and e.is_file(follow_symlinks=False))
        except OSError:  # making the new one will say what is wrong
            return []

    def unused(self) -> list[str]:
        """Returns the names of the backups after which no row was deleted."""
        return [name for name in self.existing() if os.path.lexists(os.path.join(self.directory, self._mark(name)))]

    def mark_unused(self, name: str) -> None:
        os.close(os.open(os.path.join(self.directory, self._mark(name)), os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600))

    def mark_used(self, name: str) -> None:
        """Removes the mark, and returns once a power cut cannot bring it back."""
        with contextlib.suppress(FileNotFoundError):
            os.unlink(os.path.join(self.directory, self._mark(name)))
        files.sync_directory(self.directory)

    def remove_stale_marks(self, directory: int) -> None:
        """Removes the marks whose backup is gone."""
        current = set(map(self._mark, self.existing()))
        for name in os.listdir(directory):
            if name.startswith(self._mark_prefix) and name not in current:
                with contextlib.suppress(OSError):
                    os.unlink(name, dir_fd=directory)

    def open_directory(self) -> int:
        files.make_directory(self.directory)
        return os.open(self.directory, os.O_RDONLY | os.O_DIRECTORY)

    def _fill(self, descriptor: int) -> None:
        """Writes and syncs a new, empty file. The descriptor is the subclass's to close."""
        raise NotImplementedError

    def _remove_partial(self, directory: int) -> None:
        for suffix in ("", *self._sidecars):
            with contextlib.suppress(FileNotFoundError):
                os.unlink(self._partial + suffix, dir_fd=directory)

    def _mark(self, name: str) -> str:
        return self._mark_prefix + name.removeprefix(self._stem).removesuffix(self._suffix)

    def _next_name(self) -> str:
        """Returns a name that sorts last even if the clock has gone back, or it would be the first to go."""
        moment = datetime.now(UTC)
        for name in self.existing():
            with contextlib.suppress(ValueError, OverflowError):
                made = datetime.fromisoformat(name.removeprefix(f"{self._stem}.").removesuffix(self._suffix))
                moment = max(moment, made + timedelta(microseconds=1))
        return f"{self._stem}.{moment:%Y%m%dT%H%M%S.%fZ}{self._suffix}"


@dataclass(kw_only=True)
class MaintenanceBatch(Batch):
    task: _Task
    surplus: Sequence[SideEffect] = ()
    """The backups that the plan expects it to remove."""


def backup_directory(policy: RowsPolicy, config: Config) -> str:
    return policy.backup_dir or os.path.join(config.settings.state_dir, "backups")


class BackupSteps:
    """Plans and performs the steps. A backup counts toward `backup_keep` only once rows have gone after it."""

    def __init__(self, backups: BackupStore, context: RunContext) -> None:
        self._backups, self._policy, self._host = backups, context.policy_as(RowsPolicy), context.host
        self._configured = backup_directory(self._policy, context.config)
        self._new_backup: str | None = None
        self._has_deleted = False

    def plan(self) -> ExtraSteps:
        if not self._policy.backup:
            return ExtraSteps()
        directory, unused = self._backups.directory, self._backups.unused()
        used = [name for name in self._backups.existing() if name not in unused]
        # A run that was cut short leaves its surplus behind. The last one is pushed out by this run's backup.
        surplus = self._effects(_OLD, used[: max(len(used) + 1 - self._policy.backup_keep, 0)])
        left_over = [*surplus[:-1], *self._effects(_UNUSED, unused)]
        return ExtraSteps(
            [self._batch("backup", directory, [SideEffect(_NEW, directory)], left_over)],
            [self._batch("removal of old backups", directory, [], surplus[-1:])],
        )

    def removals(self, batch: MaintenanceBatch) -> Sequence[SideEffect]:
        """Returns the backups that a step may remove if it is performed now."""
        if batch.task == "removal of old backups" and not self._has_deleted:
            return self._effects(_UNUSED, [self._new_backup] if self._new_backup else [])
        return batch.surplus

    def perform(self, batch: MaintenanceBatch) -> Outcome:
        try:
            return self._perform(batch)
        except (OSError, SweeperError) as error:
            hint = "; check backup_dir" if batch.task != "vacuum" and isinstance(error, OSError) else ""
            return Outcome(failed=[(name, f"the {batch.task} failed: {cause(error)}{hint}") for name in batch.names()])

    def before_commit(self) -> None:
        """Call it before a commit that deletes rows, so that no kill leaves their backup marked as unused."""
        try:
            if self._new_backup and not self._has_deleted:
                self._backups.mark_used(self._new_backup)
        except OSError as error:
            raise SweeperError(f"cannot mark the backup as used ({cause(error)}); check backup_dir") from None
        self._has_deleted = True

    def _effects(self, what: str, names: Sequence[str]) -> list[SideEffect]:
        return [SideEffect(what, os.path.join(self._backups.directory, name)) for name in names]

    def _batch(self, task: _Task, target: str, also: list[SideEffect], surplus: list[SideEffect]) -> MaintenanceBatch:
        also += [each for each in surplus if not objection_to_backup(each.target, self._policy, self._host)]
        listing = Listing(prefix="", packed_names=target)
        return MaintenanceBatch(
            verb=Verb.MAINTAIN, listing=listing, positions=[0], also=also, task=task, surplus=surplus
        )

    def _perform(self, batch: MaintenanceBatch) -> Outcome:
        files.refuse_foreign_link(self._configured)
        outcome, directory = Outcome(batch.names()), self._backups.open_directory()
        try:
            if batch.task == "backup":
                self._new_backup = self._backups.make(directory)
                outcome.also += self._effects(_NEW, [self._new_backup])
            for each in self.removals(batch):
                is_planned = each.what == _UNUSED or each in batch.also
                if reason := self._remove(each.target, directory, is_planned):
                    outcome.warnings.append(f"an {each.what} stays ({escape(reason)}): {escape(each.target)}")
                else:
                    outcome.also.append(each)
            self._backups.remove_stale_marks(directory)
            return outcome
        finally:
            os.close(directory)

    def _remove(self, path: str, directory: int, is_planned: bool) -> str | None:
        """Removes a backup, or returns why it stays."""
        try:
            if os.path.basename(path) == self._new_backup:
                self._host.forget_snapshot()
            if objection := objection_to_backup(path, self._policy, self._host):
                return str(objection)
            if not is_planned:
                return "changed"
            os.unlink(os.path.basename(path), dir_fd=directory)
        except (OSError, SweeperError) as error:
            return cause(error)
        return None


def objection_to_backup(path: str, policy: RowsPolicy, host: Host) -> Objection | None:
    """Returns why a surplus backup must stay, if it must."""
    traced, snapshot = trace(path), host.snapshot()
    if not traced.target:
        return Objection("changed", "vanished")
    try:
        check_tier(traced, policy, host)
    except AbortError:
        return Objection("tier")
    if identity(traced.target) in snapshot.live.way:
        return Objection("current")
    if identity(traced.target) in snapshot.holdings.holders:
        return Objection("in-use")
    if os.path.lexists(os.path.join(os.path.dirname(path), ".sweeper-keep")):
        return Objection("active", "keep marker")
    return None


def check_tier(traced: Trace, policy: RowsPolicy, host: Host) -> None:
    guard_context = GuardContext(areas=host.snapshot().areas, allowed_tiers=policy.allow_tier)
    tier.check_root(Root(traced.path, tuple(map(identity, traced.lineage))), guard_context)
