"""Reads a column's values as instants. SQL never compares them: it sorts any number before any text."""

import re
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta, tzinfo
from itertools import repeat
from operator import sub
from typing import cast

from sweeper.stores.sql.keys import Value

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


class WrongTypeError(ValueError):
    """The value is a time, but not of the kind that `time_format` names."""


def read_time(value: Value, time_format: str, zone: tzinfo | None) -> float | None:
    """Returns seconds since the epoch, or None for a value that is no time at all."""
    if value is None or isinstance(value, bytes):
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
