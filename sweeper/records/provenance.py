"""What `sweeper log` adds to the audit log: each run's rules, who started it, and which rule took each item.

Losing this never stops a sweep. It is not in the audit log, whose lines are exactly those of a run's output.
"""

import contextlib
import hashlib
import os
import re
from collections.abc import Iterator
from typing import Any

from sweeper._dataclass import dataclass
from sweeper._text import encode
from sweeper.config.fields import ALL
from sweeper.config.keys import Record
from sweeper.config.policy import Policy
from sweeper.config.postgres_urls import database_name, is_postgres
from sweeper.config.units import Share, size_as_written
from sweeper.errors import SweeperError
from sweeper.linux import files
from sweeper.records.locks import locked
from sweeper.records.state_file import Count, DamagedStateError, StateError, StateFile, named_path

_HIDDEN = "(not recorded)"
_UNITS = (("d", 86400), ("h", 3600), ("min", 60))
# Text in either kind of quotes, and comments. Names in brackets or backticks are matched so that they stay whole.
_SQL_TEXT = r"""(?s)(\[[^\]]*\]|`[^`]*`)|'(?:[^']|'')*'|"(?:[^"]|"")*"|--[^\n]*|/\*.*?(?:\*/|$)"""
_MOST_PERIODS = 1000
_PATIENCE = 2.0
EMPTIED = "EMPTIED"
"""The word for the key of a former path, whose entry a person deleted from the trash. The log names only the entry."""
_LARGEST_FILE = 8 << 20
_OLDER = ".1"


@dataclass
class Period:
    """Successive runs under the same rules. Times are whole seconds, as in a run's header."""

    first: Count
    last: Count
    runs_in_last_second: Count
    rules: dict[str, str]


@dataclass
class _PastRules:
    periods: list[Period]


def record_rules(state_dir: str, name: str, rules: dict[str, str], started: float) -> bool:
    """Returns False if that could not be done, as on a full disk. The reserve is left for the deletions."""
    try:
        with locked(state_dir, f"past rules {name}", _PATIENCE) as alone:
            if alone:
                periods = read_periods(state_dir, name)
                _add(periods, rules, int(started))
                _rules_file(state_dir, name).write(_PastRules(periods[-_MOST_PERIODS:]))
            return alone
    except (OSError, SweeperError):
        return False


def read_periods(state_dir: str, name: str) -> list[Period]:
    """Returns none from a damaged file. Raises `StateError` for one that is unreadable, or a newer sweeper's."""
    try:
        stored = _rules_file(state_dir, name).read()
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


def _rules_file(state_dir: str, name: str) -> StateFile[_PastRules]:
    return StateFile(named_path(state_dir, "past-rules", name), _PastRules)


def rule_words(policy: Policy) -> dict[str, str]:
    """Returns each key that differs from its default, much as a config has it, and with no secret."""
    return {
        name: _words(key.record, getattr(policy, name))
        for name, key in policy.model_fields.items()
        if key.record != "never" and getattr(policy, name) != key.default
    }


def _words(record: Record, value: Any) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float):
        unit, length = next((each for each in _UNITS if value % each[1] == 0), ("s", 1))
        return f"{value / length:.15g}{unit}"
    if isinstance(value, Share) or (isinstance(value, int) and type(value) is not int):
        return size_as_written(value)
    if isinstance(value, int):
        return "all" if value == ALL else str(value)
    match record:
        case "sql":
            return " ".join(re.sub(_SQL_TEXT, lambda match: match[1] or "?", value).split())
        case "patterns":
            return " ".join(map("/".join, value))
        case "companions":
            return " ".join(map("{name}".join, value))
        case "address":  # whose parsers let no password in
            return database_name(value) if is_postgres(value) else str(value)
        case "text":
            return " ".join(map(_text, value if type(value) is tuple else [value]))
    return _HIDDEN


def _text(value: object) -> str:
    text = str(getattr(value, "text", value))
    return _HIDDEN if "://" in text else text  # a URL can carry a password


@dataclass
class Taking:
    """One line of JSON for each run. Most runs take all under one rule, so only the exceptions are named."""

    started: Count
    """In whole seconds, as in the run's header."""
    user: str
    usual: dict[str, str]
    """From a word in the log, such as DELETED, to the rule of the items that are not named."""
    named: dict[str, str]
    """From a rule to the `item_key` of each of its items, joined by spaces."""


def item_key(word: str, path: str) -> str:
    return hashlib.blake2b(encode(f"{word} {path}"), digest_size=8).hexdigest()


def record_taking(state_dir: str, name: str, taking: Taking) -> bool:
    """Returns False if that could not be done. The caller holds the policy's lock."""
    file = _takings_file(state_dir, name)
    try:
        with contextlib.suppress(FileNotFoundError):
            if os.lstat(file.path).st_size > _LARGEST_FILE:
                os.replace(file.path, file.path + _OLDER)
        flags = os.O_WRONLY | os.O_APPEND | os.O_CREAT | os.O_NOFOLLOW | os.O_NONBLOCK
        with files.closed_after(os.open(file.path, flags, 0o640)) as descriptor:
            files.write_all(descriptor, b"\n" + file.dump(taking))  # the newline ends a torn line
    except OSError:
        return False
    return True


def read_takings(state_dir: str, name: str) -> Iterator[Taking]:
    """Yields those that can be read."""
    file = _takings_file(state_dir, name)
    for path in (file.path + _OLDER, file.path):
        with contextlib.suppress(OSError):
            for line in files.read_file(path).splitlines():
                with contextlib.suppress(StateError):
                    yield file.parse(line)


def _takings_file(state_dir: str, name: str) -> StateFile[Taking]:
    return StateFile(named_path(state_dir, "taken", name, ".jsonl"), Taking)
