"""Recognises a table after a renaming, though SQLite gives it no id."""

import sqlite3
import zlib
from collections.abc import Iterable
from contextlib import suppress

from sweeper.core.holds import ROW_MARK
from sweeper.databases.sql import quoted
from sweeper.errors import SweeperError
from sweeper.stores.sql import keys
from sweeper.stores.sql.sqlite.schema import Columns

_MOST_BYTES = 200


def marks_of(connection: sqlite3.Connection, table: str, row_keys: Iterable[str | None]) -> set[str]:
    """Returns a mark for a table's first page, and one for each of some rows that it has. None is its first row.

    The page outlasts an edit of the rows, and a row outlasts VACUUM. Each counts only with the same columns.
    """
    query = "SELECT rootpage FROM sqlite_master WHERE name = ? AND type IN ('table', 'view')"
    if not (page := (connection.execute(query, [table]).fetchone() or [0])[0]):  # a view, or a virtual table
        return {"view"}
    columns = [name for (name,) in connection.execute("SELECT name FROM pragma_table_info(?)", [table])]
    marks = {f"{page}-{_digest(columns)}"}
    values = ", ".join(f"substr(CAST({quoted(name)} AS BLOB), 1, {_MOST_BYTES})" for name in columns)
    source = f"SELECT {values} FROM main.{quoted(table)}"
    for row_key in row_keys:
        # No row can have that key, or only the application knows the key's collation.
        with suppress(ValueError, OverflowError, SweeperError, sqlite3.OperationalError):
            if row_key is None:
                rows = connection.execute(f"{source} NOT INDEXED LIMIT 1")
            else:
                key = Columns(connection, table).naming_key
                rows = connection.execute(f"{source} WHERE {keys.lookup(key)}", keys.parameters(key, row_key))
            marks.update(ROW_MARK + _digest([*columns, *row]) for row in rows)
    return marks


def _digest(values: list[object]) -> str:
    return f"{zlib.crc32(ascii(values).encode()):x}"
