"""Turns the date and time in a name into instants, and keeps `%s` from reading a part of some longer number."""

import contextlib
import re
import time
from collections.abc import Iterable, Sequence
from datetime import datetime, timedelta, tzinfo
from functools import cache, lru_cache, partial
from itertools import compress, count
from math import isnan, nan
from operator import add

from sweeper.config.name_tokens import MONTHS, SECOND, WEEKDAYS

EPOCH = "_epoch"
_STAMP_LENGTHS = (10, 13, 16, 19)  # seconds, milliseconds, microseconds and nanoseconds
_CLOCK_SKEW = 86400


_TIME_CODES = ("%H", "%M", "%S", "%f", "%-H", "%-M", "%-S")
_NOTATIONS = {
    "year": ("year", "month", "day", "ordinal"),
    "isoyear": ("isoyear", "week"),
}
_DAY = 86400
_DAY_PARTS = ("year", "month", "day", "ordinal", "weekday", "offset")
_CLOCK = {"hour": (3600, 24), "minute": (60, 60), "second": (1, 60)}
"""The seconds in each part, and how many of it there are."""
_Span = tuple[float, float]
_UTC_MARK = r"""(?x)
    (?: (?<=%S) [.,]? (?: \*+ | \{[\w:]+\} )     # a fraction that the format skips
      | (?: [-_:.,]? 0 )* )                      # fixed zeros, as in %H:%M:00
    (?: (?: z | [hms]? [-_ ]? Z ) (?![^\W\d_])   # not .Z, which is compress(1)'s suffix
      | [hms]? [-_. (\[]{0,2} (?i:utc|gmt) (?: (?! [^\W_] | \+ | -[0-9] ) | (?= [+-]0+(?::00)? (?![0-9:]) ) )
      | \+00 (?::?00)? (?![0-9:]) )
    """


def says_utc(tokens: Sequence[str]) -> bool:
    """Whether literal text right after the time of day, such as `Z` or `-UTC`, puts the time in UTC."""
    times = [index for index, token in enumerate(tokens) if token in _TIME_CODES]
    if not times or "%z" in tokens:
        return False
    text = "".join(tokens)
    return any(re.compile(_UTC_MARK).match(text, len("".join(tokens[: index + 1]))) for index in times)


def span_of(parts: tuple[str, ...], values: tuple[str, ...], zone: tzinfo | None) -> _Span | None:
    """The first and last instant that the values of some parts stand for, or None if there is no such date."""
    return _cached_span(parts, values, zone, time.tzname)


def spans_of(
    parts: tuple[str, ...], columns: Sequence[Sequence[str]], zone: tzinfo | None
) -> tuple[list[float | None], list[float | None]]:
    """Does `span_of` for a column of values for each part. Returns the first instants and the last."""
    moments = _from_midnights(dict(zip(parts, columns, strict=True)), zone)
    starts, ends = list[float | None](moments), list[float | None](moments)
    span = cache(partial(span_of, parts, zone=zone))
    for row in compress(count(), map(isnan, moments)):
        starts[row], ends[row] = span(tuple([column[row] for column in columns])) or (None, None)
    return starts, ends


def _from_midnights(columns: dict[str, Sequence[str]], zone: tzinfo | None) -> list[float]:
    """Adds each time of day to its midnight, so that a day is worked out once. NaN leaves a row to `span_of`."""
    days = {part: columns[part] for part in _DAY_PARTS if part in columns}
    if "hour" not in columns or columns.keys() - {*days, *_CLOCK}:
        return [nan] * len(next(iter(columns.values())))
    midnight = cache(lambda *day: _midnight(tuple(days), day, zone, time.tzname))
    moments = map(midnight, *days.values())
    for part in columns.keys() & _CLOCK.keys():
        unit, limit = _CLOCK[part]
        seconds = {text: unit * int(text) if int(text) < limit else nan for text in set(columns[part])}
        moments = map(add, moments, map(seconds.__getitem__, columns[part]))
    return list(moments)


@lru_cache(maxsize=4096)
def _midnight(parts: tuple[str, ...], day: tuple[str, ...], zone: tzinfo | None, host_zone: object) -> float:
    """Returns NaN if there is no such day, or the clocks change on it."""
    first, last = (span_of((*parts, *_CLOCK), day + clock, zone) for clock in (("0", "0", "0"), ("23", "59", "59")))
    return first[0] if first and last and last[0] - first[0] == _DAY - 1 else nan


@lru_cache(maxsize=64)  # neighbours often share a date, as the members of a set do
def _cached_span(
    names: tuple[str, ...], values: tuple[str, ...], zone: tzinfo | None, host_zone: object
) -> _Span | None:
    """`host_zone` only keeps the cache from outliving a change of it."""
    parts = dict(zip(names, values, strict=True))
    try:
        span = time_span(parts, zone)
        if SECOND in "".join(names):
            return max(span, time_span({part[:-1]: value for part, value in parts.items() if part[-1] == SECOND}, zone))
        return span
    except (ValueError, OverflowError, OSError):
        return None


