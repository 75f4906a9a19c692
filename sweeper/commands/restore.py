"""`sweeper restore`."""

import click

from sweeper._text import plural, utc_stamp
from sweeper.cli import diagnostics
from sweeper.cli.options import Shared, load_or_default, moment, print_json, shared_options
from sweeper.cli.sweeping import printing
from sweeper.config.postgres_urls import is_postgres
from sweeper.errors import UsageError
from sweeper.operations.trash import restoration
from sweeper.operations.trash.selection import Request

_EXAMPLES = """\b
Examples:
  sweeper restore -p reports --run last            list what would come back
  sweeper restore -p reports --run last --execute
  sweeper restore /srv/reports/march.pdf --execute
  sweeper restore --since 2h --to /srv/recovered --execute
"""


@click.command(epilog=_EXAMPLES)
@click.argument("paths", metavar="[PATH]...", nargs=-1, type=click.Path(readable=False))
@click.option("--run", metavar="ID", help="Restore what this run trashed: an id from sweeper trash, or last.")
@click.option(
    "--since", metavar="TIME", help="Restore what was trashed since this date or time, or this long ago, like 2h."
)
@click.option("--to", metavar="DIR", help="Restore into this directory, in place of the policy's root.")
@click.option("--dry-run", is_flag=True, help="Only list what would come back. The default.")
@click.option("--execute", is_flag=True, help="Really restore.")
@shared_options
def restore(
    shared: Shared,
    paths: tuple[str, ...],
    run: str | None,
    since: str | None,
    to: str | None,
    dry_run: bool,
    execute: bool,
) -> int:
    """Bring items back from the trash, and hold them for 7 days.

    PATH is where an item was, a directory above that, or its place in the trash. Nothing is ever overwritten. Exits 1
    if something did not come back.
    """
    if dry_run and execute:
        raise UsageError("--dry-run and --execute contradict each other; pass only one")
    if any(map(is_postgres, paths)):
        raise UsageError("rows have no trash; load a script from the policy's backup_dir, with: psql -X -f FILE URL")
    config = load_or_default(shared)
    start = None if since is None else moment("--since", since, shared.as_of(), ahead=False).start
    request = Request(paths=paths, policies=shared.policies, scopes=shared.scopes, run=run, since=start)
    with printing(config, shared, execute) as options:
        done = restoration.restore(config, request, to, options)
    if shared.as_json:
        print_json(done.as_dict())
        return done.status
    diagnostics.remark(*done.remarks)
    diagnostics.complain(*done.errors)
    if not shared.quiet and (count := len(done.restored)):
        held = (
            f"{plural(count, 'item')} restored, and held until {utc_stamp(done.held_until)}; correct the policy by then"
        )
        diagnostics.remark(held if execute else "nothing was restored; add --execute")
    return done.status
