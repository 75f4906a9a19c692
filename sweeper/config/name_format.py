"""`name_format`: reads the time and the named fields out of an item's name."""

import re
from dataclasses import dataclass
from datetime import datetime, timedelta, tzinfo
from functools import lru_cache
from typing import NamedTuple

_MONTHS = "january february march april may june july august september october november december".split()  # noqa: SIM905
_SHORTHANDS = {"%F": ("%Y", "-", "%m", "-", "%d"), "%T": ("%H", ":", "%M", ":", "%S")}
_CODES = {
    "%Y": ("year", "[0-9]{4}"),
    "%y": ("year", "[0-9]{2}"),
    "%m": ("month", "[0-9]{2}"),
    "%b": ("month", f"(?ai:{'|'.join(month[:3] for month in _MONTHS)})"),
    "%B": ("month", f"(?ai:{'|'.join(_MONTHS)})"),
    "%d": ("day", "[0-9]{2}"),
    "%j": ("ordinal", "[0-9]{3}"),
    "%H": ("hour", "[0-9]{2}"),
    "%M": ("minute", "[0-9]{2}"),
    "%S": ("second", "[0-9]{2}"),
    "%f": ("fraction", "[0-9]{1,9}"),
    "%z": ("offset", "Z|[+-][0-9]{2}:?[0-9]{2}"),
    "%s": ("epoch", "[0-9]{9,10}"),
}
_NEEDS = {
    "month": "year",
    "day": "month",
    "ordinal": "year",
    "hour": "day",
    "minute": "hour",
    "second": "minute",
    "fraction": "second",
    "offset": "hour",
}
_MOST_WILDCARDS = 4  # in one component: each multiplies the work of a failed match


class ParsedName(NamedTuple):
    fields: dict[str, str]
    start: float | None
    end: float | None
    """A name with no time of day stands for a whole day, month or year."""


@dataclass(frozen=True)
class NameFormat:
    text: str
    tokens: tuple[str, ...]
    regex: re.Pattern[str]
    fields: tuple[str, ...]
    has_date: bool
    lazy_regex: re.Pattern[str] | None
    """Finds the date as early in the name as it can be, where wildcards leave a choice."""

    @property
    def depth(self) -> int:
        return self.text.count("/") + 1

    def parse(self, name: str, zone: tzinfo | None) -> ParsedName | None:
        """None unless the whole name matches and its date exists."""
        match = self.regex.fullmatch(name)
        if match is None:
            return None
        if self.lazy_regex is None:
            return self._read(match, zone)
        # With `*%s`, the wildcard could take a stamp's first digit. The newest reading keeps the item longest.
        readings = (self._read(each, zone) for each in _alternatives(match, self.lazy_regex))
        return max(filter(None, readings), key=lambda reading: reading.end or 0, default=None)

    def _read(self, match: re.Match[str], zone: tzinfo | None) -> ParsedName | None:
        fields = {field: match[field] for field in self.fields}
        if not self.has_date:
            return ParsedName(fields, None, None)
        parts = {group[1:]: value for group, value in match.groupdict().items() if group[0] == "_"}
        try:
            return ParsedName(fields, *_span(parts, zone))
        except (ValueError, OverflowError, OSError):
            return None

    def render(self, field_value: str, moment: datetime) -> str:
        """A name that this format matches, with `field_value` in every field and wildcard."""
        return "".join(field_value if token[0] in "{*" else _written(token, moment) for token in self.tokens)


def _written(token: str, moment: datetime) -> str:
    if token == "%s":  # strftime would take the time to be in the host's zone
        return str(int(moment.timestamp()))
    return moment.strftime(token) if token[0] == "%" else token


def _alternatives(greedy: re.Match[str], lazy_regex: re.Pattern[str]) -> list[re.Match[str]]:
    """A match for each place in the name at which the date can begin."""
    name, lazy = greedy.string, lazy_regex.fullmatch(greedy.string)
    if lazy is None or lazy.regs == greedy.regs:
        return [greedy]
    first = next(group for group in lazy_regex.groupindex if group[0] == "_")
    between = range(lazy.start(first) + 1, greedy.start(first))
    return [greedy, lazy, *filter(None, (_pinned(greedy.re.pattern, start).fullmatch(name) for start in between))]


