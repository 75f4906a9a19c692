"""Lists a table's rows as packed columns, with their times as instants.

SQL never compares times: SQLite sorts any number before any text. Rows weigh nothing: deleting one frees pages, not
disk space.
"""

import re
from array import array
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime, timedelta, tzinfo
from itertools import repeat
from math import isnan
from operator import itemgetter, sub
from typing import Any, NamedTuple, cast

from sweeper.config.policy import RowsPolicy
from sweeper.core.inventory import Inventory
from sweeper.core.items import Health
from sweeper.core.listing import SEPARATOR, Listing
from sweeper.core.veto import Veto
from sweeper.guards import policy_guards
from sweeper.host.context import RunContext
from sweeper.stores.sql import keys
from sweeper.stores.sql.keys import Value

ROWS_PER_LISTING = 5000
_NULL_KEY = Veto("unreadable", "its primary key holds a NULL, so it cannot be told from other rows")
_NUMBER = re.compile(r"\s*[-+]?[0-9]+(?:\.[0-9]*)?\s*")
# fromisoformat alone reads a week as its Monday and a date's offset as a time of day, so too early,
# and refuses the space before an offset that SQLite allows and Sequelize writes.
_ISO = re.compile(
    r"\s*(\d{4}-?(?:\d\d-?\d\d|W\d\d-?\d))"
    r"(?:[Tt _](\d\d(?::?\d\d(?::?\d\d(?:[.,]\d+)?)?)?))?"
    r" ?([Zz]|[-+]\d\d(?::?\d\d){0,2})?\s*",
    re.ASCII,
)
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_END_OF_DAY = "23:59:59"
_DIGITS_TO_ZERO = bytes.maketrans(b"123456789", b"0" * 9)
_COMMON_SHAPE = re.compile(rb"0000-00-00[T ]00:00:00(?:\.0+)?(Z|[-+]00:00)?")


class Page(NamedTuple):
    """Some rows, in columns."""

    names: Sequence[str]
    times: Sequence[keys.Value]
    groups: Sequence[keys.Value]
    """Empty without `group_by`."""


class Lister:
    def __init__(
        self, root: str, key: keys.Key, policy: RowsPolicy, context: RunContext, *, has_instants: bool = False
    ) -> None:
        """If it `has_instants`, the column has a type for times, which the database has turned into seconds."""
        self._root, self._key, self._policy, self._context = root, key, policy, context
        self._has_instants = has_instants
        self._groups: dict[str, str] = {}  # one string for each group, not for each row

    def inventory(self, pages: Iterable[Page]) -> Inventory:
        listings, count = [], 0
        for page in pages:
            self._context.stop.check()
            listings.append(self.listing(page))
            count += len(page.names)
            self._context.progress("Scanning", count, None)
        return Inventory(self._root, listings)

    def page(self, rows: list[Any]) -> Page:
        """Takes rows that start with their time and their group, if they have one, and end in their key."""
        groups = list(map(itemgetter(1), rows)) if self._policy.grouped else []
        return Page(keys.names_in(self._key, rows), list(map(itemgetter(0), rows)), groups)

    def listing(self, page: Page) -> Listing:
        listing = Listing(prefix=f"{self._root}/", packed_names=SEPARATOR.join(page.names))
        self._add_times(listing, page.names, page.times)
        if "NULL" in listing.packed_names:
            listing.vetoes = {at: _NULL_KEY for at, name in enumerate(page.names) if keys.has_null(name)}
        if self._policy.grouped:
            spelt = keys.spell_all(page.groups)
            listing.groups = list(map(self._groups.setdefault, spelt, spelt))
        return listing

    def _add_times(self, listing: Listing, names: Sequence[str], values: Sequence[keys.Value]) -> None:
        form, zone = self._policy.time_format, self._policy.timezone
        earliest, latest = policy_guards.plausible_times("iso" if self._has_instants else form)
        if times := read_uniform_times(values, form, zone):
            oldest, newest = min(times), max(times)
            if earliest <= oldest and newest < latest:
                listing.times, listing.time_bounds = array("d", times), (oldest, newest)
                return
        for position, value in enumerate(values):
            try:
                seconds = read_time(value, form, zone)
            except WrongTypeError:
                policy_guards.refuse_wrong_time_type(listing.prefix + names[position], value, form)
            if seconds is not None and not earliest <= seconds < latest:
                if not self._has_instants:
                    policy_guards.refuse_implausible_time(listing.prefix + names[position], value, seconds, form)
                seconds = None  # -infinity, the year 1 and 1970 stand for "never"
            if seconds is None:
                listing.health[position], seconds = Health.UNDATED, self._context.now
                listing.awaiting_a_time += value is None
            listing.times.append(seconds)


