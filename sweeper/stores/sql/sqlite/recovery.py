"""Tells from the database what an interrupted batch had done."""

import contextlib
import os
from collections.abc import Sequence
from datetime import UTC, tzinfo
from zoneinfo import ZoneInfo

from sweeper._text import escape
from sweeper.config.policy import RowsPolicy
from sweeper.core.batch import JournalData, Outcome, SideEffect
from sweeper.databases.sql import quoted
from sweeper.databases.sqlite import Database
from sweeper.errors import SweeperError
from sweeper.stores.sql.sqlite import keys
from sweeper.stores.sql.sqlite.schema import Table, schema_version
from sweeper.stores.sql.sqlite.times import WrongTypeError, read_time

_VERSION = 1


def deletion_entry(
    database: Database, table: Table, policy: RowsPolicy, newest: float, also: Sequence[SideEffect]
) -> JournalData:
    return {
        "version": _VERSION,
        "database": database.path,
        "inode": database.status.st_ino,  # device numbers do not survive a reboot
        "table": table.name,
        "key": [list(column) for column in table.key],
        "rowids_of": None if table.has_primary_key else table.schema_version,
        "time": [table.time_column, policy.time_format, policy.timezone and str(policy.timezone)],
        "newest": newest,
        "also": [list(each) for each in also],
    }


def maintenance_entry(removes: Sequence[SideEffect]) -> JournalData:
    return {"version": _VERSION, "removes": [list(each) for each in removes]}


def recover(names: list[str], entry: JournalData) -> Outcome:
    if entry["version"] != _VERSION:
        raise SweeperError(f"its journal has version {entry['version']}; upgrade sweeper")
    if "removes" in entry:
        return Outcome(also=[SideEffect(what, path) for what, path in entry["removes"] if _is_gone(path)])
    database = Database(entry["database"])
    if database.status.st_ino != entry["inode"]:
        raise SweeperError("the database has been replaced since")
    key = [keys.KeyColumn(*column) for column in entry["key"]]
    query = f"SELECT {quoted(entry['time'][0])} FROM {quoted(entry['table'])} WHERE {keys.lookup(key)}"
    outcome = Outcome()
    # Only a connection that may write can roll back the transaction that the dead run left open.
    with database.access(), contextlib.closing(database.connect(write=True)) as connection:
        database.begin_reading(connection)
        if entry["rowids_of"] not in (None, schema_version(connection)):
            raise SweeperError("the table has no primary key, and its rowids may have changed since")
        for name in names:
            found = connection.execute(query, keys.parameters(key, name)).fetchall()
            if not found:
                outcome.done.append(name)
            elif is_newer(found[0][0], entry):
                outcome.warnings.append(reused_key(f"{database.path}#{entry['table']}/{name}"))
    return with_side_effects(outcome, len(names), entry)


def with_side_effects(outcome: Outcome, count: int, entry: JournalData) -> Outcome:
    """Adds what went with a batch of `count` rows, as far as that is known."""
    if len(outcome.done) == count:
        outcome.also = [SideEffect(*each) for each in entry["also"]]
    elif outcome.done:  # the counts are the whole batch's
        outcome.warnings += [
            f"an interrupted run did an unknown part of this ({what}): {escape(target)}"
            for what, target in entry["also"]
        ]
    return outcome


def reused_key(target: str) -> str:
    return f"an interrupted run may have deleted an older row with this key: {escape(target)}"


def is_newer(value: keys.Value, entry: JournalData) -> bool:
    _, time_format, zone_name = entry["time"]
    zone: tzinfo = UTC if zone_name in (None, "UTC") else ZoneInfo(zone_name)
    try:
        seconds = read_time(value, time_format, zone)
    except WrongTypeError:
        return True
    return seconds is None or bool(seconds > entry["newest"])


def _is_gone(path: str) -> bool:
    return os.path.isdir(os.path.dirname(path)) and not os.path.lexists(path)
