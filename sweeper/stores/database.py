"""Opens other programs' SQLite databases."""

import os
import sqlite3
from contextlib import closing
from urllib.parse import quote

from sweeper.errors import SweeperError


def read_values(database: str, query: str) -> list[str]:
    """Every value that a query returns, as text. NULLs and empty values name nothing."""
    try:
        with closing(sqlite3.connect(f"file:{quote(os.fsencode(database))}?mode=ro", uri=True)) as connection:
            connection.text_factory = os.fsdecode
            values = [value for row in connection.execute(query) for value in row if value is not None]
    except sqlite3.Error as error:
        raise SweeperError(f"{database}: {error}") from None
    return [text for value in values if (text := os.fsdecode(value) if isinstance(value, bytes) else str(value))]
