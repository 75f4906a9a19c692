"""What a deletion did to each table. DELETE reports none of it, but the statistics of its transaction do."""

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from sweeper.databases.postgres import Session, oids
from sweeper.stores.sql.postgres.large_objects import OBJECTS, PAGES
from sweeper.stores.sql.postgres.schema import Table

_CLASSES, _ATTRIBUTES = 1259, 1249  # the oids of pg_class and pg_attribute
_COUNTS = """
    SELECT * FROM (
        SELECT t, pg_stat_get_xact_tuples_deleted(t) AS deleted, pg_stat_get_xact_tuples_updated(t) AS updated,
            pg_stat_get_xact_tuples_inserted(t) AS inserted
        FROM unnest($1::oid[] || ARRAY(
            SELECT oid FROM pg_class WHERE $2 AND relkind = 'r' AND relpersistence <> 't'
                AND relnamespace <> 'pg_catalog'::regnamespace
        )) AS t
    ) AS counts WHERE deleted + updated + inserted > 0
"""
_EXCLUSIVE = """
    SELECT relation FROM pg_locks
    WHERE pid = pg_backend_pid() AND locktype = 'relation' AND mode = 'AccessExclusiveLock'
"""


class Activity(NamedTuple):
    """Numbers of rows, by the table's oid."""

    deleted: Counter[int]
    updated: Counter[int]
    inserted: Counter[int]

    def since(self, earlier: "Activity") -> "Activity":
        return Activity(*(now - then for now, then in zip(self, earlier, strict=True)))

    def within(self, tables: Iterable[int]) -> tuple[int, ...]:
        return tuple(sum(counts[oid] for oid in tables) for counts in self)

    @property
    def touched(self) -> set[int]:
        """The tables in which rows were removed or changed, but for the server's own."""
        return {*self.deleted, *self.updated} - {_CLASSES, _ATTRIBUTES, OBJECTS, PAGES}


def activity(session: Session, table: Table) -> Activity:
    """Returns the counts so far. A trigger can write to any table, and to the server's own."""
    watched = (_CLASSES, _ATTRIBUTES, OBJECTS, PAGES) if table.is_triggered else table.reached
    rows = session.rows(_COUNTS, oids(watched), table.is_triggered)
    return Activity(*(Counter({row[0]: row[column] for row in rows}) for column in (1, 2, 3)))


def rebuilt_tables(session: Session, table: Table, done: Activity) -> list[int]:
    """Returns the tables that a trigger has truncated, dropped or altered, of which the counts show no row."""
    if not any(done.within((_CLASSES, _ATTRIBUTES))):
        return []
    known = table.catalog.relations
    return sorted(oid for (oid,) in session.rows(_EXCLUSIVE) if oid in known and known[oid].kind in "rp")
