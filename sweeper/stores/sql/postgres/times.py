"""Reads a time column. The server turns its own types into seconds; numbers and text are read as for SQLite."""

from typing import Any, NamedTuple

from sweeper.config.policy import RowsPolicy
from sweeper.core.inventory import Listing
from sweeper.core.items import Health
from sweeper.databases.postgres import quoted
from sweeper.errors import SweeperError
from sweeper.guards import time_format
from sweeper.stores.sql.postgres.key import INTEGERS, TIMESTAMPTZ

_DATE, _TIMESTAMP = 1082, 1114
_FRACTIONS = (700, 701, 1700)


class TimeColumn(NamedTuple):
    name: str
    type: int
    may_be_utc: bool = False
    """Nothing says that a value without a zone is in the session's zone, so the later of the two readings counts."""

    @property
    def is_instant(self) -> bool:
        return self.type in (_DATE, _TIMESTAMP, TIMESTAMPTZ)

    @property
    def value(self) -> str:
        """An expression. The session's zone applies, and takes the later reading when the clocks change."""
        column = quoted(self.name)
        if self.type == TIMESTAMPTZ:
            return f"date_part('epoch', {column}::timestamptz)"
        if self.is_instant:
            local = f"({column} + time '23:59:59')" if self.type == _DATE else column
            instant = f"{local}::timestamptz"
            if self.may_be_utc:
                instant = f"greatest({instant}, {local}::timestamp AT TIME ZONE 'UTC')"
            # Converting a value near the end of its type's range is an error, which would stop the whole scan.
            return (
                f"CASE WHEN {column} > '9999-12-31' THEN 'Infinity' WHEN {column} < '0001-01-01' THEN '-Infinity' "
                f"ELSE date_part('epoch', {instant}) END"
            )
        return column if self.type in INTEGERS else f"{column}::{'float8' if self.type in _FRACTIONS else 'text'}"

    def reading(self, policy: RowsPolicy) -> RowsPolicy:
        """Returns the policy with the `time_format` that fits `value`."""
        if not self.is_instant and not policy.time_format:
            raise SweeperError(
                f"the column {self.name!r} is no timestamp or date; "
                'correct `time_column`, or set time_format to "iso", "unix" or "unix_ms"'
            )
        if self.is_instant and policy.time_format not in ("", "iso"):
            raise SweeperError(f"the column {self.name!r} is a timestamp or date; remove time_format")
        return policy.model_copy(update={"time_format": "unix"}) if self.is_instant else policy


def add_instants(listing: Listing, seconds: list[Any], now: float) -> None:
    """Values such as -infinity, the year 1 and 1970 stand for "never", so their rows are undated and stay."""
    earliest, latest = time_format.plausible("iso")
    if None not in seconds and earliest <= min(seconds) and max(seconds) < latest:
        listing.times.fromlist(seconds)
        return
    for position, value in enumerate(seconds):
        if value is None or not earliest <= value < latest:
            listing.awaiting_a_time += value is None
            listing.health[position], value = Health.UNDATED, now
        listing.times.append(value)
