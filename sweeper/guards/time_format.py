"""A table's times must agree with `time_format`: read in the wrong unit, every row would look expired."""

from typing import NoReturn

from sweeper._text import utc_stamp
from sweeper.errors import AbortError

_YEAR_1971, _YEAR_2000, _YEAR_3000 = 31_536_000, 946_684_800, 32_503_680_000


def plausible(time_format: str) -> tuple[float, float]:
    """Numbers get the narrower range, as they may count from another epoch: Apple's read as the 1990s."""
    return _YEAR_1971 if time_format == "iso" else _YEAR_2000, _YEAR_3000


def wrong_type(target: str, value: object, time_format: str) -> NoReturn:
    found, fitting = ("a number", '"unix" or "unix_ms"') if time_format == "iso" else ("a date in text", '"iso"')
    _abort(target, value, f'is {found}, but time_format is "{time_format}"', f"set time_format to {fitting}")


def implausible(target: str, value: object, seconds: float, time_format: str) -> NoReturn:
    year = "a year after 3000" if seconds >= _YEAR_3000 else f"the year {utc_stamp(seconds).partition('-')[0]}"
    _abort(target, value, f'reads as {year} with time_format = "{time_format}"', "correct time_format")


def _abort(target: str, value: object, problem: str, remedy: str) -> NoReturn:
    raise AbortError(
        "time-format", f"the time {value!r:.60} of {target} {problem}; {remedy}, or leave such rows out with `where`"
    )
