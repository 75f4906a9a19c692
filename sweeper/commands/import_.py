"""`sweeper import`."""

import os
import re
import shlex
import sys

import click

from sweeper._text import escape
from sweeper.cli import diagnostics
from sweeper.cli.options import print_json
from sweeper.config.load import load_config
from sweeper.errors import ConfigError, UsageError
from sweeper.importing import render
from sweeper.importing.translate import translate
from sweeper.records.result import SCHEMA

_EXAMPLES = """\b
Examples:
  sweeper import 'find /var/log/app -name "*.gz" -mtime +30 -delete'
  sweeper import '0 3 * * * find /srv/tmp -type f -mmin +90 -delete' \\
      >> /etc/sweeper/sweeper.toml
  sweeper import 'ls -t /srv/dumps/*.gz | tail -n +8 | xargs rm'
  crontab -l | sweeper import - --var DIR=/srv/backups
  sweeper import - < /etc/tmpfiles.d/app.conf
"""
_MOST_BYTES = 1 << 20


@click.command("import", epilog=_EXAMPLES)
@click.argument("words", nargs=-1, required=True, metavar="LINE")
@click.option("--name", metavar="NAME", help="The policy's name. Default: that of its directory.")
@click.option("--var", "settings", multiple=True, metavar="NAME=VALUE", help="A variable's value. Repeatable.")
@click.option("--user", metavar="USER", help="Who runs the lines that name no user.")
@click.option("-c", "--config", metavar="FILE", help="The config whose policy names must not be used again.")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON document instead of text.")
@click.option("-q", "--quiet", is_flag=True, help="Put only warnings on standard error.")
def import_(
    words: tuple[str, ...],
    name: str | None,
    settings: tuple[str, ...],
    user: str | None,
    config: str | None,
    as_json: bool,
    quiet: bool,
) -> int:
    """Print the policy for a cleanup command or a cron line.

    Knows find, ls -t | tail | xargs rm, tmpwatch, tmpreaper and the lines of tmpfiles.d.

    The line is never run. The policy selects the same or less, and its comments list the differences. With - for LINE,
    reads a whole crontab, script or tmpfiles.d file from standard input. A policy that could take more gets
    review = true, and a line that cannot be translated becomes a comment. The exit code is then 2.
    """
    taken = _policy_names(config)
    render.check_name(name, taken)
    imported, refused, passed_over = translate(_text(words), _variables(settings), user)
    if refused and not imported and words != ("-",):
        raise UsageError("\n".join(each.reason for each in refused))
    policies = render.named(imported, name, taken)
    if as_json:
        tables = {key: render.as_dict(key, each) for key, each in policies.items()}
        left = [{"line": escape(each.line), "reason": escape(each.reason)} for each in refused]
        print_json({"schema": SCHEMA, "policies": tables, "not_imported": left})
    else:
        parts = [*(render.toml(key, each) for key, each in policies.items()), *map(render.comment, refused)]
        click.echo("".join(parts).encode(), nl=False)
    if not quiet:
        for line, reason in passed_over:
            diagnostics.remark(f"passed over, as {reason}: {line}")
    for key, each in policies.items():
        if not (quiet or as_json or sys.stdout.isatty()):
            for difference in each.notes.differences:
                diagnostics.remark(f"{key}: {difference}")
        for warning in each.notes.warnings:
            diagnostics.complain(f"WARNING: {key}: {warning}")
        for reason in each.notes.reviews:
            diagnostics.complain(f"{key} has review = true, and deletes nothing by itself: {reason}")
    for line, reason in refused:
        diagnostics.complain(reason)
        diagnostics.complain(f"  in: {line}")
    return 2 if refused or any(each.notes.reviews for each in imported) else 0


def _variables(settings: tuple[str, ...]) -> dict[str, str]:
    for setting in settings:
        if not re.fullmatch(r"\w+=.+", setting, re.ASCII):
            raise UsageError(f"--var {setting!r} needs a name and a value, like --var DIR=/srv/backups")
    return dict(setting.split("=", 1) for setting in settings)


def _text(words: tuple[str, ...]) -> str:
    if words != ("-",):
        return words[0] if len(words) == 1 else shlex.join(words)
    data = sys.stdin.buffer.read(_MOST_BYTES + 1) if sys.stdin else b""
    if len(data) > _MOST_BYTES:
        raise UsageError(f"the input is over the limit of {_MOST_BYTES >> 20} MiB; pass only the cleanup lines")
    return os.fsdecode(data)


def _policy_names(path: str | None) -> list[str]:
    """Importing needs no config, so one that is missing or broken has no names."""
    try:
        return list(load_config(path).policies)
    except ConfigError:
        return []
