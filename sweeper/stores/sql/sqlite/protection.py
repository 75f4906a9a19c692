"""Finds the rows that holds and other policies keep, and those whose deletion would reach one."""

import sqlite3
from collections.abc import Collection, Iterator, Mapping, Sequence

from sweeper.config.policy import RowsPolicy
from sweeper.core.holds import Terms
from sweeper.core.veto import Veto, obstacle
from sweeper.databases.sql import quoted, splits
from sweeper.databases.sqlite import Database
from sweeper.host.context import RunContext
from sweeper.stores.sql import keys
from sweeper.stores.sql.cascades import WRITES, Tables, children
from sweeper.stores.sql.listing import time_or_none
from sweeper.stores.sql.protection import (
    Floors,
    Marks,
    TableHoldGuard,
    awaits_review,
    held_child,
    protected_by_policies,
)
from sweeper.stores.sql.sqlite.guards import Between, RowGuard, always
from sweeper.stores.sql.sqlite.identity import marks_of
from sweeper.stores.sql.sqlite.links import open_links
from sweeper.stores.sql.sqlite.rows import list_rows
from sweeper.stores.sql.sqlite.schema import Columns, SqliteTableInfo, describe, match_name
from sweeper.stores.sql.walk import origins_reaching

_REPLACED = Veto("trigger", "other rows of the table would go with it")


class RowsHoldGuard(TableHoldGuard):
    @staticmethod
    def lacks(name: str, context: RunContext) -> bool:
        with Database(context.policy_as(RowsPolicy).database, context.stop).reading() as connection:
            tables = connection.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall()
            return not any(
                key is None or _names_found(connection, table, key, Columns(connection, table).naming_key)
                for (table,) in tables
                for key, _ in _in_table(table, {name: Terms("", 0)})
            )

    @staticmethod
    def table_ids(names: Collection[str], context: RunContext) -> dict[str, set[str]]:
        with Database(context.policy_as(RowsPolicy).database, context.stop).reading() as connection:
            found = connection.execute("SELECT name FROM sqlite_master WHERE type IN ('table', 'view')")
            tables = {table.lower(): table for (table,) in found}
            marks: dict[str, set[str]] = {name: set() for name in names}
            for name in names:
                for table, key in splits(name):
                    if table.lower() in tables:
                        marks[name] |= marks_of(connection, tables[table.lower()], [key])
        return marks

    def _look_up(self, held: Mapping[str, Terms], context: RunContext) -> Marks:
        database = Database(self._database, context.stop)
        with database.reading() as connection:
            table = describe(connection, context.policy_as(RowsPolicy))
            for name, terms in held_names(connection, table.name, held).items():
                self._keep(table.name, [name], terms)
            row_keys = {key for name in held for _, key in splits(name)}
            reached = {name: marks_of(connection, name, row_keys) for name in table.reach.written}
        self._whole = _on_whole(table.name, held)
        with open_links(database, table) as links, links.snapshot():
            for child in sorted(children(table.references, WRITES)):
                for key, terms in _in_table(child, held):
                    rows = None
                    if key is not None:
                        rows = [(child, name) for name in _names_found(links.connection, child, key, table.keys[child])]
                    self._keep_parents(table.name, origins_reaching(links, frozenset([child]), rows), child, terms)
        self._add_triggers(table, held)
        return reached

    def _add_triggers(self, table: SqliteTableInfo, held: Mapping[str, Terms]) -> None:
        """Which rows a trigger touches shows only once it has run, so one that might touch a held row keeps all."""
        for name, verbs in table.reach.triggered.items():
            # To a virtual table, an insertion can be a command to delete.
            if name != table.name and (verbs != {"insert"} or name not in table.reach.written):
                for _, terms in _in_table(name, held):
                    self._on_all = obstacle("hold", f"a trigger may change {name}, where rows are held {terms}")


def held_names(connection: sqlite3.Connection, table: str, held: Mapping[str, Terms]) -> dict[str, Terms]:
    """Returns the holds on single rows of a table, by each name that such a row has."""
    key = Columns(connection, table).naming_key
    return {
        name: terms
        for text, terms in _in_table(table, held)
        if text is not None
        for name in (text, *_names_found(connection, table, text, key))
    }


