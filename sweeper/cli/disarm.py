"""`sweeper disarm`, and what it shares with `sweeper arm`."""

import os
from typing import TYPE_CHECKING

import click

from sweeper._text import escape
from sweeper.cli.options import Shared, print_json, shared_options
from sweeper.errors import UsageError

if TYPE_CHECKING:
    from sweeper.arming.install import Changes

_EXAMPLES = """\b
Examples:
  sweeper disarm
  sweeper disarm --destdir /tmp/x
"""


def parse_destdir(_context: click.Context, _option: click.Parameter, path: str | None) -> str | None:
    # An unset shell variable must not turn a trial into the real thing.
    if path == "" or (path and os.path.lexists(path) and not os.path.isdir(path)):
        raise click.BadParameter(f"{path!r} is not a directory")
    return path and os.path.abspath(path)


destdir_option = click.option(
    "--destdir",
    metavar="DIR",
    callback=parse_destdir,
    help="Keep the armed files beneath DIR instead of /, and leave systemd alone.",
)


@click.command(epilog=_EXAMPLES)
@destdir_option
@shared_options
def disarm(shared: Shared, destdir: str | None) -> None:
    """Stop scheduled runs, and remove the files that arm wrote.

    It reads no config, so it works when the config is broken.
    """
    from sweeper.arming import install

    if shared.policies or shared.scopes:
        raise UsageError('disarm covers every policy; to pause one, set its schedule = "manual" and arm again')
    changes = install.disarm(destdir)
    tell_changes(changes, shared, "disarmed" if changes else "nothing was armed", {"policies": {}})


def tell_changes(changes: "Changes", shared: Shared, summary: str, facts: dict[str, object]) -> None:
    from sweeper.cli.diagnostics import remark

    done = {"removed": changes.removed, "written": changes.written, "started": changes.started}
    done = {verb: list(map(escape, names)) for verb, names in done.items()}
    if shared.as_json:
        print_json({"schema": 1, "changed": bool(changes), **done, "warnings": changes.warnings, **facts})
        return
    for warning in changes.warnings:
        remark(f"WARNING: {warning}")
    if not shared.quiet:
        # Standard output is the one word, for config management to test.
        for line in (*(f"{verb} {name}" for verb, names in done.items() for name in names), summary):
            remark(line)
        click.echo("changed" if changes else "unchanged")
