"""Lists a table's rows as packed columns. Rows weigh nothing: deleting one frees pages, not disk space."""

import sqlite3
from collections.abc import Iterator, Sequence
from operator import itemgetter

from sweeper.config.policy import RowsPolicy
from sweeper.core.inventory import SEPARATOR, Listing
from sweeper.core.items import Health
from sweeper.core.objection import Objection
from sweeper.databases.sql import quoted
from sweeper.guards import time_format
from sweeper.host.context import RunContext
from sweeper.stores.sql.sqlite import keys
from sweeper.stores.sql.sqlite.keys import Value
from sweeper.stores.sql.sqlite.schema import Table
from sweeper.stores.sql.sqlite.times import WrongTypeError, read_time, read_uniform_times

ROWS_PER_LISTING = 5000
_SUBQUERY_FACTOR = 20  # no transaction spans listings, and each runs the subquery again
_NULL_KEY = Objection("unreadable", "its primary key holds a NULL, so it cannot be told from other rows")


def scan(
    connection: sqlite3.Connection, table: Table, prefix: str, policy: RowsPolicy, context: RunContext
) -> Iterator[Listing]:
    # One statement: read in pages, a row that is rewritten meanwhile could be seen twice and fill two slots.
    facts = [quoted(name) for name in (table.time_column, table.group_column) if name]
    cursor = connection.execute(
        f"SELECT {', '.join(facts)}, {keys.columns(table.key, table.sql)} FROM {table.sql} WHERE {table.where}"
    )
    size = ROWS_PER_LISTING * (_SUBQUERY_FACTOR if table.dependencies.has_subquery else 1)
    groups: dict[str, str] = {}
    start = 0
    while rows := cursor.fetchmany(size):
        context.stop.check()
        columns = [list(map(itemgetter(number), rows)) for number in range(len(rows[0]))]
        names = keys.names_of(table.key, columns[len(facts) :])
        listing = Listing(prefix=prefix, packed_names=SEPARATOR.join(names))
        add_times(listing, names, columns[0], policy, context.now)
        if "NULL" in listing.packed_names:
            listing.objections = {position: _NULL_KEY for position, row in enumerate(rows) if None in row[len(facts) :]}
        if table.group_column:
            spelt = keys.spell_all(columns[1])
            listing.groups = list(map(groups.setdefault, spelt, spelt))  # one string for each group, not for each row
        start += len(rows)
        context.progress("Scanning", start, None)
        yield listing


def add_times(listing: Listing, names: list[str], values: Sequence[Value], policy: RowsPolicy, now: float) -> None:
    form, zone = policy.time_format, policy.timezone
    earliest, latest = time_format.plausible(form)
    if (times := read_uniform_times(values, form, zone)) and earliest <= min(times) and max(times) < latest:
        listing.times.fromlist(times)
        return
    for position, value in enumerate(values):
        try:
            seconds = read_time(value, form, zone)
        except WrongTypeError:
            time_format.wrong_type(listing.prefix + names[position], value, form)
        if seconds is None:
            listing.health[position], seconds = Health.UNDATED, now
            listing.awaiting_a_time += value is None
        elif not earliest <= seconds < latest:
            time_format.implausible(listing.prefix + names[position], value, seconds, form)
        listing.times.append(seconds)