def hold_guards(
    connection: sqlite3.Connection, table: SqliteTableInfo, held: Mapping[str, Terms]
) -> Iterator[RowGuard]:
    """Yields guards for the held rows, for what the plan cannot see: triggers, and rows that come later."""
    for name in table.reach.written:
        if (verbs := table.side_effects_on(name)) and any(_in_table(name, held)):
            yield _hold_guard(connection, name, verbs, held)


def _hold_guard(connection: sqlite3.Connection, table: str, verbs: set[str], held: Mapping[str, Terms]) -> RowGuard:
    key, whole, rows = (
        Columns(connection, table).naming_key,
        _on_whole(table, held),
        held_names(connection, table, held),
    )

    def judge(values: Sequence[keys.Value]) -> Veto | None:
        terms = whole or rows.get(keys.name_of(key, values))
        return held_child(table, terms) if terms else None

    return RowGuard(table, verbs, judge, [each.name for each in key])


def _on_whole(table: str, held: Mapping[str, Terms]) -> Terms | None:
    return next((terms for key, terms in _in_table(table, held) if key is None), None)


def _in_table(table: str, held: Mapping[str, Terms]) -> Iterator[tuple[str | None, Terms]]:
    """Yields each held key of a table, or None for all of it. As in SQLite, the table's name can have any case."""
    for name, terms in held.items():
        if f"{name}/"[: len(table) + 1].lower() == f"{table}/".lower():
            yield name[len(table) + 1 :] or None, terms


def _names_found(connection: sqlite3.Connection, table: str, key: str, named_by: keys.Key) -> list[str]:
    """Returns the name of the row that a key finds, which may be spelt otherwise, as under COLLATE NOCASE."""
    source, found_by = f"main.{quoted(table)}", Columns(connection, table).naming_key
    query = f"SELECT {keys.columns(named_by, source)} FROM {source} WHERE {keys.lookup(found_by)}"
    try:
        return [keys.name_of(named_by, row) for row in connection.execute(query, keys.parameters(found_by, key))]
    except (ValueError, OverflowError):  # no row of this table can have such a key
        return []


def policy_guards(
    database: Database, table: SqliteTableInfo, context: RunContext, held: Mapping[str, Terms]
) -> list[RowGuard]:
    """Returns the guards for the tables that deleting from `table` can reach. `held` has the database's holds."""

    def reached(other: RowsPolicy) -> dict[str, Tables]:
        name = match_name(other.table, table.reach.written)
        return {name: frozenset([name])} if name is not None and table.side_effects_on(name) else {}

    def guard_of(other: RunContext, needs_review: bool) -> RowGuard:
        with database.reading() as connection:
            return _guard(connection, table, other, held, needs_review)

    whole, guards = protected_by_policies(context, frozenset([table.name]), reached, guard_of)
    guards += [RowGuard(name, table.side_effects_on(name), always(veto)) for name, veto in whole.items()]
    return [RowGuard(table.name, {"replace"}, always(_REPLACED)), *guards]


def _guard(
    connection: sqlite3.Connection,
    table: SqliteTableInfo,
    other: RunContext,
    held: Mapping[str, Terms],
    needs_review: bool,
) -> RowGuard:
    """Returns the guard for the rows that another policy selects."""
    policy = other.policy_as(RowsPolicy)
    its = describe(connection, policy)
    name, verbs = its.name, table.side_effects_on(its.name)
    # Halfway through a deletion, a `where` that reads what it changes no longer finds the rows that it did before.
    where = "1" if its.dependencies.reads_any(table.reach.written) else its.where
    if needs_review:
        return RowGuard(name, verbs, always(awaits_review(name)), where=where)
    floors = Floors(list_rows(connection, its, name, other), other, name, held_names(connection, name, held))

    def judge(values: Sequence[keys.Value]) -> Veto | None:
        value, group, *key = values
        time = time_or_none(value, policy.time_format, policy.timezone)
        return floors.on(keys.name_of(its.key, key), time, keys.spell(group) if its.group_column else None)

    columns = [its.time_column, its.group_column or its.time_column, *(each.name for each in its.key)]
    scale = 1000 if policy.time_format == "unix_ms" else 1
    # A second is left at each end, since times may be rounded.
    free = Between(its.time_column, (floors.free_after + 1) * scale, (floors.free_before - 1) * scale)
    return RowGuard(name, verbs, judge, columns, where, None if policy.time_format == "iso" else free)


GUARD = RowsHoldGuard
