"""Tells, in SQL, whether a row that a deletion reaches must stay as it is."""

import sqlite3
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

from sweeper.core.objection import Objection
from sweeper.databases.sql import quoted
from sweeper.stores.sql.cascades import UPDATES
from sweeper.stores.sql.keys import Value
from sweeper.stores.sql.sqlite.schema import TableInfo, conflicts, row_identity

BACKUP = "sweeper_backup"
"""The name under which the backup must be attached."""


class Between(NamedTuple):
    """The rows in which a column has a number from `low` to `high`."""

    column: str
    low: float
    high: float


class RowGuard(NamedTuple):
    """Protects some rows of a table."""

    table: str
    verbs: Collection[str]
    """What must not happen to them."""
    judge: Callable[[Sequence[Value]], Objection | None]
    """Is given the `columns` of each row that meets `where`."""
    columns: Sequence[str] = ()
    where: str = "1"
    unprotected: Between | None = None
    """`judge` objects to none of these, so a plan need not ask about them. A deletion still does."""


def always(objection: Objection) -> Callable[[Sequence[Value]], Objection]:
    return lambda values: objection


class GuardCaller:
    """Lets the statements of one connection ask guards."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._guards: list[RowGuard] = []
        self._numbers: dict[Objection, int] = {}
        self.objections: list[Objection] = []
        (self._encoding,) = connection.execute("PRAGMA encoding").fetchone()
        connection.create_function("sweeper_judge", -1, self._judge)

    def query(self, guard: RowGuard, rows: str) -> str:
        """Returns a query for the rows that meet a condition. Its `verdict` is NULL, or an index into `objections`."""
        if guard not in self._guards:
            self._guards.append(guard)
        arguments = [str(self._guards.index(guard))]
        for name in map(quoted, guard.columns):
            # sqlite3 cannot pass text to a function if it has a NUL or is not valid UTF-8.
            is_text = f"typeof({name}) = 'text'"
            arguments += [is_text, f"CASE WHEN {is_text} THEN CAST({name} AS BLOB) ELSE {name} END"]
        call = f"sweeper_judge({', '.join(arguments)})"
        if not guard.columns and (verdict := self._judge(self._guards.index(guard))) is not None:
            call = str(verdict)  # it is the same for every row
        return f"SELECT {call} AS verdict FROM main.{quoted(guard.table)} WHERE ({rows}) AND {guard.where}"

    def _judge(self, number: int, *arguments: Value) -> int | None:
        values = [
            value.decode(self._encoding, "surrogateescape") if is_text and isinstance(value, bytes) else value
            for is_text, value in zip(arguments[::2], arguments[1::2], strict=True)
        ]
        if not (objection := self._guards[number].judge(values)):
            return None
        if objection not in self._numbers:
            self._numbers[objection] = len(self.objections)
            self.objections.append(objection)
        return self._numbers[objection]


class GuardWatch:
    """Asks guards about each row that a deletion is about to touch, with temporary triggers."""

    def __init__(self, connection: sqlite3.Connection, table: TableInfo) -> None:
        self._connection, self._written = connection, table.reach.written
        self._caller = GuardCaller(connection)
        self._objection: Objection | None = None
        self._triggers = 0
        connection.create_function("sweeper_object", 1, self._object)

    def add(self, guards: Iterable[RowGuard]) -> None:
        """Call it in a transaction that is then committed."""
        for guard in guards:
            for event, rows in self._events(guard):
                self._triggers += 1
                self._connection.execute(
                    f"CREATE TEMP TRIGGER sweeper_guard_{self._triggers} BEFORE {event} ON main.{quoted(guard.table)} "
                    f"BEGIN SELECT sweeper_object(verdict) FROM ({self._caller.query(guard, rows)}); END"
                )

    def take(self) -> Objection | None:
        """Returns the first objection since the last call. What caused it must be undone."""
        objection, self._objection = self._objection, None
        return objection

    def _object(self, verdict: int | None) -> None:
        if verdict is not None and not self._objection:
            self._objection = self._caller.objections[verdict]

    def _events(self, guard: RowGuard) -> Iterator[tuple[str, str]]:
        """Yields each event that can harm the guard's rows, with the condition that finds those that it touches."""
        if not (verbs := self._written.get(guard.table, set()).intersection(guard.verbs)):
            return
        this_row = " AND ".join(
            f"{quoted(each.name)} = old.{quoted(each.name)} COLLATE {quoted(each.collation)}"
            for each in row_identity(self._connection, guard.table)
        )
        for verb in sorted(verbs - {"replace"}):
            yield verb.upper(), this_row
        if "replace" in verbs:  # it fires no trigger for the rows that it removes
            for conflict in conflicts(self._connection, guard.table):
                yield "INSERT", conflict
                yield "UPDATE", f"{conflict} AND NOT ({this_row})"


def backup_guards(connection: sqlite3.Connection, table: TableInfo) -> Iterator[RowGuard]:
    for name in table.reach.written:
        row, updated = f"main.{quoted(name)}", table.reach.updated.get(name, set())
        # A trigger can meet such a row in every run, which must not go unnoticed.
        by_trigger = name != table.name and name in table.reach.triggered
        judge = always(Objection("trigger" if by_trigger else "changed", f"a row of {name} is newer than the backup"))
        saved = f"SELECT 1 FROM {BACKUP}.{quoted(name)} AS sweeper_saved WHERE " + " AND ".join(
            f"sweeper_saved.{quoted(each.name)} = {row}.{quoted(each.name)} COLLATE {quoted(each.collation)}"
            for each in row_identity(connection, name)
        )
        columns = [column for (column,) in connection.execute("SELECT name FROM pragma_table_info(?, 'main')", [name])]
        # The run's own deletions may have changed the `updated` columns.
        same = _all([_is_saved(row, column) for column in columns if column not in updated])
        yield RowGuard(name, {"delete", "replace"}, judge, where=f"NOT EXISTS ({saved} AND {same})")
        links = {
            column.lower()
            for each in table.references
            if each.child == name and each.on_delete in UPDATES
            for column, _ in each.columns
        }
        # Only a link or a value that is erased counts. A busy counter never equals its backup.
        for column in sorted(updated.intersection(columns)):
            old, new = f"old.{quoted(column)}", f"new.{quoted(column)}"
            is_lost = f"{new} IS NOT {old}" if column.lower() in links else f"coalesce({new}, '') = '' AND {old} <> ''"
            where = f"{is_lost} AND NOT EXISTS ({saved} AND {_is_saved(row, column)})"
            yield RowGuard(name, {"update"}, judge, where=where)


def _is_saved(row: str, column: str) -> str:
    return f"sweeper_saved.{quoted(column)} IS {row}.{quoted(column)} COLLATE BINARY"


def _all(conditions: list[str]) -> str:
    """Joins conditions as a balanced tree, since SQLite limits the depth of an expression."""
    if len(conditions) < 2:
        return conditions[0] if conditions else "1"
    half = len(conditions) // 2
    return f"({_all(conditions[:half])} AND {_all(conditions[half:])})"