def time_span(parts: dict[str, str], zone: tzinfo | None) -> _Span:
    """The first and last instant that the parts of a date stand for. Raises if there is no such date.

    A name can give a date in several notations, as in `%s_%F`. The most exact counts, unless another is clearly later.
    """
    span = _most_exact_span(parts, zone)
    if ("epoch" in parts) + ("year" in parts) + ("isoyear" in parts) > 1:
        for keys in (keys for year, keys in _NOTATIONS.items() if year in parts):
            with contextlib.suppress(ValueError, KeyError):
                other = _most_exact_span({key: parts[key] for key in keys if key in parts}, zone)
                if other[0] > span[1] + _DAY:  # the same moment can have another date in another zone
                    span = other
    return span


def _most_exact_span(parts: dict[str, str], zone: tzinfo | None) -> _Span:
    if "epoch" in parts:
        return float(parts["epoch"]), float(parts["epoch"])
    if "offset" in parts:
        offset = parts["offset"]
        zone = datetime.strptime(f"{offset}00" if len(offset) == 3 else offset, "%z").tzinfo
    has_day = "day" in parts or "ordinal" in parts
    if "week" in parts and not has_day:
        weekday = _number(parts.get("weekday", "1"), WEEKDAYS)
        start = datetime.fromisocalendar(int(parts["isoyear"]), int(parts["week"]), weekday).replace(tzinfo=zone)
    else:
        start = _first_day(parts, zone)
        if has_day and "weekday" in parts and _number(parts["weekday"], WEEKDAYS) != start.isoweekday():
            raise ValueError("the date is on another day of the week")
    if "hour" in parts:
        clock = int(parts["hour"]), int(parts.get("minute", 0)), int(parts.get("second", 0))
        moment = start.year, start.month, start.day, *clock, 0, zone
        # A time that DST makes ambiguous reads as the later one, which keeps the item longer.
        seconds = max(datetime(*moment).timestamp(), datetime(*moment, fold=1).timestamp())
        if "fraction" in parts:
            seconds += float("0." + parts["fraction"])
        return seconds, seconds
    if has_day or "week" in parts:
        following = start + timedelta(days=1 if has_day or "weekday" in parts else 7)
    elif "month" in parts:
        following = (start + timedelta(days=31)).replace(day=1)
    else:
        following = start.replace(year=start.year + 1)
    return start.timestamp(), following.timestamp() - 0.001


def _first_day(parts: dict[str, str], zone: tzinfo | None) -> datetime:
    year = int(parts["year"])
    if len(parts["year"]) == 2:
        year += 2000 if year < 69 else 1900
    start = datetime(year, _number(parts.get("month", "1"), MONTHS), int(parts.get("day", 1)), 0, 0, 0, 0, zone)
    if "ordinal" in parts:
        start = start.replace(month=1, day=1) + timedelta(days=int(parts["ordinal"]) - 1)
        if start.year != year:
            raise ValueError("no such day of the year")
    return start


def _number(text: str, names: Sequence[str]) -> int:
    """Reads a month or a weekday, counted from 1."""
    return int(text) if text.isdigit() else [name[:3] for name in names].index(text[:3].lower()) + 1


def is_fragment(match: re.Match[str]) -> bool:
    """Whether a field, a wildcard or `%f` took digits that belong to the number that `%s` read."""
    start, end = match.span(EPOCH)
    first, last = _number_span(match)
    if first == start and (end == last or end - start == 10):
        return False
    dates = {index for group, index in match.re.groupindex.items() if group[0] == "_" and group != "_fraction"}
    taken = [span for index, span in enumerate(match.regs) if index and index not in dates and span[0] < span[1]]
    if any(left < start and right > first for left, right in taken):
        return True
    # Nine digits of a ten-digit stamp are a date in the 1970s.
    return end < last and end - start == 9 and any(left == end for left, _ in taken)


def whole_stamp(newest_first: list[re.Match[str]]) -> re.Match[str] | None:
    """The newest match whose `%s` is no fragment.

    None if a newer fragment could be the name's real date: its number is no stamp, or it is a time that has come.
    So `web1001700000000` is not read as milliseconds in 2001.
    """
    for match in newest_first:
        if not is_fragment(match):
            return match
        if int(match[EPOCH]) <= time.time() + _CLOCK_SKEW or not _has_stamp(_number_span(match), newest_first):
            break
    return None


def epoch_number(match: re.Match[str]) -> str:
    """The whole run of digits in which `%s` matched."""
    return match.string[slice(*_number_span(match))]


def _has_stamp(span: tuple[int, int], matches: Iterable[re.Match[str]]) -> bool:
    return any(
        span[1] - match.start(EPOCH) in _STAMP_LENGTHS and _number_span(match) == span and not is_fragment(match)
        for match in matches
    )


def _number_span(match: re.Match[str]) -> tuple[int, int]:
    name, (start, end) = match.string, match.span(EPOCH)
    return len(name[:start].rstrip("0123456789")), len(name) - len(name[end:].lstrip("0123456789"))
