"""The click commands as plain data, from which the man page and the completions are made."""

import re
from typing import NamedTuple

import click

from sweeper.cli.main import sweeper

DEFAULT_COMMAND = "run"


class Option(NamedTuple):
    flags: tuple[str, ...]
    value: str | None
    """Its placeholder, such as FILE; None for a switch."""
    choices: tuple[str, ...]
    repeatable: bool
    help: str

    @property
    def takes_path(self) -> bool:
        return self.value in ("FILE", "DIR", "LINK", "PATH")


class Command(NamedTuple):
    name: str
    summary: str
    usage: str
    help: str
    epilog: str
    options: list[Option]
    choices: tuple[str, ...]
    """Of its arguments."""
    takes_path: bool


def outline() -> tuple[Command, list[Command]]:
    """`sweeper` itself, and its commands."""
    top = click.Context(sweeper, info_name="sweeper", **sweeper.context_settings)
    found = ((name, sweeper.get_command(top, name)) for name in sweeper.list_commands(top))
    contexts = [click.Context(command, top, name) for name, command in found if command and not command.hidden]
    return _command(top), list(map(_command, contexts))


def _command(context: click.Context) -> Command:
    command = context.command
    parameters = command.get_params(context)
    arguments = [each for each in parameters if isinstance(each, click.Argument)]
    return Command(
        name=str(context.info_name),
        summary=command.get_short_help_str(limit=100).rstrip("."),
        usage=" ".join([context.command_path, *command.collect_usage_pieces(context)]),
        help=command.help or "",
        epilog=command.epilog or "",
        options=[_option(each, context) for each in parameters if isinstance(each, click.Option) and not each.hidden],
        choices=tuple(choice for each in arguments for choice in _choices(each)),
        takes_path=any(re.search("PATH|FILE|DIR|COMMAND", each.make_metavar(context)) for each in arguments),
    )


def _option(option: click.Option, context: click.Context) -> Option:
    value = None if option.is_flag or option.count else option.make_metavar(context)
    text = option.help or ""
    return Option((*option.opts, *option.secondary_opts), value, _choices(option), option.multiple, text)


def _choices(parameter: click.Parameter) -> tuple[str, ...]:
    return tuple(map(str, parameter.type.choices)) if isinstance(parameter.type, click.Choice) else ()
