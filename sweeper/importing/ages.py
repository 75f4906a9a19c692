"""Turns find's tests of time into a `max_age`."""

import math
import re
from fractions import Fraction

from sweeper.importing.expression import AGES, NEWER
from sweeper.importing.logic import Clause, Test
from sweeper.importing.notes import Notes, refuse
from sweeper.importing.policy_keys import NO_AGE, SHORT_AGE

_DAY = 86400
_UNITS = {"sec": 1, "second": 1, "min": 60, "minute": 60, "hour": 3600, "day": _DAY, "week": 7 * _DAY}
_UNITS |= {"fortnight": 14 * _DAY, "month": 31 * _DAY, "year": 366 * _DAY}
_RELATIVE = re.compile(rf"(?:(?:now|today) ?)?(- ?)?([0-9]{{1,9}}) ?({'|'.join(_UNITS)})s?( ago)?")


def read_age(clause: Clause, has_age: bool, notes: Notes) -> tuple[int, tuple[str, ...]]:
    """Returns the seconds, and the times that must all be that old."""
    ages: dict[str, int] = {}
    for test in clause.tests:
        if test.name in AGES:
            newer = test.name in NEWER
            clock = f"{test.name[-2 if newer else 1]}time"
            ages[clock] = max(ages.get(clock, 1), (_seconds_ago if newer else _seconds)(test, notes))
    if not ages:
        if has_age:  # the line deletes at any age, which its author cannot have meant
            refuse("a deletion with no age test before it", "put the -mtime first, and alternatives in \\( \\)")
        if clause.only_lists:
            refuse("a find that deletes nothing and has no age test", "add -delete, or a test like -mtime +7")
        notes.differences.append(NO_AGE)
        return SHORT_AGE, ("mtime",)
    if len(set(ages.values())) > 1:
        notes.differences.append("The longest of the ages applies to each of the times.")
    return max(ages.values()), tuple(ages)


def _seconds_ago(test: Test, notes: Notes) -> int:
    text = " ".join(test.value.lower().split())
    found = _RELATIVE.fullmatch(re.sub(r"^last (\w+)$", r"1 \1 ago", text.replace("yesterday", "last day")))
    if test.holds or found is None or bool(found[1]) == bool(found[4]):
        refuse(str(test), f"a policy deletes all that is older than some age; write ! {test.name} '7 days ago'")
    if found[3] in ("month", "year"):
        notes.differences.append(f"A {found[3]} is taken at its longest, {_UNITS[found[3]] // _DAY} days.")
    return int(found[2]) * _UNITS[found[3]]


def _seconds(test: Test, notes: Notes) -> int:
    number = re.fullmatch(r"([-+]?)([0-9]{1,9}(?:\.[0-9]{1,9})?)", test.value)
    if number is None:
        refuse(str(test), "it needs a number, like +7")
    if number[1] != ("+" if test.holds else "-"):
        refuse(str(test), f"a policy deletes all that is older than some age; write {test.name} +{number[2]}")
    count = Fraction(number[2])
    if test.name.endswith("min"):
        return math.ceil(count * 60)
    if not test.holds:
        return math.ceil(count * _DAY)
    notes.differences.append(f"find rounds ages down to whole days, so {test} means {float(count + 1):g} days or more.")
    return math.ceil((count + 1) * _DAY)
