"""Writes the `name_format` or the globs that select some names."""

import fnmatch
import os
import re
from collections.abc import Iterator, Sequence
from functools import cache
from statistics import median

from sweeper.commands.init.layout import SeenEntry, spread
from sweeper.config.name_format import parse_name_format
from sweeper.config.name_tokens import MONTHS
from sweeper.core import shapes
from sweeper.core.shapes import MASK

_Y, _M, _D = r"(?:19|20)\d\d", "(?:0[1-9]|1[0-2])", r"(?:0[1-9]|[12]\d|3[01])"
_SHORT, _LONG = "|".join(each[:3] for each in MONTHS), "|".join(MONTHS)
_SEP = "([-_./ ]?)"
_DAYS = [
    (rf"{_Y}([-_./]?){_M}([-_./]?){_D}", r"%Y\1%m\2%d"),
    (rf"{_Y}(/[a-z]+=){_M}(/[a-z]+=){_D}", r"%Y\1%m\2%d"),
    (rf"{_Y}([-_./])\d\d?\1\d\d?(?!\d)", r"%Y\1%-m\1%-d"),
    (rf"{_D}{_SEP}{_M}\1{_Y}", r"%d\1%m\1%Y"),
    (rf"{_M}{_SEP}{_D}\1{_Y}", r"%m\1%d\1%Y"),
    *(
        spelling
        for words, code in ((_SHORT, "%b"), (_LONG, "%B"))
        for spelling in (
            (rf"{_Y}{_SEP}(?:{words}){_SEP}{_D}", rf"%Y\1{code}\2%d"),
            (rf"{_D}{_SEP}(?:{words}){_SEP}{_Y}", rf"%d\1{code}\2%Y"),
            (rf"(?:{words}){_SEP}{_D}{_SEP}{_Y}", rf"{code}\1%d\2%Y"),
        )
    ),
]
_PERIODS = [
    (r"1[5-9]\d{8}(?!\d)", "%s"),
    (r"1[5-9]\d{8}(?:\d{3}){1,3}(?!\d)", "%s%f"),
    (rf"{_Y}([-_.]?W)[0-5]\d(?!\d)", r"%G\1%V"),
    (rf"{_Y}([-_/]){_M}(?![-_./]?\d)", r"%Y\1%m"),
]
# These could as well be numbers or versions, so the mtimes must agree.
_DOUBTFUL = [(rf"\d\d{_SEP}{_M}\1{_D}", r"%y\1%m\1%d"), (rf"{_D}{_SEP}{_M}\1\d\d", r"%d\1%m\1%y")]
_TIMES = [
    (r"([-_.T ]{0,3})(?:[01]\d|2[0-3])([-_.:h]?)[0-5]\d([-_.:m]?)[0-5]\d(?!\d)", r"\1%H\2%M\3%S"),
    (r"([-_.T ]{0,3})(?:[01]\d|2[0-3])([-_.:h]?)[0-5]\d(?!\.?\d)", r"\1%H\2%M"),
]
_ZONE = re.compile(r"(?:Z|UTC)(?![A-Za-z])")
_SPECIAL = re.compile(r"""[][{}\\?,;!$~^|()+"'\s]""")
_AGREES = 3 * 86400
_MOST_LISTED = 12

Spelling = tuple[str, str]
read_name = cache(shapes.read_name)  # each step of recognising asks again


def has_day(path: str) -> bool:
    return any(_find(pattern, path) for pattern, _ in _DAYS)


def days_in(name: str) -> int:
    return len(re.findall(rf"(?<!\d){_DAYS[0][0]}", name))


def formats_for(entries: Sequence[SeenEntry]) -> list[str]:
    """Returns the formats for the names of one shape. Empty if they have no date, or its reading is not sure."""
    few = spread(entries, 40)
    readings: dict[Spelling, float] = {}
    for spelling in (*_DAYS, *_PERIODS, *_DOUBTFUL):
        error = _error(few, spelling, None)
        if error is not None and (error < _AGREES or spelling not in _DOUBTFUL):
            readings[spelling] = error
    for spelling in readings:
        if spelling in _DAYS[3:5] and all(each in readings for each in _DAYS[3:5]) and readings[spelling] >= _AGREES:
            continue  # day and month could be swapped
        for time in (*_TIMES, None):
            if _error(entries, spelling, time) is not None:
                return list(dict.fromkeys(_format(each.path, spelling, time) or "" for each in entries))
    return []


