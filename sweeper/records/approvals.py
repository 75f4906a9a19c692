"""What a person has accepted of a policy: one run over `max_delete`, or its suspect items up to some time."""

import contextlib
import os
from dataclasses import dataclass

from sweeper.config.model import Config
from sweeper.config.portable import Keys
from sweeper.records.state_file import Count, StateFile, Time


@dataclass
class _ApprovedRun:
    rules: Keys
    """It holds for no others."""
    deletions: dict[str, Count]
    """By root."""


def approved_run_path(state_dir: str, name: str) -> str:
    return os.path.join(state_dir, f"approved-run-{name}.json")


def approved_deletions(config: Config, name: str, root: str) -> int:
    """Returns how many items do not count toward `max_delete`. A record that is unusable approves none."""
    record = _file(config, name).read_or(_ApprovedRun({}, {}))
    is_valid = record.rules == config.rules.get(name) and not config.policies[name].emergency
    return record.deletions.get(root, 0) if is_valid else 0


def approve_run(config: Config, name: str, deletions: dict[str, int]) -> None:
    """Adds to what is approved in other roots. Raises `OSError`."""
    rules, earlier = config.rules[name], _file(config, name).read_or(_ApprovedRun({}, {}))
    _file(config, name).write(_ApprovedRun(rules, (earlier.deletions if earlier.rules == rules else {}) | deletions))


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
