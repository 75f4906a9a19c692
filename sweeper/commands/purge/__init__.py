"""`sweeper purge`."""

import click

from sweeper.cli.adhoc import Adhoc, adhoc_options
from sweeper.cli.options import Shared, mode_options, shared_options
from sweeper.cli.viewing import Viewing
from sweeper.commands.purge.asking import Purge
from sweeper.commands.purge.free import make_room
from sweeper.commands.purge.in_root import PurgeOfRoot
from sweeper.errors import UsageError
from sweeper.pipeline.job import check_may_execute

_EXAMPLES = """\b
Examples:
  sweeper purge                    preview
  sweeper purge --execute          show each plan and ask
  sweeper purge --all --execute    the review policies too
  sweeper purge --execute --yes -p logs
  sweeper purge /srv --free 10GB --execute
  sweeper purge --root /srv/dumps --free 10GB --execute
"""


@click.command(epilog=_EXAMPLES)
@click.argument("path", required=False)
@mode_options
@click.option("-y", "--yes", is_flag=True, help="With --execute: do not ask, except for review policies.")
@click.option("--all", "with_review", is_flag=True, help="Include the policies that have review = true.")
@click.option(
    "--free",
    metavar="SIZE",
    help="Delete until the filesystem has this much free, like 10GB or 15%. Needs PATH, -p or --root.",
)
@shared_options
@adhoc_options
def purge(shared: Shared, adhoc: Adhoc, path: str | None, execute: bool, yes: bool, with_review: bool) -> int:
    """Clean up by hand: show each plan, ask, then delete.

    A preview, unless --execute. There is one question for each policy with something to delete.
    Answers are read from standard input; anything but y or yes, and the end of input, is no.

    With --free, the policies under PATH give their trash, then what is due, then their oldest items down to
    min_keep and min_age (an hour, if unset). There is one question for all. With --root instead, that directory gives
    its trash and then its oldest items, except the newest and those of the last hour.
    The exit code is 1 if the goal is not met.
    """
    if yes and not execute:
        raise UsageError("--yes only answers the questions of --execute; add --execute to delete, or drop --yes")
    free = dict(adhoc.given).get("free")
    within_policies = free is not None and len(adhoc.given) == 1
    if path is not None and not within_policies:
        raise UsageError("PATH goes with --free alone: sweeper purge PATH --free SIZE; otherwise use -p or --root")
    if within_policies and path is None and not (shared.policies or shared.scopes):
        raise UsageError("--free needs to know where; give a PATH, -p NAME or --root DIR")
    viewing = Viewing(shared, None if within_policies else adhoc)
    if execute:
        check_may_execute(viewing.config, shared.now)
    if within_policies:
        return make_room(viewing, path, str(free), execute=execute, yes=yes, with_review=with_review)
    left_out = [name for name in viewing.names if viewing.config.policies[name].review and not with_review]
    names = [name for name in viewing.names if name not in left_out]
    if free is not None and names:
        return PurgeOfRoot(viewing, yes).start(execute)
    job, previews = Purge(viewing, yes, left_out), viewing.previews(names)
    code = job.run(previews) if execute else job.preview(previews)
    if left_out and not viewing.is_terse:
        viewing.screen.prose(f"Left out, as they need review (add --all): {', '.join(left_out)}")
    return code
