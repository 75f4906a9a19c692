"""Finds the tables that a deletion can write, through foreign keys and triggers, by watching SQLite compile it."""

import sqlite3
from collections.abc import Collection, Iterable
from typing import NamedTuple

from sweeper.databases.sql import has_replace, quoted
from sweeper.stores.sql.sqlite.dependencies import Access, accesses

_VERBS = {sqlite3.SQLITE_DELETE: "delete", sqlite3.SQLITE_INSERT: "insert", sqlite3.SQLITE_UPDATE: "update"}


class Reach(NamedTuple):
    """The verbs are "delete", "insert", "update", and "replace" for a write that can push out a conflicting row."""

    written: dict[str, set[str]]
    """The verbs for each ordinary table, the policy's own included."""
    triggered: dict[str, set[str]]
    """The part that triggers do or set off. It has views and virtual tables too."""
    updated: dict[str, set[str]]
    """The columns that can be set, by table."""


def find_reach(connection: sqlite3.Connection, table: str, ordinary: Collection[str]) -> Reach:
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
    return Reach(written, _verbs(triggered, replacing), updated)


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
