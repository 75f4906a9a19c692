"""What is accepted of a policy: the rules of its last real run, one run over `max_delete`, and its suspect items."""

import os
import re
import stat
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from dataclasses import field, replace
from functools import lru_cache

from sweeper._dataclass import dataclass
from sweeper._text import escape
from sweeper.config.keys import Keys
from sweeper.config.load import load_rules
from sweeper.config.model import Config
from sweeper.config.policy import Policy
from sweeper.errors import ConfigError, cause
from sweeper.linux.files import sync_directory
from sweeper.linux.stopping import Stop
from sweeper.records.locks import Locks
from sweeper.records.provenance import item_key
from sweeper.records.state_file import (
    Flag,
    NewerStateError,
    StateError,
    StateFile,
    Time,
    UnreadableStateError,
    named_path,
)

_NOTHING = float("-inf")


@dataclass
class _ApprovedRun:
    rules: Keys
    """The approval lapses if they change."""
    items: dict[str, str] = field(default_factory=dict)
    """By root, a key for each item that was shown, with spaces between. A record with only counts approves none."""


def approved_run_path(state_dir: str, name: str) -> str:
    return named_path(state_dir, "approved-run", name)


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
    with suppress(FileNotFoundError):
        os.unlink(approved_run_path(state_dir, name))


def _file(config: Config, name: str) -> StateFile[_ApprovedRun]:
    return StateFile(approved_run_path(config.settings.state_dir, name), _ApprovedRun)


@dataclass
class _Accepted:
    until: Time


def accepted_path(state_dir: str, name: str) -> str:
    return named_path(state_dir, "approved-items", name)


def accepted_until(state_dir: str, name: str) -> float:
    """A record that is missing or unusable accepts nothing, so that the doubt comes back."""
    return _accepted_in(_migrated(accepted_path(state_dir, name)))


def _accepted_in(path: str) -> float:
    return StateFile(path, _Accepted).read_or(_Accepted(_NOTHING)).until


def accept_until(state_dir: str, name: str, until: float) -> None:
    """Raises `OSError`."""
    StateFile(_migrated(accepted_path(state_dir, name), to_write=True), _Accepted).write(_Accepted(until))


def _migrated(path: str, *, to_write: bool = False) -> str:
    """Returns where to read or write a file. Raises `OSError` only `to_write`.

    Up to 0.6.0, the accepted items of NAME were kept where the policy items-NAME has the copy of its rules.
    A writer moves them first. A reader, which may be a dry run, sees both files as they will be then.
    """
    state_dir, file = os.path.split(path)
    if not (found := re.fullmatch(r"(?:accepted|approved)-items-(.+)\.json", file)):
        return path
    old, new = _copy_path(state_dir, f"items-{found[1]}"), accepted_path(state_dir, found[1])
    if _accepted_in(old) == _NOTHING:
        return path
    if to_write:
        os.replace(old, new)
        return path
    return old if path == new else ""  # no file has that name


_LOCK_SECONDS = 10.0


@dataclass(frozen=True)
class RuleRecord:
    rules: Keys
    confirm: Flag
    """The policy had on_change = "confirm", which therefore also binds an edit that removes it."""
    loaded_at: Time
    """When the config was read that these rules come from."""

    @classmethod
    def of(cls, config: Config, name: str) -> "RuleRecord":
        return cls(config.rules[name], config.policies[name].on_change == "confirm", config.loaded_at)

    def is_newer_than(self, config: Config) -> bool:
        """Whether the config is an older copy, as in a daemon. A time in the future comes from a wrong clock."""
        return config.loaded_at < self.loaded_at <= time.time()


def record_path(state_dir: str, name: str) -> str:
    return named_path(state_dir, "rules", name)


def _copy_path(state_dir: str, name: str) -> str:
    """A second copy, so that losing the first approves nothing."""
    return named_path(state_dir, "accepted", name)


def record_paths(state_dir: str, name: str) -> tuple[str, str]:
    """Returns where to read a policy's record, and its copy."""
    return record_path(state_dir, name), _migrated(_copy_path(state_dir, name))


def recorded_names(state_dir: str) -> list[str]:
    """Returns the policies that have a record, whether or not a config still has them."""
    try:
        matches = (re.fullmatch(r"(?:rules|accepted)-(.+)\.json", each) for each in os.listdir(state_dir))
        return sorted({match[1] for match in matches if match})
    except OSError:
        return []


