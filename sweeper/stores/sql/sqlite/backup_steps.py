"""The steps around the deletions: a backup before them, and then the removal of surplus backups."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from sweeper._text import escape
from sweeper.config.model import Config
from sweeper.config.policy import RowsPolicy
from sweeper.core.batch import Batch, ExtraSteps, Outcome, SideEffect
from sweeper.core.inventory import Listing
from sweeper.core.verbs import Verb
from sweeper.errors import SweeperError, cause
from sweeper.host.context import RunContext
from sweeper.linux.files import refuse_foreign_link
from sweeper.stores.sql.sqlite.backup_store import BackupStore
from sweeper.stores.sql.sqlite.location import objection_to_backup

_NEW, _OLD, _UNUSED = "new backup", "old backup", "unused backup"
_Task = Literal["backup", "removal of old backups", "vacuum"]


@dataclass(kw_only=True)
class MaintenanceBatch(Batch):
    task: _Task
    surplus: Sequence[SideEffect] = ()
    """The backups that the plan expects it to remove."""


def backup_directory(policy: RowsPolicy, config: Config) -> str:
    return policy.backup_dir or os.path.join(config.settings.state_dir, "backups")


class BackupSteps:
    """Plans and performs the steps. A backup counts toward `backup_keep` only once rows have gone after it."""

    def __init__(self, backups: BackupStore, policy: RowsPolicy, context: RunContext) -> None:
        self._backups, self._policy, self._host = backups, policy, context.host
        self._configured = backup_directory(policy, context.config)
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
        refuse_foreign_link(self._configured)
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
