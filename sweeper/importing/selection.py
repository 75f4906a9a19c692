"""What one clause of find selects, in a policy's terms: types, an age, sizes, owners, names and exclusions."""

import math
import re
from collections.abc import Iterable
from fractions import Fraction
from typing import NamedTuple

from sweeper.importing.expression import AGES, NAMES, NEWER, PATHS, Clause, Test
from sweeper.importing.notes import ImportNotes, refuse
from sweeper.importing.pipes import RemovalMode
from sweeper.importing.policy_keys import NO_AGE, SHORT_AGE, in_largest_unit

_LETTERS = {"f": {"file"}, "d": {"dir"}, "l": {"symlink", "dangling"}}
_EVERYTHING = frozenset({"file", "dir", "symlink", "dangling", "special"})
_DAY = 86400
_SECONDS = {"sec": 1, "second": 1, "min": 60, "minute": 60, "hour": 3600, "day": _DAY, "week": 7 * _DAY}
_SECONDS |= {"fortnight": 14 * _DAY, "month": 31 * _DAY, "year": 366 * _DAY}
_RELATIVE = re.compile(rf"(?:(?:now|today) ?)?(- ?)?([0-9]{{1,9}}) ?({'|'.join(_SECONDS)})s?( ago)?")
_SIZE_UNITS = {"B": 1, "KiB": 1 << 10, "MiB": 1 << 20, "GiB": 1 << 30}
_BYTES = {"c": 1, "w": 2, "b": 512, "": 512, "k": 1 << 10, "M": 1 << 20, "G": 1 << 30}


class Filters(NamedTuple):
    """The fields are keys of a policy."""

    larger_than: str | None
    smaller_than: str | None
    owner: tuple[str, ...]
    exclude_owner: tuple[str, ...]


class FindSelection(NamedTuple):
    """All that one policy needs, but for the names that it matches."""

    type: str
    seconds: int
    clocks: tuple[str, ...]
    filters: Filters
    unwanted: tuple[Test, ...]
    pruned: tuple[Test, ...]


def selections(
    clauses: Iterable[Clause], deep: bool, has_age: bool, notes: ImportNotes
) -> dict[FindSelection, list[Test | None]]:
    """Maps each selection to its name tests, where None is any name.

    `deep` asks for a selection for each type. `has_age` says that the line has an age test somewhere.
    """
    found: dict[FindSelection, list[Test | None]] = {}
    for clause in clauses:
        if types := _types(clause, deep, notes):
            seconds, clocks = read_age(clause, has_age, notes)
            if "atime" in clocks and types != ["file"]:
                refuse("-atime or -amin", "any scan refreshes that time on directories and links; add -type f")
            unwanted = tuple(test for test in clause.tests if test.name in (*NAMES, *PATHS) and not test.holds)
            for each in types:
                if filters := read_filters(clause.tests, each):
                    selection = FindSelection(each, seconds, clocks, filters, unwanted, tuple(clause.pruned))
                    found.setdefault(selection, []).append(_name(clause.tests))
    return found or refuse("the tests", "nothing can pass them all")


def _name(tests: list[Test]) -> Test | None:
    wanted = [test for test in tests if test.holds and test.name in (*NAMES, *PATHS) and test.value != "*"]
    for test in wanted:
        if test.name in PATHS:
            refuse(str(test), "start find in that directory instead, or write -name")
    if len(wanted) > 1:
        refuse(f"{wanted[0]} together with {wanted[1]}", "write them as one pattern, or put -o between them")
    return wanted[0] if wanted else None


def _types(clause: Clause, deep: bool, notes: ImportNotes) -> list[str]:
    kinds = set(_EVERYTHING)
    for test in clause.tests:
        if test.name in ("-type", "-xtype"):
            kinds &= _kinds(test) if test.holds else _EVERYTHING - _kinds(test)
    kinds = _removable(_sized(kinds, clause.tests, notes), clause.remover, notes)
    if kinds == _EVERYTHING and not deep:
        return ["any"]
    if "special" in kinds:
        notes.differences.append("Symlinks, sockets and FIFOs stay.")
        kinds -= {"symlink", "dangling"}
    link = "symlink" if {"symlink", "dangling"} <= kinds else "dangling"
    return [kind for kind in ("dir", "file", "empty_dir", link) if kind in kinds]