class WrongTypeError(ValueError):
    """The value is a time, but not of the kind that `time_format` names."""


def read_time(value: Value, time_format: str, zone: tzinfo | None) -> float | None:
    """Returns seconds since the epoch, or None for a value that is no time at all."""
    if value is None or isinstance(value, bytes) or (isinstance(value, float) and isnan(value)):
        return None
    if isinstance(value, str) and not _NUMBER.fullmatch(value):
        seconds = _read_iso(value, zone)
        if seconds is not None and time_format != "iso":
            raise WrongTypeError
        return seconds
    if time_format == "iso":
        raise WrongTypeError
    return float(value) / (1000 if time_format == "unix_ms" else 1)


def time_or_none(value: Value, time_format: str, zone: tzinfo | None) -> float | None:
    """Does `read_time`, but takes a time of the wrong kind for none."""
    try:
        return read_time(value, time_format, zone)
    except WrongTypeError:
        return None


def read_uniform_times(values: Sequence[Value], time_format: str, zone: tzinfo | None) -> list[float] | None:
    """Does `read_time` for a column without a Python step for each value. None unless all have a common form."""
    types = set(map(type, values))
    if time_format == "iso":
        return _read_uniform_iso(cast("Sequence[str]", values), zone) if types == {str} else None
    if not types <= {int, float}:
        return None
    if float in types and isnan(sum(cast("Sequence[float]", values))):  # it would spoil any order
        return None
    numbers = map(float, cast("Sequence[float]", values))
    return list(map((1000.0).__rtruediv__, numbers) if time_format == "unix_ms" else numbers)


def _read_uniform_iso(texts: Sequence[str], zone: tzinfo | None) -> list[float] | None:
    matches = list(map(_COMMON_SHAPE.fullmatch, _shapes(texts)))
    if not all(matches):
        return None
    has_offsets = {bool(match and match[1]) for match in matches}
    if has_offsets == {False} and zone is None:
        epoch = _EPOCH.replace(tzinfo=None)
    elif has_offsets == {True}:
        epoch = _EPOCH
    else:
        return None
    try:
        return list(map(timedelta.total_seconds, map(sub, map(datetime.fromisoformat, texts), repeat(epoch))))
    except ValueError:
        return None


def _shapes(texts: Sequence[str]) -> set[bytes]:
    """Returns the forms of some texts, with each digit as 0. Empty if a text has a line break."""
    joined = "\n".join(texts).encode(errors="replace").translate(_DIGITS_TO_ZERO) + b"\n"
    if joined.count(b"\n") != len(texts):
        return set()
    first = joined[: joined.index(b"\n") + 1]
    return {first[:-1]} if joined == first * len(texts) else set(joined[:-1].split(b"\n"))


def _read_iso(text: str, zone: tzinfo | None) -> float | None:
    if not (match := _ISO.fullmatch(text)):
        return None
    day, clock, offset = match.groups("")
    try:
        moment = datetime.fromisoformat(f"{day}T{clock or _END_OF_DAY}{offset.upper()}")
    except ValueError:
        return None
    if moment.tzinfo:
        return moment.timestamp()
    if zone is None:
        return datetime.combine(moment, moment.time(), UTC).timestamp()  # several times faster than replace()
    # In the hour that a clock change repeats or skips, the later reading keeps the row longer.
    return max(moment.replace(tzinfo=zone, fold=fold).timestamp() for fold in (0, 1))
