"""The statements that list, read, delete and count many rows at once."""

import sqlite3
import time
from collections import Counter
from collections.abc import Collection, Sequence
from functools import partial
from itertools import chain
from typing import Any

from sweeper.config.policy import RowsPolicy
from sweeper.core.inventory import Inventory
from sweeper.databases.sql import quoted
from sweeper.databases.sqlite import read_quickly
from sweeper.host.context import RunContext
from sweeper.stores.sql import keys, listing
from sweeper.stores.sql.cascades import UPDATES, Effect
from sweeper.stores.sql.deletion import GONE, Facts
from sweeper.stores.sql.sqlite.schema import TableInfo

_SET = "temp.sweeper_set"
_MOST_PARAMETERS = 999  # the limit before SQLite 3.32
_SUBQUERY_FACTOR = 20  # no transaction spans listings, and each runs the subquery again


def list_rows(connection: sqlite3.Connection, table: TableInfo, root: str, context: RunContext) -> Inventory:
    # One statement: read in pages, a row that is rewritten meanwhile could be seen twice and fill two slots.
    facts = ", ".join(quoted(name) for name in (table.time_column, table.group_column) if name)
    cursor = connection.execute(
        f"SELECT {facts}, {keys.columns(table.key, table.sql)} FROM {table.sql} WHERE {table.where}"
    )
    size = listing.ROWS_PER_LISTING * (_SUBQUERY_FACTOR if table.dependencies.has_subquery else 1)
    lister = listing.Lister(root, table.key, context.policy_as(RowsPolicy), context)
    return lister.inventory(iter(partial(cursor.fetchmany, size), []))


