"""SQLite's transactions. Each is sized to let the application in, and checks its rows again under the write lock."""

import contextlib
import sqlite3
import time
from collections.abc import Callable, Iterable
from functools import partial

from sweeper.config.policy import RowsPolicy
from sweeper.core.batch import Outcome
from sweeper.core.veto import GuardId, Veto
from sweeper.databases.sqlite import Database, data_version, error_name, may_have_committed
from sweeper.errors import SweeperError
from sweeper.linux.stopping import Stop
from sweeper.stores.sql import keys
from sweeper.stores.sql.backups import BackupStore
from sweeper.stores.sql.deletion import (
    KEPT,
    REFERRED_TO,
    Deleter,
    Deletion,
    PlannedRows,
    RefusedError,
    RetryError,
    change_in,
)
from sweeper.stores.sql.sqlite.guards import BACKUP, DeletionWatch, RowGuard, backup_guards
from sweeper.stores.sql.sqlite.rows import RowSet
from sweeper.stores.sql.sqlite.schema import SqliteTableInfo, schema_version

TURN_SECONDS = 0.035
# SQLite has no queue of writers. Through its first 0.1 s, one that waits tries again at least every 25 ms.
_SHORTEST_PAUSE = 0.027
_LONGEST_PAUSE = 1.0
_FIRST_ROWS_PER_SECOND = 5000.0
_MOST_GROWTH = 4
_OVERRUN_FACTOR = 1.5


class Pacer:
    """Deleting goes in turns of one or more transactions, with a pause after each turn."""

    def __init__(self) -> None:
        self._rows_per_second = _FIRST_ROWS_PER_SECOND
        self._turn_began = self._released = float("-inf")
        self.subquery_seconds = 0.0
        """What a transaction spends on `where`'s subqueries, however few its rows."""
        self._left = TURN_SECONDS

    @property
    def seconds(self) -> float:
        """The time that the next transaction has for its rows.

        It grows with the cost of `where`'s subqueries, which every transaction pays anew. Otherwise the total would
        grow with the square of the table's size.
        """
        return max(self._left, 2 * self.subquery_seconds)

    def next_size(self) -> int:
        """Returns how many rows the next transaction should take."""
        self._left = self._turn_began + TURN_SECONDS - time.monotonic()
        if self._left < TURN_SECONDS / 4:
            self._left = TURN_SECONDS
        return max(int(self._rows_per_second * self.seconds), 1)

    def wait(self) -> None:
        """Sleeps for what remains of the pause, if the next transaction starts a turn."""
        if self._left < TURN_SECONDS:
            return
        if self._released > self._turn_began:
            pause = min(max((self._released - self._turn_began) / 2, _SHORTEST_PAUSE), _LONGEST_PAUSE)
            time.sleep(max(self._released + pause - time.monotonic(), 0))
        self._turn_began = time.monotonic()

    def record_work(self, rows: int, working: float, committing: float) -> None:
        """Learns from the seconds that a transaction spent on its rows, subqueries aside, and on its commit."""
        working = max(working, 1e-6)
        # Scattered rows make the commit slow, but so does a slow disk, where ever fewer rows would not help.
        rate = max(rows / (working + committing), min(rows / working, _FIRST_ROWS_PER_SECOND))
        if working + committing > self.seconds or rate > self._rows_per_second:
            self._rows_per_second = min(rate, self._rows_per_second * _MOST_GROWTH)

    def record_overrun(self, rows: int) -> None:
        """Learns that this many rows were far too many."""
        self._rows_per_second = rows / _MOST_GROWTH / max(self.seconds, 1e-6)

    def record_release(self) -> None:
        self._released = time.monotonic()


class _WrittenSinceBackupError(Exception):
    """The transaction must be undone, and its rows compared with the backup."""


