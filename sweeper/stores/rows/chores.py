"""The backup before the deletions, and the vacuum after them."""

import os
from collections.abc import Sequence
from dataclasses import dataclass

from sweeper._text import escape
from sweeper.config.policy import RowsPolicy
from sweeper.errors import SweeperError, cause
from sweeper.stores.base import Also, Batch, Outcome, Request, Verb
from sweeper.stores.database import Database
from sweeper.stores.inventory import Listing
from sweeper.stores.rows.backup import Backups
from sweeper.stores.rows.location import objection_to_backup
from sweeper.stores.rows.vacuum import vacuum
from sweeper.system.files import refuse_foreign_link

_NEW, _OLD = "new backup", "old backup"


@dataclass(kw_only=True)
class Chore(Batch):
    removes: Sequence[Also] = ()


def backup_directory(policy: RowsPolicy, request: Request) -> str:
    return policy.backup_dir or os.path.join(request.config.settings.state_dir, "backups")


class Chores:
    def __init__(self, database: Database, table: str, policy: RowsPolicy, request: Request) -> None:
        self._database, self._table, self._policy, self._host = database, table, policy, request.host
        self._configured = backup_directory(policy, request)
        self._backups = Backups(os.path.realpath(self._configured), database, request.name)

    def backup(self) -> Chore:
        old = [Also(_OLD, path) for path in self._surplus() if not objection_to_backup(path, self._policy, self._host)]
        return _chore(self._backups.directory, Also(_NEW, self._backups.directory), old)

    def vacuum(self) -> Chore:
        return _chore(self._database.path, Also("vacuum", self._database.path))

    def perform(self, chore: Chore) -> Outcome:
        is_backup = chore.also[0].what == _NEW
        try:
            if self._database.is_replaced():
                raise SweeperError("the database was replaced during the run; run again")
            return self._back_up(chore) if is_backup else vacuum(self._database)
        except (OSError, SweeperError) as error:
            hint = "; check backup_dir" if is_backup and isinstance(error, OSError) else ""
            reason = f"the {'backup' if is_backup else 'vacuum'} failed: {cause(error)}{hint}"
            return Outcome(failed=[(name, reason) for name in chore.names()])

    def _surplus(self) -> list[str]:
        """The backups that one more would push out."""
        names = self._backups.existing()
        excess = max(len(names) + 1 - self._policy.backup_keep, 0)
        return [os.path.join(self._backups.directory, name) for name in names[:excess]]

    def _back_up(self, chore: Chore) -> Outcome:
        refuse_foreign_link(self._configured)
        surplus = self._surplus()
        directory = self._backups.open_directory()
        try:
            name = self._backups.make(directory, self._table)
            outcome = Outcome(chore.names(), also=[Also(_NEW, os.path.join(self._backups.directory, name))])
            for path in surplus:
                if reason := self._remove(path, directory, planned=Also(_OLD, path) in chore.removes):
                    outcome.warnings.append(f"an old backup stays ({escape(reason)}): {escape(path)}")
                else:
                    outcome.also.append(Also(_OLD, path))
            return outcome
        finally:
            os.close(directory)

    def _remove(self, path: str, directory: int, planned: bool) -> str | None:
        """Returns why not, if it stays."""
        try:
            if objection := objection_to_backup(path, self._policy, self._host):
                return str(objection)
            if not planned:
                return "changed"
            os.unlink(os.path.basename(path), dir_fd=directory)
        except (OSError, SweeperError) as error:
            return cause(error)
        return None


def _chore(target: str, announced: Also, removes: Sequence[Also] = ()) -> Chore:
    listing = Listing(prefix="", packed_names=target)
    return Chore(verb=Verb.MAINTAIN, listing=listing, positions=[0], also=[announced, *removes], removes=removes)
