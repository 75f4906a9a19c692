"""Tells, in SQL, which rows a deletion reaches, and whether one must stay as it is."""

import sqlite3
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

from sweeper.core.veto import Veto
from sweeper.databases.sql import quoted
from sweeper.stores.sql import keys
from sweeper.stores.sql.cascades import UPDATES, RowEffect
from sweeper.stores.sql.keys import Value
from sweeper.stores.sql.sqlite.schema import Columns, SqliteTableInfo, conflicts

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
    judge: Callable[[Sequence[Value]], Veto | None]
    """Is given the `columns` of each row that meets `where`."""
    columns: Sequence[str] = ()
    where: str = "1"
    unprotected: Between | None = None
    """`judge` vetoes none of these, so a plan need not ask about them. A deletion still does."""


def always(veto: Veto) -> Callable[[Sequence[Value]], Veto]:
    return lambda values: veto


class GuardCaller:
    """Lets the statements of one connection ask guards."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._guards: list[RowGuard] = []
        self._numbers: dict[Veto, int] = {}
        self.vetoes: list[Veto] = []
        (self._encoding,) = connection.execute("PRAGMA encoding").fetchone()
        connection.create_function("sweeper_judge", -1, self._judge)

    def query(self, guard: RowGuard, rows: str) -> str:
        """Returns a query for the rows that meet a condition. Its `verdict` is NULL, or an index into `vetoes`."""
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
        if not (veto := self._guards[number].judge(values)):
            return None
        if veto not in self._numbers:
            self._numbers[veto] = len(self.vetoes)
            self.vetoes.append(veto)
        return self._numbers[veto]


class DeletionWatch:
    """Asks guards about each row that a deletion is about to touch, and counts those that it has.

    It uses temporary triggers, which belong to one connection and leave no trace in the database. Make it, and call
    `add`, in a transaction that is then committed.
    """

    def __init__(self, connection: sqlite3.Connection, table: SqliteTableInfo) -> None:
        self._connection, self._table, self._caller = connection, table, GuardCaller(connection)
        self._veto: Veto | None = None
        self._counted, self._seen, self._triggers = _counted_events(table), Counter[RowEffect](), 0
        connection.create_function("sweeper_object", 1, self._object)
        connection.create_function("sweeper_saw", 1, self._saw)
        for number, (effect, event) in enumerate(self._counted):
            self._on(f"AFTER {event}", effect.table, f"SELECT sweeper_saw({number})")

    def add(self, guards: Iterable[RowGuard]) -> None:
        for guard in guards:
            for event, rows in self._events(guard):
                verdicts = self._caller.query(guard, rows)
                self._on(f"BEFORE {event}", guard.table, f"SELECT sweeper_object(verdict) FROM ({verdicts})")

    def take(self) -> tuple[Veto | None, Counter[RowEffect]]:
        """Returns the first veto and the effects since the last call. What caused a veto must be undone."""
        taken, self._veto, self._seen = (self._veto, self._seen), None, Counter()
        return taken

    def take_own(self) -> int:
        """Returns how many rows of the policy's table went since the last call. 0 if only the named one can."""
        return self._seen.pop(RowEffect(self._table.name, "CASCADE"), 0)

    def _on(self, event: str, table: str, statement: str) -> None:
        self._triggers += 1
        trigger = f"sweeper_watch_{self._triggers} {event} ON main.{quoted(table)}"
        self._connection.execute(f"CREATE TEMP TRIGGER {trigger} BEGIN {statement}; END")

    def _saw(self, number: int) -> None:
        self._seen[self._counted[number][0]] += 1

    def _object(self, verdict: int | None) -> None:
        if verdict is not None and not self._veto:
            self._veto = self._caller.vetoes[verdict]

    def _events(self, guard: RowGuard) -> Iterator[tuple[str, str]]:
        """Yields each event that can harm the guard's rows, with the condition that finds those that it touches."""
        if not (verbs := self._table.reach.written.get(guard.table, set()).intersection(guard.verbs)):
            return
        key = Columns(self._connection, guard.table).identity
        this_row = keys.equals(key, (f"old.{quoted(each.name)}" for each in key))
        for verb in sorted(verbs - {"replace"}):
            yield verb.upper(), this_row
        if "replace" in verbs:  # it fires no trigger for the rows that it removes
            for conflict in conflicts(self._connection, guard.table):
                yield "INSERT", conflict
                yield "UPDATE", f"{conflict} AND NOT ({this_row})"


def _counted_events(table: SqliteTableInfo) -> list[tuple[RowEffect, str]]:
    reach = table.reach
    actions = {name: "TRIGGER" for name in reach.written if "delete" in reach.triggered.get(name, ())}
    actions.update((each.child, "CASCADE") for each in table.references if each.on_delete == "CASCADE")
    if actions:
        actions[table.name] = "CASCADE"
    return [(RowEffect(name, action), "DELETE") for name, action in actions.items()] + [
        (each.effect, f"UPDATE OF {', '.join(quoted(column) for column, _ in each.columns)}")
        for each in table.references
        if each.on_delete in UPDATES
    ]


def backup_guards(connection: sqlite3.Connection, table: SqliteTableInfo) -> Iterator[RowGuard]:
    for name in table.reach.written:
        row, updated = f"main.{quoted(name)}", table.reach.updated.get(name, set())
        # A trigger can meet such a row in every run, which must not go unnoticed.
        by_trigger = name != table.name and name in table.reach.triggered
        judge = always(Veto("trigger" if by_trigger else "changed", f"a row of {name} is newer than the backup"))
        key = Columns(connection, name).identity
        is_it = keys.equals(key, (f"{row}.{quoted(each.name)}" for each in key), "sweeper_saved.")
        saved = f"SELECT 1 FROM {BACKUP}.{quoted(name)} AS sweeper_saved WHERE {is_it}"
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
