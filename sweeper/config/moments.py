"""Dates and times as people type them on a command line. Without a zone, they are in the host's."""

import re
from collections.abc import Sequence
from datetime import date, datetime, time, timedelta
from typing import NamedTuple

from sweeper.config.name_tokens import MONTHS, WEEKDAYS
from sweeper.config.units import parse_duration

_NEAR_DAYS = {"yesterday": -1, "today": 0, "tomorrow": 1}
_HINT = "write it like 2026-05-05 or 2026-05-05T14:00"


class Span(NamedTuple):
    """A whole day, or a single moment if `start` equals `end`."""

    start: float
    end: float


def parse_moment(text: str, now: float, *, ahead: bool) -> Span:
    """Reads a date, a time or a duration. The last, and a weekday, count from `now`: `ahead`, or back.

    A sign, or a word such as "ago" or "next", sets the direction itself.

    Raises `ValueError`, whose message names the fix.
    """
    words = " ".join(text.lower().replace(",", " ").split())
    try:
        found = _day(words, date.fromtimestamp(now), ahead) or _iso(text)
    except _UnclearError as error:
        raise ValueError(f"{text!r} {error}") from None
    except (ValueError, OverflowError):
        raise ValueError(f"{text!r} is not a day of the calendar; {_HINT}") from None
    if found is None:
        return Span(*[now + _offset(text, words, ahead)] * 2)
    if not 1970 <= found.year < 9000:
        raise ValueError(f"{text!r} is not between the years 1970 and 8999; {_HINT}")
    if isinstance(found, datetime):
        return Span(found.timestamp(), found.timestamp())
    return Span(*(datetime.combine(found + timedelta(days), time()).timestamp() for days in (0, 1)))


class _UnclearError(Exception):
    pass


def _offset(text: str, words: str, ahead: bool) -> float:
    if words == "now":
        return 0
    duration, ahead = _directed(words, ahead, r"(?:\+ ?|in )(.*)", r"- ?(.*)|(.*) ago")
    if not re.fullmatch(r"(?:[0-9.]+ ?[a-z]+ ?)+", duration):
        raise ValueError(f"{text!r} is not a date, a time or a duration; {_HINT}, or like tomorrow, +1d or -2h")
    return parse_duration(duration) * (1 if ahead else -1)


def _directed(words: str, ahead: bool, forward: str, back: str) -> tuple[str, bool]:
    """Returns the words without what gives their direction, and whether they count ahead."""
    for pattern, is_ahead in ((forward, True), (back, False)):
        if match := re.fullmatch(pattern, words):
            return "".join(filter(None, match.groups())), is_ahead
    return words, ahead


def _iso(text: str) -> datetime | None:
    if not re.match(r"[0-9]{4}-?[0-9]{2}-?[0-9]{2}[T ]", spelt := re.sub(r" ?(UTC|GMT)$", "Z", text.strip().upper())):
        return None
    try:
        return datetime.fromisoformat(spelt)
    except ValueError:
        raise _UnclearError(f"is not a valid time; {_HINT}, with Z or +02:00 for a zone") from None


def _day(words: str, today: date, ahead: bool) -> date | None:
    if words in _NEAR_DAYS:
        return today + timedelta(_NEAR_DAYS[words])
    name, ahead = _directed(words, ahead, "next (.*)", "last (.*)")
    if weekday := _number_in(WEEKDAYS, name):
        days = (weekday - today.isoweekday()) * (1 if ahead else -1) % 7 or 7
        return today + timedelta(days if ahead else -days)
    if match := re.fullmatch(r"([0-9]{4})[-/.]([0-9]{1,2})[-/.]([0-9]{1,2})|([0-9]{4})([0-9]{2})([0-9]{2})", words):
        return date(*map(int, filter(None, match.groups())))
    if match := re.fullmatch(r"([0-9]{1,2})[-/.]([0-9]{1,2})[-/.]([0-9]{4})", words):
        return _day_and_month(*map(int, match.groups()))
    if re.fullmatch(r"[0-9]{1,2}([-/.][0-9]{1,2}){1,2}", words):
        raise _UnclearError(f"does not say which number is the year, the month or the day; {_HINT}")
    return _with_month_name(words)


def _day_and_month(first: int, second: int, year: int) -> date:
    if first != second and max(first, second) <= 12:
        one, other = date(year, second, first), date(year, first, second)
        raise _UnclearError(f"could be {one.day} {one:%B} or {other.day} {other:%B}; write {one} or {other}")
    return date(year, min(first, second), max(first, second))


def _with_month_name(words: str) -> date | None:
    parts = re.split(r"[- /]", re.sub(r"(?<=[0-9])(st|nd|rd|th)\b|\.", "", words))
    months = [number for part in parts if (number := _number_in(MONTHS, part))]
    numbers = sorted((part for part in parts if part.isdecimal()), key=len)
    if len(months) != 1 or len(numbers) != len(parts) - 1:
        return None
    if len(numbers) != 2 or len(numbers[1]) != 4:
        raise _UnclearError(f"needs a day, a month and a year of four digits; {_HINT}")
    return date(int(numbers[1]), months[0], int(numbers[0]))


def _number_in(names: Sequence[str], word: str) -> int | None:
    """Returns the place, from 1, of the name that a word of three letters or more begins."""
    return next((number for number, name in enumerate(names, 1) if len(word) > 2 and name.startswith(word)), None)
