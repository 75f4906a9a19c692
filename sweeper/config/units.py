"""Durations, sizes and shares. Each parser takes the whole text or refuses it."""

import math
import re
from fractions import Fraction

from sweeper._dataclass import dataclass
from sweeper._text import human_size
from sweeper.config.mistakes import check_number

_NUMBER = r"[0-9]{1,18}(?:\.[0-9]{1,9})?"
_SECONDS = {
    name: seconds
    for seconds, names in {
        1: "s sec secs second seconds",
        60: "min mins minute minutes",
        3600: "h hr hrs hour hours",
        86400: "d day days",
        604800: "w wk wks week weeks",
    }.items()
    for name in names.split()
}
_BYTES = {"b": 1, "byte": 1, "bytes": 1} | {
    prefix + suffix: base**power
    for power, prefix in enumerate("kmgtp", start=1)
    for suffix, base in (("b", 1000), ("ib", 1024), ("", 1024))
}
_LONGEST_DURATION = 1000 * 365 * 86400


@dataclass(frozen=True)
class Share:
    """A percentage of something that is only known at run time."""

    percent: float

    def of(self, whole: int) -> float:
        return whole * self.percent / 100

    def __str__(self) -> str:
        return f"{self.percent:g}%"


class WrittenSize(int):
    """A number of bytes that remembers how the config spelt it. Arithmetic on it gives a plain int."""

    text: str


def size_as_written(size: int | Share) -> str:
    """Returns a configured size or share in the user's own words."""
    if isinstance(size, Share):
        return str(size)
    return size.text if isinstance(size, WrittenSize) else human_size(size)


def parse_duration(value: object) -> float:
    """Returns seconds. A day is always 24 hours."""
    hint = 'write it like "90min", "48h", "7d" or "2 weeks"'
    text = _with_unit(value, hint)
    if not re.fullmatch(rf"(?:{_NUMBER} ?[a-z]+ ?)+", text):
        raise ValueError(f"{value!r} is not a duration; {hint}")
    seconds = Fraction(0)
    for number, unit in re.findall(rf"({_NUMBER}) ?([a-z]+)", text):
        if unit == "m":
            fix = f'write "{math.ceil(Fraction(number) * 31)}d" for months, or "{number}min" for minutes'
            raise ValueError(f"{value!r} could mean months or minutes; {fix}")
        if unit not in _SECONDS:
            raise ValueError(f"{value!r} has the unknown unit {unit!r}; use s, min, h, d or w (a year is 365d)")
        seconds += Fraction(number) * _SECONDS[unit]
    if not 0 < seconds <= _LONGEST_DURATION:
        raise ValueError(f"{value!r} must be more than zero and at most 1000 years; {hint}")
    return float(seconds)


def parse_rate(value: object) -> float:
    """Returns a number for each second."""
    hint = 'write a count and a time, like "200/s" or "1000/min"'
    match = re.fullmatch(rf"({_NUMBER}) ?/ ?([a-z]+)", _with_unit(value, hint))
    if not match or match[2] not in _SECONDS or not float(match[1]):
        raise ValueError(f"{value!r} is not a rate above zero; {hint}")
    return float(match[1]) / _SECONDS[match[2]]


def parse_size(value: object, *, may_be_zero: bool = False) -> int:
    """Returns bytes. MB is decimal; MiB and M are binary."""
    hint = 'write it like "500MB" (decimal) or "10GiB" (binary)'
    match = re.fullmatch(rf"({_NUMBER}) ?([a-z]+)", _with_unit(value, hint))
    if not match or match[2] not in _BYTES:
        raise ValueError(f"{value!r} is not a size; {hint}")
    size = WrittenSize(Fraction(match[1]) * _BYTES[match[2]] // 1)
    if size < 1 and not may_be_zero:
        raise ValueError(f"{value!r} must be at least one byte; {hint}")
    size.text = " ".join(str(value).split())
    return size


def parse_size_or_share(value: object) -> int | Share:
    return _share(value) if isinstance(value, str) and "%" in value else parse_size(value)


def parse_count_or_share(value: object) -> int | Share:
    if isinstance(value, str) and "%" in value:
        return _share(value)
    if type(value) is not int or value < 1:
        raise ValueError(f'{value!r} is not a count or a share; write it like 100 or "50%"')
    return value


def _share(value: str) -> Share:
    match = re.fullmatch(rf"\s*({_NUMBER})\s*%\s*", value)
    if not match or not 0 < float(match[1]) <= 100:
        raise ValueError(f'{value!r} is not a share above 0% and up to 100%; write it like "15%"')
    return Share(float(match[1]))


def _with_unit(value: object, hint: str) -> str:
    text = " ".join(str(value).lower().split())
    if not isinstance(value, str) or re.fullmatch(_NUMBER, text):
        raise ValueError(f"{value!r} has no unit; {hint}")
    check_number(value)
    return text
