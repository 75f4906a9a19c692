"""`name_format`: reads the time and the named fields out of an item's name."""

import re
import time
from collections.abc import Sequence
from datetime import UTC, datetime, timezone, tzinfo
from functools import cached_property, lru_cache
from typing import NamedTuple

from sweeper._dataclass import dataclass
from sweeper.config.name_dates import EPOCH, epoch_number, is_fragment, says_utc, time_span, whole_stamp
from sweeper.config.name_tokens import (
    CODES,
    HINT,
    SECOND,
    expressions,
    first_mismatch,
    is_free,
    lazy,
    matched_length,
    tokenize,
)

_NEEDS = {
    "month": "year",
    "day": "month",
    "ordinal": "year",
    "hour": "day",
    "minute": "hour",
    "second": "minute",
    "fraction": "second",
    "offset": "hour",
    "isoyear": "week",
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
    date_parts: tuple[str, ...]
    date_groups: tuple[int, ...]
    """Where `regex` has each of those."""
    has_date: bool
    lazy_regex: re.Pattern[str] | None
    """Finds the date as early in the name as it can be, where wildcards leave a choice."""
    has_epoch: bool
    is_utc: bool
    """The format itself says that its time is UTC, as with a literal `Z`."""

    @property
    def depth(self) -> int:
        return self.text.count("/") + 1

    def parse(self, name: str, zone: tzinfo | None) -> ParsedName | None:
        """The name's fields and time. None unless the whole name matches and its date exists.

        `zone` is the policy's `timezone`. Without one, the time is UTC if the format says so, else the host's.
        """
        match = self.regex.fullmatch(name)
        if match is None:
            return None
        if zone is None and self.is_utc:
            zone = UTC
        # Where there are several readings, the newest keeps the item longest.
        if self.has_epoch:
            match = whole_stamp(sorted(self._matches(match), key=lambda each: -int(each[EPOCH])))
            return self._read(match, zone) if match else None
        if self.lazy_regex is None:
            return self._read(match, zone)
        readings = (self._read(each, zone) for each in self._matches(match))
        return max(filter(None, readings), key=lambda reading: reading.end or 0, default=None)

    def other_reading(self, name: str, field: str) -> str | None:
        """A value that `field` could take in this name, other than the one that `parse` gives, if there is one."""
        if field not in self.fields or (parsed := self.parse(name, UTC)) is None:
            return None
        regex, ruled_out = _excluding(self.regex.pattern, field), f"/{parsed.fields[field]}/"
        while match := regex.match(name + ruled_out):
            if self._read(match, UTC) and not (self.has_epoch and is_fragment(match)):
                return match[field]
            ruled_out += f"{match[field]}/"
        return None

    def mismatch(self, name: str) -> str:
        """A phrase that says where a name that `parse` rejects stops matching. It quotes the name without escaping."""
        match = self.regex.fullmatch(name)
        if match is None:
            return first_mismatch(self.tokens, name)
        if self.has_epoch:
            number = max(map(epoch_number, self._matches(match)), key=len)
            return f'at "{number}", where %s would read only a part of the number'
        spans = [match.span(group) for group in self.regex.groupindex if group[0] == "_"]
        return f'at "{name[spans[0][0] : spans[-1][1]] if spans else name}", a date or time that does not exist'

    def render(self, field_value: str, moment: datetime) -> str:
        """A name that `parse` reads as `moment`, with `field_value` in every field and wildcard.

        Pass `moment.astimezone(zone)`, with the zone that `parse` will get.
        """
        # Without a zone, astimezone() gives a bare offset. A policy's own timezone is a named zone, or UTC itself.
        if self.is_utc and isinstance(moment.tzinfo, timezone):
            moment = moment.astimezone(UTC)
        return "".join(field_value if is_free(token) else _written(token, moment) for token in self.tokens)

    def _matches(self, greedy: re.Match[str]) -> list[re.Match[str]]:
        """A match for each place in the name at which a stamp can begin."""
        name = greedy.string
        earliest = self.lazy_regex.fullmatch(name) if self.lazy_regex else None
        if earliest is None or earliest.regs == greedy.regs:
            return [greedy]
        group = EPOCH if self.has_epoch else next(group for group in self.regex.groupindex if group[0] == "_")
        second = [each for each in self.regex.groupindex if each[0] == "_" and each[-1] == SECOND]
        pinned = (
            _pinned(self.regex.pattern, each, start).fullmatch(name)
            for each in (group, *second[:1])
            for start in range(earliest.start(each) + 1, greedy.start(each))
        )
        return [greedy, earliest, *filter(None, pinned)]

    def _read(self, match: re.Match[str], zone: tzinfo | None) -> ParsedName | None:
        fields = dict(zip(self.fields, map(match.group, self.fields), strict=False)) if self.fields else {}
        if not self.has_date:
            return ParsedName(fields, None, None)
        span = _span(self.date_parts, match.group(0, *self.date_groups)[1:], zone, time.tzname)
        return span and ParsedName(fields, *span)


@lru_cache(maxsize=64)  # neighbours often share a date, as the members of a set do
def _span(
    names: tuple[str, ...], values: tuple[str, ...], zone: tzinfo | None, host_zone: object
) -> tuple[float, float] | None:
    """Returns None if there is no such date. `host_zone` only keeps the cache from outliving a change of it."""
    parts = dict(zip(names, values, strict=True))
    try:
        span = time_span(parts, zone)
        if SECOND in "".join(names):
            return max(span, time_span({part[:-1]: value for part, value in parts.items() if part[-1] == SECOND}, zone))
        return span
    except (ValueError, OverflowError, OSError):
        return None


def parse_name_format(text: str) -> NameFormat:
    if any(part in ("", ".", "..") for part in text.split("/")) or "\0" in text:
        raise ValueError(f"{text!r} must be a name or a relative path; {HINT}")
    if any(len(re.findall(r"\{|\*+", part)) > _MOST_WILDCARDS for part in text.split("/")):
        raise ValueError(f"{text!r} has over {_MOST_WILDCARDS} fields and wildcards in one name; merge some")
    tokens = tokenize(text)
    regex = re.compile("".join(expressions(tokens)))
    parts = {CODES[token].part for token in tokens if token in CODES}
    known = parts | ({"day"} if "ordinal" in parts or {"week", "weekday"} <= parts else set())
    if "week" in parts and parts.isdisjoint(("isoyear", "day", "ordinal", "epoch")):
        reason = "with %Y, the days around New Year would read a year off"
        raise ValueError(f"{text!r} gives the week but not %G, the year that weeks are counted in; {reason}")
    parts.discard("weekday")  # alone, it is no date
    for part in sorted(parts & _NEEDS.keys()):
        if _NEEDS[part] not in known and "epoch" not in parts:
            raise ValueError(f"{text!r} gives the {part} but not the {_NEEDS[part]}; {HINT}")
    date_can_move = parts and sum(is_free(token) or token == "%s" for token in tokens) > 1
    return NameFormat(
        text=text,
        tokens=tokens,
        regex=regex,
        fields=tuple(group for group in regex.groupindex if group[0] != "_"),
        date_parts=tuple(group[1:] for group in regex.groupindex if group[0] == "_"),
        date_groups=tuple(number for group, number in regex.groupindex.items() if group[0] == "_"),
        has_date=bool(parts),
        lazy_regex=re.compile(lazy(regex.pattern)) if date_can_move else None,
        has_epoch="epoch" in parts,
        is_utc=says_utc(tokens),
    )


def _written(token: str, moment: datetime) -> str:
    if token == "%s":  # strftime would take the time to be in the host's zone
        return str(int(moment.timestamp()))
    return moment.strftime(token) if token[0] == "%" else token


@lru_cache(maxsize=1024)
def _pinned(expression: str, group: str, start: int) -> re.Pattern[str]:
    """The expression, with `group` made to begin at `start`."""
    return re.compile(expression.replace(f"(?P<{group}>", rf"(?<=\A(?s:.){{{start}}})(?P<{group}>", 1))


@lru_cache(maxsize=1024)
def _excluding(expression: str, field: str) -> re.Pattern[str]:
    """Matches the name in `NAME/VALUE/VALUE/`, with `field` as none of the values. One regex so serves every name."""
    return re.compile(rf"{lazy(expression)}(?=/)(?!(?:/[^/]*)*/(?P={field})/)")


@dataclass(frozen=True)
class NameFormats:
    """All have the same depth, and all or none have a date. The first is the one in which sweeper writes a name."""

    formats: tuple[NameFormat, ...]

    @property
    def text(self) -> str:
        return ", ".join(each.text for each in self.formats)

    @property
    def tokens(self) -> tuple[str, ...]:
        return self.formats[0].tokens

    @property
    def has_date(self) -> bool:
        return self.formats[0].has_date

    @cached_property
    def depth(self) -> int:
        return self.formats[0].depth

    @cached_property
    def fields(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(field for each in self.formats for field in each.fields))

    def parse(self, name: str, zone: tzinfo | None) -> ParsedName | None:
        """Returns the latest reading, or of equal ones the first. A field that its format lacks is empty."""
        if len(self.formats) == 1:
            return self.formats[0].parse(name, zone)
        if (best := self._best(name, zone)) is None:
            return None
        return best[1]._replace(fields=dict.fromkeys(self.fields, "") | best[1].fields)

    def other_reading(self, name: str, field: str) -> str | None:
        if len(self.formats) == 1:
            return self.formats[0].other_reading(name, field)
        return best[0].other_reading(name, field) if (best := self._best(name, None)) else None

    def mismatch(self, name: str) -> str:
        """Says where a rejected name stops matching the format that it follows furthest."""
        nearest = max(self.formats, key=lambda each: matched_length(each.tokens, name))
        return (f'"{nearest.text}" ' if len(self.formats) > 1 else "") + nearest.mismatch(name)

    def render(self, field_value: str, moment: datetime) -> str:
        return self.formats[0].render(field_value, moment)

    def _best(self, name: str, zone: tzinfo | None) -> tuple[NameFormat, ParsedName] | None:
        readings = ((each, parsed) for each in self.formats if (parsed := each.parse(name, zone)))
        return max(readings, key=lambda reading: reading[1].end or 0, default=None)


def parse_name_formats(texts: Sequence[str]) -> NameFormats:
    first, *others = formats = tuple(map(parse_name_format, dict.fromkeys(texts)))
    for other in others:
        if other.depth != first.depth:
            raise ValueError(f"{first.text!r} and {other.text!r} select at different depths; give each a policy")
        if other.has_date != first.has_date:
            raise ValueError(f"only one of {first.text!r} and {other.text!r} has a date; give each a policy")
    return NameFormats(formats)
