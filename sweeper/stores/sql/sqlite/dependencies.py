"""Finds out what `where` reads and what a deletion writes, by watching SQLite compile them."""

import sqlite3
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from sweeper.databases.sql import has_replace, quoted

_VIRTUAL_TABLES = "SELECT name FROM sqlite_master WHERE type = 'table' AND NOT rootpage"
_VERBS = {sqlite3.SQLITE_DELETE: "delete", sqlite3.SQLITE_INSERT: "insert", sqlite3.SQLITE_UPDATE: "update"}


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
        deleting = accesses(connection, _deletion(table))
        on_row = accesses(connection, f"SELECT {where} FROM main.{quoted(table)}")
    except sqlite3.DatabaseError:
        return Dependencies(True, (table,), True, None)
    writes = [each for each in deleting if each.action in _VERBS]
    own_writes = [each for each in writes if each.table == table][1:]  # the first is the statement's own
    read = {each.column for each in on_row if each.action == sqlite3.SQLITE_READ and each.table == table}
    row_columns: tuple[str, ...] | None = (*(name for name in columns if name in read), *rowid_names)
    try:
        # On a stand-in for the row, every table that is read is read by a subquery.
        in_subqueries = accesses(connection, f"SELECT {where} FROM (SELECT {stand_in}) AS {quoted(table)}")
    except sqlite3.DatabaseError:
        in_subqueries, row_columns = [] if _reads_only_the_row(connection, table, where) else on_row, None
    # A table of which no column is read, as in count(*), is reported as the SQL spells it.
    inputs = {each.table.lower() for each in in_subqueries if each.action == sqlite3.SQLITE_READ}
    # A virtual table may read any other, as a full-text index does its content.
    virtual = [name for (name,) in connection.execute(_VIRTUAL_TABLES)]
    changed = {name for name in (*(each.table for each in writes), *virtual) if name.lower() in inputs}
    if read and any(each.action == sqlite3.SQLITE_INSERT or each.column in read for each in own_writes):
        changed.add(table)
    known = frozenset(inputs) if inputs.isdisjoint(map(str.lower, virtual)) else None
    return Dependencies(bool(inputs), tuple(sorted(changed)), bool(own_writes), row_columns, known)


def _reads_only_the_row(connection: sqlite3.Connection, table: str, where: str) -> bool:
    """SQLite reports no SELECT for an IN that it answers from an index, but refuses any in a partial index."""
    try:
        connection.execute(f"EXPLAIN CREATE INDEX main.sweeper_probe ON {quoted(table)} (0) WHERE {where}").close()
    except sqlite3.DatabaseError:
        return False
    return True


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


class TableReach(NamedTuple):
    """The verbs are "delete", "insert", "update", and "replace" for a write that can push out a conflicting row."""

    written: dict[str, set[str]]
    """The verbs for each ordinary table, the policy's own included."""
    triggered: dict[str, set[str]]
    """The part that triggers do or set off. It has views and virtual tables too."""
    updated: dict[str, set[str]]
    """The columns that can be set, by table."""


def find_reach(connection: sqlite3.Connection, table: str, ordinary: Collection[str]) -> TableReach:
    everything = _writes(connection, _deletion(table), ordinary)
    direct = {each for each in everything if each.source}
    replacing = _replacing(connection, direct)
    # SQLite names no trigger for what foreign keys do, even where a trigger set them off.
    statements = {_deletion(name) for name in replacing if name in ordinary}
    statements |= {_statement(each) for each in direct if each.table in ordinary and _VERBS[each.action] != "insert"}
    triggered = direct.union(*(_writes(connection, statement, ordinary) for statement in statements))
    everything |= triggered
    updated: dict[str, set[str]] = {}
    for each in everything:
        if each.action == sqlite3.SQLITE_UPDATE and each.column:
            updated.setdefault(each.table, set()).add(each.column)
    written = {name: verbs for name, verbs in _verbs(everything, replacing).items() if name in ordinary}
    return TableReach(written, _verbs(triggered, replacing), updated)


def _writes(connection: sqlite3.Connection, statement: str, ordinary: Collection[str]) -> set[Access]:
    found = accesses(connection, statement)
    return {each for each in found if each.action in _VERBS and (each.source or each.table in ordinary)}


def _deletion(table: str) -> str:
    return f"DELETE FROM main.{quoted(table)} WHERE random()"


def _statement(write: Access) -> str:
    if write.action == sqlite3.SQLITE_DELETE:
        return _deletion(write.table)
    return f"UPDATE main.{quoted(write.table)} SET {quoted(write.column or '')} = random()"


def _replacing(connection: sqlite3.Connection, writes: Collection[Access]) -> set[str]:
    """Returns the tables in which REPLACE may remove rows. OR REPLACE also binds the triggers that it fires."""
    if not writes:
        return set()
    schema = connection.execute("SELECT type, name, sql FROM sqlite_master WHERE sql LIKE '%replace%'")
    worded = {(kind, name) for kind, name, sql in schema if has_replace(sql)}
    in_trigger = any(("trigger", each.source) in worded for each in writes)
    changed = {each.table for each in writes if each.action != sqlite3.SQLITE_DELETE}
    return {name for name in changed if in_trigger or ("table", name) in worded}


def _verbs(writes: Iterable[Access], replacing: Collection[str]) -> dict[str, set[str]]:
    found = {name: {"replace"} for name in replacing}
    for each in writes:
        found.setdefault(each.table, set()).add(_VERBS[each.action])
    return found