def _sized(kinds: set[str], tests: list[Test], notes: ImportNotes) -> set[str]:
    """Returns the kinds that are left by -size and -empty."""
    if any(test.name == "-size" or test == ("-empty", "", False) for test in tests):
        if kinds and "file" not in kinds:
            refuse("-size or ! -empty without -type f", "find and a policy measure only a regular file alike")
        if kinds - {"file"}:
            notes.differences.append("Only regular files go, since find and a policy measure only those alike.")
        return kinds & {"file"}
    if Test("-empty", "", True) in tests:
        return {{"dir": "empty_dir", "file": "file"}[kind] for kind in kinds & {"dir", "file"}}
    return kinds


def _removable(kinds: set[str], remover: RemovalMode, notes: ImportNotes) -> set[str]:
    """Returns the kinds that the line's way of removing can take."""
    if remover is RemovalMode.COMPRESS:
        notes.differences.append("Compressed and hard-linked files stay as they are, and nothing is overwritten.")
        return kinds & {"file"}
    directories = kinds & {"dir", "empty_dir"}
    if remover is RemovalMode.EMPTY_DIRECTORIES or (remover is RemovalMode.NON_RECURSIVE and kinds == {"dir"}):
        return {"empty_dir"} if directories else set()
    if remover is RemovalMode.NO_DIRECTORIES:
        if directories and kinds == directories:
            refuse("-type d with rm but no -r", "that removes nothing; write -exec rm -r {} +, or -empty -delete")
        return kinds - directories
    if remover is RemovalMode.NON_RECURSIVE and "dir" in kinds:
        notes.differences.append("Directories stay, empty ones too; prune_empty_dirs = true removes those it empties.")
        return kinds - directories
    return kinds


def _kinds(test: Test) -> set[str]:
    if test == ("-xtype", "l", True):
        return {"dangling"}
    if test.name == "-xtype" or not set(test.value.split(",")) <= set(_LETTERS):
        refuse(str(test), "a policy knows -type f, d and l, and -xtype l")
    return {kind for letter in test.value.split(",") for kind in _LETTERS[letter]}


def read_age(clause: Clause, has_age: bool, notes: ImportNotes) -> tuple[int, tuple[str, ...]]:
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


def _seconds_ago(test: Test, notes: ImportNotes) -> int:
    text = " ".join(test.value.lower().split())
    found = _RELATIVE.fullmatch(re.sub(r"^last (\w+)$", r"1 \1 ago", text.replace("yesterday", "last day")))
    if test.holds or found is None or bool(found[1]) == bool(found[4]):
        refuse(str(test), f"a policy deletes all that is older than some age; write ! {test.name} '7 days ago'")
    if found[3] in ("month", "year"):
        notes.differences.append(f"A {found[3]} is taken at its longest, {_SECONDS[found[3]] // _DAY} days.")
    return int(found[2]) * _SECONDS[found[3]]


def _seconds(test: Test, notes: ImportNotes) -> int:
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


def read_filters(tests: list[Test], type_: str) -> Filters | None:
    """Returns None if nothing can pass."""
    ranges = [_sizes(test) for test in tests if test.name in ("-size", "-empty") and type_ == "file"]
    least, most = max((each[0] for each in ranges), default=0), min((each[1] for each in ranges), default=math.inf)
    users = [test for test in tests if test.name in ("-user", "-uid")]
    for test in users:
        if test.name == "-uid" and not re.fullmatch("[0-9]+", test.value):
            refuse(str(test), "it needs one uid, like -uid 1000")
    wanted, unwanted = (tuple({test.value: 0 for test in users if test.holds is holds}) for holds in (True, False))
    if least > most or len(wanted) > 1 or {*wanted} & {*unwanted}:
        return None
    larger = in_largest_unit(least - 1, _SIZE_UNITS) if least else None
    smaller = in_largest_unit(int(most) + 1, _SIZE_UNITS) if most < math.inf else None
    return Filters(larger, smaller, wanted, unwanted)


def _sizes(test: Test) -> tuple[int, float]:
    """Returns the least and the most bytes that pass. find rounds up to its unit, so -size -1M is only 0 bytes."""
    found = re.fullmatch(r"([-+]?)([0-9]{1,15})([cwbkMG]?)", "0" if test.name == "-empty" else test.value)
    if found is None:
        refuse(str(test), "it needs a number and one of the units c, k, M and G, like +100M")
    sign, count, unit = found[1], int(found[2]), _BYTES[found[3]]
    least = {"+": count * unit + 1, "-": 0, "": max((count - 1) * unit + 1, 0)}[sign]
    most = {"+": math.inf, "-": (count - 1) * unit, "": count * unit}[sign]
    if test.holds:
        return least, most
    if least and not sign:
        refuse(str(test), "a policy selects one range of sizes; write a line with + and one with -")
    return (0, least - 1) if least else (max(int(most) + 1, 0), math.inf)
