"""SQLite's queries along foreign keys. A `Row` is a table's name, and a row's values for `SqliteTableInfo.keys`."""

import sqlite3
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from itertools import repeat
from operator import itemgetter

from sweeper.core.veto import Veto
from sweeper.databases.sql import quoted
from sweeper.databases.sqlite import Database
from sweeper.stores.sql import keys
from sweeper.stores.sql.cascades import Chain, Reference, Tables, join_along
from sweeper.stores.sql.sqlite.guards import GuardCaller, RowGuard
from sweeper.stores.sql.sqlite.rows import KeyList
from sweeper.stores.sql.sqlite.schema import SqliteTableInfo
from sweeper.stores.sql.walk import LARGE_TABLE, Row

_ROWS_AT_ONCE = 5000


class SqliteLinks:
    def __init__(self, database: Database, connection: sqlite3.Connection, table: SqliteTableInfo) -> None:
        self._database, self.connection, self._table = database, connection, table
        self.own, self.references = frozenset([table.name]), table.references
        with self.snapshot():
            self._caller = GuardCaller(connection)

    @contextmanager
    def snapshot(self) -> Iterator[None]:
        self._database.check_stop()
        self._database.begin_reading(self.connection)
        try:
            yield
        finally:
            self.connection.rollback()  # lets writers in

    def find(self, names: Sequence[str]) -> Mapping[str, Row]:
        return {name: (self._table.name, name) for name in names}

    def names_of(self, rows: Collection[Row]) -> Mapping[Row, str]:
        return {row: row[1] for row in rows}

    def children(self, reference: Reference, parents: Collection[Row], most: int) -> Iterator[tuple[Row, Row]]:
        columns = f"{self._key(reference.child, 'c')}, {self._key(reference.parent, 'p')}"
        found = self.connection.execute(f"SELECT {columns} FROM {self._joined([reference], parents)} LIMIT {most}")
        width = len(self._table.keys[reference.child])
        while rows := found.fetchmany(_ROWS_AT_ONCE):
            children = self._rows(reference.child, [row[:width] for row in rows])
            yield from zip(self._rows(reference.parent, rows), children, strict=True)

    def count_along(self, chain: Chain, parents: Collection[Row]) -> Iterator[tuple[Row, int]]:
        key, source = self._key(chain[0].parent, "p"), self._joined(chain, parents)
        found = self.connection.execute(f"SELECT count(*), {key} FROM {source} GROUP BY {key}")
        while rows := found.fetchmany(_ROWS_AT_ONCE):
            yield from zip(self._rows(chain[0].parent, rows), map(itemgetter(0), rows), strict=True)

    def parents(self, reference: Reference, tables: Tables, rows: Collection[Row] | None) -> set[Row]:
        source = f"main.{quoted(reference.child)} c"
        if rows is not None:
            listed = self._listed(reference.child, rows)
            source = f"{listed.sql} CROSS JOIN {source} ON {listed.finds('c')}"
        source += f" JOIN main.{quoted(reference.parent)} p ON {reference.joins('p', 'c')}"
        found = self.connection.execute(f"SELECT DISTINCT {self._key(reference.parent, 'p')} FROM {source}")
        return set(self._rows(reference.parent, found.fetchall()))

    def kept(self, guards: Sequence[RowGuard], rows: Collection[Row]) -> dict[Row, Veto]:
        """Returns those of some rows that a foreign key must not remove or change."""
        found: dict[Row, Veto] = {}
        for guard in guards:
            if its_rows := [row for row in rows if row[0] == guard.table]:
                listed = self._listed(guard.table, its_rows)
                source = f"{listed.sql} CROSS JOIN main.{quoted(guard.table)} c WHERE {listed.finds('c')}"
                found |= self._judged(guard, source, guard.table, "c")
        return found

    def kept_along(self, guards: Sequence[RowGuard], chain: Chain, parents: Collection[Row]) -> dict[Row, Veto]:
        """Returns the parents from which a chain leads to such a row."""
        found: dict[Row, Veto] = {}
        for guard in (each for each in guards if each.table == chain[-1].child):
            found |= self._judged(guard, self._joined(chain, parents), chain[0].parent, "p")
        return found

    def _judged(self, guard: RowGuard, source: str, table: str, alias: str) -> dict[Row, Veto]:
        """Asks a guard about the rows `c` in `source`, which is a join with its condition.

        Returns the rows of `table`, called `alias` there, that are joined to one to which it objects.
        """
        bounds: Sequence[float] = ()
        if between := guard.unprotected:
            column, bounds = f"c.{quoted(between.column)}", (between.low, between.high)
            source += f" AND NOT (typeof({column}) IN ('integer', 'real') AND +{column} BETWEEN ? AND ?)"
        # The guard's query names its table, which could be called like an alias.
        key = [f"sweeper_judged_{at}" for at in range(len(self._table.keys[guard.table]))]
        shown = [f"sweeper_shown_{at}" for at in range(len(self._table.keys[table]))]
        is_it = keys.equals(self._table.keys[guard.table], key)
        rows = self.connection.execute(
            f"WITH sweeper_reached ({', '.join((*key, *shown))}) AS "
            f"(SELECT {self._key(guard.table, 'c')}, {self._key(table, alias)} FROM {source}) "
            f"SELECT max(({self._caller.query(guard, is_it)})) AS sweeper_verdict, {', '.join(shown)} "
            f"FROM sweeper_reached GROUP BY {', '.join(shown)} HAVING sweeper_verdict IS NOT NULL",
            bounds,
        ).fetchall()
        return dict(zip(self._rows(table, rows), (self._caller.vetoes[row[0]] for row in rows), strict=True))

    def _joined(self, chain: Chain, rows: Collection[Row]) -> str:
        """Returns some parents as `p`, with the rows at the end of a chain as `c`."""
        listed, (aliases, condition) = self._listed(chain[0].parent, rows), join_along(chain)
        tables = [f"main.{quoted(table)} {alias}" for alias, table in aliases.items()]
        if unindexed := [at for at, each in enumerate(chain, 1) if not _is_indexed(self.connection, each)]:
            # One pass over those children for all parents, not one for each. A parent's key always has an index.
            tables = [*tables[unindexed[-1] :: -1], *tables[unindexed[-1] + 1 :]]
        else:
            tables, condition = [listed.sql, *tables], f"{listed.finds('p')} AND {condition}"
        # Also leaves out a row that has since been given an equal key with another name, as under NOCASE.
        is_listed = f"({self._key(chain[0].parent, 'p')}) IN ({listed.query})"
        return f"{' CROSS JOIN '.join(tables)} WHERE {condition} AND {is_listed}"

    def _listed(self, table: str, rows: Collection[Row]) -> KeyList:
        listed = KeyList(self.connection, self._table.keys[table])
        listed.load([name for _, name in rows])
        return listed

    def _key(self, table: str, alias: str) -> str:
        """Returns a key's columns, so that they compare as their names do."""
        return ", ".join(f"+{alias}.{quoted(each.name)} COLLATE BINARY" for each in self._table.keys[table])

    def _rows(self, table: str, found: Sequence[Sequence[keys.Value]]) -> Iterator[Row]:
        return zip(repeat(table), keys.names_in(self._table.keys[table], found))


