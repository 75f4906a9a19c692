"""Deletes rows in short transactions, each of which compares its rows with the plan again.

Rows go as a set where that does the same as deleting them in turn. Otherwise, and to find the row that spoilt a set,
they go one by one.
"""

import time
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from operator import itemgetter
from typing import Any, Literal, NamedTuple, Self

from sweeper.config.policy import RowsPolicy
from sweeper.core.batch import Outcome
from sweeper.core.veto import Veto
from sweeper.errors import SweeperError
from sweeper.linux.stopping import Stop
from sweeper.stores.sql import keys
from sweeper.stores.sql.cascades import RowEffect, as_lines
from sweeper.stores.sql.listing import Page, read_uniform_times, time_or_none

KEPT = Veto("trigger", "the database keeps the row")
REFERRED_TO = Veto("foreign-key", "another row refers to it")
UNMET = Veto("changed", "it no longer meets `where`")
_VANISHED = Veto("changed", "vanished")

Facts = tuple[keys.Value, keys.Value, int | None]
"""A row's time, its group, and whether it meets `where`, which is None if the row is gone."""
GONE: Facts = (None, None, None)


class RefusedError(Exception):
    """The deletion must be undone. `veto` is about the row at `position`, or else about one of its rows."""

    def __init__(self, veto: Veto, position: int | None = None) -> None:
        self.veto, self.position = veto, position


class RetryError(Exception):
    """The transaction must be undone, and its rows tried again."""

    def __init__(self, how: Literal["as before", "in turn", "in halves"] = "as before") -> None:
        self.how = how


class UnknownCommitError(SweeperError):
    """The connection broke during a commit."""


class PlannedRows(NamedTuple):
    """Some rows as the plan saw them, in columns."""

    names: Sequence[str]
    times: Sequence[float]
    groups: Sequence[str] | None

    def part(self, start: int, stop: int | None = None) -> "PlannedRows":
        return PlannedRows(self.names[start:stop], self.times[start:stop], self.groups and self.groups[start:stop])


@dataclass
class Deletion:
    """What a transaction did with the first of its rows. It had no time for the rest."""

    gone: list[str] = field(default_factory=list)
    kept: list[tuple[str, Veto]] = field(default_factory=list)
    effects: Counter[RowEffect] = field(default_factory=Counter)

    @classmethod
    def of(cls, names: Sequence[str], kept: Mapping[int, Veto]) -> Self:
        """All of `names` go, but for those at the positions in `kept`."""
        gone = [name for position, name in enumerate(names) if position not in kept] if kept else list(names)
        return cls(gone, [(names[position], veto) for position, veto in sorted(kept.items())])

    @classmethod
    def none_of(cls, names: Sequence[str], change: str) -> Self:
        return cls.of(names, dict.fromkeys(range(len(names)), Veto("changed", change)))

    @classmethod
    def one_by_one(cls, names: Sequence[str], seconds: float, delete: Callable[[int, Self], Veto | None]) -> Self:
        """Tries the first row, and further ones while there is time.

        `delete` is given a row's position. It adds the row's effects to the total, or returns why the row stays.
        """
        total, deadline = cls(), time.monotonic() + seconds
        for position, name in enumerate(names):
            if veto := delete(position, total):
                total.kept.append((name, veto))
            else:
                total.gone.append(name)
            if time.monotonic() > deadline:
                break
        return total


class _Work(NamedTuple):
    rows: PlannedRows
    as_set: bool


class Deleter(ABC):
    """Cuts a batch into transactions, and narrows a refusal down to its row."""

    def __init__(self, database: str, stop: Stop, in_sets: bool) -> None:
        self._name, self._stop, self._in_sets = database, stop, in_sets

    def delete(self, rows: PlannedRows, outcome: Outcome) -> None:
        """Deletes the rows that have not changed. Fills in `outcome` as it goes, so it is true even if this raises."""
        effects, pending = Counter[RowEffect](), [_Work(rows, self._in_sets)]
        try:
            while pending:
                rows, as_set = pending.pop()
                if rows.names:
                    self._stop.check()
                    size = self._next_size(as_set)
                    pending.append(_Work(rows.part(size), as_set))
                    pending += reversed(self._attempt(rows.part(0, size), as_set, outcome, effects))
        finally:
            outcome.also += as_lines(self._name, effects.items())

    @abstractmethod
    def _next_size(self, as_set: bool) -> int:
        """Returns how many rows the next transaction should take."""

    @abstractmethod
    def _transact(self, rows: PlannedRows, as_set: bool) -> Deletion:
        """Runs and commits one transaction. Undoes it if it raises `RefusedError` or `RetryError`."""

    def _attempt(self, rows: PlannedRows, as_set: bool, outcome: Outcome, effects: Counter[RowEffect]) -> list[_Work]:
        """Runs one transaction, and returns what is still to be tried, in order."""
        count = len(rows.names)
        try:
            deletion = self._transact(rows, as_set and count > 1)
        except RetryError as retry:
            return (
                _halves(rows, as_set) if retry.how == "in halves" else [_Work(rows, as_set and retry.how != "in turn")]
            )
        except RefusedError as refusal:
            position = 0 if count == 1 else refusal.position
            if position is None:
                return _halves(rows, as_set)
            outcome.skipped.append((rows.names[position], refusal.veto))
            return [_Work(rows.part(0, position), as_set), _Work(rows.part(position + 1), as_set)]
        outcome.done += deletion.gone
        outcome.skipped += deletion.kept
        effects.update(deletion.effects)
        return [_Work(rows.part(len(deletion.gone) + len(deletion.kept)), as_set)]


def _halves(rows: PlannedRows, as_set: bool) -> list[_Work]:
    half = len(rows.names) // 2
    return [_Work(rows.part(0, half), as_set), _Work(rows.part(half), as_set)]


def is_as_planned(rows: PlannedRows, found: Page, policy: RowsPolicy) -> bool:
    """Compares whole columns. If it says no, only `changed_rows` can tell whether a row has changed."""
    return (
        list(found.names) == list(rows.names)
        and read_uniform_times(found.times, policy.time_format, policy.timezone) == list(rows.times)
        and (not rows.groups or keys.spell_all(found.groups) == list(rows.groups))
    )


def changed_rows(rows: PlannedRows, found: Sequence[Any], policy: RowsPolicy) -> dict[int, Veto]:
    """Returns why rows must stay, by position. Each row of `found` starts with its `Facts`."""
    times, groups, selected = (list(map(itemgetter(number), found)) for number in range(3))
    if all(selected) and is_as_planned(rows, Page(rows.names, times, groups), policy):
        return {}
    changes = (change_in(rows, position, row[:3], policy) for position, row in enumerate(found))
    return {position: change for position, change in enumerate(changes) if change}


def change_in(rows: PlannedRows, position: int, facts: Facts | None, policy: RowsPolicy) -> Veto | None:
    """Returns why one row must stay, if it must."""
    if facts is None or facts[2] is None:
        return _VANISHED
    value, group, selected = facts
    if time_or_none(value, policy.time_format, policy.timezone) != rows.times[position]:
        return Veto("changed", "its time")
    if rows.groups and keys.spell(group) != rows.groups[position]:
        return Veto("changed", "its group")
    return None if selected else UNMET
