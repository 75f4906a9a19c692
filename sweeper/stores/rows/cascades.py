"""Follows foreign keys from the rows that are to go, without changing the database."""

import sqlite3
from array import array
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from sweeper._text import escape
from sweeper.guards.facts import Objection
from sweeper.stores.database import Database
from sweeper.stores.inventory import Inventory
from sweeper.stores.rows import keys
from sweeper.stores.rows.effects import UPDATES, Effect
from sweeper.stores.rows.schema import Reference, Table
from sweeper.stores.sql import quoted

_LARGE_TABLE = 10_000
_TIED = Objection("foreign-key", "a row of the same table that stays depends on it")


@dataclass
class Cascades:
    """Rows are known by their index in the inventory."""

    held: dict[int, Objection] = field(default_factory=dict)
    counts: dict[Effect, "array[int]"] = field(default_factory=dict)
    last: Sequence[int] = ()
    """Rows on which others of the table depend, in an order that deletes those first."""


def plan_cascades(database: Database, table: Table, inventory: Inventory, going: bytearray) -> Cascades:
    cascades = Cascades()
    dependents: dict[str, list[int]] = {}
    starts = {id(listing): span.start for listing, span in inventory.spans()}
    with database.access():
        connection = database.connect()
        try:
            database.patiently(lambda: connection.execute("PRAGMA temp_store = MEMORY"))
            for listing, positions in inventory.select(going):
                database.check_stop()
                names = listing.names()
                database.begin_reading(connection)
                walk = _Walk(connection, table, {starts[id(listing)] + each: names[each] for each in positions})
                cascades.held.update(walk.blocked())
                for name, index in walk.dependents():
                    dependents.setdefault(name, []).append(index)
                for effect, index, count in walk.counts():
                    if effect not in cascades.counts:
                        cascades.counts[effect] = array("I", [0]) * len(inventory)
                    cascades.counts[effect][index] += count
                connection.execute("ROLLBACK")  # drops the walk's tables, and lets writers in
        finally:
            connection.close()
    if dependents:
        _order(cascades, dependents, inventory, going)
    return cascades


def slow_references(connection: sqlite3.Connection, table: Table) -> Iterator[str]:
    """A warning for each large table that SQLite must read in full for every row it deletes."""
    for reference in table.references:
        is_large = f"SELECT 1 FROM main.{quoted(reference.child)} LIMIT 1 OFFSET {_LARGE_TABLE}"
        if not _is_indexed(connection, reference) and connection.execute(is_large).fetchall():
            columns = ", ".join(column for column, _ in reference.columns)
            yield escape(
                f"deleting is slow, as each row of {reference.parent} needs a pass over {reference.child}; "
                f"index {reference.child} ({columns}), declared with the type of the key it refers to"
            )


def _refers(reference: Reference) -> str:
    return " AND ".join(f"p.{quoted(target)} = c.{quoted(column)}" for column, target in reference.columns)


def _is_indexed(connection: sqlite3.Connection, reference: Reference) -> bool:
    """Only a matter of speed, so it may rest on the wording of a query plan."""
    steps = connection.execute(
        f"EXPLAIN QUERY PLAN SELECT 1 FROM main.{quoted(reference.parent)} p "
        f"CROSS JOIN main.{quoted(reference.child)} c ON {_refers(reference)}"
    ).fetchall()
    return bool(steps[-1][-1].startswith("SEARCH") and "AUTOMATIC" not in steps[-1][-1])


def _order(cascades: Cascades, dependents: dict[str, list[int]], inventory: Inventory, going: bytearray) -> None:
    """A row may go once all that depend on it have, each with a line of its own. Cycles never come free."""
    waiting = Counter(index for indexes in dependents.values() for index in indexes)
    frees = {
        index: dependents[name]
        for listing, span in inventory.spans()
        for index, name in zip(span, listing.names(), strict=True)
        if name in dependents and going[index] and index not in cascades.held
    }
    last: list[int] = []
    ready = [index for index in frees if index not in waiting]
    while ready:
        freed = [parent for index in ready for parent in frees.get(index, ())]
        waiting.subtract(freed)
        ready = sorted({index for index in freed if not waiting[index] and index not in cascades.held})
        last += ready
    cascades.last = last
    for index, count in waiting.items():
        if count:
            cascades.held.setdefault(index, _TIED)


