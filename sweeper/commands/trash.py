"""`sweeper trash`."""

import sys

import click

from sweeper.cli.diagnostics import complain, remark
from sweeper.cli.options import Shared, load_or_default, mode_options, print_json, shared_options
from sweeper.cli.sweeping import printing
from sweeper.config.model import Config
from sweeper.errors import UsageError
from sweeper.operations.trash import view
from sweeper.operations.trash.contents import Totals, by_policy
from sweeper.operations.trash.emptying import empty_trash
from sweeper.operations.trash.selection import Request, select
from sweeper.records.result import SCHEMA
from sweeper.terminal.screen import Screen, Style

_EXAMPLES = """\b
Examples:
  sweeper trash
  sweeper trash /srv/reports/2026        only what was in this directory
  sweeper trash --empty -p reports       list what would go for good
  sweeper trash --empty -p reports --execute
"""


@click.command(epilog=_EXAMPLES)
@click.argument("paths", metavar="[PATH]...", nargs=-1, type=click.Path(readable=False))
@click.option("--long", is_flag=True, help="List every item, and its place in the trash.")
@click.option("--empty", is_flag=True, help="Delete the trash for good, without waiting for it to expire.")
@mode_options
@shared_options
def trash(shared: Shared, execute: bool, paths: tuple[str, ...], long: bool, empty: bool) -> int:
    """List what is in the trash, or empty it.

    With PATH, only what was at or beneath it. Trash whose policy is gone is included. --empty is a dry run without
    --execute, and leaves what a guard or a hold keeps.
    """
    config = load_or_default(shared)
    if execute and not empty:
        raise UsageError("--execute needs --empty; to bring items back, run sweeper restore")
    request = Request(paths=paths, policies=shared.policies, scopes=shared.scopes)
    return _empty(shared, config, request, execute) if empty else _list(shared, config, request, long or bool(paths))


def _list(shared: Shared, config: Config, request: Request, in_full: bool) -> int:
    selection, screen = select(config, request), Screen(sys.stdout)
    policies, errors = by_policy(selection.found), [*selection.problems, *selection.misses]
    code = int(bool(errors))
    if shared.as_json:
        listed = {name: view.policy_as_dict(totals) for name, totals in policies.items()}
        print_json({"schema": SCHEMA, "exit_code": code, "errors": errors, "policies": listed})
        return code
    if not shared.quiet and (policies or not errors):
        screen.line(f"Trash: {Totals(selection.found) if policies else 'empty'}", Style.BOLD)
    for name, totals in policies.items():
        if shared.quiet:
            view.show_orphans(screen, config, name, totals)
        else:
            view.show_policy(screen, config, name, totals, in_full)
    screen.flush()
    complain(*errors)
    return code


def _empty(shared: Shared, config: Config, request: Request, execute: bool) -> int:
    with printing(config, shared, execute) as options:
        report, errors = empty_trash(config, request, options)
    code = 1 if errors else int(report.status)
    if shared.as_json:
        print_json({**report.as_dict(), "exit_code": code, "errors": errors})
        return code
    complain(*errors)
    if not (report.policies or errors or shared.quiet):
        remark("the trash is already empty")
    return code
