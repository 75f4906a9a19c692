"""`name_format`: reads the time and the named fields out of an item's name."""

import re
from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, datetime, timezone, tzinfo
from functools import cached_property, lru_cache
from itertools import chain, count
from typing import NamedTuple, TypeVar

from sweeper._dataclass import dataclass
from sweeper.config.name_dates import EPOCH, epoch_number, is_fragment, says_utc, span_of, spans_of, whole_stamp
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
_FEW_NAMES = 8
_NAMES_AT_ONCE = 4096  # a match and its groups take 500 bytes
_T = TypeVar("_T")


class ParsedName(NamedTuple):
    fields: dict[str, str]
    start: float | None
    end: float | None
    """A name with no time of day stands for a whole day, month or year."""


@dataclass
class Readings:
    """A `ParsedName` for each of some names, as columns."""

    names: Sequence[str]
    fields: Mapping[str, Sequence[str | None]]
    starts: Sequence[float | None]
    ends: Sequence[float | None]

    @classmethod
    def of(cls, parsed: Mapping[str, ParsedName], fields: Iterable[str]) -> "Readings":
        rows = parsed.values()
        columns = {field: [row.fields[field] for row in rows] for field in fields}
        return cls([*parsed], columns, [row.start for row in rows], [row.end for row in rows])

    @classmethod
    def joined(cls, parts: Sequence["Readings"]) -> "Readings":
        """Returns the rows of one part or more, which the same formats have read."""
        names, fields, starts, ends = zip(*((it.names, it.fields, it.starts, it.ends) for it in parts), strict=True)
        columns = {field: [*chain.from_iterable(each[field] for each in fields)] for field in parts[0].fields}
        return cls([*chain(*names)], columns, [*chain(*starts)], [*chain(*ends)])

    def only(self, names: Sequence[str]) -> "Readings":
        """Returns a row for each of some names. One that has none here gets None in every column."""
        if names == self.names:
            return self
        rows = list(map(self._rows.get, names))

        def picked(column: Sequence[_T]) -> list[_T | None]:
            return [None if row is None else column[row] for row in rows]

        fields = {field: picked(column) for field, column in self.fields.items()}
        return Readings(names, fields, picked(self.starts), picked(self.ends))

    def are_read(self) -> list[bool]:
        """Returns False for each row that has None in every column."""
        rows = zip(self.starts, *self.fields.values(), strict=True)
        return [any(value is not None for value in row) for row in rows]

    @cached_property
    def _rows(self) -> dict[str, int]:
        return dict(zip(self.names, count()))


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
        zone = zone or (UTC if self.is_utc else None)
        match = self.regex.fullmatch(name)
        match = match and self._newest(match, zone)
        return match and self._read(match, zone)

    def read(self, names: Sequence[str], zone: tzinfo | None) -> Readings:
        """Does `parse` for many names, and leaves out those that it rejects."""
        zone = zone or (UTC if self.is_utc else None)
        matches = list(filter(None, map(self.regex.fullmatch, names)))
        if self.has_epoch or self.lazy_regex:
            matches = [newest for match in matches if (newest := self._newest(match, zone))]
        if not matches:
            return Readings.of({}, self.fields)
        names = [match.string for match in matches]
        columns = [names, *zip(*map(re.Match.groups, matches), strict=True)]
        fields = {field: columns[self.regex.groupindex[field]] for field in self.fields}
        if not self.has_date:
            return Readings(names, fields, [None] * len(names), [None] * len(names))
        starts, ends = spans_of(self.date_parts, [columns[group] for group in self.date_groups], zone)
        found = Readings(names, fields, starts, ends)
        if None not in starts:
            return found
        return found.only([name for name, start in zip(names, starts, strict=True) if start is not None])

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

    def _newest(self, match: re.Match[str], zone: tzinfo | None) -> re.Match[str] | None:
        """Where there are several readings, the newest keeps the item longest."""
        if self.has_epoch:
            return whole_stamp(sorted(self._matches(match), key=lambda each: -int(each[EPOCH])))
        if len(matches := self._matches(match)) == 1:
            return match
        ends = {each: parsed.end or 0 for each in matches if (parsed := self._read(each, zone))}
        return max(ends, key=ends.__getitem__, default=None)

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
        span = span_of(self.date_parts, match.group(0, *self.date_groups)[1:], zone)
        return span and ParsedName(fields, *span)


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

    def read(self, names: Sequence[str], zone: tzinfo | None) -> Readings:
        """Does `parse` for many names, and leaves out those that it rejects."""
        if len(self.formats) > 1 or len(names) <= _FEW_NAMES:
            return Readings.of({name: parsed for name in names if (parsed := self.parse(name, zone))}, self.fields)
        starts = range(0, len(names), _NAMES_AT_ONCE)
        return Readings.joined([self.formats[0].read(names[at : at + _NAMES_AT_ONCE], zone) for at in starts])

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
