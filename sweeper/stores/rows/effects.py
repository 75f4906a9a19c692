"""What deleting rows does to other rows."""

from collections.abc import Iterable
from typing import NamedTuple

from sweeper._text import plural
from sweeper.stores.base import Also

UPDATES = ("SET NULL", "SET DEFAULT")


class Effect(NamedTuple):
    table: str
    action: str
    """CASCADE, one of `UPDATES`, or TRIGGER."""


def as_lines(database: str, counts: Iterable[tuple[Effect, int]]) -> list[Also]:
    return [
        Also(f"{effect.action.lower()}: {plural(count, 'row')}", f"{database}#{effect.table}")
        for effect, count in sorted(counts)
        if count
    ]
