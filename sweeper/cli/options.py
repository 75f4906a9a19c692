"""The options that commands share."""

import functools
import os
import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import click

from sweeper._dataclass import dataclass
from sweeper.config.load import config_path, load_config
from sweeper.config.locations import is_configured
from sweeper.config.model import Config, Settings
from sweeper.errors import ConfigError, UsageError

if TYPE_CHECKING:
    from sweeper.config.moments import Span

Command = Callable[..., int | None]

GETTING_STARTED = """\
To get started, preview a cleanup, which needs no config and deletes nothing:
  sweeper --root /srv/builds --max-age 7d --min-keep 3
or put a policy in {path} and run sweeper again:
  [policy.builds]
  root = "/srv/builds"
  max_age = "7d\""""


@dataclass(frozen=True)
class Shared:
    config_file: str | None
    policies: tuple[str, ...]
    scopes: tuple[str, ...]
    as_json: bool
    quiet: bool
    now: float | None

    def as_of(self) -> float:
        """Returns --now, or else the present."""
        return time.time() if self.now is None else self.now

    def load(self, *, drop_ins: bool = True) -> Config:
        path = config_path(self.config_file)
        if not is_configured(self.config_file):
            if os.path.isfile("sweeper.toml"):
                raise ConfigError([f"{path}: no such config file; to use the one here, pass -c ./sweeper.toml"])
            raise ConfigError([f"{path}: no such config file.", GETTING_STARTED.format(path="that file")])
        return load_config(path, drop_ins=drop_ins)

    def select(self, config: Config) -> list[str]:
        names = config.select(self.policies, self.scopes)
        if not config.policies and not self.quiet:
            hint = GETTING_STARTED.format(path=config.files[0].path)
            click.echo(f"The config has no policy, so there is nothing to do.\n{hint}", err=True)
        return names


def _parse_now(_context: click.Context, _option: click.Parameter, text: str | None) -> float | None:
    if text is None:
        return None

    from sweeper.config.moments import parse_moment

    try:
        return parse_moment(text, time.time(), ahead=True).start
    except ValueError as error:
        raise click.BadParameter(str(error)) from None


_SHARED: dict[str, dict[str, Any]] = {
    "-c --config config_file": {
        "metavar": "FILE",
        "help": "Read this config. Default: $SWEEPER_CONFIG, or else /etc/sweeper/sweeper.toml for root "
        "and ~/.config/sweeper/sweeper.toml for others.",
    },
    "-p --policy policies": {"metavar": "NAME", "multiple": True, "help": "Use only this policy. Repeatable."},
    "--scope scopes": {
        "metavar": "NAME",
        "multiple": True,
        "help": "Use only the policies whose scope key has this name. Repeatable.",
    },
    "--json as_json": {"is_flag": True, "help": "Print one JSON document instead of text."},
    "-q --quiet": {"is_flag": True, "help": "Print only aborts, failures and warnings."},
    "--now": {
        "metavar": "TIME",
        "callback": _parse_now,
        "help": "Act as if it were this time, like tomorrow, +7d or 2027-03-31T02:00. Not with --execute.",
    },
}
# These commands still parse them, so that the error can say what to do instead.
_NOT_OFFERED = {
    "approve": {"--policy", "--scope", "--now"},
    "arm": {"--policy", "--scope", "--now"},
    "daemon": {"--json", "--now"},
    "disarm": {"--policy", "--scope", "--now"},
    "hold": {"--policy", "--scope"},
    "notify": {"--policy", "--scope", "--now"},
    "release": {"--policy", "--scope", "--now"},
    "repair": {"--now"},
    "session": {"--policy", "--scope"},
}


def shared_options(command: Command) -> Command:
    """Adds the shared options, and passes them to the command as `shared`."""

    @functools.wraps(command)
    def collect(**values: Any) -> int | None:
        shared = Shared(**{name: values.pop(name) for name in Shared.__annotations__})
        return command(shared=shared, **values)

    hidden = _NOT_OFFERED.get(command.__name__, set())
    for names, settings in reversed(_SHARED.items()):
        click.option(*names.split(), hidden=not hidden.isdisjoint(names.split()), **settings)(collect)
    return collect


def mode_options(command: Command) -> Command:
    """Passes --execute to the command as `execute`. No variable or config key can stand in for it."""

    @click.option("--dry-run", is_flag=True, help="Change no item, and only list what would go. This is the default.")
    @click.option(
        "--execute",
        is_flag=True,
        help="Delete, trash, compress or move what is due. Without it, no run changes an item.",
    )
    @functools.wraps(command)
    def collect(dry_run: bool, execute: bool, **values: Any) -> int | None:
        if dry_run and execute:
            raise UsageError("--dry-run and --execute contradict each other; pass only one")
        return command(execute=execute, **values)

    return collect


def parse_destdir(_context: click.Context, _option: click.Parameter, path: str | None) -> str | None:
    # An unset shell variable must not turn a trial into the real thing.
    if path == "" or (path and os.path.lexists(path) and not os.path.isdir(path)):
        raise click.BadParameter(f"{path!r} is not a directory")
    return path and os.path.abspath(path)


def print_json(document: object) -> None:
    from sweeper.terminal.documents import json_pieces

    for piece in json_pieces(document):
        click.echo(piece, nl=False)
    click.echo()


def load_or_default(shared: Shared) -> Config:
    """Returns the config. Where there is none, returns the default settings, which ad hoc runs use."""
    return shared.load() if is_configured(shared.config_file) else Config((), Settings(), None, None, {})


def moment(option: str, text: str, now: float, *, ahead: bool) -> "Span":
    from sweeper.config.moments import parse_moment

    try:
        return parse_moment(text, now, ahead=ahead)
    except ValueError as error:
        raise UsageError(f"{option}: {error}") from None
