"""`sweeper check`: validates the config, and tries it against this host. It writes nothing."""

import sys

import click

from sweeper._text import escape
from sweeper.cli.options import Shared, parse_destdir, print_json, shared_options
from sweeper.terminal.screen import Screen

_EXAMPLES = """\b
Examples:
  sweeper check
  sweeper check --policy builds --json
  sweeper check --config-only --config new.toml   before it is installed
"""


@click.command(epilog=_EXAMPLES)
@click.option("--config-only", is_flag=True, help="Parse just that file: no conf.d, and nothing about this host.")
@click.option("--destdir", metavar="DIR", callback=parse_destdir, help="Look for armed files beneath DIR instead of /.")
@shared_options
def check(shared: Shared, config_only: bool, destdir: str | None) -> int:
    """Validate the config, roots, permissions and armed files.

    Shows each policy's next runs, and writes nothing. Exits with 2 if the config is invalid, and with 1 if runs would
    fail on this host or the armed files are stale.
    """
    if config_only:
        return _parse_only(shared)
    # Only now, since it loads the whole engine.
    from sweeper.commands.check.checkup import Checkup, checkup_document, show_checkup

    config = shared.load()
    checkup = Checkup(config, shared.select(config), shared.as_of(), destdir)
    if shared.as_json:
        print_json(checkup_document(checkup))
    else:
        show_checkup(Screen(sys.stdout), checkup, shared.quiet)
    return 1 if checkup.problem_count else 0


def _parse_only(shared: Shared) -> int:
    config = shared.load(drop_ins=False)
    names, path = config.select(shared.policies, shared.scopes), escape(config.files[0].path)
    if shared.as_json:
        policies = {name: {"schedule": config.policies[name].schedule} for name in names}
        print_json({"schema": 1, "ok": True, "files": [path], "policies": policies})
    elif not shared.quiet:
        click.echo(f"OK: {path} is valid; policies: {', '.join(names) or 'none'}")
    return 0
