"""What one clause selects, in a policy's terms: types, an age, names and exclusions."""

from collections.abc import Iterable
from typing import NamedTuple

from sweeper.importing.ages import read_age
from sweeper.importing.filters import Filters, read_filters
from sweeper.importing.logic import NAMES, PATHS, Clause, Test
from sweeper.importing.notes import Notes, refuse
from sweeper.importing.removers import RemovalMode

_LETTERS = {"f": {"file"}, "d": {"dir"}, "l": {"symlink", "dangling"}}
_EVERYTHING = frozenset({"file", "dir", "symlink", "dangling", "special"})


class Selection(NamedTuple):
    """All that one policy needs, but for the names that it matches."""

    type: str
    seconds: int
    clocks: tuple[str, ...]
    filters: Filters
    unwanted: tuple[Test, ...]
    pruned: tuple[Test, ...]


def selections(
    clauses: Iterable[Clause], deep: bool, has_age: bool, notes: Notes
) -> dict[Selection, list[Test | None]]:
    """Maps each selection to its name tests, where None is any name.

    `deep` asks for a selection for each type. `has_age` says that the line has an age test somewhere.
    """
    found: dict[Selection, list[Test | None]] = {}
    for clause in clauses:
        if types := _types(clause, deep, notes):
            seconds, clocks = read_age(clause, has_age, notes)
            if "atime" in clocks and types != ["file"]:
                refuse("-atime or -amin", "any scan refreshes that time on directories and links; add -type f")
            unwanted = tuple(test for test in clause.tests if test.name in (*NAMES, *PATHS) and not test.holds)
            for each in types:
                if filters := read_filters(clause.tests, each):
                    selection = Selection(each, seconds, clocks, filters, unwanted, tuple(clause.pruned))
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


def _types(clause: Clause, deep: bool, notes: Notes) -> list[str]:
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
    links = ["symlink"] if {"symlink", "dangling"} <= kinds else ["dangling"] * ("dangling" in kinds)
    return [kind for kind in ("dir", "file", "empty_dir") if kind in kinds] + links


def _sized(kinds: set[str], tests: list[Test], notes: Notes) -> set[str]:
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


def _removable(kinds: set[str], remover: RemovalMode, notes: Notes) -> set[str]:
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
