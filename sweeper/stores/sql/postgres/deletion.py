"""PostgreSQL's transactions. A set that is refused is halved, and a small one goes row by row."""

import time
from dataclasses import dataclass, field
from functools import partial
from operator import itemgetter
from typing import Any

from sweeper.config.policy import RowsPolicy
from sweeper.core.veto import Veto
from sweeper.databases.postgres import CANCELLED, LOCKED, WRITE_SECONDS, PostgresError, PostgresSession, limit
from sweeper.linux.stopping import Stop
from sweeper.stores.sql.deletion import (
    GONE,
    KEPT,
    REFERRED_TO,
    UNMET,
    Deleter,
    Deletion,
    PlannedRows,
    RefusedError,
    RetryError,
    UnknownCommitError,
    changed_rows,
)
from sweeper.stores.sql.postgres.backup import SavedRows
from sweeper.stores.sql.postgres.effects import EffectCounter, Saved
from sweeper.stores.sql.postgres.schema import PostgresTableInfo

TARGET_SECONDS = 0.06
OVERRUN_SECONDS = 0.18
# Shorter than deadlock_timeout, so that in a deadlock it is sweeper that gives way.
ROW_LOCK_SECONDS = 0.1
MOST_LOCK_WAITS = 50
_FIRST_ROWS, _MOST_GROWTH = 50, 4
_MOST_IN_TURN = 50  # each is a subtransaction, and over 64 slow the whole server down
# The commit must be on disk before its lines are. The lock tells recovery when the transaction has ended.
_PREPARE = """
    SELECT pg_advisory_xact_lock({token}),
        CASE current_setting('synchronous_commit') WHEN 'off' THEN set_config('synchronous_commit', 'on', true) END
"""
LOCKED_ROW = Veto("in-use", "another transaction has locked it")
_BRIEF_SECONDS = 0.005


@dataclass
class SavedDeletion(Deletion):
    saved: Saved = field(default_factory=Saved)