class SqliteDeleter(Deleter):
    def __init__(
        self,
        database: Database,
        table: SqliteTableInfo,
        policy: RowsPolicy,
        stop: Stop,
        guards: Iterable[RowGuard],
        backups: BackupStore,
    ) -> None:
        """Create it before the backup is made."""
        self._database, self._table, self._policy, self._backups = database, table, policy, backups
        # A subquery that no deletion affects is evaluated once in a transaction, even where rows go one by one.
        self._where_once = table.dependencies.has_subquery and not table.dependencies.changed_inputs
        where = "1" if self._where_once else table.where_for_one
        lookup = keys.lookup(table.key)
        self._select = f"SELECT {table.facts}, CASE WHEN {where} THEN 1 ELSE 0 END FROM {table.sql} WHERE {lookup}"
        self._delete = f"DELETE FROM {table.sql} WHERE {lookup}"
        self._pacer = Pacer()
        self._compares_with_backup = False
        with database.access(), contextlib.ExitStack() as undo:
            self._connection = undo.enter_context(contextlib.closing(database.connect(write=True)))
            # EXTRA, so that a power cut cannot bring back a row that the log calls deleted.
            for pragma in ("synchronous = EXTRA", "temp_store = MEMORY"):
                database.patiently(self._connection, f"PRAGMA {pragma}")
            database.begin_reading(self._connection)
            self._set = RowSet(self._connection, table, policy)
            self._watch = DeletionWatch(self._connection, table)
            self._watch.add(guards)
            self._data_version = data_version(self._connection)
            self._connection.execute("COMMIT")
            undo.pop_all()
        super().__init__(database.path, stop, self._set.can_delete)

    def close(self) -> None:
        with self._database.access():
            self._connection.close()

    def obey(self, make_guards: Callable[[sqlite3.Connection], Iterable[RowGuard]]) -> None:
        """From now on, undoes each deletion that touches a row to which one of the guards objects."""
        with self._database.access():
            self._database.begin_reading(self._connection)
            self._watch.add(make_guards(self._connection))
            self._connection.execute("COMMIT")

    def delete(self, rows: PlannedRows, outcome: Outcome) -> None:
        try:
            super().delete(rows, outcome)
        except SweeperError as error:
            if may_have_committed(error):
                outcome.crash = str(error)
            raise

    def _next_size(self, as_set: bool) -> int:
        return self._pacer.next_size()

    def _compare_with_backup(self) -> None:
        path = self._backups.path(str(self._backups.made))
        with self._database.access():
            self._database.attach_unchanging(self._connection, path, BACKUP)
        self.obey(partial(backup_guards, table=self._table))
        self._compares_with_backup = True

    def _transact(self, rows: PlannedRows, as_set: bool) -> Deletion:
        self._watch.take()
        if as_set or self._where_once:
            with self._database.access():
                self._set.load(rows)
        self._pacer.wait()
        if self._database.is_replaced():
            return Deletion.none_of(rows.names, "the database was replaced")
        try:
            return self._under_lock(rows, as_set)
        except _WrittenSinceBackupError:
            self._compare_with_backup()
            raise RetryError from None

    def _under_lock(self, rows: PlannedRows, as_set: bool) -> Deletion:
        database, connection = self._database, self._connection
        try:
            with database.access():
                database.patiently(connection, "BEGIN IMMEDIATE")
                began, self._set.subquery_seconds = time.monotonic(), 0.0
                database.heed_stop(connection)
                try:
                    deletion = self._delete_rows(rows, as_set)
                finally:  # no stop request may end a COMMIT, which could be called interrupted when it succeeded
                    connection.set_progress_handler(None, 0)
            worked = time.monotonic()
            if deletion.gone:
                self._commit()
            working = worked - began - self._set.subquery_seconds
            self._pacer.record_work(len(deletion.gone) + len(deletion.kept), working, time.monotonic() - worked)
            return deletion
        finally:
            with database.access():
                connection.rollback()
            self._pacer.record_release()

    def _commit(self) -> None:
        is_first = not self._backups.has_deleted
        self._backups.before_commit()
        try:
            with self._database.access():
                self._database.patiently(self._connection, "COMMIT")
        except Exception as error:
            if is_first and not may_have_committed(error):
                self._backups.undo_first_commit()
            if isinstance(error.__cause__, sqlite3.IntegrityError):  # a deferred constraint, which names no row
                raise RefusedError(_refusal(error.__cause__)) from None
            raise

    def _delete_rows(self, rows: PlannedRows, as_set: bool) -> Deletion:
        if schema_version(self._connection) != self._table.schema_version:
            return Deletion.none_of(rows.names, "the database was altered or vacuumed")
        trusts_backup = self._backups.made and not self._compares_with_backup
        if trusts_backup and data_version(self._connection) != self._data_version:
            raise _WrittenSinceBackupError
        changed = {}
        if as_set or self._where_once:
            changed = self._set.changed()
            self._pacer.subquery_seconds = self._set.subquery_seconds
        if as_set:
            return self._delete_set(rows, changed)
        return Deletion.one_by_one(rows.names, self._pacer.seconds, partial(self._delete_or_undo, rows, changed))

    def _delete_set(self, rows: PlannedRows, changed: dict[int, Veto]) -> Deletion:
        self._database.heed_stop(self._connection, time.monotonic() + _OVERRUN_FACTOR * self._pacer.seconds)
        try:
            deleted = self._set.delete(changed)
        except sqlite3.IntegrityError:
            raise RetryError("in turn") from None
        except sqlite3.OperationalError as error:
            if error_name(error) != "SQLITE_INTERRUPT":
                raise
            self._pacer.record_overrun(len(rows.names))
            raise RetryError from None
        self._database.heed_stop(self._connection)
        self._watch.take_own()
        deletion = Deletion.of(rows.names, changed)
        veto, deletion.effects = self._watch.take()
        if veto or deleted != len(deletion.gone):
            raise RetryError("in turn")
        return deletion

    def _delete_or_undo(
        self, rows: PlannedRows, changed: dict[int, Veto], position: int, total: Deletion
    ) -> Veto | None:
        connection, parameters = self._connection, keys.parameters(self._table.key, rows.names[position])
        if position in changed:
            return changed[position]
        if change := change_in(rows, position, connection.execute(self._select, parameters).fetchone(), self._policy):
            return change
        connection.execute("SAVEPOINT one")
        refusal = self._delete_one(parameters)
        veto, effects = self._watch.take()
        veto = veto or refusal
        if not veto:
            total.effects.update(effects)
        elif connection.in_transaction:
            connection.execute("ROLLBACK TO one")
        else:  # a trigger has rolled everything back
            raise RefusedError(veto, position)
        connection.execute("RELEASE one")
        return veto

    def _delete_one(self, parameters: list[keys.Value]) -> Veto | None:
        """Deletes a row, and returns why that must be undone, if it must."""
        table = self._table
        try:
            deleted = self._connection.execute(self._delete, parameters).rowcount
        except sqlite3.IntegrityError as error:
            return _refusal(error)
        if max(deleted, self._watch.take_own()) > 1:
            guard: GuardId = "foreign-key" if table.refers_to_itself else "trigger"
            return Veto(guard, "other rows of the table would go with it")
        if not deleted or (table.reach.triggered and self._connection.execute(self._select, parameters).fetchall()):
            return KEPT
        return None


def _refusal(error: sqlite3.IntegrityError) -> Veto:
    if str(error).startswith("FOREIGN KEY"):
        return REFERRED_TO
    return Veto("trigger" if error_name(error).endswith("TRIGGER") else "constraint", str(error)[:200])
