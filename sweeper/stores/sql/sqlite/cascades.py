"""Follows SQLite's foreign keys from the rows that are to go, in bounded memory."""

import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing
from itertools import islice

from sweeper._text import escape
from sweeper.core.inventory import Inventory
from sweeper.databases.sql import quoted
from sweeper.databases.sqlite import Database, error_name
from sweeper.stores.sql.sqlite.cascade_plan import Cascades, gather, origins_of
from sweeper.stores.sql.sqlite.row_guards import GuardCaller, RowGuard
from sweeper.stores.sql.sqlite.schema import Table
from sweeper.stores.sql.sqlite.walk import CascadeWalk, is_indexed

WALK_PAGES = 8192  # of 4 KiB, in memory
_ANY_PAGES = 1 << 30
_MOST_ORIGINS = 1000
_LARGE_TABLE = 10_000


def plan_cascades(
    database: Database, table: Table, guards: Sequence[RowGuard], inventory: Inventory, delete_mask: bytearray
) -> Cascades:
    with database.access(), closing(database.connect()) as connection:
        database.patiently(lambda: connection.execute("PRAGMA temp_store = MEMORY"))
        walks = _walks(database, connection, table, guards, origins_of(inventory, delete_mask))
        return gather(walks, inventory, delete_mask)


def _walks(
    database: Database,
    connection: sqlite3.Connection,
    table: Table,
    guards: Sequence[RowGuard],
    origins: Iterator[tuple[int, str]],
) -> Iterator[CascadeWalk]:
    """Yields walks, each for as many rows as fit into `WALK_PAGES` with all that they reach, or for a single row."""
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
            yield walk
            waiting, count = waiting[count:], min(count + count // 8 + 1, _MOST_ORIGINS)
        connection.rollback()  # drops the walk's tables, and lets writers in


def slow_references(connection: sqlite3.Connection, table: Table) -> Iterator[str]:
    """Yields a warning for each large table that SQLite must read in full for every row it deletes."""
    for reference in table.references:
        is_large = f"SELECT 1 FROM main.{quoted(reference.child)} LIMIT 1 OFFSET {_LARGE_TABLE}"
        if not is_indexed(connection, reference) and connection.execute(is_large).fetchall():
            columns = ", ".join(column for column, _ in reference.columns)
            yield escape(
                f"deleting is slow, as each row of {reference.parent} needs a pass over {reference.child}; "
                f"index {reference.child} ({columns}), declared with the type of the key it refers to"
            )