@contextmanager
def open_links(database: Database, table: SqliteTableInfo) -> Iterator[SqliteLinks]:
    with database.access(), closing(database.connect()) as connection:
        database.patiently(connection, "PRAGMA temp_store = MEMORY")
        yield SqliteLinks(database, connection, table)


def slow_references(connection: sqlite3.Connection, table: SqliteTableInfo) -> Iterator[str]:
    """Yields a warning for each large table that SQLite must read in full for every row it deletes."""
    for reference in table.references:
        is_large = f"SELECT 1 FROM main.{quoted(reference.child)} LIMIT 1 OFFSET {LARGE_TABLE}"
        if not _is_indexed(connection, reference) and connection.execute(is_large).fetchall():
            yield f"{reference.slowness}, declared with the type of the key it refers to"


def _is_indexed(connection: sqlite3.Connection, reference: Reference) -> bool:
    """Whether an index finds a parent's children. Only speed depends on it, so it may rest on a plan's wording."""
    steps = connection.execute(
        f"EXPLAIN QUERY PLAN SELECT 1 FROM main.{quoted(reference.parent)} p "
        f"CROSS JOIN main.{quoted(reference.child)} c ON {reference.joins('p', 'c')}"
    ).fetchall()
    return bool(steps[-1][-1].startswith("SEARCH") and "AUTOMATIC" not in steps[-1][-1])
