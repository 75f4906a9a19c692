"""`sweeper disarm`."""

import click

from sweeper.cli.options import Shared, shared_options
from sweeper.commands.arm import destdir_option, print_changes
from sweeper.errors import UsageError

_EXAMPLES = """\b
Examples:
  sweeper disarm
  sweeper disarm --destdir /tmp/x
"""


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
    print_changes(changes, shared, destdir, "disarmed" if changes else "nothing was armed", {"policies": {}})
