"""The man page and the shell completions, made from the commands. Run it with `python -m` to install them.

The completions are static: a key press never waits for Python, and `sweeper --exe` needs no `run`.
"""

import inspect
import os
import re
import shlex
import textwrap
from collections.abc import Iterator
from typing import NamedTuple

import click

from sweeper._version import __version__
from sweeper.cli.main import sweeper
from sweeper.errors import cause
from sweeper.linux.files import replace_file

DEFAULT_COMMAND = "run"
_NOTICE = "# Generated from sweeper's commands; do not edit."
_BASH = """\
{notice}
_sweeper() {{
    local current=${{COMP_WORDS[COMP_CWORD]}} previous=${{COMP_WORDS[COMP_CWORD-1]}}
    local at=1 command options='' words='' paths=''
    # Readline splits --config=FILE at the equals sign.
    if [[ $current == = ]]; then
        current=''
    elif [[ $previous == = ]]; then
        previous=${{COMP_WORDS[COMP_CWORD-2]}}
    fi
    [[ ${{COMP_WORDS[1]}} == -c || ${{COMP_WORDS[1]}} == --config ]] && at=3
    ((COMP_CWORD > at)) && command=${{COMP_WORDS[at]}}
    case ${{command-}} in
{cases}
    esac
    if ((COMP_CWORD == at)); then
        words={names}
        ((at == 1)) && options+=' --version'
    fi
    [[ $current == -* ]] && words=$options paths=''
    mapfile -t COMPREPLY < <(compgen -W "$words" -- "$current")
    [[ -z $paths ]] || compopt -o default 2>/dev/null
    return 0
}}
complete -F _sweeper sweeper
"""
_ZSH = """\
#compdef sweeper
{notice}
local -a subcommands=(
{names}
)
local at=2
[[ $words[2] == (-c|--config) ]] && at=4
if (( CURRENT == at )) && [[ $PREFIX != -* ]]; then
    _describe command subcommands
    return
fi
local command={default}
if (( CURRENT > at )) && [[ $words[at] != -* ]]; then
    command=$words[at]
    words[at]=()
    (( CURRENT-- ))
fi
case $command in
{cases}
esac
"""
_EXIT_CODES = {
    "0": "Done, even if guards skipped some items.",
    "1": "Something failed or was declined.",
    "2": "Bad usage or a bad config; nothing ran.",
    "3": "A guard aborted a policy.",
    "4": "The policy is already running.",
}
_ENVIRONMENT = {"SWEEPER_CONFIG": "The config, unless --config names one.", "NO_COLOR": "Turns colour off."}
_FILES = {
    "/etc/sweeper/sweeper.toml": "Root's config; conf.d/*.toml beside it is read too. Other users: ~/.config/sweeper.",
    "/var/log/sweeper/audit.log": "One line for each deletion. Other users: ~/.local/state/sweeper/audit.log.",
    "/var/lib/sweeper": "The lock, the journal and the run history. Other users: ~/.local/state/sweeper.",
}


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


class CommandHelp(NamedTuple):
    name: str
    summary: str
    usage: str
    help: str
    epilog: str
    options: list[Option]
    choices: tuple[str, ...]
    """Of its arguments."""
    takes_path: bool


def outline() -> tuple[CommandHelp, list[CommandHelp]]:
    """`sweeper` itself, and its commands."""
    top = click.Context(sweeper, info_name="sweeper", **sweeper.context_settings)
    found = ((name, sweeper.get_command(top, name)) for name in sweeper.list_commands(top))
    contexts = [click.Context(command, top, name) for name, command in found if command and not command.hidden]
    return _command(top), list(map(_command, contexts))