class PostgresDeleter(Deleter):
    def __init__(
        self,
        session: PostgresSession,
        table: PostgresTableInfo,
        policy: RowsPolicy,
        layout: str,
        token: int,
        stop: Stop,
        backups: SavedRows,
    ) -> None:
        """`layout` is the table's as it was scanned, and `token` the run's advisory lock."""
        super().__init__(session.name, stop, not table.where.changed_inputs)
        self._session, self._table, self._layout, self._token = session, table, layout, token
        self._policy, self._backups = policy, backups
        self.counter = EffectCounter(session, table, policy.backup)
        self._size = _FIRST_ROWS
        self._lock_waits, self._lock_seconds = 0, 0.0

    def _next_size(self, as_set: bool) -> int:
        return self._size if as_set else _MOST_IN_TURN

    def _transact(self, rows: PlannedRows, as_set: bool) -> Deletion:
        with self._session.writing():
            if not self._begin():
                return Deletion.none_of(rows.names, "the table was altered")
            if not as_set:
                deletion = SavedDeletion.one_by_one(rows.names, TARGET_SECONDS, partial(self._delete_or_undo, rows))
            elif whole := self._delete_set(rows):
                deletion = whole
            else:
                raise RetryError("in turn" if len(rows.names) <= _MOST_IN_TURN else "in halves")
            if deletion.gone:
                self._commit(deletion)
            return deletion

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

    def _delete_set(self, rows: PlannedRows) -> SavedDeletion | None:
        """Returns None if the set must be undone."""
        count, began = len(rows.names), time.monotonic()
        # Subqueries, and tables that are read in full, take as long for few rows as for many.
        witness, has_subquery = self.counter.witness, self._table.where.has_subquery
        if not has_subquery and not witness.in_full:
            self._session.run(limit("statement", OVERRUN_SECONDS))
        try:
            deletion = self._delete_rows(rows)
        except RefusedError:
            return None
        except PostgresError as error:
            if error.code == CANCELLED:
                self._size = max(count // _MOST_GROWTH, 2)
            else:
                self._veto(error)
            return None
        self._session.run(limit("statement", WRITE_SECONDS))
        fixed_seconds = witness.seconds + (self._lock_seconds if has_subquery else 0)
        target = max(TARGET_SECONDS, 5 * fixed_seconds)  # fewer rows would not make it shorter
        fitting = max(int(count * min(target / (time.monotonic() - began), _MOST_GROWTH)), 2)
        self._size = fitting if fitting < count else max(fitting, self._size)
        return deletion

    def _delete_or_undo(self, rows: PlannedRows, position: int, total: SavedDeletion) -> Veto | None:
        try:
            with self._session.savepoint():
                one = self._delete_rows(rows.part(position, position + 1))
        except RefusedError as refusal:
            return refusal.veto
        except PostgresError as error:
            return self._veto(error)
        total.effects += one.effects
        total.saved.add(one.saved)
        return one.kept[0][1] if one.kept else None

    def _delete_rows(self, rows: PlannedRows) -> SavedDeletion:
        """Locks the rows, and deletes those that have not changed. If it raises, it must be undone."""
        if len(rows.names) > 1 and (deletion := self._delete_unlocked(rows)):
            return deletion
        deletion = SavedDeletion.of(rows.names, self._lock(rows))
        if deletion.gone:
            self._delete(deletion)
        return deletion

    def _delete_unlocked(self, rows: PlannedRows) -> SavedDeletion | None:
        """Deletes first, and then checks what went, which halves the work. Undoes it unless all is as planned.

        The server asks `where` again for a row that has just changed, but not the subqueries in it.
        """
        where, deletion = self._table.where, SavedDeletion([*rows.names])
        if where.has_subquery or where.changed_inputs or self._table.is_triggered or self._table.key.heirs:
            return None
        try:
            with self._session.savepoint():
                self._session.run(limit("lock", _BRIEF_SECONDS))
                if self._changed(rows, self._delete(deletion)):
                    raise RefusedError(UNMET)
        except RefusedError:
            return None
        except PostgresError as error:
            if error.code != LOCKED and not error.code.startswith(("23", "40")):
                raise
            return None
        return deletion

    def _lock(self, rows: PlannedRows) -> dict[int, Veto]:
        """Locks the rows that nobody else has locked, and returns why some must stay, by position."""
        table, key, began = self._table, self._table.key, time.monotonic()
        among, parameters = key.finding(rows.names)
        found = self._session.rows(
            f"SELECT {table.time.value}, {table.group}, ({table.where.recheck} IS TRUE)::int, {key.values} "
            f"FROM {key.source} WHERE {among} FOR UPDATE SKIP LOCKED",
            *parameters,
        )
        self._lock_seconds = time.monotonic() - began
        kept = self._changed(rows, found)
        if len(found) < len(rows.names):
            seen = set(key.names(found))
            locked = key.places(self._session, [name for name in rows.names if name not in seen])
            kept |= {position: LOCKED_ROW for position, name in enumerate(rows.names) if name in locked}
        return kept

    def _changed(self, rows: PlannedRows, found: list[Any]) -> dict[int, Veto]:
        """Compares the plan with rows that start with their `Facts` and end in their key."""
        names = self._table.key.names(found)
        if names != list(rows.names):
            by_name = dict(zip(names, found, strict=True))
            found = [by_name.get(name, GONE) for name in rows.names]
        return changed_rows(rows, found, self._policy)

    def _delete(self, deletion: SavedDeletion) -> list[Any]:
        """Returns the rows as they went, for `_changed`. Its `where` sees all that was committed before it began."""
        table, key, where = self._table, self._table.key, self._table.where
        among, parameters = key.finding(deletion.gone)
        self.counter.start(deletion.gone)
        saved = table.saved_row if self._policy.backup else "NULL::text"
        # Through the table itself, so that its statement triggers and its grants apply to its heirs too.
        found = self._session.rows(
            f"DELETE FROM {key.source} WHERE {among} AND {where.recheck} "
            f"RETURNING {table.time.value}, {table.group}, 1, {saved}, {'tableoid, ' if key.heirs else ''}{key.values}",
            *parameters,
        )
        if len(found) != len(deletion.gone):
            raise RefusedError(KEPT if table.is_triggered else UNMET)
        deletion.effects, deletion.saved = self.counter.finish(len(found))
        if table.is_triggered and key.places(self._session, deletion.gone):
            raise RefusedError(KEPT)
        if self._policy.backup:
            for member in table.members:
                if rows := [row for row in found if row[4] == member.relation.oid] if key.heirs else found:
                    deletion.saved.rows.append((member, list(map(itemgetter(3), rows))))
        return found

    def _commit(self, deletion: SavedDeletion) -> None:
        if self._policy.backup:
            self._backups.add(deletion.saved)
        self._backups.before_commit()
        try:
            self._session.commit()
        except PostgresError as error:
            unknown = "it broke off during a commit, so the next run finds out what was deleted, and logs it"
            raise UnknownCommitError(f"{self._session.name}: {error.reason}; {unknown}") from None
        self._lock_waits = 0

    def _veto(self, error: PostgresError) -> Veto:
        """Returns what an error means for the row that caused it. Raises it if it concerns all rows."""
        if error.code == LOCKED or error.code.startswith("40"):
            self._lock_waits += 1
            if self._lock_waits >= MOST_LOCK_WAITS:  # a whole table that a cascade needs is locked
                raise error
            return LOCKED_ROW._replace(detail="another transaction has locked it, or a row that depends on it")
        if error.code in ("23503", "23001"):
            return REFERRED_TO
        if error.code.startswith("23"):
            return Veto("constraint", error.reason[:200])
        if self._table.is_triggered and error.code[:2] not in ("", "08", "25", "42", "53", "57", "58", "XX"):
            return Veto("trigger", error.reason[:200])
        raise error
