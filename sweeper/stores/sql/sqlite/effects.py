"""What deleting rows does to other rows."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from sweeper._text import plural
from sweeper.core.batch import SideEffect
from sweeper.core.objection import Objection, obstacle

UPDATES = ("SET NULL", "SET DEFAULT")

Triggered = Mapping[str, Iterable[str]]
"""The tables that triggers may touch, each with its verbs: "delete", "insert", "update" and so on."""


class Effect(NamedTuple):
    table: str
    action: str
    """CASCADE, one of `UPDATES`, or TRIGGER."""


def awaits_review(table: str) -> Objection:
    return obstacle("review", f"rows of {table} would go or change with it, and their policy asks for a person")


def trigger_lines(database: str, triggered: Triggered) -> list[SideEffect]:
    """Returns what a dry run says of triggers. Which rows they touch shows only once they run."""
    return [
        SideEffect(f"trigger: may {' or '.join(sorted(verbs))}", f"{database}#{table}")
        for table, verbs in sorted(triggered.items())
    ]


def as_lines(database: str, counts: Iterable[tuple[Effect, int]]) -> list[SideEffect]:
    return [
        SideEffect(f"{effect.action.lower()}: {plural(count, 'row')}", f"{database}#{effect.table}")
        for effect, count in sorted(counts)
        if count
    ]
