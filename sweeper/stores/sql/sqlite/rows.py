"""The statements that list, read and delete many rows at once."""

import json
import sqlite3
import time
from collections.abc import Collection, Iterator, Sequence
from functools import partial
from itertools import chain
from types import NoneType
from typing import Any

from sweeper.config.policy import RowsPolicy
from sweeper.core.inventory import Inventory
from sweeper.core.veto import Veto
from sweeper.databases.sql import quoted
from sweeper.databases.sqlite import error_name, read_quickly
from sweeper.host.context import RunContext
from sweeper.stores.sql import keys, listing
from sweeper.stores.sql.deletion import GONE, PlannedRows, changed_rows, is_as_planned
from sweeper.stores.sql.listing import Page
from sweeper.stores.sql.sqlite.schema import SqliteTableInfo

_MOST_PARAMETERS = 999  # the limit before SQLite 3.32
_SUBQUERY_FACTOR = 20  # no transaction spans listings, and each runs the subquery again


def list_rows(connection: sqlite3.Connection, table: SqliteTableInfo, root: str, context: RunContext) -> Inventory:
    """Call it in one transaction, or a row that is rewritten meanwhile could be seen twice and fill two slots."""

    def read() -> Inventory:
        lister = listing.Lister(root, table.key, context.policy_as(RowsPolicy), context)
        return lister.inventory(_pages(connection, table, lister))

    return read_quickly(connection, read)


def _pages(connection: sqlite3.Connection, table: SqliteTableInfo, lister: listing.Lister) -> Iterator[Page]:
    key, where, size = keys.columns(table.key, table.sql), table.where, listing.ROWS_PER_LISTING
    if table.key_is_rowid and where == "1":  # a policy's own condition could take a pass for each page
        while found := _read_at_once(connection, table, f"{table.sql} WHERE {where} ORDER BY {key} LIMIT {size}"):
            page, last = found
            if not page.names:
                return
            yield page
            where = f"{key} > {last}"
    facts = ", ".join(quoted(name) for name in (table.time_column, table.group_column) if name)
    cursor = connection.execute(f"SELECT {facts}, {key} FROM {table.sql} WHERE {where}")
    size *= _SUBQUERY_FACTOR if table.dependencies.has_subquery else 1
    yield from map(lister.page, iter(partial(cursor.fetchmany, size), []))


def _read_at_once(connection: sqlite3.Connection, table: SqliteTableInfo, source: str) -> tuple[Page, int] | None:
    """Returns some rows whose key is the rowid, and the highest one. Whole columns come twice as fast as rows.

    Returns None unless JSON carries each value exactly: it rounds fractions, and has no blobs.
    """
    names = [name for name in (table.time_column, table.group_column) if name]
    values = ", ".join(f"{quoted(name)} AS v{number}" for number, name in enumerate(names))
    # Only a blob is >= x''. SQLite may take one for binary JSON, so it becomes a fraction, which is refused below.
    arrays = ", ".join(f"json_group_array(CASE WHEN v{n} >= x'' THEN 0.5 ELSE v{n} END)" for n in range(len(names)))
    rows = f"SELECT {keys.columns(table.key, table.sql)} AS k, {values} FROM {source}"
    try:
        last, rowids, *texts = connection.execute(f"SELECT max(k), group_concat(k), {arrays} FROM ({rows})").fetchone()
        times, *groups = columns = list(map(json.loads, texts))
    except (sqlite3.DatabaseError, ValueError) as error:
        # These mean invalid UTF-8 or JSON, an SQLite without JSON functions, and values that are too large.
        if error_name(error) not in ("", "SQLITE_ERROR", "SQLITE_TOOBIG"):
            raise
        return None
    if any(set(map(type, column)) - {int, str, NoneType} for column in columns):
        return None
    return Page(rowids.split(",") if rowids else [], times, groups[0] if groups else []), last


