"""Deletes rows in short transactions.

Rows go as a set where that does the same as deleting them in turn. A set that is refused is halved, and a small one
goes row by row.
"""

import time
from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

from sweeper.core.batch import Outcome
from sweeper.core.objection import Objection
from sweeper.databases.postgres import CANCELLED, LOCKED, WRITE_SECONDS, PostgresError, Session, limit
from sweeper.errors import SweeperError
from sweeper.linux.stopping import Stop
from sweeper.stores.sql.postgres.refusal import RefusedError, RepeatError
from sweeper.stores.sql.postgres.row_set import LOCKED_ROW, Deletion, RowSet
from sweeper.stores.sql.postgres.schema import Table
from sweeper.stores.sql.sqlite.effects import Effect, as_lines
from sweeper.stores.sql.sqlite.recheck import PlannedRows

TARGET_SECONDS = 0.06
OVERRUN_SECONDS = 0.18
# Shorter than deadlock_timeout, so that in a deadlock it is sweeper that gives way.
ROW_LOCK_SECONDS = 0.1
MOST_LOCK_WAITS = 50
_FIRST_ROWS, _MOST_GROWTH = 50, 4
_MOST_IN_TURN = 50  # each is a subtransaction, and over 64 slow the whole server down
_ALTERED = Objection("changed", "the table was altered")
# The commit must be on disk before its lines are. The lock tells recovery when the transaction has ended.
_PREPARE = """
    SELECT pg_advisory_xact_lock({token}),
        CASE current_setting('synchronous_commit') WHEN 'off' THEN set_config('synchronous_commit', 'on', true) END
"""


class UnknownCommitError(SweeperError):
    """The connection broke during a commit."""


class _Work(NamedTuple):
    rows: PlannedRows
    as_set: bool


class Deleter:
    def __init__(
        self,
        session: Session,
        table: Table,
        rows: RowSet,
        layout: str,
        token: int,
        stop: Stop,
        before_commit: Callable[[Deletion], None],
    ) -> None:
        """`layout` is the table's as it was scanned, and `token` the run's advisory lock."""
        self._session, self._table, self._set, self._layout = session, table, rows, layout
        self._token, self._stop, self._before_commit = token, stop, before_commit
        self._size = _FIRST_ROWS
        self._lock_waits = 0

    def delete(self, rows: PlannedRows, outcome: Outcome) -> None:
        """Deletes the rows that have not changed. Fills in `outcome` as it goes, so it is true even if this raises."""
        where, effects = self._table.where, Counter[Effect]()
        pending = [_Work(rows, not where.changed_inputs)]
        try:
            while pending:
                rows, as_set = pending.pop()
                if rows.names:
                    self._stop.check()
                    size = self._size if as_set else _MOST_IN_TURN
                    pending.append(_Work(rows.part(size), as_set))
                    pending += reversed(self._attempt(_Work(rows.part(0, size), as_set), outcome, effects))
        finally:
            outcome.also += as_lines(self._session.name, effects.items())

    def _attempt(self, work: _Work, outcome: Outcome, effects: Counter[Effect]) -> list[_Work]:
        """Runs one transaction, and returns what is still to be tried, in order."""
        rows, count = work.rows, len(work.rows.names)
        with self._session.writing():
            if not self._begin():
                deletion: Deletion | None = Deletion(kept=[(name, _ALTERED) for name in rows.names])
            else:
                try:
                    deletion = self._delete_set(rows) if work.as_set and count > 1 else self._delete_in_turn(rows)
                except RepeatError:
                    return [work]
            if deletion and deletion.gone:
                self._commit(deletion)
        if deletion is None:
            if count <= _MOST_IN_TURN:
                return [_Work(rows, False)]
            return [_Work(rows.part(0, count // 2), True), _Work(rows.part(count // 2), True)]
        outcome.done += deletion.gone
        outcome.skipped += deletion.kept
        effects.update(deletion.effects)
        return [_Work(rows.part(len(deletion.gone) + len(deletion.kept)), work.as_set)]

    def _begin(self) -> bool:
        """Waits for the table while it holds no row. Returns whether the table is still as it was scanned."""
        source = self._table.key.source
        self._session.run(
            # Before 13, LOCK needs a grant on each heir and partition. Planning a DELETE takes the same locks.
            f"LOCK TABLE {source} IN ROW EXCLUSIVE MODE"
            if self._session.version >= 13
            else f"EXPLAIN DELETE FROM {source}",
            _PREPARE.format(token=self._token),
            limit("lock", ROW_LOCK_SECONDS),
        )
        return self._table.layout(self._session) == self._layout

    def _delete_set(self, rows: PlannedRows) -> Deletion | None:
        """Returns None if the set must be undone."""
        count, began = len(rows.names), time.monotonic()
        if not self._set.has_fixed_cost:
            self._session.run(limit("statement", OVERRUN_SECONDS))
        try:
            deletion = self._set.delete(rows)
        except RefusedError:
            return None
        except PostgresError as error:
            if error.code == CANCELLED:
                self._size = max(count // _MOST_GROWTH, 2)
            else:
                self._objection(error)
            return None
        self._session.run(limit("statement", WRITE_SECONDS))
        target = max(TARGET_SECONDS, 5 * self._set.fixed_seconds)  # fewer rows would not make it shorter
        fitting = max(int(count * min(target / (time.monotonic() - began), _MOST_GROWTH)), 2)
        self._size = fitting if fitting < count else max(fitting, self._size)
        return deletion

    def _delete_in_turn(self, rows: PlannedRows) -> Deletion:
        deletion, deadline = Deletion(), time.monotonic() + TARGET_SECONDS
        for position, name in enumerate(rows.names):
            try:
                with self._session.savepoint():
                    deletion.add(self._set.delete(rows.part(position, position + 1)))
            except RefusedError as refusal:
                deletion.kept.append((name, refusal.objection))
            except PostgresError as error:
                deletion.kept.append((name, self._objection(error)))
            if time.monotonic() > deadline:
                break
        return deletion

    def _commit(self, deletion: Deletion) -> None:
        self._before_commit(deletion)
        try:
            self._session.commit()
        except PostgresError as error:
            unknown = "it broke off during a commit, so the next run finds out what was deleted, and logs it"
            raise UnknownCommitError(f"{self._session.name}: {error.reason}; {unknown}") from None
        self._lock_waits = 0

    def _objection(self, error: PostgresError) -> Objection:
        """Returns what an error means for the row that caused it. Raises it if it concerns all rows."""
        if error.code == LOCKED or error.code.startswith("40"):
            self._lock_waits += 1
            if self._lock_waits >= MOST_LOCK_WAITS:  # a whole table that a cascade needs is locked
                raise error
            return LOCKED_ROW._replace(detail="another transaction has locked it, or a row that depends on it")
        if error.code in ("23503", "23001"):
            return Objection("foreign-key", "another row refers to it")
        if error.code.startswith("23"):
            return Objection("constraint", error.reason[:200])
        if self._table.is_triggered and error.code[:2] not in ("", "08", "25", "42", "53", "57", "58", "XX"):
            return Objection("trigger", error.reason[:200])
        raise error
