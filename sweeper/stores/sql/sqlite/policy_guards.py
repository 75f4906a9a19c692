"""Builds the guards for what the policies on a SQLite database keep from cascades and triggers."""

import sqlite3
from collections.abc import Iterator, Mapping, Sequence

from sweeper.config.policy import RowsPolicy
from sweeper.core.holds import Terms
from sweeper.core.inventory import Inventory
from sweeper.core.objection import Objection
from sweeper.databases.sqlite import Database
from sweeper.errors import SweeperError
from sweeper.host.context import RunContext
from sweeper.stores.sql.sqlite import keys
from sweeper.stores.sql.sqlite.effects import awaits_review
from sweeper.stores.sql.sqlite.holds import held_names
from sweeper.stores.sql.sqlite.protection import Floors, has_floor, neighbours, unknown_floor
from sweeper.stores.sql.sqlite.row_guards import RowGuard, always
from sweeper.stores.sql.sqlite.scan import scan
from sweeper.stores.sql.sqlite.schema import Table, describe, match_name
from sweeper.stores.sql.sqlite.times import WrongTypeError, read_time

_REPLACED = Objection("trigger", "other rows of the table would go with it")


def policy_guards(database: Database, table: Table, context: RunContext, held: Mapping[str, Terms]) -> list[RowGuard]:
    """Returns the guards for the tables that deleting from `table` can reach. `held` has the database's holds."""
    guards = [RowGuard(table.name, {"replace"}, always(_REPLACED))]
    for other in neighbours(context):
        name = match_name(other.policy_as(RowsPolicy).table, table.reach.written)
        if name is None or not (verbs := table.side_effects_on(name)):
            continue
        try:
            with database.reading() as connection:
                guards += _guards(connection, table, name, other, held, confirms=context.policy.review)
        except SweeperError as error:
            guards.append(RowGuard(name, verbs, always(unknown_floor(name, other.name, error))))
    return guards


def _guards(
    connection: sqlite3.Connection,
    table: Table,
    name: str,
    other: RunContext,
    held: Mapping[str, Terms],
    confirms: bool,
) -> Iterator[RowGuard]:
    """Yields the guards of one policy, whose table is `name`. If a person `confirms` the run, that is the review."""
    policy, verbs = other.policy_as(RowsPolicy), table.side_effects_on(name)
    needs_review = policy.review and not confirms
    if needs_review and name != table.name:
        yield RowGuard(name, verbs, always(awaits_review(name)))
        return
    if not needs_review and not has_floor(policy):
        return
    its = describe(connection, policy)
    # Halfway through a deletion, a `where` that reads what it changes no longer finds the rows that it did before.
    where = "1" if its.dependencies.reads_any(table.reach.written) else its.where
    if needs_review:
        yield RowGuard(name, verbs, always(awaits_review(name)), where=where)
        return
    inventory = Inventory(name, list(scan(connection, its, f"{name}/", policy, other)))
    floors = Floors(inventory, other, name, held_names(connection, name, held))

    def judge(values: Sequence[keys.Value]) -> Objection | None:
        value, group, *key = values
        try:
            time = read_time(value, policy.time_format, policy.timezone)
        except WrongTypeError:
            time = None
        return floors.on(keys.name_of(its.key, key), time, keys.spell(group) if its.group_column else None)

    columns = [its.time_column, its.group_column or its.time_column, *(each.name for each in its.key)]
    yield RowGuard(name, verbs, judge, columns, where)
