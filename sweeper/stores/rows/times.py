"""Reads a column's values as instants. SQL never compares them: it sorts any number before any text."""

import re
from datetime import UTC, datetime, tzinfo

from sweeper.stores.rows.keys import Value

_NUMBER = re.compile(r"\s*[-+]?[0-9]+(?:\.[0-9]*)?\s*")
_DATE_LENGTH = len("2025-01-31")


class WrongTypeError(ValueError):
    """The value is a time, but not of the kind that `time_format` names."""


def read_time(value: Value, time_format: str, zone: tzinfo | None) -> float | None:
    """Seconds since the epoch, or None for a value that is no time at all."""
    if value is None or isinstance(value, bytes):
        return None
    is_number = not isinstance(value, str) or _NUMBER.fullmatch(value)
    if time_format == "iso":
        if is_number:
            raise WrongTypeError
        return _read_iso(str(value), zone)
    if is_number:
        return float(value) / (1000 if time_format == "unix_ms" else 1)
    if _read_iso(str(value), zone) is not None:
        raise WrongTypeError
    return None


def _read_iso(text: str, zone: tzinfo | None) -> float | None:
    text = text.strip()
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        return None
    if len(text) <= _DATE_LENGTH:  # a date alone ages from the end of its day
        moment = moment.replace(hour=23, minute=59, second=59)
    if moment.tzinfo:
        return moment.timestamp()
    if zone is None:
        return datetime.combine(moment, moment.time(), UTC).timestamp()  # several times faster than replace()
    # In the hour that a clock change repeats or skips, the later reading keeps the row longer.
    return max(moment.replace(tzinfo=zone, fold=fold).timestamp() for fold in (0, 1))
