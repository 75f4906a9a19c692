"""Follows foreign keys from the rows that are to go, in bounded memory and without changing the database."""

import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing
from itertools import islice

from sweeper.core.objection import Objection
from sweeper.databases.sql import quoted
from sweeper.databases.sqlite import Database, error_name
from sweeper.stores.sql import keys
from sweeper.stores.sql.cascades import UPDATES, WRITES, Effect, Reached, slow_reference
from sweeper.stores.sql.sqlite.guards import GuardCaller, RowGuard
from sweeper.stores.sql.sqlite.schema import Reference, TableInfo

WALK_PAGES = 8192  # of 4 KiB, in memory
_ANY_PAGES = 1 << 30
_MOST_ORIGINS = 1000
_LARGE_TABLE = 10_000


class CascadeWalk:
    """Collects the rows that deleting some rows, the origins, would reach: in a temporary table for each effect."""

    def __init__(
        self,
        connection: sqlite3.Connection,
        table: TableInfo,
        origins: Sequence[tuple[int, str]],
        guards: Sequence[RowGuard],
        caller: GuardCaller,
    ) -> None:
        self._connection, self._table, self._guards, self._caller = connection, table, guards, caller
        self._reached: dict[Effect, str] = {}
        self._origins = self._make(Effect(table.name, ""))
        connection.executemany(
            f"INSERT INTO {self._origins} SELECT 0, ?, {keys.columns(table.key, table.sql)} "
            f"FROM {table.sql} WHERE {keys.lookup(table.key)}",
            ([index, *keys.parameters(table.key, name)] for index, name in origins),
        )
        depth, losing = 0, {table.name}
        while references := [each for each in table.references if each.parent in losing]:
            grown = [each for each in references if self._follow(each, depth)]
            # The walk ends at the policy's own rows: they are never left to a cascade.
            losing = {each.child for each in grown if each.on_delete == "CASCADE"} - {table.name}
            depth += 1

    def blocked(self) -> dict[int, Objection]:
        """Also drops those origins from the walk, so call it first."""
        found = {}
        for effect, reached in self._reached.items():
            if effect.table != self._table.name and effect.action in ("RESTRICT", "NO ACTION"):
                objection = Objection("foreign-key", f"a row of {effect.table} refers to it")
                rows = self._connection.execute(f"SELECT DISTINCT origin FROM {reached} r WHERE {self._stays(effect)}")
                found.update({index: objection for (index,) in rows})
            elif effect.action in WRITES:
                found.update(self._guarded(effect))
        if origins := ",".join(map(str, found)):
            for reached in self._reached.values():
                self._connection.execute(f"DELETE FROM {reached} WHERE origin IN ({origins})")
        return found

    def dependents(self) -> Iterator[tuple[str, int]]:
        for effect, reached in self._reached.items():
            if effect.table == self._table.name and effect.action not in ("", *UPDATES):
                columns = f"origin, {self._columns(effect)}"
                for index, *values in self._connection.execute(
                    f"SELECT {columns} FROM {reached} EXCEPT SELECT {columns} FROM {self._origins}"
                ):
                    yield keys.name_of(self._table.key, values), index

    def counts(self) -> Iterator[tuple[Effect, int, int]]:
        for effect, reached in self._reached.items():
            if effect.action in UPDATES:
                query = f"SELECT origin FROM {reached} r WHERE {self._stays(effect)}"
            elif effect.action == "CASCADE" and effect.table != self._table.name:
                query = f"SELECT min(origin) AS origin FROM {reached} GROUP BY {self._columns(effect)}"
            else:
                continue
            for index, count in self._connection.execute(f"SELECT origin, count(*) FROM ({query}) GROUP BY origin"):
                yield effect, index, count

    def _guarded(self, effect: Effect) -> Iterator[tuple[int, Objection]]:
        """Yields the origins that would delete or change a protected row."""
        verb = "delete" if effect.action == "CASCADE" else "update"
        this_row = " AND ".join(
            f"{quoted(each.name)} = sweeper_row.k{number} COLLATE {quoted(each.collation)}"
            for number, each in enumerate(self._table.keys[effect.table])
        )
        for guard in self._guards:
            if guard.table == effect.table and verb in guard.verbs:
                query = (
                    f"SELECT origin, ({self._caller.query(guard, this_row)}) FROM {self._reached[effect]} sweeper_row"
                )
                for index, verdict in self._connection.execute(query):
                    if verdict is not None:
                        yield index, self._caller.objections[verdict]

    def _follow(self, reference: Reference, depth: int) -> bool:
        child, parent = reference.child, reference.parent
        source = self._reached[Effect(parent, "CASCADE")] if depth else self._origins
        key = list(enumerate(self._table.keys[parent]))
        parents, children = f"main.{quoted(parent)} p", f"main.{quoted(child)} c"
        if is_indexed(self._connection, reference):
            same = " AND ".join(f"p.{quoted(k.name)} = r.k{n} COLLATE {quoted(k.collation)}" for n, k in key)
            joined = f"{source} r CROSS JOIN {parents} ON {same} CROSS JOIN {children} ON {reference.refers}"
        else:  # one pass over the children for all origins, not one for each
            same = " AND ".join(f"r.k{n} = +p.{quoted(k.name)}" for n, k in key)
            joined = f"{children} CROSS JOIN {parents} ON {reference.refers} CROSS JOIN {source} r ON {same}"
        inserted = self._connection.execute(
            f"INSERT OR IGNORE INTO {self._make(Effect(child, reference.on_delete))} "
            f"SELECT {depth + 1}, r.origin, {keys.columns(self._table.keys[child], 'c')} FROM {joined} "
            f"WHERE r.depth = {depth}"
        )
        return inserted.rowcount > 0

    def _make(self, effect: Effect) -> str:
        if effect not in self._reached:
            name, columns = f"sweeper_reached_{len(self._reached)}", self._columns(effect)
            self._connection.execute(f"CREATE TEMP TABLE {name} (depth, origin, {columns}, UNIQUE (origin, {columns}))")
            self._connection.execute(f"CREATE INDEX temp.{name}_depth ON {name} (depth, {columns})")
            self._reached[effect] = f"temp.{name}"
        return self._reached[effect]

    def _columns(self, effect: Effect) -> str:
        return ", ".join(f"k{number}" for number in range(len(self._table.keys[effect.table])))

    def _stays(self, effect: Effect) -> str:
        """Returns the condition that the row `r` does not itself go with its origin."""
        gone = self._reached.get(Effect(effect.table, "" if effect.table == self._table.name else "CASCADE"))
        same = " AND ".join(f"g.{name} = r.{name}" for name in ("origin", *self._columns(effect).split(", ")))
        return f"NOT EXISTS (SELECT 1 FROM {gone} g WHERE {same})" if gone else "1"


