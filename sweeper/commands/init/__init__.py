"""`sweeper init`."""

import os
import shlex
import sys
import time

import click

from sweeper._text import escape, printable
from sweeper.cli import diagnostics
from sweeper.commands.init.proposal import (
    policies_on_same_roots,
    propose,
    show_preview,
    troubles_of,
    try_out,
    write_policy,
)
from sweeper.commands.init.recognition import recognise
from sweeper.config.assignments import combine, parse_assignment
from sweeper.config.load import config_path, load_with
from sweeper.errors import UsageError
from sweeper.importing import render
from sweeper.pipeline.runner import Options
from sweeper.terminal.screen import Screen

_EXAMPLES = """\b
Examples:
  sweeper init /srv/backups
  sweeper init /srv/app/releases --keep-last 5 --write
  sweeper init /var/log/app --max-age 30d --set schedule=@weekly
"""
_PATH_KEYS = ("current", "keep_links", "trash_dir", "move_to")


@click.command(epilog=_EXAMPLES)
@click.argument("directory", metavar="DIR")
@click.option("--max-age", metavar="DURATION", help="Keep items younger than this, like 30d.")
@click.option("--keep-last", metavar="N", type=int, help="Keep the newest N items of each series.")
@click.option(
    "--set",
    "settings",
    multiple=True,
    metavar="KEY=VALUE",
    help="Set any other key of the policy, like keep_weekly=8. Repeatable.",
)
@click.option("--name", metavar="NAME", help="The policy's name. Default: that of its directory.")
@click.option("--write", is_flag=True, help="Add the policy to the config, as a file in conf.d.")
@click.option(
    "-c", "--config", metavar="FILE", help="Check the policy against this config, and with --write add it there."
)
def init(
    directory: str,
    max_age: str | None,
    keep_last: int | None,
    settings: tuple[str, ...],
    name: str | None,
    write: bool,
    config: str | None,
) -> int:
    """Look at a directory, and print a policy for it.

    Knows releases, dumps, backups in sets and chains, dated names and trees, versions, rotated logs and hashed caches.
    Without a rule it proposes a cautious one, under which what may be an original goes only after review. It refuses
    what its own program must clean, such as a database or a backup repository.

    Standard error says what was seen, and what the policy would take. Nothing is deleted, and only --write changes the
    config.
    """
    given = _given(max_age, keep_last, settings)
    top, config_file, now = _resolved(directory), config_path(config), time.time()
    found = recognise(top)
    taken = load_with(config_file, {}).policies
    render.check_name(name, taken)
    proposal = propose(name or render.unused_name(top, None, taken), top, found, given)
    preview = try_out(proposal, config_file, Options(now=now))
    troubles = troubles_of(proposal, preview)
    if others := policies_on_same_roots(preview.config, proposal.name):
        clash = f"the policy {others[0]} already cleans this directory"
        if write:
            raise UsageError(f"{clash}; edit that one, or leave out --write and add this one by hand")
        troubles.append(clash)
    click.echo(proposal.toml.encode(), nl=False)
    screen = Screen(sys.stderr)
    if screen.is_terminal and sys.stdout.isatty():  # the policy's comments have just shown the findings
        screen.line()
    else:
        for finding in proposal.findings:
            screen.prose(printable(finding), whole=[top])
    show_preview(screen, proposal, preview, now)
    screen.flush()
    diagnostics.warn(*troubles)
    if preview.aborts or preview.error:
        diagnostics.complain("a run of this policy would fail, so it was not added to the config")
        return 1
    if write:
        path = write_policy(config_file, proposal.name, proposal.toml)
        options = shlex.join([*(("-c", config) if config else ()), "-p", proposal.name])
        click.echo(f"Wrote {escape(path)}. Next, see all that would go: sweeper scan {printable(options)}", err=True)
    elif others:
        click.echo(f"Nothing was changed. To use these keys, edit the policy {others[0]}.", err=True)
    else:
        click.echo("Nothing was changed. To add the policy to the config, repeat this with --write.", err=True)
    return 0


def _resolved(directory: str) -> str:
    top = os.path.realpath(directory)
    if not directory or not os.path.isdir(top):
        what = "is not a directory" if directory and os.path.exists(top) else "does not exist"
        raise UsageError(f"{directory!r} {what}; name the directory that holds the items")
    if printable(top) != top:
        raise UsageError(f"{top!r} has a character that a config cannot hold; rename the directory")
    return top


def _given(max_age: str | None, keep_last: int | None, settings: tuple[str, ...]) -> dict[str, object]:
    values: dict[str, list[object]] = {}
    for key, value in (("max_age", max_age), ("keep_last", keep_last), *map(parse_assignment, settings)):
        if key in ("root", "kind"):
            raise UsageError(f"--set {key}: init proposes a paths policy for DIR; leave this out")
        if value is not None:
            values.setdefault(key, []).append(_absolute(value) if key in _PATH_KEYS else value)
    return {key: combine(key, each) for key, each in values.items()}


def _absolute(value: object) -> object:
    """In a config, a relative path would start from the config's directory."""
    if isinstance(value, list):
        return list(map(_absolute, value))
    return os.path.abspath(value) if isinstance(value, str) and value[:1] not in "{~$" else value
