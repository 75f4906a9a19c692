"""Reads a name without `name_format`: its shape, which is what remains once all that varies is masked."""

import re
from datetime import UTC, datetime, tzinfo
from functools import cache, lru_cache
from itertools import chain
from sys import intern
from typing import NamedTuple

from sweeper.config.name_tokens import MONTHS, WEEKDAYS

MASK = "*"
INCREMENTAL = re.compile(r"(?<![a-z])(?:inc|incr|incremental|diff|differential)(?![a-z])", re.IGNORECASE)
_WORDS = "|".join(f"{word[:3]}(?:{word[3:]})?" for word in (*MONTHS, *WEEKDAYS))
_MONTH, _DAY = "(?:0[1-9]|1[0-2])", "(?:0[1-9]|[12][0-9]|3[01])"
_DATE = rf"(?P<year>(?:19|20)\d\d)(?P<dash>[-_./]?)(?P<month>{_MONTH})(?P=dash)(?P<day>{_DAY})"
_TIME = (
    rf"[-_.t /]?(?!20\d\d[-_./]{_MONTH}[-_./]{_DAY}(?!\d))"  # the second date of a range is no time of day
    r"(?P<hour>[01]\d|2[0-3])[-_.:h]?(?P<minute>[0-5]\d)(?:[-_.:m]?(?P<second>[0-5]\d))?(?P<utc>z)?(?!\d)"
)
_YEAR_LAST = rf"{_DAY}(?P<dot>[-_.]?){_DAY}(?P=dot)20\d\d"
# Their digits are part of a word.
_FIXED = r"md5|sha(?:1|224|256|384|512)|mp[34]|7z|sqlite3|qcow2|a(?:md|rm|arch)64|x86(?:_64)?|x64|i[36]86|win(?:32|64)"
_PRE_RELEASE, _VEEAM = "(?:rc|alpha|beta|dev|pre|post|snapshot)", "v(?:bk|ib)"
# It takes milliseconds to compile, so that is left to the runs that use it.
_VARYING = rf"""(?xia)
      (?<![a-z\d])(?P<fixed>{_FIXED})(?![a-z\d])
    | (?P<hash>(?<![a-z\d])(?:
          [a-f\d]{{8}}(?:-[a-f\d]{{4}}){{3}}-[a-f\d]{{12}}
        | (?![a-z\d]{{1,12}}(?:19|20)\d\d{_MONTH}{_DAY}(?:t?\d{{4,6}}z?)?(?![a-z\d]))(?!\d{{8}}t\d)
          (?: (?:g|(?=\d*[a-f]))[a-f\d]{{7,}} | (?=[a-z\d]{{6}})[a-z]*(?:\d+[a-z]+){{3,}}\d* )
        | [a-f\d]{{4}}(?=\.{_VEEAM}\b)  # Veeam's is random, even where it reads as a word or a number
        | (?!(?:db\d|[a-f]{{2}}0)\d(?![a-f\d]))(?=\d*[a-f])(?=[a-f]*\d)[a-f\d]{{4,6}}  # but not a host, such as db01
      )(?![a-z\d]))
    | (?<!\d)(?P<date>{_DATE}(?:{_TIME})?)
    | (?<!\d)(?P<other_date>(?:{_YEAR_LAST}|(?P<seconds>1[5-9]\d{{8}})(?:\d{{3}})?)(?!\d))
    | (?<![a-z])(?P<word>{_WORDS}|utc|gmt|ces?t|[ecmp][sd]t|[ap]m)(?![a-z])
    | (?P<number>\d+(?:\.(?!(?=\d*[a-f])[a-f\d]{{16}})\d+)*)  # but not the start of a hash
      (?:[-_.~]?{_PRE_RELEASE}[-_.]?\d*(?![a-z]))?
    """
