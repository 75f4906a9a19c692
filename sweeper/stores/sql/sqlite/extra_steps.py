"""What SQLite adds to the steps around the deletions: the vacuum, and commits that may fail."""

import contextlib
import os
from collections.abc import Iterator

from sweeper.config.policy import RowsPolicy
from sweeper.core.batch import ExtraSteps, Outcome, SideEffect
from sweeper.databases.sqlite import Database, may_have_committed
from sweeper.errors import SweeperError
from sweeper.host.context import RunContext
from sweeper.stores.sql.sqlite.backup import Backups
from sweeper.stores.sql.sqlite.backup_steps import BackupSteps, MaintenanceBatch, backup_directory
from sweeper.stores.sql.sqlite.vacuum import vacuum


class Maintenance(BackupSteps):
    def __init__(self, database: Database, table: str, with_vacuum: bool, context: RunContext) -> None:
        policy = context.policy_as(RowsPolicy)
        directory = os.path.realpath(backup_directory(policy, context.config))
        super().__init__(Backups(directory, database, context.name, table), policy, context)
        self._database, self._with_vacuum = database, with_vacuum

    @property
    def new_backup(self) -> str | None:
        """The path of the backup that this run has made."""
        return self._new_backup and os.path.join(self._backups.directory, self._new_backup)

    def plan(self) -> ExtraSteps:
        before, after = super().plan()
        if self._with_vacuum:
            path = self._database.path
            after = [*after, self._batch("vacuum", path, [SideEffect("vacuum", path)], [])]
        return ExtraSteps(before, after)

    @contextlib.contextmanager
    def committing(self) -> Iterator[None]:
        """Surrounds a commit that deletes rows. If the first one fails, the backup is unused again."""
        is_first = not self._has_deleted
        self.before_commit()
        try:
            yield
        except Exception as error:
            if is_first and not may_have_committed(error):
                self._has_deleted = False
                if self._new_backup:
                    with contextlib.suppress(OSError):  # it then counts as one backup more
                        self._backups.mark_unused(self._new_backup)
            raise

    def _perform(self, batch: MaintenanceBatch) -> Outcome:
        if batch.task != "removal of old backups" and self._database.is_replaced():
            raise SweeperError("the database was replaced during the run; run again")
        if batch.task == "vacuum":
            return vacuum(self._database) if self._has_deleted else Outcome()
        return super()._perform(batch)