def merged(formats: Sequence[str], *, always: bool = False) -> list[str]:
    """Shortens a long list with a wildcard for what precedes the date, and then for what follows it."""
    found = list(dict.fromkeys(formats))
    if always or len(found) > _MOST_LISTED:
        found = list(dict.fromkeys(re.sub(r"^[^%/]+?([-_.]?%[^%])", r"*\1", each) for each in found))
    if always or len(found) > _MOST_LISTED:
        tail = re.compile(r"(%[a-zA-Z][-_.])[^%/]+?((?:\.[a-z]\w{0,4}){0,2})$")
        found = list(dict.fromkeys(tail.sub(r"\1*\2", each) for each in found))
    return found


def for_any_name(text: str) -> str:
    """Puts a wildcard for the name of the database or host: before the date, or else between it and the suffixes."""
    directory, slash, name = text.rpartition("/")
    if name.startswith("%"):
        return directory + slash + re.sub(r"(%[a-zA-Z]Z?[-_])[^%.]+(?=\.[^%]*$)", r"\1*", name)
    return directory + slash + re.sub(r"^[^%]+?([-_.]?%[^%])", r"*\1", name)


def globs_for(entries: Sequence[SeenEntry]) -> list[str]:
    """Returns globs for the names of one shape, each with the narrowest mask that fits them all."""
    paths = [each.path for each in entries]
    shapes = [as_glob(shape) for shape in dict.fromkeys(map(_masked, paths))]
    for mask in ("[0-9]*", "[0-9a-f]" * 6 + "*"):
        globs = [shape.replace(MASK, mask) for shape in shapes]
        if all(any(fnmatch.fnmatchcase(path, glob) for glob in globs) for path in paths):
            return globs
    return shapes


def as_glob(text: str) -> str:
    """Puts `?` for each character that a glob would need escaped."""
    return "".join(each if each.isprintable() else "?" for each in _SPECIAL.sub("?", text))


def _masked(text: str) -> str:
    """The shape, with the compressor's suffix that a shape ignores."""
    return re.sub(r"\*+", MASK, read_name(text + "/").shape[:-1])


def _find(pattern: str, path: str, start: int = 0) -> re.Match[str] | None:
    return re.compile(rf"(?<!\d){pattern}", re.IGNORECASE | re.ASCII).search(path, start)


def _format(path: str, spelling: Spelling, time: Spelling | None) -> str | None:
    # Below a tree of dates, the name's own stamp is the more exact.
    name_start = len(os.path.dirname(path))
    start = name_start if _find(spelling[0], path, name_start) else 0
    parts, end = [], 0
    for before, codes, end in _stamps(path, start, spelling, time):  # noqa: B007
        parts += [_literal(before), codes]
    return "".join([*parts, _literal(path[end:])]) if parts else None


def _stamps(path: str, start: int, spelling: Spelling, time: Spelling | None) -> Iterator[tuple[str, str, int]]:
    """Yields the text before each stamp, its codes and its end. A range has two stamps."""
    end = 0
    for _ in range(2 if spelling in _DAYS else 1):
        if not (date := _find(spelling[0], path, max(start, end))):
            return
        before, codes, end = path[end : date.start()], date.expand(spelling[1]), date.end()
        if time:
            if not (clock := re.compile(time[0]).match(path, end)):
                return
            zone = _ZONE.match(path, clock.end())
            codes, end = codes + clock.expand(time[1]) + (zone[0] if zone else ""), (zone or clock).end()
        yield before, codes, end


@cache
def _literal(text: str) -> str:
    shape = "".join(each if each.isprintable() and each not in "{}\\" else MASK for each in _masked(text))
    return re.sub(r"\*+", MASK, shape).replace("%", "%%")


def _error(entries: Sequence[SeenEntry], spelling: Spelling, time: Spelling | None) -> float | None:
    """Returns how far the dates usually are from the mtimes, or None unless the spelling reads every name."""
    errors, compiled = [], {}
    for entry in entries:
        if not (text := _format(entry.path, spelling, time)):
            return None
        if text not in compiled:
            try:
                compiled[text] = parse_name_format(text)
            except ValueError:
                return None
        if not (parsed := compiled[text].parse(entry.path, None)) or parsed.start is None:
            return None
        errors.append(abs(parsed.start - entry.mtime))
    return median(errors)
