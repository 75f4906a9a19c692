"""A PostgreSQL table, as the scan, the actions and recovery need it."""

import os
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property, partial
from operator import itemgetter

from sweeper.config.policy import Policy, RowsPolicy
from sweeper.core.batch import JournalData
from sweeper.databases.postgres import PostgresSession
from sweeper.errors import SweeperError
from sweeper.host.context import RunContext
from sweeper.stores.sql.cascades import Reached
from sweeper.stores.sql.deletion import Deleter
from sweeper.stores.sql.keys import Value
from sweeper.stores.sql.postgres.backup import SavedRows
from sweeper.stores.sql.postgres.catalog import Catalog
from sweeper.stores.sql.postgres.deletion import PostgresDeleter
from sweeper.stores.sql.postgres.key import PrimaryKey
from sweeper.stores.sql.postgres.links import PostgresLinks, slow_references
from sweeper.stores.sql.postgres.protection import Protection, by_holds, by_policies
from sweeper.stores.sql.postgres.schema import check_deletable, connect, describe, list_rows, time_column
from sweeper.stores.sql.postgres.triggers import triggered_tables
from sweeper.stores.sql.protection import held_at_planning, held_in
from sweeper.stores.sql.table import Table, zone_in
from sweeper.stores.sql.walk import walks


class PostgresTable(Table):
    def __init__(self, context: RunContext) -> None:
        super().__init__(context)
        policy = self.policy
        with connect(context) as session:
            with session.reading():
                self._table = table = describe(session, policy)
                self.policy = table.time.reading(policy)
                check_deletable(session, table, policy.backup)
                self._layout = table.layout(session)
                self.cautions = list(slow_references(session, table))
                self.triggered, parents = triggered_tables(table), table.catalog.parents()
            self.inventory = list_rows(session, table, context)
        self.name, self.time_column = session.name, table.time.name
        self.changed_inputs = table.where.changed_inputs
        self.backups: SavedRows = SavedRows(session, parents, context)
        self._token = int.from_bytes(os.urandom(7))
        self._session: PostgresSession | None = None

    @staticmethod
    def selection(context: RunContext, tables: Sequence[str]) -> Iterator[str]:
        """The tables may be its partitions, or lie above it."""
        with connect(context) as session, session.reading():
            table = describe(session, context.policy_as(RowsPolicy))
            catalog, selected = table.catalog, f"FROM {table.key.source} WHERE {table.where.sql}"
            for relation in catalog.relations.values():
                if relation.label in tables and not table.own.isdisjoint(catalog.family(relation)):
                    key = PrimaryKey(catalog, relation)
                    shared = f"FROM {key.source} WHERE (tableoid, ctid) IN (SELECT tableoid, ctid {selected})"
                    rows = session.rows(f"SELECT {key.values} {selected if relation == table.relation else shared}")
                    yield from (f"{session.name}#{relation.label}/{name}" for name in key.names(rows))

    @staticmethod
    def remaining(names: list[str], entry: JournalData, policy: Policy | None) -> tuple[str, Mapping[str, Value]]:
        """Looks at the rows, since after a crash the server reuses transaction ids."""
        assert isinstance(policy, RowsPolicy)
        (oid, label), column, zone = entry["table"], entry["time"][0], zone_in(entry)
        with PostgresSession(policy.database, None, zone) as session, session.writing():
            # The dead run's last COMMIT may still be under way.
            session.run(f"SELECT pg_advisory_xact_lock({int(entry['token'])})")
            catalog = Catalog(session)
            relation = catalog.relations.get(oid)
            key = PrimaryKey(catalog, relation) if relation and relation.label == label else None
            if not relation or not key or key.columns != entry["key"]:
                raise SweeperError("the table has been replaced or altered since")
            query = f"SELECT {time_column(catalog, relation, column, zone).value}, {key.values} FROM {key.source}"
            rows = session.rows(f"{query} WHERE {key.among}", *key.parameters(names))
        return f"{session.name}#{label}", dict(zip(key.names(rows), map(itemgetter(0), rows), strict=True))

    def walks(self, origins: Iterator[tuple[int, str]]) -> Iterator[Reached]:
        if self._table.references:
            protection = self._protection
            with connect(self.context) as session:
                links = PostgresLinks(session, self._table)
                yield from walks(links, origins, protection.tables, partial(protection.kept, session))

    def identity(self) -> JournalData:
        relation = self._table.relation
        return {"table": [relation.oid, relation.label], "key": self._table.key.columns, "token": self._token}

    def deleter(self) -> Deleter:
        table, context = self._table, self.context
        if not self._session:
            self._session = session = connect(context)
            self._deleter = PostgresDeleter(
                session, table, self.policy, self._layout, self._token, context.stop, self.backups
            )
        # The plan knows no trigger's work, and no row that came later.
        if table.has_effects:
            self._deleter.counter.protection = self._protection
            if held := held_in(self.name, context):
                with self._session.reading():
                    self._deleter.counter.protection |= by_holds(self._session, table, held)
        return self._deleter

    def close(self) -> None:
        self.backups.close()
        session, self._session = self._session, None
        if session:
            session.close()

    @cached_property
    def _protection(self) -> Protection:
        """What other policies keep. It takes a scan of their tables, so it is only asked for once rows are due."""
        if not self._table.has_effects:
            return Protection()
        return by_policies(self.context, self._table, held_at_planning(self.name, self.context))


TABLE = PostgresTable
