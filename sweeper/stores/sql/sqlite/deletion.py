"""Deletes rows in short transactions, checking each again once the write lock is held.

Rows go as a set where that does the same as deleting them in turn. Otherwise, and to find the row that spoilt a set,
they go one by one.
"""

import contextlib
import sqlite3
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import NamedTuple

from sweeper.config.policy import RowsPolicy
from sweeper.core.batch import Outcome
from sweeper.core.objection import GuardId, Objection
from sweeper.databases.sql import for_one_row
from sweeper.databases.sqlite import Database, attach_unchanging, data_version, error_name, may_have_committed
from sweeper.errors import SweeperError
from sweeper.stores.sql.sqlite import keys
from sweeper.stores.sql.sqlite.backup_guards import BACKUP, backup_guards
from sweeper.stores.sql.sqlite.cascade_counter import CascadeCounter
from sweeper.stores.sql.sqlite.effects import Effect, as_lines
from sweeper.stores.sql.sqlite.pacing import Pacer
from sweeper.stores.sql.sqlite.recheck import PlannedRows, change_in, changed_rows
from sweeper.stores.sql.sqlite.row_guards import GuardWatch, RowGuard
from sweeper.stores.sql.sqlite.row_set import RowSet
from sweeper.stores.sql.sqlite.schema import Table, schema_version

_OVERRUN_FACTOR = 1.5


class _Work(NamedTuple):
    rows: PlannedRows
    as_set: bool


class _Verdicts(NamedTuple):
    reached: int
    """How many rows the transaction had time for."""
    kept: dict[int, Objection]
    """By position. The other rows that it reached are deleted."""


class _RefusedError(Exception):
    """The transaction must be undone. `position` is the row to blame, if that is known."""

    def __init__(self, objection: Objection, position: int | None) -> None:
        self.objection, self.position = objection, position


class _RetryError(Exception):
    """The transaction must be undone, and its rows tried again."""

    def __init__(self, as_set: bool) -> None:
        self.as_set = as_set


class _WrittenSinceBackupError(Exception):
    """The transaction must be undone, and its rows compared with the backup."""


