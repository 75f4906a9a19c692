"""Finds the rules that a policy last ran under, also if it had another name then."""

import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache

from sweeper.config.edits import changed_keys
from sweeper.config.load import load_rules
from sweeper.config.model import Config
from sweeper.config.policy import Policy, RootedPolicy
from sweeper.errors import ConfigError
from sweeper.linux.expand import GlobLimitError, expand
from sweeper.records.rule_record import RuleRecord, read_record, recorded_names
from sweeper.records.state_file import StateError

_PLACE = ("root", "database", "table")
_SELECTION = frozenset((*_PLACE, "match", "name_format", "type", "owner", "where", "action"))


def earlier_rules(config: Config, name: str) -> tuple[str, RuleRecord] | None:
    """Returns the name that the rules are kept under, and their record. None before a first run.

    Raises `StateError` for the policy's own record.
    """
    if record := read_record(config.settings.state_dir, name):
        return name, record
    new = config.policies[name]

    def likeness(found: tuple[str, RuleRecord, Policy]) -> tuple[bool, int, float, int]:
        # Several policies may have shared the root, and one may have been renamed twice.
        _, record, old = found
        changed = changed_keys(old, new)
        return old.kind == new.kind, -len(_SELECTION.intersection(changed)), record.loaded_at, -len(changed)

    best = max((each for each in _left_behind(config) if _share_a_place(each[2], new)), key=likeness, default=None)
    return None if best is None else (best[0], replace(best[1], loaded_at=config.loaded_at))


def _left_behind(config: Config) -> Iterator[tuple[str, RuleRecord, Policy]]:
    """Yields the records of policies that have left the config, or whose name now stands for another place."""
    for name, record in _records(config.settings.state_dir, config.loaded_at).items():
        present = config.rules.get(name)
        if present and all(present.get(key) == record.rules.get(key) for key in _PLACE):
            continue
        with suppress(ConfigError):
            yield name, record, load_rules(name, name, record.rules)


@lru_cache(maxsize=1)
def _records(state_dir: str, _loaded_at: float) -> Mapping[str, RuleRecord]:
    """Cached for one config, or the first run of N policies would read N x N files."""
    found = {}
    for name in recorded_names(state_dir):
        with suppress(StateError):
            if record := read_record(state_dir, name):
                found[name] = record
    return found


def _share_a_place(old: Policy, new: Policy) -> bool:
    before, after = _places(old), _places(new)
    return any(not ours.isdisjoint(_at_or_above(theirs)) for ours, theirs in ((before, after), (after, before)))


def _places(policy: Policy) -> set[str]:
    """Returns where a policy works: as it is written, and with the matches of its root globs."""
    places = set(policy.sources)
    if isinstance(policy, RootedPolicy):
        with suppress(GlobLimitError):  # the root guard reports it
            places.update(path for glob in policy.root for path in expand(glob, []))
    return {os.path.realpath(each) if each[0] == "/" else each for each in places}


def _at_or_above(places: set[str]) -> set[str]:
    return places | {place[:at] or "/" for place in places for at, character in enumerate(place) if character == "/"}
