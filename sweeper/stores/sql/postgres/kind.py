"""The rows of a PostgreSQL table. Only what talks to the server imports psycopg."""

from collections.abc import Iterable, Mapping, Sequence

from sweeper.config.policy import Policy, RowsPolicy
from sweeper.core.batch import JournalData
from sweeper.host.context import RunContext
from sweeper.stores.interface import Kind, Resources
from sweeper.stores.sql.keys import Value
from sweeper.stores.sql.kind import RowsKind, Table, backup_directories


class PostgresKind(RowsKind):
    def lock_keys(self, policy: RowsPolicy) -> list[str]:
        return [str(policy.server)]  # not backup_dir, or a local policy that shares it would wait for the server

    def resources(self, context: RunContext) -> Resources:
        return Resources(backup_directories(context), network=True)

    def table(self, context: RunContext) -> Table:
        from sweeper.stores.sql.postgres.table import PostgresTable

        return PostgresTable(context)

    def selection(self, context: RunContext, near: Sequence[str]) -> Iterable[str]:
        prefix = f"{context.policy.server}#"
        if not (labels := [root.removeprefix(prefix) for root in near if root.startswith(prefix)]):
            return ()
        from sweeper.stores.sql.postgres.table import selection

        return selection(context, labels)

    def remaining(self, names: list[str], entry: JournalData, policy: Policy | None) -> tuple[str, Mapping[str, Value]]:
        from sweeper.stores.sql.postgres.table import remaining

        assert isinstance(policy, RowsPolicy)
        return remaining(names, entry, policy.database)


KIND: Kind[RowsPolicy] = PostgresKind()
