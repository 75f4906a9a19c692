"""What `review` policies keep from the other policies on their database."""

from collections.abc import Iterator, Sequence

from sweeper.config.policy import RowsPolicy
from sweeper.databases.postgres import Session
from sweeper.host.context import RunContext
from sweeper.stores.sql.postgres.key import Key
from sweeper.stores.sql.postgres.schema import describe


def selection(context: RunContext, labels: Sequence[str]) -> Iterator[str]:
    """Yields the policy's rows by their names in some tables, which may be its partitions or lie above it."""
    policy = context.policy_as(RowsPolicy)
    with Session(policy.database, context.stop, policy.timezone) as session, session.reading():
        table = describe(session, policy)
        catalog, selected = table.catalog, f"FROM {table.key.source} WHERE {table.where.sql}"
        for relation in catalog.relations.values():
            if relation.label in labels and not table.own.isdisjoint(catalog.family(relation)):
                key = Key(catalog, relation)
                shared = f"FROM {key.source} WHERE (tableoid, ctid) IN (SELECT tableoid, ctid {selected})"
                rows = session.rows(f"SELECT {key.values} {selected if relation == table.relation else shared}")
                yield from (f"{session.name}#{relation.label}/{name}" for name in key.names(rows))
