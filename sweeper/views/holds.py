"""Shows holds, in words and as JSON."""

from collections.abc import Mapping, Sequence
from itertools import groupby, islice
from typing import Any

from sweeper._text import escape, plural, utc_stamp
from sweeper.core.holds import Hold, Terms
from sweeper.terminal.screen import Screen, Style
from sweeper.views.wording import moment_in_words


def hold_as_dict(hold: Hold) -> dict[str, Any]:
    terms = hold.terms
    return {
        "path": escape(hold.target.path),
        "user": escape(terms.user),
        "placed": utc_stamp(terms.placed),
        "until": None if terms.until is None else utc_stamp(terms.until),
        "reason": escape(terms.reason) or None,
    }


def end_in_words(terms: Terms, now: float) -> str:
    return "until it is released" if terms.until is None else f"until {moment_in_words(terms.until, now)}"


def origin_in_words(terms: Terms) -> str:
    reason = f": {escape(terms.reason)}" if terms.reason else ", with no reason given"
    return f"by {escape(terms.user)} at {utc_stamp(terms.placed)}{reason}"


def in_order(holds: Sequence[Hold]) -> list[Hold]:
    """Sorts by the end, soonest first, and keeps together those that were placed together."""
    return sorted(holds, key=lambda hold: (hold.terms.until or float("inf"), str(hold.terms), hold.terms.placed, hold))


def show_holds(
    screen: Screen,
    holds: Sequence[Hold],
    now: float,
    most: int | None = None,
    rest: str = "",
    renamed: Mapping[Hold, str] = {},
) -> None:
    """Shows up to `most` holds. `rest` is the command that lists all."""
    for terms, same in groupby(islice(in_order(holds), most), lambda hold: hold.terms):
        screen.prose(f"Held {end_in_words(terms, now)}", "  ")
        screen.prose(f"Placed {origin_in_words(terms)}", "  ", Style.DIM)
        for hold in same:
            new_name = f" (now {escape(renamed[hold])})" if hold in renamed else ""
            screen.line(f"    {escape(hold.target.path)}{new_name}")
    if most is not None and len(holds) > most:
        screen.line(f"  For the other {plural(len(holds) - most, 'hold')}, run: {rest}")
