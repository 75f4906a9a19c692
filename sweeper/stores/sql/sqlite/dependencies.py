"""Finds out what `where` reads and what a deletion writes, by watching SQLite compile them."""

import re
import sqlite3
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from sweeper.databases.sql import quoted

_MAY_HAVE_SUBQUERY = re.compile(r"\b(?:select|in)\b", re.I)
_VIRTUAL_TABLES = "SELECT name FROM sqlite_master WHERE type = 'table' AND NOT rootpage"
_WRITES = (sqlite3.SQLITE_DELETE, sqlite3.SQLITE_INSERT, sqlite3.SQLITE_UPDATE)


class Dependencies(NamedTuple):
    has_subquery: bool
    """`where` reads tables, so evaluating it for one row may cost as much as for all."""
    changed_inputs: tuple[str, ...]
    """The tables in which deleting one row may change what `where` reads for another."""
    writes_own_table: bool
    """A trigger or a foreign key may change other rows of the policy's table."""
    row_columns: tuple[str, ...] | None
    """The columns of the row itself that `where` may read. None if that cannot be told."""
    inputs: frozenset[str] | None = None
    """The tables that subqueries read, in lower case. None if they may read any."""

    def reads_any(self, tables: Iterable[str]) -> bool:
        return self.inputs is None or not self.inputs.isdisjoint(map(str.lower, tables))


class Access(NamedTuple):
    action: int
    table: str
    column: str | None
    source: str | None
    """The innermost trigger or view that makes it."""


def find_dependencies(
    connection: sqlite3.Connection, table: str, columns: Sequence[str], rowid_names: Sequence[str], where: str
) -> Dependencies:
    """Assumes the worst where SQLite cannot tell, as for a `where` that spells a column `main.table.column`."""
    stand_in = ", ".join(f"NULL AS {quoted(name)}" for name in (*columns, *rowid_names))
    try:
        deleting = accesses(connection, f"DELETE FROM main.{quoted(table)} WHERE random()")
        on_row = accesses(connection, f"SELECT {where} FROM main.{quoted(table)}")
    except sqlite3.DatabaseError:
        return Dependencies(True, (table,), True, None)
    writes = [each for each in deleting if each.action in _WRITES]
    own_writes = [each for each in writes if each.table == table][1:]  # the first is the statement's own
    read = {each.column for each in on_row if each.action == sqlite3.SQLITE_READ and each.table == table}
    row_columns: tuple[str, ...] | None = (*(name for name in columns if name in read), *rowid_names)
    try:
        # On a stand-in for the row, every table that is read is read by a subquery.
        in_subqueries = accesses(connection, f"SELECT {where} FROM (SELECT {stand_in}) AS {quoted(table)}")
    except sqlite3.DatabaseError:
        in_subqueries, row_columns = on_row if _MAY_HAVE_SUBQUERY.search(where) else [], None
    # A table of which no column is read, as in count(*), is reported as the SQL spells it.
    inputs = {each.table.lower() for each in in_subqueries if each.action == sqlite3.SQLITE_READ}
    # A virtual table may read any other, as a full-text index does its content.
    virtual = [name for (name,) in connection.execute(_VIRTUAL_TABLES)]
    changed = {name for name in (*(each.table for each in writes), *virtual) if name.lower() in inputs}
    if read and any(each.action == sqlite3.SQLITE_INSERT or each.column in read for each in own_writes):
        changed.add(table)
    known = frozenset(inputs) if inputs.isdisjoint(map(str.lower, virtual)) else None
    return Dependencies(bool(inputs), tuple(sorted(changed)), bool(own_writes), row_columns, known)


def accesses(connection: sqlite3.Connection, statement: str) -> list[Access]:
    found: list[Access] = []

    def record(action: int, table: str | None, column: str | None, _: str | None, source: str | None) -> int:
        found.append(Access(action, table or "", column, source))
        return sqlite3.SQLITE_OK

    connection.set_authorizer(record)
    try:
        connection.execute(f"EXPLAIN {statement}").close()
    finally:
        connection.set_authorizer(None)
    return found
