"""The rules that each real run of a policy ran under. Losing them never stops a sweep.

They are not in the audit log, whose lines are exactly those of a run's output.
"""

import contextlib
import os
from dataclasses import dataclass

from sweeper.errors import SweeperError
from sweeper.linux.stopping import Stop
from sweeper.records.locks import Locks
from sweeper.records.state_file import (
    Count,
    DamagedStateError,
    StateFile,
)

_MOST_PERIODS = 1000
_PATIENCE = 2.0


@dataclass
class Period:
    """Successive runs under the same rules. Times are whole seconds, as in a run's header."""

    first: Count
    last: Count
    runs_in_last_second: Count
    rules: dict[str, str]


@dataclass
class _Stored:
    periods: list[Period]


def record_rules(state_dir: str, name: str, rules: dict[str, str], started: float) -> bool:
    """Returns False if that could not be done, as on a full disk. The reserve is left for the deletions."""
    try:
        with (
            contextlib.closing(Locks(state_dir, Stop())) as locks,
            locks.briefly(f"past rules {name}", _PATIENCE) as alone,
        ):
            if alone:
                periods = read_periods(state_dir, name)
                _add(periods, rules, int(started))
                _file(state_dir, name).write(_Stored(periods[-_MOST_PERIODS:]))
            return alone
    except (OSError, SweeperError):
        return False


def read_periods(state_dir: str, name: str) -> list[Period]:
    """Returns none from a damaged file. Raises `StateError` for one that is unreadable, or a newer sweeper's."""
    try:
        stored = _file(state_dir, name).read()
    except DamagedStateError:
        return []
    return stored.periods if stored else []


def rules_of_run(periods: list[Period], started: int, earlier_in_second: int) -> dict[str, str] | None:
    """Returns None if a run's rules are not on record, or if overlapping runs leave them in doubt."""
    found = [period for period in periods if period.first <= started <= period.last]
    if any(each.last != started for each in found[:-1]) or any(each.first != started for each in found[1:]):
        return None
    for period in found:
        if started < period.last or earlier_in_second < period.runs_in_last_second:
            return period.rules
        earlier_in_second -= period.runs_in_last_second
    return None


def _add(periods: list[Period], rules: dict[str, str], second: int) -> None:
    if periods and (latest := periods[-1]).rules == rules and latest.last <= second:
        latest.runs_in_last_second = latest.runs_in_last_second + 1 if latest.last == second else 1
        latest.last = second
    else:
        periods.append(Period(second, second, 1, rules))


def _file(state_dir: str, name: str) -> StateFile[_Stored]:
    return StateFile(os.path.join(state_dir, f"past-rules-{name}.json"), _Stored)