@lru_cache(maxsize=1024)
def _pinned(expression: str, start: int) -> re.Pattern[str]:
    return re.compile(expression.replace("(?P<_", rf"(?<=\A(?s:.){{{start}}})(?P<_", 1))


def parse_name_format(text: str) -> NameFormat:
    hint = 'write it like "{suite}-%Y%m%d-%H%M%S"'
    if any(part in ("", ".", "..") for part in text.split("/")) or "\0" in text:
        raise ValueError(f"{text!r} must be a name or a relative path; {hint}")
    if any(len(re.findall(r"\{|\*+", part)) > _MOST_WILDCARDS for part in text.split("/")):
        raise ValueError(f"{text!r} has over {_MOST_WILDCARDS} fields and wildcards in one name; merge some")
    written = re.findall(r"%.?|\{\w*\}|\*+|.", text, re.S)
    tokens = tuple(token for each in written for token in _SHORTHANDS.get(each, (each,)))
    groups: dict[str, str] = {}
    pieces = [_piece(token, groups, hint) for token in tokens]
    parts = {group[1:] for group in groups if group[0] == "_"}
    known = parts | ({"day"} if "ordinal" in parts else set())
    for part in sorted(parts & _NEEDS.keys()):
        if _NEEDS[part] not in known and "epoch" not in parts:
            raise ValueError(f"{text!r} gives the {part} but not the {_NEEDS[part]}; {hint}")
    fields = tuple(group for group in groups if group[0] != "_")
    expression, lazy = "".join(pieces), None
    if parts and sum(token[0] in "{*" or token == "%s" for token in tokens) > 1:
        lazy = re.compile(expression.replace("[^/]*", "[^/]*?").replace("[^/]+", "[^/]+?"))
    return NameFormat(text, tokens, re.compile(expression), fields, bool(parts), lazy)


def _piece(token: str, groups: dict[str, str], hint: str) -> str:
    if token[0] == "*":
        return "[^/]*"
    if token == "%%":
        return "%"
    if token in _CODES:
        group, expression = "_" + _CODES[token][0], _CODES[token][1]
    elif token[0] == "%":
        raise ValueError(f"{token!r} is not a supported code; use {' '.join([*_CODES, *_SHORTHANDS])}")
    elif token[0] in "{}":
        group, expression = token[1:-1], "[^/]+"
        if not re.fullmatch(r"[A-Za-z]\w*", group, re.ASCII) or group in ("parent", "none"):
            raise ValueError(f"{token!r} is not a usable field; {hint}")
    else:
        return re.escape(token)
    if group not in groups:
        groups[group] = token
        return f"(?P<{group}>{expression})"
    if groups[group] != token:
        raise ValueError(f"{token} and {groups[group]} both give the {group[1:]}; replace one with *")
    return f"(?P={group})"


def _span(parts: dict[str, str], zone: tzinfo | None) -> tuple[float, float]:
    if "epoch" in parts:
        return float(parts["epoch"]), float(parts["epoch"])
    year = int(parts["year"])
    if len(parts["year"]) == 2:
        year += 2000 if year < 69 else 1900
    month = parts.get("month", "1").lower()
    number = int(month) if month.isdigit() else [name[:3] for name in _MONTHS].index(month[:3]) + 1
    if "offset" in parts:
        zone = datetime.strptime(parts["offset"], "%z").tzinfo
    start = datetime(year, number, int(parts.get("day", 1)), tzinfo=zone)
    if "ordinal" in parts:
        start = start.replace(month=1, day=1) + timedelta(days=int(parts["ordinal"]) - 1)
        if start.year != year:
            raise ValueError("no such day of the year")
    if "hour" in parts:
        hour, minute, second = (int(parts.get(part, 0)) for part in ("hour", "minute", "second"))
        moment = start.replace(hour=hour, minute=minute, second=second)
        # A time that DST makes ambiguous reads as the later one, which keeps the item longer.
        seconds = max(moment.timestamp(), moment.replace(fold=1).timestamp())
        seconds += float("0." + parts.get("fraction", "0"))
        return seconds, seconds
    if "day" in parts or "ordinal" in parts:
        following = start + timedelta(days=1)
    elif "month" in parts:
        following = (start + timedelta(days=31)).replace(day=1)
    else:
        following = start.replace(year=year + 1)
    return start.timestamp(), following.timestamp() - 0.001