# Nothing in `_VARYING` reaches or looks across the dot before such an extension.
_SEPARATE_EXTENSION = re.compile(rf"(?ia)(?!{_PRE_RELEASE}|{_VEEAM})[a-z]")
_ADJACENT_MASKS = re.compile(r"\*(?:[-_.:+ ]*\*)+")
_HOUR_OR_SHARD = re.compile(r"/?(\d\d)(?!\d)")
_HOUR_OR_COUNTER = re.compile(
    r"[-_.t ](?!\d+(?:\.\d+){3})(?:\d\d?|(?:[01]\d|2[0-3])(?:[-_.:h]?[0-5]\d){1,2})(?!\d)", re.IGNORECASE
)
_HOST_OR_PART = re.compile(
    r"(?:[a-z]{2}(?<!build)(?<!run)(?=\d\d?(?!\d))|(?:qemu|lxc|vm|host|node|shard|part|vol|7z|zip)[-_.]?)(\d+)",
    re.IGNORECASE,
)
_MACHINE_WORD = r"(?:host|shard|vm|qemu|lxc)[-_]?"
_HOST_WORD = rf"(?<![a-z])(?:web|www|db|srv|server|node[-_]?|{_MACHINE_WORD})"
_HOST = re.compile(rf"{_HOST_WORD}\d{{1,5}}(?![\da-z]|\.\d{{1,3}}(?!\d))", re.IGNORECASE)  # but no version
_MACHINE = re.compile(_MACHINE_WORD, re.IGNORECASE)
_AFTER_A_WORD = re.compile(rf"(?:[^\W\d_]|{_HOST_WORD})$", re.IGNORECASE)
_AFTER_A_HOST_WORD = re.compile(rf"{_HOST_WORD}$", re.IGNORECASE)
_RELEASE = re.compile(
    r"(?i)(?<![a-z])(?:v|version|release|build|pr|pid)[-_.]?(\d+)"
    r"|(?<!\d)(?<!\d[-_])(\d\d?)([-_])(\d\d?)\3(\d\d?)(?![-_]?\d)"  # 1_8_0
)
_NUMBERED_WORD = re.compile(r"(([^\W\d_]+)(?:[-_.]?(\d+))?|\d+)")
_LONGEST_LABEL = 5
_HALVES = ("am", "pm")
# A series stays one when its older items are compressed, or its compressor changes.
_COMPRESSED = re.compile(r"\.(?:gz|bz2|xz|zst|lz4)$")


class Name(NamedTuple):
    """What a path from the root says."""

    shape: str
    """Such as `db-*.sql`."""
    stamp: tuple[str, ...]
    """What the parts of one backup share: the day and any hashes, or without a day all that varies."""
    labels: tuple[str, ...]
    """The numbers that may tell producers apart, as in `web1` and `web2`."""
    values: tuple[str, ...]
    """All that varies, except the date and the time of day."""
    is_dated: bool
    rank: tuple[int, ...]
    """Sorts by date, if that has its year first or is in seconds, and then by the other numbers."""
    has_sortable_date: bool
    hour_or_shard: str = ""
    """The `13` of `2026042213` or `2026/04/22/13`. Only the items' times tell which it is."""


def read_name(path: str) -> Name:
    path = _COMPRESSED.sub("", path)
    between, reached, date = [], 0, None
    found: list[re.Match[str]] = []
    numbers: list[re.Match[str]] = []
    for each in _varying().finditer(path):
        if (kind := each.lastgroup) == "fixed":
            continue
        between.append(path[reached : each.start()])
        reached = each.end()
        if kind in ("date", "other_date"):
            date = date or each
            continue
        found.append(each)
        if kind == "number":
            numbers.append(each)
    shape = _shape(MASK.join([*between, path[reached:]]))
    rank = [int(part[:30]) for each in numbers for part in each["number"].split(".")]
    if date is None:
        values = tuple([each[0] for each in found])
        # What varies last counts the runs, unless it names a host and something else can do that.
        labels = [
            each["number"]
            for each in numbers
            if len(found) > 1 and _follows(each, _AFTER_A_HOST_WORD if each is found[-1] else _AFTER_A_WORD)
        ]
        return Name(shape, values, tuple(labels), values, False, tuple(rank), False)
    hour = _HOUR_OR_SHARD.match(path, date.end())
    start, end = date.start(), (hour or _HOUR_OR_COUNTER.match(path, date.end()) or date).end()
    labels = [
        each["number"]
        for each in numbers
        if (each.start() < start or (each.start() >= end and _follows(each, _AFTER_A_WORD)))
        and len(each["number"].partition(".")[0]) <= _LONGEST_LABEL
    ]
    values = tuple([each[0] for each in found if not start <= each.start() < end and each[0].lower() not in _HALVES])
    day = intern(date["other_date"] or "-".join(date.group("year", "month", "day")))
    stamp = (day, *[each[0] for each in found if each["hash"]])
    moment: tuple[int, ...] = _moment(date) if date["date"] else ()
    if date["seconds"]:
        moment = datetime.fromtimestamp(int(date["seconds"]), UTC).timetuple()[:6]
    return Name(shape, stamp, tuple(labels), values, True, (*moment, *rank), bool(moment), hour[1] if hour else "")


