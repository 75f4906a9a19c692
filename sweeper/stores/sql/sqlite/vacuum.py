"""Gives the pages of deleted rows back to the filesystem."""

import contextlib
import os
import sqlite3
from functools import partial

from sweeper._text import escape, human_size
from sweeper.core.batch import Outcome, SideEffect
from sweeper.core.weight import Weight
from sweeper.databases.sqlite import Database, size_of
from sweeper.linux.mounts import space
from sweeper.stores.sql.sqlite.schema import tables_with_movable_rowids

_ROOM_FACTOR = 2.1  # a temporary copy, and a journal or WAL as large again with its headers


def why_not_vacuum(connection: sqlite3.Connection, database: Database) -> str | None:
    """Returns a warning if a vacuum could change rowids, which a full-text index or the application may have stored."""
    if not (tables := tables_with_movable_rowids(connection)):
        return None
    named = ", ".join(tables[:3]) + (f" and {len(tables) - 3} more" if len(tables) > 3 else "")
    return escape(
        f"not vacuumed, as that could change the rowids of tables with no INTEGER PRIMARY KEY ({named}); "
        f"remove `vacuum`, or leave it to the application: {database.path}"
    )


def vacuum(database: Database) -> Outcome:
    """Rewrites the database, if that is safe and there is room. Raises `OSError` or `SweeperError`."""
    directory, before = os.path.dirname(database.path), _allocated(database)
    with database.access(), contextlib.closing(database.connect(write=True)) as connection:
        database.begin_reading(connection)
        size, warning = size_of(connection), why_not_vacuum(connection, database)
        connection.execute("COMMIT")
        if warning:
            return Outcome(warnings=[warning])
        needed, free = size * _ROOM_FACTOR, space(directory).free
        if needed > free:
            lack = f"it needs {human_size(needed)} and {human_size(free)} is free"
            return Outcome(warnings=[f"not vacuumed, as {lack}: {escape(database.path)}"])
        # The copy must go where the space was measured; /tmp may be small, or closed by a sandbox.
        literal = "'" + directory.replace("'", "''") + "'"
        database.patiently(partial(connection.execute, f"PRAGMA temp_store_directory = {literal}"))
        try:
            database.patiently(partial(connection.execute, "VACUUM"))
        finally:
            connection.execute("PRAGMA temp_store_directory = ''")  # the setting is the whole process's
        connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()
    return Outcome(also=[SideEffect("vacuum", database.path)], freed=Weight(max(before - _allocated(database), 0)))


def _allocated(database: Database) -> int:
    """Returns the main file's bytes on disk. The WAL is left out, as the deletions themselves have just filled it."""
    return os.stat(database.path).st_blocks * 512
