"""A SQLite table, as the scan, the actions and recovery need it."""

import contextlib
import os
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property, partial

from sweeper.config.policy import Policy, RowsPolicy
from sweeper.core.batch import Batch, JournalData, SideEffect
from sweeper.core.holds import Terms
from sweeper.databases.sql import quoted
from sweeper.databases.sqlite import Database
from sweeper.errors import AbortError, SweeperError
from sweeper.guards import root as root_guard
from sweeper.host.context import RunContext
from sweeper.host.snapshot import Host
from sweeper.linux.syscalls import identity
from sweeper.linux.trace import Trace, is_within, trace
from sweeper.stores.sql import keys
from sweeper.stores.sql.backups import check_tier
from sweeper.stores.sql.cascades import Reached
from sweeper.stores.sql.protection import held_at_planning, held_in
from sweeper.stores.sql.sqlite.deletion import SqliteDeleter
from sweeper.stores.sql.sqlite.guards import RowGuard
from sweeper.stores.sql.sqlite.links import open_links, slow_references
from sweeper.stores.sql.sqlite.maintenance import Backups, Vacuum, why_not_vacuum
from sweeper.stores.sql.sqlite.protection import hold_guards, policy_guards
from sweeper.stores.sql.sqlite.rows import list_rows
from sweeper.stores.sql.sqlite.schema import describe, match_name, schema_version
from sweeper.stores.sql.table import Table
from sweeper.stores.sql.walk import walks


class SqliteTable(Table):
    def __init__(self, context: RunContext) -> None:
        super().__init__(context)
        policy = self.policy
        traced = _check_database(policy, context.host)
        self._database = database = Database(traced.path, context.stop)
        if not os.path.samestat(database.status, traced.lineage[-1]):
            raise SweeperError("the database was replaced during the run; run again")
        with database.reading() as connection:
            self._table = table = describe(connection, policy)
            self.inventory = list_rows(connection, table, f"{database.path}#{table.name}", context)
            self.cautions = list(slow_references(connection, table))
            no_vacuum = why_not_vacuum(connection, database) if policy.vacuum else None
        if no_vacuum:
            self.cautions.append(no_vacuum)
        self.name, self.time_column = database.path, table.time_column
        self.changed_inputs = table.dependencies.changed_inputs if policy.where else ()
        self.triggered, self.backups = table.reach.triggered, Backups(database, table.sql, context)
        self._vacuums = policy.vacuum and not no_vacuum
        self._can_harm_others = any(map(table.side_effects_on, table.reach.written))
        self._deleter: SqliteDeleter | None = None
        self._held: Mapping[str, Terms] = {}

    @staticmethod
    def selection(context: RunContext, tables: Sequence[str]) -> Iterator[str]:
        policy = context.policy_as(RowsPolicy)
        if match_name(policy.table, tables):
            database = Database(policy.database, context.stop)
            with database.reading() as connection:
                table = describe(connection, policy)
                inventory = list_rows(connection, table, f"{database.path}#{table.name}", context)
            yield from inventory.targets()

    @staticmethod
    def remaining(names: list[str], entry: JournalData, policy: Policy | None) -> tuple[str, Mapping[str, keys.Value]]:
        database = Database(entry["database"])
        if database.status.st_ino != entry["inode"]:
            raise SweeperError("the database has been replaced since")
        key = [keys.KeyColumn(*column) for column in entry["key"]]
        query = f"SELECT {quoted(entry['time'][0])} FROM {quoted(entry['table'])} WHERE {keys.lookup(key)}"
        # Only a connection that may write can roll back the transaction that the dead run left open.
        with database.access(), contextlib.closing(database.connect(write=True)) as connection:
            database.begin_reading(connection)
            if entry["rowids_of"] not in (None, schema_version(connection)):
                raise SweeperError("the table has no primary key, and its rowids may have changed since")
            times = {name: time for name in names for (time,) in connection.execute(query, keys.parameters(key, name))}
        return f"{database.path}#{entry['table']}", times

    def walks(self, origins: Iterator[tuple[int, str]]) -> Iterator[Reached]:
        if self._table.references:
            guards = [each for each in self._guards if {"delete", "update"}.intersection(each.verbs)]
            with open_links(self._database, self._table) as links:
                guarded = frozenset(each.table for each in guards)
                yield from walks(
                    links, origins, guarded, partial(links.kept, guards), partial(links.kept_along, guards)
                )

    def identity(self) -> JournalData:
        table = self._table
        return {
            "database": self.name,
            "inode": self._database.status.st_ino,  # device numbers do not survive a reboot
            "table": table.name,
            "key": [list(column) for column in table.key],
            "rowids_of": None if table.has_primary_key else table.schema_version,
        }

    def deleter(self) -> SqliteDeleter:
        if not self._deleter:
            self._held = {}
            self._deleter = SqliteDeleter(
                self._database, self._table, self.policy, self.context.stop, self._guards, self.backups
            )
        held = held_in(self.name, self.context) if self._can_harm_others else {}
        if new := {name: terms for name, terms in held.items() if name not in self._held}:
            self._deleter.obey(partial(hold_guards, table=self._table, held=new))
            self._held = {**self._held, **new}
        return self._deleter

    def before_backup(self) -> None:
        if not self._database.is_replaced():
            self.deleter()  # only a connection that is older than the backup sees all later writes

    def last_steps(self) -> Sequence[Batch]:
        if not self._vacuums:
            return ()
        return [Vacuum(self, self._database).batch(self.name, [SideEffect("vacuum", self.name)])]

    def close(self) -> None:
        deleter, self._deleter = self._deleter, None
        if deleter:
            deleter.close()

    @cached_property
    def _guards(self) -> list[RowGuard]:
        """For what policies protect. Finding their floors takes a scan of each table that a deletion can harm."""
        held = held_at_planning(self.name, self.context) if self._can_harm_others else {}
        return policy_guards(self._database, self._table, self.context, held)


def _check_database(policy: RowsPolicy, host: Host) -> Trace:
    """Resolves the database's path. Raises `AbortError` if rows may not be deleted there."""
    traced = trace(policy.database)
    if traced.is_missing and not traced.foreign_link:
        raise AbortError("root", f"the database {policy.database} does not exist; mount it or correct the path")
    root_guard.check_way(policy.database, traced, host.root_limits.boundary)
    if any(is_within(traced.path, tree) for tree in root_guard.SYSTEM_TREES):
        raise AbortError("root", f"{traced.path} lies in a system directory; sweeper deletes nothing there")
    check_tier(traced, policy, host)
    own = host.snapshot().own
    for status in traced.lineage[-2:]:
        if what := own.get(identity(status)):
            raise AbortError("self", f"{traced.path} is part of {what}; keep the database elsewhere")
    return traced


TABLE = SqliteTable
