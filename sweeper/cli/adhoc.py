"""`--root` and its options: one policy, made on the command line."""

import functools
import os
from dataclasses import replace
from typing import Any, NamedTuple

import click

from sweeper._dataclass import dataclass
from sweeper.cli.options import Command, Shared
from sweeper.config import globs
from sweeper.config.fields import Argument
from sweeper.config.load import ADHOC, load_adhoc
from sweeper.config.model import Config
from sweeper.errors import UsageError


class _AdhocOption(NamedTuple):
    metavar: str | None
    """None for a switch."""
    help: str
    multiple: bool = False


_OPTIONS = {
    "root": _AdhocOption(
        "DIR", "Clean this directory by the options below, as one policy named adhoc. Needs no config.", multiple=True
    ),
    "max_age": _AdhocOption("DURATION", "keep items younger than this, like 7d."),
    "keep_last": _AdhocOption("N", "keep the newest N items."),
    "min_keep": _AdhocOption("N", "abort rather than leave fewer than N."),
    "current": _AdhocOption("LINK", "keep what this symlink leads to, and abort if it is broken.", multiple=True),
    "match": _AdhocOption("GLOB", "select only the paths that match. Default: *.", multiple=True),
    "exclude": _AdhocOption("GLOB", "never count or touch the paths that match.", multiple=True),
    "type": _AdhocOption("TYPE", "select only this type, like file, dir or empty_dir. Default: any."),
    "name_format": _AdhocOption("FORMAT", "read times from names, like build-%Y%m%d."),
    "set": _AdhocOption("KEY=VALUE", "set any other key of a policy, like trash=7d.", multiple=True),
    "audit_log": _AdhocOption("FILE", "append the audit log to this file, or with - only print it."),
    "state_dir": _AdhocOption("DIR", "keep the lock, the journal and the history here."),
    "no_config": _AdhocOption(
        None, "ignore the floors, markers and excludes of the configured policies. Holds still apply."
    ),
}
_SETTINGS = ("audit_log", "state_dir", "workers", "lock_timeout")
_PATHS = ("root", "current", "audit_log", "state_dir")


@dataclass(frozen=True)
class Adhoc:
    given: tuple[tuple[str, str | int], ...] = ()
    """Each option's name and value. An option that was repeated comes up again."""

    def __bool__(self) -> bool:
        return bool(self.given)

    @property
    def words(self) -> list[str]:
        """The options, to be typed again."""
        spelled = ([_flag(name)] if value is True else [_flag(name), str(value)] for name, value in self.given)
        return [word for words in spelled for word in words]

    def choose(self, shared: Shared) -> tuple[Config, list[str]]:
        """Returns the config and the policies to use: the selected ones, or the ad hoc one if there is one."""
        if not self:
            config = shared.load()
            return config, shared.select(config)

        keys, spelled = self._keys()
        if not keys.keys() & {"root", "kind"}:  # a kind may have no root
            hint = "a configured policy takes it as a key" if keys else "configured policies always bind each other"
            raise UsageError(f"{_flag(self.given[0][0])} needs --root; {hint}")
        if shared.policies or shared.scopes:
            raise UsageError("--root makes a policy of its own; drop --policy and --scope")
        settings = {key: keys.pop(key) for key in _SETTINGS if key in keys}
        frees = spelled.get("min_free") == "--free"
        if frees:
            keys.setdefault("min_keep", 1)
            keys.setdefault("min_age", "1h")  # what was written just now may be in the making
        with_policies = ("no_config", True) not in self.given
        config = load_adhoc(
            shared.config_file, keys, settings, lambda key: spelled.get(key) or _option_for(key), with_policies
        )
        if frees and config.policies[ADHOC].has_keep_rule:
            raise UsageError(
                "--free takes the oldest items whatever a keep rule says, and such a rule deletes more than it needs; "
                "to protect some, use --min-keep N or --set min_age=DURATION instead"
            )
        if frees:
            config = replace(config, policies={**config.policies, ADHOC: config.policies[ADHOC].set_by_free()})
        # The metrics are those of the configured policies, whose histories another --state-dir would hide.
        return replace(config, settings=config.settings.model_copy(update={"metrics_file": None})), [ADHOC]

    def _keys(self) -> tuple[dict[str, object], dict[str, str]]:
        """Returns the policy's keys and the settings, and the option that gave each."""
        from sweeper.config.assignments import combine, parse_assignment

        values: dict[str, list[object]] = {}
        spelled = {}
        for name, given in self.given:
            if name == "no_config":
                continue
            key, value = parse_assignment(str(given)) if name == "set" else (name, given)
            key = "min_free" if name == "free" else key
            spelled[key] = f"--set {key}" if name == "set" else _flag(name)
            values.setdefault(key, []).append(_as_config_value(key, value))
        return {key: combine(key, each) for key, each in values.items()}, spelled


def adhoc_options(command: Command) -> Command:
    """Adds --root and its options, and passes them as `adhoc`. That includes the command's --free, if it has one."""

    @functools.wraps(command)
    def collect(**values: Any) -> int | None:
        found = [(name, values.pop(name, None)) for name in (*_OPTIONS, "free")]
        given = [(name, each) for name, value in found for each in (value if isinstance(value, tuple) else [value])]
        return command(adhoc=Adhoc(tuple(pair for pair in given if pair[1] is not None)), **values)

    for name, (metavar, text, multiple) in reversed(_OPTIONS.items()):
        text = text if name == "root" else f"With --root: {text}"
        text = f"{text} Repeatable." if multiple else text
        value: dict[str, Any] = (
            {"metavar": metavar, "type": int if metavar == "N" else str} if metavar else {"is_flag": True}
        )
        click.option(_flag(name), help=text, multiple=multiple, default=None, **value)(collect)
    return collect


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def _option_for(key: str) -> str:
    return _flag(key) if key in _OPTIONS else f"--set {key}"


def _as_config_value(key: str, value: object) -> object:
    if isinstance(value, list):
        return [_as_config_value(key, each) for each in value]
    if not isinstance(value, str):
        return value
    # The shell has had its turn, so a path that exists means just itself.
    if key in _PATHS and (key != "root" or os.path.lexists(value)):
        if value.startswith("~") and os.path.lexists(value):
            value = "./" + value
        value = (globs.escape(value) if key == "root" else value).replace("$", "$$")
    return Argument(value)
