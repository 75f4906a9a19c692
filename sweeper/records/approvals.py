"""What a person has accepted of a policy: one run over `max_delete`, or its suspect items up to some time."""

import contextlib
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from sweeper.config.model import Config
from sweeper.config.portable import Keys
from sweeper.records.state_file import StateFile, Time
from sweeper.records.takings import item_key


@dataclass
class _ApprovedRun:
    rules: Keys
    """The approval lapses if they change."""
    items: dict[str, str] = field(default_factory=dict)
    """By root, a key for each item that was shown, with spaces between. A record with only counts approves none."""


def approved_run_path(state_dir: str, name: str) -> str:
    return os.path.join(state_dir, f"approved-run-{name}.json")


def approved_deletions(config: Config, name: str, root: str, targets: Iterable[str]) -> int:
    """Returns how many of some items do not count toward `max_delete`. A record that is unusable approves none."""
    record = _file(config, name).read_or(_ApprovedRun({}, {}))
    if root not in record.items or record.rules != config.rules.get(name) or config.policies[name].emergency:
        return 0
    return sum(map(set(record.items[root].split()).__contains__, map(_key, targets)))


def approve_run(config: Config, name: str, targets: Mapping[str, Iterable[str]]) -> None:
    """`targets` are by root. Adds to what is approved in other roots. Raises `OSError`."""
    rules, earlier = config.rules[name], _file(config, name).read_or(_ApprovedRun({}, {}))
    items = {root: " ".join(map(_key, its)) for root, its in targets.items()}
    _file(config, name).write(_ApprovedRun(rules, (earlier.items if earlier.rules == rules else {}) | items))


def _key(target: str) -> str:
    return item_key("APPROVED", target)


def spend_approval(state_dir: str, name: str) -> None:
    """Raises `OSError`, since the run must not start on an approval that would outlast it."""
    with contextlib.suppress(FileNotFoundError):
        os.unlink(approved_run_path(state_dir, name))


def _file(config: Config, name: str) -> StateFile[_ApprovedRun]:
    return StateFile(approved_run_path(config.settings.state_dir, name), _ApprovedRun)


@dataclass
class _Accepted:
    until: Time


def accepted_path(state_dir: str, name: str) -> str:
    return os.path.join(state_dir, f"accepted-items-{name}.json")


def accepted_until(state_dir: str, name: str) -> float:
    """A record that is missing or unusable accepts nothing, so that the doubt comes back."""
    return StateFile(accepted_path(state_dir, name), _Accepted).read_or(_Accepted(float("-inf"))).until


def accept_until(state_dir: str, name: str, until: float) -> None:
    """Raises `OSError`."""
    StateFile(accepted_path(state_dir, name), _Accepted).write(_Accepted(until))
