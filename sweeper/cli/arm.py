"""`sweeper arm`."""

import os
import sys
from typing import TYPE_CHECKING

import click

from sweeper.cli.arming import destdir_option, print_changes
from sweeper.cli.options import Shared, mode_options, shared_options
from sweeper.errors import UsageError

if TYPE_CHECKING:
    from sweeper.arming.files import ArmMethod

_EXAMPLES = """\b
Examples:
  sweeper arm timer                     dry runs on schedule, to watch first
  sweeper arm timer --execute           one systemd timer for each policy
  sweeper arm daemon --execute          a service, which also watches min_free
  sweeper arm cron --execute            lines in /etc/cron.d/sweeper
  sweeper arm daemon --destdir /tmp/x   only write the files, to read them
"""


@click.command(epilog=_EXAMPLES)
@click.argument("way", type=click.Choice(["daemon", "timer", "cron"]))
@mode_options
@destdir_option
@shared_options
def arm(way: "ArmMethod", shared: Shared, execute: bool, destdir: str | None) -> None:
    """Run the policies on their schedules, by daemon, timer or cron.

    Arming one way disarms the others. Armed runs delete only if arm was given --execute. Standard output is
    "changed" or "unchanged".
    """
    from sweeper.arming import install
    from sweeper.arming.render import scheduled
    from sweeper.records.metrics import update_metrics

    if shared.policies or shared.scopes or shared.now is not None:
        raise UsageError(
            'arm covers every scheduled policy; drop --policy, --scope and --now, or set schedule = "manual"'
        )
    config = shared.load()
    changes = install.arm(config, way, execute, _program(), destdir)
    if destdir is None:
        changes.warnings += update_metrics(config)
    if destdir is None and config.has_alerts:
        from sweeper.commands.alerts.checks import setup_problems

        changes.warnings += setup_problems(config)
    policies = {name: {"schedule": config.policies[name].schedule} for name in scheduled(config)}
    mode = "--execute" if execute else "--dry-run"
    effect = "runs delete" if execute else "nothing is deleted until you arm with --execute"
    done = "armed" if destdir is None else "rendered"
    summary = f"{done} {way} for {', '.join(policies)} in mode {mode}: {effect}"
    print_changes(changes, shared, destdir, summary, {"way": way, "mode": mode, "policies": policies})


def _program() -> tuple[str, ...]:
    """Returns the command as it was called. No link is resolved, because an upgrade repoints the link."""
    if os.path.basename(sys.argv[0]) == "sweeper" and os.path.isfile(sys.argv[0]):
        return (os.path.abspath(sys.argv[0]),)
    return (sys.executable, "-P", "-m", "sweeper")
