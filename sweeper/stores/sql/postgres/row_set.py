"""Locks, checks again and deletes some rows, within a transaction."""

import time
from collections import Counter
from dataclasses import dataclass, field
from operator import itemgetter
from typing import Any

from sweeper.config.policy import RowsPolicy
from sweeper.core.objection import Objection
from sweeper.databases.postgres import LOCKED, PostgresError, Session, limit
from sweeper.stores.sql.postgres.effect_counter import EffectCounter
from sweeper.stores.sql.postgres.refusal import KEPT, RefusedError
from sweeper.stores.sql.postgres.schema import Member, Table
from sweeper.stores.sql.postgres.witness import Saved
from sweeper.stores.sql.sqlite.effects import Effect
from sweeper.stores.sql.sqlite.recheck import Facts, PlannedRows, changed_rows

LOCKED_ROW = Objection("in-use", "another transaction has locked it")
_UNMET = Objection("changed", "it no longer meets `where`")
_BRIEF_SECONDS = 0.005
_GONE: Facts = (None, None, None)


@dataclass
class Deletion:
    """What a transaction has done so far."""

    gone: list[str] = field(default_factory=list)
    kept: list[tuple[str, Objection]] = field(default_factory=list)
    effects: Counter[Effect] = field(default_factory=Counter)
    saved: list[tuple[Member, list[str]]] = field(default_factory=list)
    """The text of each deleted row, if there is a backup."""
    others: Saved = field(default_factory=Saved)

    def add(self, other: "Deletion") -> None:
        self.gone += other.gone
        self.kept += other.kept
        self.effects += other.effects
        self.saved += other.saved
        self.others.changes += other.others.changes
        self.others.chunks += other.others.chunks


class RowSet:
    def __init__(self, session: Session, table: Table, policy: RowsPolicy, counter: EffectCounter) -> None:
        self._session, self._table, self._policy, self._counter = session, table, policy, counter
        self._lock_seconds = 0.0

    @property
    def has_fixed_cost(self) -> bool:
        """Whether a part of the work takes as long for few rows as for many."""
        return self._table.where.has_subquery or bool(self._counter.witness.in_full)

    @property
    def fixed_seconds(self) -> float:
        """How long that took last time."""
        return self._counter.witness.seconds + (self._lock_seconds if self._table.where.has_subquery else 0)

    def delete(self, rows: PlannedRows) -> Deletion:
        """Deletes the rows that have not changed. If it raises, it must be undone."""
        if len(rows.names) > 1 and (deletion := self._delete_unlocked(rows)):
            return deletion
        kept = self._lock(rows)
        going = [name for position, name in enumerate(rows.names) if position not in kept]
        deletion = Deletion(going, [(rows.names[position], each) for position, each in sorted(kept.items())])
        if going:
            self._delete(deletion)
        return deletion

    def _delete_unlocked(self, rows: PlannedRows) -> Deletion | None:
        """Deletes first, and then checks what went, which halves the work. Undoes it unless all is as planned.

        The server asks `where` again for a row that has just changed, but not the subqueries in it.
        """
        where, deletion = self._table.where, Deletion([*rows.names])
        if where.has_subquery or where.changed_inputs or self._table.is_triggered or self._table.key.heirs:
            return None
        try:
            with self._session.savepoint():
                self._session.run(limit("lock", _BRIEF_SECONDS))
                if self._changed(rows, self._delete(deletion)):
                    raise RefusedError(_UNMET)
        except RefusedError:
            return None
        except PostgresError as error:
            if error.code != LOCKED and not error.code.startswith(("23", "40")):
                raise
            return None
        return deletion

    def _lock(self, rows: PlannedRows) -> dict[int, Objection]:
        """Locks the rows that nobody else has locked, and returns why some must stay, by position."""
        table, key, began = self._table, self._table.key, time.monotonic()
        among, parameters = key.finding(rows.names)
        found = self._session.rows(
            f"SELECT {table.time.value}, {table.group}, ({table.where.sql} IS TRUE)::int, {key.values} "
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

    def _changed(self, rows: PlannedRows, found: list[Any]) -> dict[int, Objection]:
        """Compares the plan with rows that start with their `Facts` and end in their key."""
        names = self._table.key.names(found)
        if names != list(rows.names):
            by_name = dict(zip(names, found, strict=True))
            found = [by_name.get(name, _GONE) for name in rows.names]
        return changed_rows(rows, found, self._policy)

    def _delete(self, deletion: Deletion) -> list[Any]:
        """Returns the rows as they went, for `_changed`. Its `where` sees all that was committed before it began."""
        table, key, where = self._table, self._table.key, self._table.where
        among, parameters = key.finding(deletion.gone)
        self._counter.start(deletion.gone)
        saved = table.saved_row if self._policy.backup else "NULL::text"
        # Through the table itself, so that its statement triggers and its grants apply to its heirs too.
        found = self._session.rows(
            f"DELETE FROM {key.source} WHERE {among} AND {where.sql} RETURNING {table.time.value}, {table.group}, 1, "
            f"{saved}, {'tableoid, ' if key.heirs else ''}{key.values}",
            *parameters,
        )
        if self._policy.backup:
            for member in table.members:
                if rows := [row for row in found if row[4] == member.relation.oid] if key.heirs else found:
                    deletion.saved.append((member, list(map(itemgetter(3), rows))))
        if len(found) != len(deletion.gone):
            raise RefusedError(KEPT if table.is_triggered else _UNMET)
        deletion.effects, deletion.others = self._counter.finish(len(found))
        if table.is_triggered and key.places(self._session, deletion.gone):
            raise RefusedError(KEPT)
        return found
