"""PostgreSQL's queries along foreign keys. A row is known by its address."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager

from sweeper.databases.postgres import PostgresSession, array, oids
from sweeper.stores.sql.cascades import Chain, Reference, Tables, join_along
from sweeper.stores.sql.postgres.key import at_places, place_parameters
from sweeper.stores.sql.postgres.schema import PostgresTableInfo
from sweeper.stores.sql.walk import LARGE_TABLE, Row

_UNINDEXED = f"""
    SELECT FROM pg_class c WHERE c.oid = ANY($1::oid[]) AND relkind = 'r' AND reltuples > {LARGE_TABLE}
    AND NOT EXISTS (
        SELECT FROM pg_index JOIN pg_attribute ON attrelid = indrelid AND attnum = indkey[0]
        WHERE indrelid = c.oid AND attname::text = ANY($2::text[])
    )
"""


class PostgresLinks:
    def __init__(self, session: PostgresSession, table: PostgresTableInfo) -> None:
        self._session, self._key, self._labelled = session, table.key, table.catalog.labelled
        self.own: Tables = table.own
        self.references: Sequence[Reference] = table.references

    def snapshot(self) -> AbstractContextManager[None]:
        return self._session.reading()

    def find(self, names: Sequence[str]) -> Mapping[str, Row]:
        return self._key.places(self._session, names)

    def names_of(self, rows: Collection[Row]) -> Mapping[Row, str]:
        return self._key.names_at(self._session, rows)

    def children(self, reference: Reference, parents: Collection[Row], most: int) -> Sequence[tuple[Row, Row]]:
        query = f"SELECT p.tableoid, p.ctid::text, c.tableoid, c.ctid::text FROM {self._joined([reference])}"
        rows = self._session.rows(f"{query} AND {at_places('p')} LIMIT {most}", *place_parameters(parents))
        return [(row[:2], row[2:]) for row in rows]

    def count_along(self, chain: Chain, parents: Collection[Row]) -> Iterable[tuple[Row, int]]:
        query = f"SELECT p.tableoid, p.ctid::text, count(*) FROM {self._joined(chain)} AND {at_places('p')}"
        rows = self._session.rows(f"{query} GROUP BY p.tableoid, p.ctid", *place_parameters(parents))
        return ((row[:2], row[2]) for row in rows)

    def parents(self, reference: Reference, tables: Tables, rows: Collection[Row] | None) -> set[Row]:
        query = f"SELECT DISTINCT p.tableoid, p.ctid::text FROM {self._joined([reference])}"
        if rows is None:
            return set(self._session.rows(f"{query} AND c.tableoid = ANY($1::oid[])", oids(tables)))
        return set(self._session.rows(f"{query} AND {at_places('c')}", *place_parameters(rows)))

    def _joined(self, chain: Chain) -> str:
        """Returns what to select from, which ends in a condition."""
        aliases, condition = join_along(chain)
        tables = ", ".join(f"{self._labelled[table].only} {alias}" for alias, table in aliases.items())
        return f"{tables} WHERE {condition}"


def slow_references(session: PostgresSession, table: PostgresTableInfo) -> Iterator[str]:
    """Yields a warning for each large table that the server must read in full for every row it deletes."""
    for reference in table.references:
        if session.rows(_UNINDEXED, oids(reference.child_tables), array([column for column, _ in reference.columns])):
            yield reference.slowness
