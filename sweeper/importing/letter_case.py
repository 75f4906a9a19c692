"""A policy keeps a name that misses an exclude only by letter case, and reports it. A line's tests are exact."""

import re

from sweeper.config import globs
from sweeper.importing.survey import survey


def exact_where_needed(excludes: list[str], roots: list[str]) -> list[str]:
    """Puts a letter in brackets in each part of an exclude that a name in the roots now misses by its case."""
    parts = tuple({part for glob in excludes for part in glob.split("/") if re.fullmatch(r"[^[]*[A-Za-z][^[]*", part)})
    names = [path.rpartition("/")[2] for path in survey(roots, lambda e: _misses(parts, e.name)).found] if parts else []
    missed = {part for part in parts if any(_misses((part,), name) for name in names)}

    def exact(part: str) -> str:
        return re.sub("([A-Za-z])", r"[\1]", part, count=1) if part in missed else part

    return ["/".join(map(exact, glob.split("/"))) for glob in excludes]


def _misses(parts: tuple[str, ...], name: str) -> bool:
    return bool(globs.name_test(parts, True, loose=True)(name)) and not globs.name_test(parts, True)(name)
