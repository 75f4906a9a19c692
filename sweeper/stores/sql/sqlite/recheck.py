"""Compares rows as they are now with what the plan saw."""

from collections.abc import Sequence
from operator import itemgetter
from typing import Any, NamedTuple

from sweeper.config.policy import RowsPolicy
from sweeper.core.objection import Objection
from sweeper.stores.sql.sqlite import keys
from sweeper.stores.sql.sqlite.keys import Value
from sweeper.stores.sql.sqlite.times import WrongTypeError, read_time, read_uniform_times

_VANISHED = Objection("changed", "vanished")

Facts = tuple[Value, Value, int | None]
"""A row's time, its group, and whether it meets `where`, which is None if the row is gone."""


class PlannedRows(NamedTuple):
    """Some rows as the plan saw them, in columns."""

    names: Sequence[str]
    times: Sequence[float]
    groups: Sequence[str] | None

    def part(self, start: int, stop: int | None = None) -> "PlannedRows":
        return PlannedRows(self.names[start:stop], self.times[start:stop], self.groups and self.groups[start:stop])


def changed_rows(rows: PlannedRows, found: Sequence[Any], policy: RowsPolicy) -> dict[int, Objection]:
    """Returns why rows must stay, by position. Each row of `found` starts with its `Facts`."""
    values, groups, selected = (map(itemgetter(number), found) for number in range(3))
    if (
        all(selected)
        and read_uniform_times(list(values), policy.time_format, policy.timezone) == list(rows.times)
        and (not rows.groups or keys.spell_all(list(groups)) == list(rows.groups))
    ):
        return {}
    changes = (change_in(rows, position, row[:3], policy) for position, row in enumerate(found))
    return {position: change for position, change in enumerate(changes) if change}


def change_in(rows: PlannedRows, position: int, facts: Facts | None, policy: RowsPolicy) -> Objection | None:
    """Returns why one row must stay, if it must."""
    if facts is None or facts[2] is None:
        return _VANISHED
    value, group, selected = facts
    try:
        seconds = read_time(value, policy.time_format, policy.timezone)
    except WrongTypeError:
        seconds = None
    if seconds != rows.times[position]:
        return Objection("changed", "its time")
    if rows.groups and keys.spell(group) != rows.groups[position]:
        return Objection("changed", "its group")
    return None if selected else Objection("changed", "it no longer meets `where`")
