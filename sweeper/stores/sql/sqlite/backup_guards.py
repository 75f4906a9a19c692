"""Keeps a deletion from destroying what the application has written since the backup."""

import sqlite3
from collections.abc import Iterator

from sweeper.core.objection import Objection
from sweeper.databases.sql import quoted
from sweeper.stores.sql.sqlite.effects import UPDATES
from sweeper.stores.sql.sqlite.row_guards import RowGuard, always
from sweeper.stores.sql.sqlite.schema import Table, row_identity

BACKUP = "sweeper_backup"
"""The name under which the backup must be attached."""


def backup_guards(connection: sqlite3.Connection, table: Table) -> Iterator[RowGuard]:
    for name in table.reach.written:
        row, updated = f"main.{quoted(name)}", table.reach.updated.get(name, set())
        # A trigger can meet such a row in every run, which must not go unnoticed.
        by_trigger = name != table.name and name in table.reach.triggered
        judge = always(Objection("trigger" if by_trigger else "changed", f"a row of {name} is newer than the backup"))
        saved = f"SELECT 1 FROM {BACKUP}.{quoted(name)} AS sweeper_saved WHERE " + " AND ".join(
            f"sweeper_saved.{quoted(each.name)} = {row}.{quoted(each.name)} COLLATE {quoted(each.collation)}"
            for each in row_identity(connection, name)
        )
        columns = [column for (column,) in connection.execute("SELECT name FROM pragma_table_info(?, 'main')", [name])]
        # The run's own deletions may have changed the `updated` columns.
        same = _all([_is_saved(row, column) for column in columns if column not in updated])
        yield RowGuard(name, {"delete", "replace"}, judge, where=f"NOT EXISTS ({saved} AND {same})")
        links = {
            column.lower()
            for each in table.references
            if each.child == name and each.on_delete in UPDATES
            for column, _ in each.columns
        }
        # Only a link or a value that is erased counts. A busy counter never equals its backup.
        for column in sorted(updated.intersection(columns)):
            old, new = f"old.{quoted(column)}", f"new.{quoted(column)}"
            is_lost = f"{new} IS NOT {old}" if column.lower() in links else f"coalesce({new}, '') = '' AND {old} <> ''"
            where = f"{is_lost} AND NOT EXISTS ({saved} AND {_is_saved(row, column)})"
            yield RowGuard(name, {"update"}, judge, where=where)


def _is_saved(row: str, column: str) -> str:
    return f"sweeper_saved.{quoted(column)} IS {row}.{quoted(column)} COLLATE BINARY"


def _all(conditions: list[str]) -> str:
    """Joins conditions as a balanced tree, since SQLite limits the depth of an expression."""
    if len(conditions) < 2:
        return conditions[0] if conditions else "1"
    half = len(conditions) // 2
    return f"({_all(conditions[:half])} AND {_all(conditions[half:])})"