def former_names(config: Config) -> list[str]:
    """Returns the policies that have a record, and have left the config."""
    names = _names_as_of(config.settings.state_dir, config.loaded_at)
    return sorted(names - config.policies.keys())


@lru_cache(maxsize=1)
def _names_as_of(state_dir: str, _loaded_at: float) -> set[str]:
    """Cached for one config, or each of its policies would list the files of all."""
    return set(recorded_names(state_dir))


def read_record(state_dir: str, name: str) -> RuleRecord | None:
    """Returns None if the policy has never run for real under this name. Raises `StateError`."""
    return next(filter(None, map(_read, record_paths(state_dir, name))), None)


def versions_in_force(config: Config, name: str) -> list[Policy]:
    """Returns a policy, and also that of its last run while an edit since then may need approval. Both bind others."""
    policy = config.policies[name]
    with suppress(StateError, ConfigError):  # the policy's own run reports these
        record = read_record(config.settings.state_dir, name) if name in config.rules else None
        if record and record.rules != config.rules[name] and (record.confirm or policy.on_change == "confirm"):
            earlier = load_rules(name, name, record.rules)
            if (earlier.kind, earlier.sources) == (policy.kind, policy.sources):
                return [policy, earlier]
    return [policy]


def _read(path: str) -> RuleRecord | None:
    try:
        status = os.lstat(path)
    except (FileNotFoundError, NotADirectoryError, PermissionError):
        return None  # if the state_dir is another user's, this one has never run there
    except OSError as error:
        raise UnreadableStateError(path, error) from None
    # It is planned like a config, so it must be as trustworthy as one.
    if not stat.S_ISREG(status.st_mode) or status.st_uid not in (0, os.geteuid()) or status.st_mode & 0o022:
        raise StateError(f"{escape(path)} is not a file that only this user or root can write")
    return StateFile(path, RuleRecord).read(os.O_NOFOLLOW)


def write_record(state_dir: str, name: str, record: RuleRecord) -> None:
    """Raises `OSError`. The caller holds `record_lock`."""
    StateFile(record_path(state_dir, name), RuleRecord).write(record, indent=2)
    with suppress(OSError):  # the next run tries again
        copy = _migrated(_copy_path(state_dir, name), to_write=True)
        with suppress(FileNotFoundError, IsADirectoryError):
            os.unlink(copy)  # on a full disk, no copy is better than an outdated one
        StateFile(copy, RuleRecord).write(record, indent=2)
    sync_directory(state_dir)


@contextmanager
def record_lock(locks: Locks, name: str) -> Iterator[None]:
    with locks.briefly(f"rules {name}", _LOCK_SECONDS) as alone:
        if not alone:
            raise OSError("another sweeper is stuck writing it")
        yield


def remember_rules(config: Config, name: str, *, accepted: bool, inherited: Keys | None = None) -> str | None:
    """Updates the record for a real run, and returns a warning if it cannot.

    Unless the run's rules are `accepted`, the earlier ones stay on record. Those are `inherited` after a renaming.
    """
    state_dir = config.settings.state_dir
    if config.policies[name].emergency:  # its plan does not show what an edit takes in an ordinary run
        return None
    try:
        if name in config.rules and _updated(config, name, accepted, inherited):
            with closing(Locks(state_dir, Stop())) as locks, record_lock(locks, name):
                if record := _updated(config, name, accepted, inherited):  # an approval may have come in between
                    write_record(state_dir, name, record)
    except NewerStateError as error:
        return f"the rules of this run are not remembered: {error}" if accepted else None
    except OSError as error:
        path = escape(record_path(state_dir, name))
        return f"the rules of this run are not remembered, so an edit may go unnoticed: {path} ({cause(error)})"
    return None


def _updated(config: Config, name: str, accepted: bool, inherited: Keys | None) -> RuleRecord | None:
    """Returns the record to write, or None if the present one stays."""
    ours = RuleRecord.of(config, name)
    try:
        stored = read_record(config.settings.state_dir, name)
    except NewerStateError:
        raise
    except StateError:
        stored = None
    if stored is None:
        if accepted:
            return ours
        return replace(ours, rules=inherited, confirm=True) if inherited else None
    if stored.is_newer_than(config):
        return None
    if not accepted and not stored.confirm:
        return replace(stored, confirm=True)
    if accepted and (stored.rules, stored.confirm) != (ours.rules, ours.confirm):
        return ours
    return None if all(map(os.path.lexists, record_paths(config.settings.state_dir, name))) else stored