class KeyList:
    """The keys of some rows in a temporary table, each with its `sweeper_position`. Keys of one width share it."""

    def __init__(self, connection: sqlite3.Connection, key: keys.Key) -> None:
        self._connection, self._key, self.sql = connection, key, f"temp.sweeper_keys_{len(key)}"
        self._columns = [f"sweeper_key_{number}" for number in range(len(key))]
        self.query = f"SELECT {', '.join(self._columns)} FROM {self.sql}"
        # It has no rowid, which would make that name ambiguous in `where`.
        columns = f"sweeper_position INTEGER PRIMARY KEY, {', '.join(self._columns)}"
        connection.execute(f"CREATE TABLE IF NOT EXISTS {self.sql} ({columns}) WITHOUT ROWID")

    def finds(self, table: str) -> str:
        """Returns the condition that joins a table's rows to the list."""
        return keys.equals(self._key, (f"+{name}" for name in self._columns), f"{table}.")

    def load(self, names: Sequence[str]) -> None:
        digits = "".join(names)
        # Outside a textual column, a name of digits alone is an integer: such a text would be spelt in quotes.
        if not self._key[0].textual and digits.isascii() and digits.isdigit():
            self._store("(?, ?)", list(chain.from_iterable(enumerate(map(int, names)))))
        else:
            values = [value for at, name in enumerate(names) for value in (at, *keys.parameters(self._key, name))]
            self._store(f"(?{f', {keys.PLACEHOLDER}' * len(self._key)})", values)

    def _store(self, row: str, values: Sequence[keys.Value]) -> None:
        """`row` has the placeholders of one row, and `values` those of all."""
        self._connection.execute(f"DELETE FROM {self.sql}")
        width = row.count("?")
        step = max(_MOST_PARAMETERS // width, 1) * width
        for start in range(0, len(values), step):
            part = values[start : start + step]
            self._connection.execute(f"INSERT INTO {self.sql} VALUES {','.join([row] * (len(part) // width))}", part)


class RowSet:
    """The rows of one transaction: a range of rowids if they form one, or else a `KeyList`."""

    def __init__(self, connection: sqlite3.Connection, table: SqliteTableInfo, policy: RowsPolicy) -> None:
        self._connection, self._table, self._policy = connection, table, policy
        self.subquery_seconds = 0.0
        """The time that went into subqueries which SQLite runs once for each statement."""
        self._list = KeyList(connection, table.key)
        self._key = keys.columns(table.key, table.sql)
        self._joined = f"{self._list.sql} CROSS JOIN {table.sql} ON {self._list.finds(table.sql)}"
        self._reads_at_once = table.key_is_rowid and not table.dependencies.has_subquery
        self._range: range | None = None

    @property
    def can_delete(self) -> bool:
        """Whether `delete` can do the same as deleting the rows in turn, or else tell that it has not."""
        table = self._table
        return not (table.dependencies.writes_own_table or table.refers_to_itself or table.dependencies.changed_inputs)

    def load(self, rows: PlannedRows) -> None:
        """Replaces the set. Takes no lock on the database."""
        self._rows = rows
        self._range = keys.as_range(rows.names) if self._table.key_is_rowid else None
        if not self._range:
            self._list.load(rows.names)

    def changed(self) -> dict[int, Veto]:
        """Returns why some rows must stay, by position."""
        table, (source, position) = self._table, self._source()
        if self._reads_at_once:
            at_once = _read_at_once(self._connection, table, f"{source} AND {table.where}")
            if at_once and is_as_planned(self._rows, at_once[0], self._policy):
                return {}
            self._reads_at_once = False  # what failed once may well fail each time, and writers are waiting
        query = f"SELECT {table.facts}, CASE WHEN {table.where} THEN 1 ELSE 0 END, {position} FROM {source}"
        present = {row[3]: row for row in read_quickly(self._connection, partial(self._select, query))}
        found = [present.get(each, GONE) for each in self._range or range(len(self._rows.names))]
        return changed_rows(self._rows, found, self._policy)

    def delete(self, staying: Collection[int]) -> int:
        """Deletes the rows but for those at some positions, and returns how many went."""
        connection, table = self._connection, self._table
        if table.rowid is None:
            # A row value in IN may be compared under other collations than the key's, or without its index.
            names = (name for position, name in enumerate(self._rows.names) if position not in staying)
            statement = f"DELETE FROM {table.sql} WHERE {keys.lookup(table.key)}"
            return connection.executemany(statement, (keys.parameters(table.key, name) for name in names)).rowcount
        if self._range:
            if not staying:
                return connection.execute(f"DELETE FROM {self._source()[0]}").rowcount
            self._list.load(self._rows.names)
        connection.executemany(f"DELETE FROM {self._list.sql} WHERE sweeper_position = ?", zip(staying))
        rowid = quoted(table.rowid)
        rowids = self._list.query if table.key_is_rowid else f"SELECT {table.sql}.{rowid} FROM {self._joined}"
        return connection.execute(f"DELETE FROM {table.sql} WHERE {rowid} IN ({rowids})").rowcount

    def _source(self) -> tuple[str, str]:
        """Returns what to select the rows from, which ends in a condition, and the column that numbers them."""
        if not self._range:
            return self._joined, "sweeper_position"
        return f"{self._table.sql} WHERE {self._key} BETWEEN {self._range[0]} AND {self._range[-1]}", self._key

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
