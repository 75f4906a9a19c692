"""`sweeper approve`."""

from dataclasses import replace

import click

from sweeper.cli.options import Shared, shared_options
from sweeper.errors import UsageError

_EXAMPLES = """\b
Examples:
  sweeper approve reports          show what the edit takes, and ask
  sweeper approve reports --yes
"""


@click.command(epilog=_EXAMPLES)
@click.argument("policy")
@click.option("-y", "--yes", is_flag=True, help="Approve without asking.")
@shared_options
def approve(shared: Shared, policy: str, yes: bool) -> int:
    """Show what waits for approval, and accept it.

    That is an edit to the policy, a jump of the clock, items that look broken, one run over max_delete, or dry runs
    that follow real ones.
    This deletes nothing: the next real run does. Anything but y or yes, and the end of input, is no.
    """
    from sweeper.cli.viewing import Viewing
    from sweeper.commands.approve.questions import ask_and_approve

    if shared.policies or shared.scopes or shared.now is not None:
        raise UsageError("approve is for the one policy that it names, as it is now; drop --policy, --scope and --now")
    return ask_and_approve(Viewing(replace(shared, policies=(policy,))), policy, yes)