class _Walk:
    """For some rows, the origins, a temporary table of what each reaches: one for each table and action."""

    def __init__(self, connection: sqlite3.Connection, table: Table, origins: dict[int, str]) -> None:
        self._connection, self._table = connection, table
        self._reached: dict[Effect, str] = {}
        self._origins = self._make(Effect(table.name, ""))
        connection.executemany(
            f"INSERT INTO {self._origins} SELECT 0, ?, {keys.columns(table.key, table.sql)} "
            f"FROM {table.sql} WHERE {keys.lookup(table.key)}",
            ([index, *keys.parameters(table.key, name)] for index, name in origins.items()),
        )
        depth, losing = 0, {table.name}
        while references := [each for each in table.references if each.parent in losing]:
            grown = [each for each in references if self._follow(each, depth)]
            # The walk ends at the policy's own rows: they are never left to a cascade.
            losing = {each.child for each in grown if each.on_delete == "CASCADE"} - {table.name}
            depth += 1

    def blocked(self) -> dict[int, Objection]:
        """The origins that a row of another table forbids to go. The walk then forgets them."""
        found = {}
        for effect, reached in self._reached.items():
            if effect.table != self._table.name and effect.action in ("RESTRICT", "NO ACTION"):
                objection = Objection("foreign-key", f"a row of {effect.table} refers to it")
                rows = self._connection.execute(f"SELECT DISTINCT origin FROM {reached} r WHERE {self._stays(effect)}")
                found.update({index: objection for (index,) in rows})
        for reached in self._reached.values() if found else ():
            self._connection.execute(f"DELETE FROM {reached} WHERE origin IN ({','.join(map(str, found))})")
        return found

    def dependents(self) -> Iterator[tuple[str, int]]:
        """The name of each row of the policy's table that must go before an origin, and that origin."""
        for effect, reached in self._reached.items():
            if effect.table == self._table.name and effect.action not in ("", *UPDATES):
                columns = f"origin, {self._columns(effect)}"
                for index, *values in self._connection.execute(
                    f"SELECT {columns} FROM {reached} EXCEPT SELECT {columns} FROM {self._origins}"
                ):
                    yield keys.name_of(self._table.key, values), index

    def counts(self) -> Iterator[tuple[Effect, int, int]]:
        """A row that several origins reach counts for the first."""
        for effect, reached in self._reached.items():
            if effect.action in UPDATES:
                query = f"SELECT origin FROM {reached} r WHERE {self._stays(effect)}"
            elif effect.action == "CASCADE" and effect.table != self._table.name:
                query = f"SELECT min(origin) AS origin FROM {reached} GROUP BY {self._columns(effect)}"
            else:
                continue
            for index, count in self._connection.execute(f"SELECT origin, count(*) FROM ({query}) GROUP BY origin"):
                yield effect, index, count

    def _follow(self, reference: Reference, depth: int) -> bool:
        child, parent = reference.child, reference.parent
        source = self._reached[Effect(parent, "CASCADE")] if depth else self._origins
        key = list(enumerate(self._table.keys[parent]))
        parents, children = f"main.{quoted(parent)} p", f"main.{quoted(child)} c"
        if _is_indexed(self._connection, reference):
            same = " AND ".join(f"p.{quoted(k.name)} = r.k{n} COLLATE {quoted(k.collation)}" for n, k in key)
            joined = f"{source} r CROSS JOIN {parents} ON {same} CROSS JOIN {children} ON {_refers(reference)}"
        else:  # one pass over the children for all origins, not one for each
            same = " AND ".join(f"r.k{n} = +p.{quoted(k.name)}" for n, k in key)
            joined = f"{children} CROSS JOIN {parents} ON {_refers(reference)} CROSS JOIN {source} r ON {same}"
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
        """The condition that the row `r` does not itself go with its origin."""
        gone = self._reached.get(Effect(effect.table, "" if effect.table == self._table.name else "CASCADE"))
        same = " AND ".join(f"g.{name} = r.{name}" for name in ("origin", *self._columns(effect).split(", ")))
        return f"NOT EXISTS (SELECT 1 FROM {gone} g WHERE {same})" if gone else "1"
