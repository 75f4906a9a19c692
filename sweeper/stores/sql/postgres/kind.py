"""The rows of a PostgreSQL table. Only what talks to the server imports psycopg."""

import os
from collections.abc import Iterable, Sequence

from sweeper.config.policy import Policy, RowsPolicy
from sweeper.core.batch import JournalData, Outcome
from sweeper.core.verbs import Verb
from sweeper.host.context import RunContext
from sweeper.stores.interface import Kind, Resources, Scan
from sweeper.stores.sql.sqlite import recovery as backup_recovery
from sweeper.stores.sql.sqlite.backup_steps import backup_directory


class PostgresKind:
    def lock_keys(self, policy: RowsPolicy) -> list[str]:
        return [str(policy.server)]  # not backup_dir, or a local policy that shares it would wait for the server

    def resources(self, context: RunContext) -> Resources:
        policy = context.policy_as(RowsPolicy)
        backups = [os.path.realpath(backup_directory(policy, context.config))] if policy.backup else []
        return Resources(backups, network=True)

    def scan(self, context: RunContext) -> Scan:
        from sweeper.stores.sql.postgres.scan import PostgresScan

        return PostgresScan(context)

    def selection(self, context: RunContext, near: Sequence[str]) -> Iterable[str]:
        prefix = f"{context.policy.server}#"
        if not (labels := [root.removeprefix(prefix) for root in near if root.startswith(prefix)]):
            return ()
        from sweeper.stores.sql.postgres.review import selection

        return selection(context, labels)

    def recover(self, verb: Verb, names: list[str], entry: JournalData, policy: Policy) -> Outcome:
        if "removes" in entry:
            return backup_recovery.recover(names, entry)
        from sweeper.stores.sql.postgres.recovery import recover

        assert isinstance(policy, RowsPolicy)
        return recover(names, entry, policy.database)

    def is_unfinished(self, entry: JournalData, policy: Policy) -> bool:
        return False


KIND: Kind[RowsPolicy] = PostgresKind()
