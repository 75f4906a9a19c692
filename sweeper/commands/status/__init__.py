"""`sweeper status`."""

import click

from sweeper.cli.options import Shared, shared_options

_EXAMPLES = """\b
Examples:
  sweeper status
  sweeper status -p builds
  sweeper status --check --quiet || echo 'sweeper needs attention'
"""


@click.command(epilog=_EXAMPLES)
@click.option("--check", is_flag=True, help="Exit 1 if a policy is unhealthy or armed files are stale.")
@click.option("-v", "--verbose", is_flag=True, help="Also show every policy's rules and runs, as -p does for one.")
@shared_options
def status(shared: Shared, check: bool, verbose: bool) -> int:
    """Show each policy's health, size and last run.

    Unhealthy policies come first. Then come the way that sweeper is armed, and each problem with its fix.
    """
    from sweeper.cli.viewing import Viewing
    from sweeper.commands.status.host import HostStatus
    from sweeper.commands.status.policies import health_as_dict
    from sweeper.terminal.screen import Style

    viewing = Viewing(shared)
    host = HostStatus(viewing)
    code = int(check and bool(host.problems))
    if shared.as_json:
        viewing.print_json(code, {each.name: health_as_dict(each) for each in host.healths}, **host.as_dict())
    elif shared.quiet:
        for problem in host.problems:
            viewing.screen.prose(problem, style=Style.BAD)
    else:
        from sweeper.commands.status.overview import Overview

        Overview(host).show(viewing.screen, in_full=verbose or bool(shared.policies))
    return code