class RowSet:
    """The keys of one transaction's rows: a range of rowids if they form one, or else a temporary table."""

    def __init__(self, connection: sqlite3.Connection, table: TableInfo) -> None:
        self._connection, self._table = connection, table
        self.subquery_seconds = 0.0
        """The time that went into subqueries which SQLite runs once for each statement."""
        self._key = [f"sweeper_key_{number}" for number in range(len(table.key))]
        same = " AND ".join(
            f"{table.sql}.{quoted(column.name)} = +{name} COLLATE {quoted(column.collation)}"
            for column, name in zip(table.key, self._key, strict=True)
        )
        self._joined = f"{_SET} CROSS JOIN {table.sql} ON {same}"
        self._names: Sequence[str] = ()
        self._dropped: Collection[int] = ()
        self._range: range | None = None
        # It has no rowid, which would make that name ambiguous in `where`.
        columns = f"sweeper_position INTEGER PRIMARY KEY, {', '.join(self._key)}"
        connection.execute(f"CREATE TABLE {_SET} ({columns}) WITHOUT ROWID")

    @property
    def can_delete(self) -> bool:
        """Whether `delete` can do the same as deleting the rows in turn, or else tell that it has not."""
        table = self._table
        return not (table.dependencies.writes_own_table or table.refers_to_itself or table.dependencies.changed_inputs)

    def load(self, names: Sequence[str]) -> None:
        """Replaces the set. Takes no lock on the database."""
        self._names, self._dropped, self._range = names, (), None
        table = self._table
        if not table.key_is_rowid:
            values = [value for pair in enumerate(names) for value in (pair[0], *keys.parameters(table.key, pair[1]))]
            self._store(f"(?{f', {keys.PLACEHOLDER}' * len(table.key)})", values)
            return
        rowids = list(map(int, names))
        if rowids == list(range(rowids[0], rowids[0] + len(rowids))):
            self._range = range(rowids[0], rowids[-1] + 1)
        else:
            self._store("(?, ?)", list(chain.from_iterable(enumerate(rowids))))

    def read(self) -> list[Facts]:
        """Returns the facts of each row, in order."""
        table, (source, position) = self._table, self._source()
        columns = f"{table.facts}, CASE WHEN {table.where} THEN 1 ELSE 0 END"
        query = f"SELECT {columns} FROM {source} ORDER BY {position}"
        found = read_quickly(self._connection, lambda: self._select(query))
        if len(found) == len(self._names):
            return found
        present = self._connection.execute(f"SELECT {position} FROM {source} ORDER BY {position}")
        by_position = {each: facts for (each,), facts in zip(present, found, strict=True)}
        return [by_position.get(each, GONE) for each in self._range or range(len(self._names))]

    def drop(self, positions: Collection[int]) -> None:
        """Takes rows out of the set."""
        if positions and self._range:
            self._store("(?, ?)", list(chain.from_iterable(enumerate(self._range))))
            self._range = None
        self._dropped = positions
        self._connection.executemany(f"DELETE FROM {_SET} WHERE sweeper_position = ?", zip(positions))

    def delete(self) -> int:
        """Deletes the set's rows, and returns how many went."""
        connection, table = self._connection, self._table
        if table.rowid is None:
            # A row value in IN may be compared under other collations than the key's, or without its index.
            names = (name for position, name in enumerate(self._names) if position not in self._dropped)
            statement = f"DELETE FROM {table.sql} WHERE {keys.lookup(table.key)}"
            return connection.executemany(statement, (keys.parameters(table.key, name) for name in names)).rowcount
        if self._range:
            return connection.execute(f"DELETE FROM {self._source()[0]}").rowcount
        rowid = quoted(table.rowid)
        rowids = f"{self._key[0]} FROM {_SET}" if table.key_is_rowid else f"{table.sql}.{rowid} FROM {self._joined}"
        return connection.execute(f"DELETE FROM {table.sql} WHERE {rowid} IN (SELECT {rowids})").rowcount

    def _source(self) -> tuple[str, str]:
        """Returns what to select the set's rows from, and the column that orders them."""
        if not self._range:
            return self._joined, "sweeper_position"
        table, rowid = self._table.sql, keys.columns(self._table.key, self._table.sql)
        return f"{table} WHERE {rowid} BETWEEN {self._range[0]} AND {self._range[-1]}", rowid

    def _store(self, row: str, values: Sequence[keys.Value]) -> None:
        """Fills the temporary table. `row` has the placeholders of one row, and `values` those of all."""
        self._connection.execute(f"DELETE FROM {_SET}")
        width = row.count("?")
        step = max(_MOST_PARAMETERS // width, 1) * width
        for start in range(0, len(values), step):
            part = values[start : start + step]
            self._connection.execute(f"INSERT INTO {_SET} VALUES {','.join([row] * (len(part) // width))}", part)

    def _select(self, query: str) -> list[Any]:
        if not self._table.dependencies.has_subquery:
            return self._connection.execute(query).fetchall()
        # A subquery that runs only once shows as the longest wait for a row.
        found, longest, last = [], 0.0, time.monotonic()
        for row in self._connection.execute(query):
            now = time.monotonic()
            longest, last = max(longest, now - last), now
            found.append(row)
        self.subquery_seconds += longest
        return found


class CascadeCounter:
    """Counts with temporary triggers, which belong to one connection and leave no trace in the database."""

    def __init__(self, connection: sqlite3.Connection, table: TableInfo) -> None:
        self._own = Effect(table.name, "CASCADE")
        self._effects: list[Effect] = []
        self._seen: Counter[Effect] = Counter()
        connection.create_function("sweeper_saw", 1, self._saw)
        for number, (effect, event) in enumerate(_events(table)):
            self._effects.append(effect)
            connection.execute(
                f"CREATE TEMP TRIGGER sweeper_count_{number} AFTER {event} ON main.{quoted(effect.table)} "
                f"BEGIN SELECT sweeper_saw({number}); END"
            )

    def take_own(self) -> int:
        """Returns how many rows of the policy's table went since the last call. 0 if only the named one can."""
        return self._seen.pop(self._own, 0)

    def take(self) -> Counter[Effect]:
        seen, self._seen = self._seen, Counter()
        return seen

    def _saw(self, number: int) -> None:
        self._seen[self._effects[number]] += 1


def _events(table: TableInfo) -> list[tuple[Effect, str]]:
    reach = table.reach
    actions = {name: "TRIGGER" for name in reach.written if "delete" in reach.triggered.get(name, ())}
    actions.update((each.child, "CASCADE") for each in table.references if each.on_delete == "CASCADE")
    if actions:
        actions[table.name] = "CASCADE"
    return [(Effect(name, action), "DELETE") for name, action in actions.items()] + [
        (Effect(each.child, each.on_delete), f"UPDATE OF {', '.join(quoted(column) for column, _ in each.columns)}")
        for each in table.references
        if each.on_delete in UPDATES
    ]
