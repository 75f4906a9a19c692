"""`sweeper arm` and `sweeper disarm`."""

import os
import sys

import click

from sweeper._text import escape
from sweeper.alerts.delivery import setup_problems
from sweeper.arming import install
from sweeper.arming.files import ArmMethod, located
from sweeper.arming.install import ArmingChanges
from sweeper.arming.render import scheduled
from sweeper.cli.diagnostics import remark, warn
from sweeper.cli.options import Shared, mode_options, parse_destdir, print_json, shared_options
from sweeper.errors import UsageError
from sweeper.records.metrics import update_metrics

_EXAMPLES = """\b
Examples:
  sweeper arm timer                     dry runs on schedule, to watch first
  sweeper arm timer --execute           one systemd timer for each policy
  sweeper arm daemon --execute          a service, which also watches min_free
  sweeper arm cron --execute            lines in /etc/cron.d/sweeper
  sweeper arm daemon --destdir /tmp/x   only write the files, to read them
"""
_destdir_option = click.option(
    "--destdir",
    metavar="DIR",
    callback=parse_destdir,
    help="Keep the armed files beneath DIR instead of /, and leave systemd alone.",
)
_DISARM_EXAMPLES = """\b
Examples:
  sweeper disarm
  sweeper disarm --destdir /tmp/x
"""


@click.command(epilog=_EXAMPLES)
@click.argument("way", type=click.Choice(["daemon", "timer", "cron"]))
@mode_options
@_destdir_option
@shared_options
def arm(way: ArmMethod, shared: Shared, execute: bool, destdir: str | None) -> None:
    """Run the policies on their schedules, by daemon, timer or cron.

    Arming one way disarms the others. Armed runs delete only if arm was given --execute. Standard output is
    "changed" or "unchanged".
    """
    if shared.policies or shared.scopes or shared.now is not None:
        raise UsageError(
            'arm covers every scheduled policy; drop --policy, --scope and --now, or set schedule = "manual"'
        )
    config = shared.load()
    changes = install.arm(config, way, execute, _program(), destdir)
    if destdir is None:
        changes.warnings += update_metrics(config)
    if destdir is None and config.has_alerts:
        changes.warnings += setup_problems(config)
    policies = {name: {"schedule": config.policies[name].schedule} for name in scheduled(config)}
    mode = "--execute" if execute else "--dry-run"
    effect = "runs delete" if execute else "nothing is deleted until you arm with --execute"
    done = "armed" if destdir is None else "rendered"
    summary = f"{done} {way} for {', '.join(policies)} in mode {mode}: {effect}"
    _print_changes(changes, shared, destdir, summary, {"way": way, "mode": mode, "policies": policies})


def _program() -> tuple[str, ...]:
    """Returns the command as it was called. No link is resolved, because an upgrade repoints the link."""
    if os.path.basename(sys.argv[0]) == "sweeper" and os.path.isfile(sys.argv[0]):
        return (os.path.abspath(sys.argv[0]),)
    return (sys.executable, "-P", "-m", "sweeper")


def _print_changes(
    changes: ArmingChanges, shared: Shared, destdir: str | None, summary: str, facts: dict[str, object]
) -> None:
    """Prints each file where it really is. JSON gives its path on the armed host, and `destdir` apart."""
    done = {"removed": changes.removed, "written": changes.written, "started": changes.started}
    if shared.as_json:
        lists = {verb: list(map(escape, names)) for verb, names in done.items()}
        facts = {**facts, "destdir": destdir and escape(destdir)}
        print_json({"schema": 1, "changed": bool(changes), **lists, "warnings": changes.warnings, **facts})
        return
    warn(*changes.warnings)
    if not shared.quiet:
        for verb, names in done.items():
            for name in names:
                remark(f"{verb} {escape(name if verb == 'started' else located(name, destdir))}")
        remark(summary)
        # Standard output is the one word, for config management to test.
        click.echo("changed" if changes else "unchanged")


@click.command(epilog=_DISARM_EXAMPLES)
@_destdir_option
@shared_options
def disarm(shared: Shared, destdir: str | None) -> None:
    """Stop scheduled runs, and remove the files that arm wrote.

    It reads no config, so it works when the config is broken.
    """
    if shared.policies or shared.scopes:
        raise UsageError('disarm covers every policy; to pause one, set its schedule = "manual" and arm again')
    changes = install.disarm(destdir)
    _print_changes(changes, shared, destdir, "disarmed" if changes else "nothing was armed", {"policies": {}})
