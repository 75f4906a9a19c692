"""Lists a table's rows as packed columns."""

from collections.abc import Iterator
from operator import itemgetter
from typing import Any

from sweeper.config.policy import RowsPolicy
from sweeper.core.inventory import SEPARATOR, Listing
from sweeper.databases.postgres import Session
from sweeper.host.context import RunContext
from sweeper.stores.sql.postgres.schema import Table
from sweeper.stores.sql.postgres.times import add_instants
from sweeper.stores.sql.sqlite import keys
from sweeper.stores.sql.sqlite.scan import add_times

ROWS_PER_LISTING = 5000


def listings(session: Session, table: Table, prefix: str, policy: RowsPolicy, context: RunContext) -> Iterator[Listing]:
    groups: dict[str, str] = {}
    count = 0
    for rows in _pages(session, table, policy):
        context.stop.check()
        count += len(rows)
        context.progress("Scanning", count, None)
        yield listing_of(rows, table, prefix, policy, context.now, groups)


def facts(table: Table) -> str:
    """Returns what to select for `listing_of`."""
    return f"{table.time.value} AS sweeper_time, {table.group} AS sweeper_group, {table.key.values}"


def listing_of(
    rows: list[Any], table: Table, prefix: str, policy: RowsPolicy, now: float, groups: dict[str, str]
) -> Listing:
    """`groups` collects one string for each group, so that there is not one for each row."""
    names, times = table.key.names(rows), list(map(itemgetter(0), rows))
    listing = Listing(prefix=prefix, packed_names=SEPARATOR.join(names))
    if table.time.is_instant:
        add_instants(listing, times, now)
    else:
        add_times(listing, names, times, policy, now)
    if policy.grouped:
        spelt = keys.spell_all(list(map(itemgetter(1), rows)))
        listing.groups = list(map(groups.setdefault, spelt, spelt))
    return listing


def _pages(session: Session, table: Table, policy: RowsPolicy) -> Iterator[list[Any]]:
    """Reads each page in a transaction of its own, where that is safe.

    A row that is rewritten under a new key may then be seen twice, so rules that count rows need one snapshot.
    """
    key = table.key
    query = f"SELECT {facts(table)} FROM {key.source} WHERE {table.where.sql}"
    if policy.ranks_items or policy.floor > 1 or table.where.has_subquery or key.heirs:
        with session.reading():
            yield from session.pages(query, ROWS_PER_LISTING)
        return
    last: list[str] = []
    while True:
        with session.reading():
            after = f"AND {key.after}" if last else ""
            rows = session.rows(f"{query} {after} ORDER BY {key.columns} LIMIT {ROWS_PER_LISTING}", *last)
        if rows:
            yield rows
        if len(rows) < ROWS_PER_LISTING:
            return
        last = list(map(str, rows[-1][-key.width :]))
