"""sweeper(1), in roff. `python -m sweeper.installer.manual DIR` installs it and the shell completions."""

import inspect
import os
import textwrap
from collections.abc import Iterator

import click

from sweeper._version import __version__
from sweeper.errors import cause
from sweeper.installer import completion
from sweeper.installer.outline import Command, Option, outline
from sweeper.linux.files import replace_file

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


def man_page(top: Command, commands: list[Command]) -> str:
    return "".join(f"{line}\n" for line in _lines(top, commands))


def _lines(top: Command, commands: list[Command]) -> Iterator[str]:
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
        "man/man1/sweeper.1": man_page(top, commands),
        "bash-completion/completions/sweeper": completion.bash(commands),
        "zsh/site-functions/_sweeper": completion.zsh(commands),
        "fish/vendor_completions.d/sweeper.fish": completion.fish(commands),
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