def is_indexed(connection: sqlite3.Connection, reference: Reference) -> bool:
    """Whether an index finds a parent's children. Only speed depends on it, so it may rest on a plan's wording."""
    steps = connection.execute(
        f"EXPLAIN QUERY PLAN SELECT 1 FROM main.{quoted(reference.parent)} p "
        f"CROSS JOIN main.{quoted(reference.child)} c ON {reference.refers}"
    ).fetchall()
    return bool(steps[-1][-1].startswith("SEARCH") and "AUTOMATIC" not in steps[-1][-1])


def walks(
    database: Database, table: TableInfo, guards: Sequence[RowGuard], origins: Iterator[tuple[int, str]]
) -> Iterator[Reached]:
    """Each walk is for as many rows as fit into `WALK_PAGES` with all that they reach, or for a single row."""
    with database.access(), closing(database.connect()) as connection:
        database.patiently(lambda: connection.execute("PRAGMA temp_store = MEMORY"))
        waiting: list[tuple[int, str]] = []
        count, caller = _MOST_ORIGINS, GuardCaller(connection)
        while waiting := waiting + list(islice(origins, max(count - len(waiting), 0))):
            database.check_stop()
            count = min(count, len(waiting))
            database.begin_reading(connection)
            connection.execute(f"PRAGMA temp.max_page_count = {WALK_PAGES if count > 1 else _ANY_PAGES}")
            try:
                walk = CascadeWalk(connection, table, waiting[:count], guards, caller)
            except sqlite3.OperationalError as error:
                if error_name(error) != "SQLITE_FULL" or count == 1:
                    raise
                count = max(count // 4, 1)
            else:
                yield Reached(walk.blocked(), list(walk.dependents()), list(walk.counts()))
                waiting, count = waiting[count:], min(count + count // 8 + 1, _MOST_ORIGINS)
            connection.rollback()  # drops the walk's tables, and lets writers in


def slow_references(connection: sqlite3.Connection, table: TableInfo) -> Iterator[str]:
    """Yields a warning for each large table that SQLite must read in full for every row it deletes."""
    for reference in table.references:
        is_large = f"SELECT 1 FROM main.{quoted(reference.child)} LIMIT 1 OFFSET {_LARGE_TABLE}"
        if not is_indexed(connection, reference) and connection.execute(is_large).fetchall():
            warning = slow_reference(reference.parent, reference.child, reference.columns)
            yield f"{warning}, declared with the type of the key it refers to"