def _command(context: click.Context) -> CommandHelp:
    command = context.command
    parameters = command.get_params(context)
    arguments = [each for each in parameters if isinstance(each, click.Argument)]
    return CommandHelp(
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


def _bash(commands: list[CommandHelp]) -> str:
    default_last = sorted(commands, key=lambda command: command.name == DEFAULT_COMMAND)
    cases = "\n".join(map(_bash_case, default_last))
    return _BASH.format(notice=_NOTICE, cases=cases, names=_words(*(command.name for command in commands)))


def _bash_case(command: CommandHelp) -> str:
    flags = [flag for option in command.options for flag in option.flags]
    values = [
        f"            {'|'.join(option.flags)}) options='' {_bash_offer(option.choices, option.takes_path)} ;;"
        for option in command.options
        if option.value
    ]
    return "\n".join(
        [
            f"    {'*' if command.name == DEFAULT_COMMAND else command.name})",
            f"        options={_words(*flags)} {_bash_offer(command.choices, command.takes_path)}",
            "        case $previous in",
            *values,
            "        esac ;;",
        ]
    )


def _bash_offer(choices: tuple[str, ...], paths: bool) -> str:
    return f"words={_words(*choices)} paths={_words('yes' if paths else '')}"


def _zsh(commands: list[CommandHelp]) -> str:
    names = "\n".join(f"    {shlex.quote(f'{command.name}:{command.summary}')}" for command in commands)
    return _ZSH.format(notice=_NOTICE, names=names, default=DEFAULT_COMMAND, cases="\n".join(map(_zsh_case, commands)))


def _zsh_case(command: CommandHelp) -> str:
    specs = [_zsh_option(option, flag) for option in command.options for flag in option.flags]
    if command.choices or command.takes_path:
        specs.append(f"*:argument:{_zsh_offer(command.choices, command.takes_path)}")
    return " \\\n        ".join([f"    {command.name}) _arguments -S", *map(shlex.quote, specs)]) + " ;;"


def _zsh_option(option: Option, flag: str) -> str:
    text = re.sub(r"([][\\:])", r"\\\1", option.help)
    lead = "*" if option.repeatable else f"({' '.join(option.flags)})"
    if not option.value:
        return f"{lead}{flag}[{text}]"
    joiner = "=" if flag.startswith("--") else "+"
    return f"{lead}{flag}{joiner}[{text}]:value:{_zsh_offer(option.choices, option.takes_path)}"


def _zsh_offer(choices: tuple[str, ...], paths: bool) -> str:
    return f"({' '.join(choices)})" if choices else "_files" if paths else " "


def _fish(commands: list[CommandHelp]) -> str:
    names = [command.name for command in commands]
    lines = [_NOTICE, "complete -c sweeper -f"]
    for command in commands:
        lines.append(_fish_line(_unseen(names), "-a", command.name, "-d", command.summary))
        seen = f"__fish_seen_subcommand_from {command.name}"
        if command.name == DEFAULT_COMMAND:
            seen = _unseen([name for name in names if name != DEFAULT_COMMAND])
        if command.choices or command.takes_path:
            lines.append(_fish_line(seen, *_fish_offer(command.choices, command.takes_path)))
        for option in command.options:
            flags = [word for flag in option.flags for word in ("-l" if flag[1] == "-" else "-s", flag.lstrip("-"))]
            value = ["-r", *_fish_offer(option.choices, option.takes_path)] if option.value else []
            lines.append(_fish_line(seen, *flags, *value, "-d", option.help))
    return "\n".join(lines) + "\n"


def _unseen(names: list[str]) -> str:
    return f"not __fish_seen_subcommand_from {' '.join(names)}"


def _fish_line(condition: str, *arguments: str) -> str:
    # Unlike the other shells, fish reads backslashes inside single quotes.
    words = (word.replace("\\", "\\\\") for word in ("complete", "-c", "sweeper", "-n", condition, *arguments))
    return shlex.join(words)


def _fish_offer(choices: tuple[str, ...], paths: bool) -> list[str]:
    return ["-f", "-a", " ".join(choices)] if choices else ["-F" if paths else "-f"]


def _words(*words: str) -> str:
    return shlex.quote(" ".join(words))


def _man_page(top: CommandHelp, commands: list[CommandHelp]) -> Iterator[str]:
    yield from (f'.TH SWEEPER 1 "" "sweeper {__version__}" "User Commands"', ".nh", ".ad l")
    yield from (".SH NAME", rf"sweeper \- {_roff(top.summary[0].lower() + top.summary[1:])}")
    yield from (".SH SYNOPSIS", _roff(top.usage), ".SH DESCRIPTION")
    yield from _paragraphs(top.help)
    yield from _paragraphs(top.epilog)
    yield ".SH OPTIONS"
    yield from _entries({_heading(option): option.help for option in top.options})
    yield ".SH COMMANDS"
    for command in commands:
        yield from (".SS", _roff(command.usage))
        yield from _paragraphs(command.help)
        yield from _entries({_heading(option): option.help for option in command.options if option not in top.options})
        yield from _paragraphs(command.epilog)
    yield from (".SH EXIT STATUS", "One policy's trouble never stops the others; the lowest non-zero code wins.")
    yield from (*_entries(_EXIT_CODES), ".SH ENVIRONMENT", *_entries(_ENVIRONMENT), ".SH FILES", *_entries(_FILES))
    yield from (".SH SEE ALSO", ".BR crontab (5),", ".BR find (1),", ".BR systemd.timer (5)")


def _heading(option: Option) -> str:
    return f"{', '.join(option.flags)} {option.value or ''}".rstrip()


def _entries(entries: dict[str, str]) -> Iterator[str]:
    for heading, text in entries.items():
        yield from (".TP", rf"\fB{_roff(heading)}\fR", _roff(text))


def _paragraphs(text: str) -> Iterator[str]:
    """Converts help text to roff. As in click, a paragraph that starts with a backspace keeps its lines."""
    for paragraph in filter(None, inspect.cleandoc(text.partition("\f")[0]).split("\n\n")):
        yield ".PP"
        if paragraph.startswith("\b"):
            yield from (".nf", *map(_roff, textwrap.dedent(paragraph[1:]).strip("\n").split("\n")), ".fi")
        else:
            yield _roff(" ".join(paragraph.split()))


def _roff(text: str) -> str:
    """Escapes text, or roff would turn hyphens and quotes into characters that cannot be pasted into a shell."""
    named = {"\\": r"\e", "-": r"\-", "'": r"\(aq", '"': r"\(dq", "`": r"\(ga", "~": r"\(ti", "^": r"\(ha"}
    escaped = "".join(named.get(each, each if each.isascii() else rf"\[u{ord(each):04X}]") for each in text)
    return rf"\&{escaped}" if escaped.startswith(".") else escaped


@click.command()
@click.argument("prefix", metavar="DIR")
def manual(prefix: str) -> None:
    """Write the man page and the bash, zsh and fish completions under DIR/share, and print their paths."""
    if not prefix:
        raise click.UsageError("DIR is empty; name a prefix, like /usr/local")
    top, commands = outline()
    files = {
        "man/man1/sweeper.1": "".join(f"{line}\n" for line in _man_page(top, commands)),
        "bash-completion/completions/sweeper": _bash(commands),
        "zsh/site-functions/_sweeper": _zsh(commands),
        "fish/vendor_completions.d/sweeper.fish": _fish(commands),
    }
    os.umask(0o022)  # every user's shell reads these
    for name, text in files.items():
        path = os.path.join(prefix, "share", name)
        try:
            os.makedirs(os.path.dirname(path), exist_ok=True)
            replace_file(path, text.encode(), 0o644)
        except OSError as error:
            raise click.ClickException(f"cannot write {path} ({cause(error)}); check DIR and its permissions") from None
        click.echo(os.fsencode(path))


if __name__ == "__main__":
    manual()
