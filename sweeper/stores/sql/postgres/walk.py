"""Follows foreign keys from the rows that are to go, without changing the database."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from itertools import islice

from sweeper.core.objection import Objection
from sweeper.databases.postgres import Session, array, oids
from sweeper.stores.sql.cascades import UPDATES, WRITES, Effect, Reached, slow_reference
from sweeper.stores.sql.postgres.catalog import Reference
from sweeper.stores.sql.postgres.key import RowAddress, at_places, place_parameters
from sweeper.stores.sql.postgres.protection import Protection
from sweeper.stores.sql.postgres.schema import TableInfo

_MOST_ORIGINS = 2000
_ROWS_IN_MEMORY = 100_000
_LARGE_TABLE = 10_000
_Rows = set[tuple[RowAddress, int]]
"""Rows, each with an origin whose deletion reaches it."""


def walks(
    session: Session, table: TableInfo, protection: Protection, origins: Iterator[tuple[int, str]]
) -> Iterator[Reached]:
    """Each walk is for about as many rows as fit into memory with all that they reach."""
    count = 16
    while part := list(islice(origins, count)):
        with session.reading():
            walk = CascadeWalk(session, table, protection, part)
        yield Reached(walk.blocked(), list(walk.dependents()), list(walk.counts()))
        count = max(min(count * _ROWS_IN_MEMORY // max(walk.size, 1), count * 4, _MOST_ORIGINS), 1)


class CascadeWalk:
    """Collects the rows that deleting some rows, the origins, would reach."""

    def __init__(
        self, session: Session, table: TableInfo, protection: Protection, origins: Sequence[tuple[int, str]]
    ) -> None:
        self._session, self._table = session, table
        self._reached: dict[Effect, _Rows] = {}
        places = table.key.places(session, [name for _, name in origins])
        self._gone: _Rows = {(places[name], index) for index, name in origins if name in places}
        losing = set(self._gone)
        while losing:
            taken = {row for reference in table.references for row in self._follow(reference, losing)}
            # The walk ends at the policy's own rows: they are never left to a cascade.
            losing = {row for row in taken - self._gone if row[0][0] not in table.own}
            self._gone |= losing
        self._dependents = {
            row
            for effect, rows in self._reached.items()
            if effect.action not in UPDATES
            for row in rows - self._gone
            if row[0][0] in table.own
        }
        self._names = table.key.names_at(session, {place for place, _ in self._dependents})
        # A row of the policy's table that a cascade reaches goes first, by its own turn, or stops it.
        touched = {
            row
            for effect, rows in self._reached.items()
            for row in rows
            if effect.action in UPDATES or (effect.action == "CASCADE" and self._is_other(row[0][0]))
        }
        kept = protection.kept(session, {place for place, _ in touched})
        self._blocked = {index: kept[place] for place, index in sorted(touched) if place in kept} if kept else {}
        self.size = sum(map(len, self._reached.values()))

    def blocked(self) -> dict[int, Objection]:
        for effect, rows in self._reached.items():
            if effect.action in ("RESTRICT", "NO ACTION"):
                objection = Objection("foreign-key", f"a row of {effect.table} refers to it")
                self._blocked |= {index: objection for (oid, _), index in rows - self._gone if self._is_other(oid)}
        return self._blocked

    def dependents(self) -> Iterator[tuple[str, int]]:
        return ((self._names[place], index) for place, index in self._dependents if index not in self._blocked)

    def counts(self) -> Iterator[tuple[Effect, int, int]]:
        for effect, rows in self._reached.items():
            origins: Collection[int] = ()
            if effect.action in UPDATES:
                origins = [index for _, index in rows - self._gone if index not in self._blocked]
            elif effect.action == "CASCADE":
                taken = (row for row in rows if row[1] not in self._blocked and self._is_other(row[0][0]))
                origins = dict(sorted(taken, key=lambda row: -row[1])).values()
            yield from ((effect, index, count) for index, count in Counter(origins).items())

    def _is_other(self, oid: int) -> bool:
        return oid not in self._table.own

    def _follow(self, reference: Reference, losing: _Rows) -> _Rows:
        """Notes the rows that refer to some rows, and returns those that go with them."""
        stores = self._table.catalog.stores(reference.parent)
        parents: dict[RowAddress, list[int]] = {}
        for place, index in losing:
            if place[0] in stores:
                parents.setdefault(place, []).append(index)
        if not parents:
            return set()
        columns = "p.tableoid, p.ctid::text, c.tableoid, c.ctid::text"
        if reference.on_delete in ("RESTRICT", "NO ACTION") and not self._may_go(reference):
            columns = f"DISTINCT ON (1, 2) {columns}"  # one is enough to hold the parent
        query = f"SELECT {columns} FROM {reference.joined} WHERE {at_places('p')}"
        rows = self._session.rows(query, *place_parameters(parents))
        found = {(row[2:], index) for row in rows for index in parents[row[:2]]}
        self._reached.setdefault(Effect(reference.child.label, reference.on_delete), set()).update(found)
        return found if reference.on_delete == "CASCADE" else set()

    def _may_go(self, reference: Reference) -> bool:
        return not self._table.losing.isdisjoint(self._table.catalog.stores(reference.child))


def reach(session: Session, table: TableInfo, names: Sequence[str]) -> tuple[set[RowAddress], Counter[int]]:
    """Returns the rows that foreign keys would remove or change with some rows, and the most updates in each table."""
    reached, updates, gone = set[RowAddress](), Counter[int](), set[RowAddress]()
    acting = [each for each in table.references if each.on_delete in WRITES]
    losing = set(table.key.places(session, names).values()) if table.affected else set()
    while losing:
        gone |= losing
        taken: set[RowAddress] = set()
        for reference in acting:
            stores = table.catalog.stores(reference.parent)
            if parents := [place for place in losing if place[0] in stores]:
                query = f"SELECT c.tableoid, c.ctid::text FROM {reference.joined} WHERE {at_places('p')}"
                rows = session.rows(query, *place_parameters(parents))
                if reference.on_delete == "CASCADE":
                    rows = [place for place in rows if place[0] not in table.own]
                    taken.update(rows)
                else:
                    updates.update(oid for oid, _ in rows)
                reached.update(rows)
        losing = taken - gone
    return reached, updates


def slow_references(session: Session, table: TableInfo) -> Iterator[str]:
    """Yields a warning for each large table that the server must read in full for every row it deletes."""
    query = f"""
        SELECT FROM pg_class c WHERE c.oid = ANY($1::oid[]) AND relkind = 'r' AND reltuples > {_LARGE_TABLE}
        AND NOT EXISTS (
            SELECT FROM pg_index JOIN pg_attribute ON attrelid = indrelid AND attnum = indkey[0]
            WHERE indrelid = c.oid AND attname::text = ANY($2::text[])
        )
    """
    for reference in table.references:
        columns = array([column for column, _ in reference.columns])
        if session.rows(query, oids(table.catalog.stores(reference.child)), columns):
            yield slow_reference(reference.parent.label, reference.child.label, reference.columns)