def shape_of(path: str) -> str:
    """Returns `read_name(path).shape` far more quickly, above all for parts that differ only in their extensions."""
    stem, dot, extension = (path := _COMPRESSED.sub("", path)).rpartition(".")
    return _shape(_masked(stem) + dot + _masked(extension) if _SEPARATE_EXTENSION.match(extension) else _masked(path))


@lru_cache(maxsize=256)
def _masked(text: str) -> str:
    return _varying().sub(lambda each: each["fixed"] or MASK, text)


@cache
def _varying() -> re.Pattern[str]:
    return re.compile(_VARYING)


@lru_cache(maxsize=256)  # so the names of a series also share one string
def _shape(masked: str) -> str:
    return _ADJACENT_MASKS.sub(MASK, masked)


def hosts_and_parts_in(path: str) -> str:
    """Returns the numbers that name a host or a volume by the look of them, as in `web1` or `vzdump-qemu-100`."""
    return " ".join(_HOST_OR_PART.findall(_with_only_numbers(path)))


def hosts_in(path: str) -> tuple[str, ...]:
    """Returns each word for a host with its number, such as `web1` or `vm-100`."""
    return tuple(_HOST.findall(_with_only_numbers(path))) if _HOST.search(path) else ()


def releases_in(path: str) -> set[str]:
    """Returns the numbers that name a release or a run by the look of them, as in `v7`, `1_8_0` or `pid812`."""
    return {*filter(str.isdigit, chain.from_iterable(_RELEASE.findall(_with_only_numbers(path))))}


def is_machine(host: str) -> bool:
    """Whether one of `hosts_in` can be nothing else, as `vm-100` is, while `db17` may be the seventeenth dump."""
    return bool(_MACHINE.match(host))


def words_in(path: str) -> list[str]:
    """Returns the words and the numbers of a name, and each word with its number. Dates and hashes are left out."""
    found = _NUMBERED_WORD.findall(_with_only_numbers(_COMPRESSED.sub("", path)))
    return list(dict.fromkeys(filter(None, chain.from_iterable(found))))


def _with_only_numbers(path: str) -> str:
    return _varying().sub(lambda each: each[0] if each["number"] or each["fixed"] else MASK, path)


def _follows(found: re.Match[str], word: re.Pattern[str]) -> bool:
    return bool(word.search(found.string, max(found.start() - len("shard-"), 0), found.start()))


def moment_in(path: str, zone: tzinfo | None, *, or_midnight: bool = False) -> float | None:
    """Returns the moment that a name gives by a date and a time of day, or by seconds since 1970."""
    found = list(_varying().finditer(path))
    date = next((each for each in found if each["hour"]), None)
    if or_midnight and not (date or any(each["seconds"] for each in found)):
        date = next((each for each in found if each["date"]), None)
    if not date:
        return next((float(each["seconds"]) for each in found if each["seconds"]), None)
    try:
        return datetime(*_moment(date), tzinfo=UTC if date["utc"] else zone).timestamp()
    except ValueError:
        return None


def _moment(date: re.Match[str]) -> tuple[int, int, int, int, int, int]:
    year, month, day, hour, minute, second = date.group("year", "month", "day", "hour", "minute", "second")
    return int(year), int(month), int(day), int(hour or 0), int(minute or 0), int(second or 0)
