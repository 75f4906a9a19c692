"""Follows foreign keys from some rows, without changing the database."""

import sqlite3
from collections.abc import Iterator, Sequence

from sweeper.core.objection import Objection
from sweeper.databases.sql import quoted
from sweeper.stores.sql.sqlite import keys
from sweeper.stores.sql.sqlite.effects import UPDATES, Effect
from sweeper.stores.sql.sqlite.row_guards import GuardCaller, RowGuard
from sweeper.stores.sql.sqlite.schema import Reference, Table


class CascadeWalk:
    """Collects the rows that deleting some rows, the origins, would reach: in a temporary table for each effect."""

    def __init__(
        self,
        connection: sqlite3.Connection,
        table: Table,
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
        found = {}
        for effect, reached in self._reached.items():
            if effect.table != self._table.name and effect.action in ("RESTRICT", "NO ACTION"):
                objection = Objection("foreign-key", f"a row of {effect.table} refers to it")
                rows = self._connection.execute(f"SELECT DISTINCT origin FROM {reached} r WHERE {self._stays(effect)}")
                found.update({index: objection for (index,) in rows})
            elif effect.action in ("CASCADE", *UPDATES):
                found.update(self._guarded(effect))
        for reached in self._reached.values() if found else ():
            self._connection.execute(f"DELETE FROM {reached} WHERE origin IN ({','.join(map(str, found))})")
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
        """Returns the condition that the row `r` does not itself go with its origin."""
        gone = self._reached.get(Effect(effect.table, "" if effect.table == self._table.name else "CASCADE"))
        same = " AND ".join(f"g.{name} = r.{name}" for name in ("origin", *self._columns(effect).split(", ")))
        return f"NOT EXISTS (SELECT 1 FROM {gone} g WHERE {same})" if gone else "1"


def _refers(reference: Reference) -> str:
    return " AND ".join(f"p.{quoted(target)} = c.{quoted(column)}" for column, target in reference.columns)


def is_indexed(connection: sqlite3.Connection, reference: Reference) -> bool:
    """Whether an index finds a parent's children. Only speed depends on it, so it may rest on a plan's wording."""
    steps = connection.execute(
        f"EXPLAIN QUERY PLAN SELECT 1 FROM main.{quoted(reference.parent)} p "
        f"CROSS JOIN main.{quoted(reference.child)} c ON {_refers(reference)}"
    ).fetchall()
    return bool(steps[-1][-1].startswith("SEARCH") and "AUTOMATIC" not in steps[-1][-1])