class Deleter:
    def __init__(
        self,
        database: Database,
        table: Table,
        policy: RowsPolicy,
        guards: Iterable[RowGuard],
        committing: Callable[[], contextlib.AbstractContextManager[None]],
    ) -> None:
        """`committing` surrounds each commit that deletes rows. Create it before the backup is made."""
        self._database, self._table, self._policy, self._committing = database, table, policy, committing
        # A subquery that no deletion affects is evaluated once in a transaction, even where rows go one by one.
        self._where_once = table.dependencies.has_subquery and not table.dependencies.changed_inputs
        where = "1" if self._where_once else for_one_row(table.where, table.sql, table.dependencies.row_columns or ())
        lookup = keys.lookup(table.key)
        self._select = f"SELECT {table.facts}, CASE WHEN {where} THEN 1 ELSE 0 END FROM {table.sql} WHERE {lookup}"
        self._delete = f"DELETE FROM {table.sql} WHERE {lookup}"
        self._pacer = Pacer()
        self.backup: str | None = None
        """The backup's path, for as long as it is known to have all that the database has."""
        self._effects: Counter[Effect] = Counter()
        with database.access(), contextlib.ExitStack() as undo:
            self._connection = undo.enter_context(contextlib.closing(database.connect(write=True)))
            # EXTRA, so that a power cut cannot bring back a row that the log calls deleted.
            for pragma in ("synchronous = EXTRA", "temp_store = MEMORY"):
                database.patiently(partial(self._connection.execute, f"PRAGMA {pragma}"))
            database.begin_reading(self._connection)
            self._counter = CascadeCounter(self._connection, table)
            self._set = RowSet(self._connection, table)
            self._watch = GuardWatch(self._connection, table)
            self._watch.add(guards)
            self._data_version = data_version(self._connection)
            self._connection.execute("COMMIT")
            undo.pop_all()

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
        """Deletes the rows that have not changed. Fills in `outcome` as it goes, so it is true even if this raises."""
        effects: Counter[Effect] = Counter()
        pending = [_Work(rows, self._set.can_delete)]
        try:
            while pending:
                rows, as_set = pending.pop()
                if rows.names:
                    self._database.check_stop()
                    size = self._pacer.next_size()
                    pending.append(_Work(rows.part(size), as_set))
                    pending += reversed(self._attempt(_Work(rows.part(0, size), as_set), outcome, effects))
        except SweeperError as error:
            if may_have_committed(error):
                outcome.crash = str(error)
            raise
        finally:
            outcome.also += as_lines(self._database.path, effects.items())

    def _attempt(self, work: _Work, outcome: Outcome, effects: Counter[Effect]) -> list[_Work]:
        """Runs one transaction, and returns what is still to be tried, in order."""
        rows, as_set = work
        try:
            reached, kept = self._transact(work)
        except _RetryError as retry:
            return [_Work(rows, retry.as_set)]
        except _WrittenSinceBackupError:
            self._compare_with_backup()
            return [work]
        except _RefusedError as refusal:
            position = 0 if len(rows.names) == 1 else refusal.position
            if position is None:  # a deferred constraint fails at the commit, without saying for which row
                half = len(rows.names) // 2
                return [_Work(rows.part(0, half), as_set), _Work(rows.part(half), as_set)]
            outcome.skipped.append((rows.names[position], refusal.objection))
            return [_Work(rows.part(0, position), as_set), _Work(rows.part(position + 1), as_set)]
        names = rows.names[:reached]
        outcome.skipped += [(names[position], objection) for position, objection in kept.items()]
        outcome.done += [name for position, name in enumerate(names) if position not in kept] if kept else names
        effects.update(self._effects)
        return [_Work(rows.part(reached), as_set)]

    def _compare_with_backup(self) -> None:
        with self._database.access():
            self._database.patiently(partial(attach_unchanging, self._connection, str(self.backup), BACKUP))
        self.obey(partial(backup_guards, table=self._table))
        self.backup = None

    def _transact(self, work: _Work) -> _Verdicts:
        database, connection = self._database, self._connection
        as_set = work.as_set and len(work.rows.names) > 1
        self._counter.take()
        self._watch.take()
        self._effects.clear()
        if as_set or self._where_once:
            with database.access():
                self._set.load(work.rows.names)
        self._pacer.wait()
        if database.is_replaced():
            return _keep_all(work.rows, "the database was replaced")
        try:
            with database.access():
                database.patiently(partial(connection.execute, "BEGIN IMMEDIATE"))
                began, self._set.subquery_seconds = time.monotonic(), 0.0
                with self._interruptible():
                    verdicts = self._delete_rows(work.rows, as_set)
            worked = time.monotonic()
            if verdicts.reached > len(verdicts.kept):
                with self._committing(), database.access():
                    self._commit()
            working = worked - began - self._set.subquery_seconds
            self._pacer.record_work(verdicts.reached, working, time.monotonic() - worked)
            return verdicts
        finally:
            with database.access():
                connection.rollback()
            self._pacer.record_release()

    def _commit(self) -> None:
        try:
            self._database.patiently(partial(self._connection.execute, "COMMIT"))
        except sqlite3.IntegrityError as error:
            raise _RefusedError(_refusal(error), None) from None

    @contextlib.contextmanager
    def _interruptible(self) -> Iterator[None]:
        """Lets a stop request end statements. Not for a COMMIT, which may be called interrupted when it succeeded."""
        self._database.heed_stop(self._connection)
        try:
            yield
        finally:
            self._connection.set_progress_handler(None, 0)

    def _delete_rows(self, rows: PlannedRows, as_set: bool) -> _Verdicts:
        if schema_version(self._connection) != self._table.schema_version:
            return _keep_all(rows, "the database was altered or vacuumed")
        if self.backup and data_version(self._connection) != self._data_version:
            raise _WrittenSinceBackupError
        changed = {}
        if as_set or self._where_once:
            changed = changed_rows(rows, self._set.read(), self._policy)
            self._pacer.subquery_seconds = self._set.subquery_seconds
        return self._delete_set(rows, changed) if as_set else self._delete_in_turn(rows, changed)

    def _delete_set(self, rows: PlannedRows, changed: dict[int, Objection]) -> _Verdicts:
        count = len(rows.names)
        self._set.drop(changed)
        self._database.heed_stop(self._connection, time.monotonic() + _OVERRUN_FACTOR * self._pacer.seconds)
        try:
            deleted = self._set.delete()
        except sqlite3.IntegrityError:
            raise _RetryError(as_set=False) from None
        except sqlite3.OperationalError as error:
            if error_name(error) != "SQLITE_INTERRUPT":
                raise
            self._pacer.record_overrun(count)
            raise _RetryError(as_set=True) from None
        self._database.heed_stop(self._connection)
        self._counter.take_own()
        if deleted != count - len(changed) or self._watch.take():
            raise _RetryError(as_set=False)
        self._effects += self._counter.take()
        return _Verdicts(count, changed)

    def _delete_in_turn(self, rows: PlannedRows, changed: dict[int, Objection]) -> _Verdicts:
        deadline, kept = time.monotonic() + self._pacer.seconds, {}
        for position, name in enumerate(rows.names):
            parameters = keys.parameters(self._table.key, name)
            if objection := (
                changed.get(position)
                or change_in(
                    rows, position, self._connection.execute(self._select, parameters).fetchone(), self._policy
                )
                or self._delete_or_undo(parameters, position)
            ):
                kept[position] = objection
            if time.monotonic() > deadline:
                break
        return _Verdicts(position + 1, kept)

    def _delete_or_undo(self, parameters: list[keys.Value], position: int) -> Objection | None:
        connection = self._connection
        connection.execute("SAVEPOINT one")
        refusal = self._delete_one(parameters)
        objection, effects = self._watch.take() or refusal, self._counter.take()
        if not objection:
            self._effects.update(effects)
        elif connection.in_transaction:
            connection.execute("ROLLBACK TO one")
        else:  # a trigger has rolled everything back
            raise _RefusedError(objection, position)
        connection.execute("RELEASE one")
        return objection

    def _delete_one(self, parameters: list[keys.Value]) -> Objection | None:
        """Deletes a row, and returns why that must be undone, if it must."""
        table = self._table
        try:
            deleted = self._connection.execute(self._delete, parameters).rowcount
        except sqlite3.IntegrityError as error:
            return _refusal(error)
        if max(deleted, self._counter.take_own()) > 1:
            guard: GuardId = "foreign-key" if table.refers_to_itself else "trigger"
            return Objection(guard, "other rows of the table would go with it")
        if not deleted or (table.reach.triggered and self._connection.execute(self._select, parameters).fetchall()):
            return Objection("trigger", "the database keeps the row")
        return None


def _keep_all(rows: PlannedRows, change: str) -> _Verdicts:
    return _Verdicts(len(rows.names), dict.fromkeys(range(len(rows.names)), Objection("changed", change)))


def _refusal(error: sqlite3.IntegrityError) -> Objection:
    if str(error).startswith("FOREIGN KEY"):
        return Objection("foreign-key", "another row refers to it")
    return Objection("trigger" if error_name(error).endswith("TRIGGER") else "constraint", str(error)[:200])
