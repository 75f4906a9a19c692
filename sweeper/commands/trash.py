"""`sweeper trash` and `sweeper restore`."""

import sys
from collections.abc import Iterator
from itertools import islice
from typing import Any

import click

from sweeper._text import escape, human_size, plural, utc_stamp
from sweeper.cli.diagnostics import complain, remark
from sweeper.cli.options import Shared, load_or_default, mode_options, moment, print_json, shared_options
from sweeper.cli.sweeping import printing
from sweeper.config.model import Config
from sweeper.config.postgres_urls import is_postgres
from sweeper.errors import UsageError
from sweeper.operations.trash import restoration
from sweeper.operations.trash.contents import Totals, orphan_warning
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
_SAMPLE = 5
_RESTORE_EXAMPLES = """\b
Examples:
  sweeper restore -p reports --run last            list what would come back
  sweeper restore -p reports --run last --execute
  sweeper restore /srv/reports/march.pdf --execute
  sweeper restore --since 2h --to /srv/recovered --execute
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
    policies, errors = Totals(selection.found).by("policy"), [*selection.problems, *selection.misses]
    code = int(bool(errors))
    if shared.as_json:
        listed = {name: _policy_as_dict(totals) for name, totals in policies.items()}
        print_json({"schema": SCHEMA, "exit_code": code, "errors": errors, "policies": listed})
        return code
    if not shared.quiet and (policies or not errors):
        screen.line(f"Trash: {Totals(selection.found) if policies else 'empty'}", Style.BOLD)
    for name, totals in policies.items():
        if shared.quiet:
            _show_orphans(screen, config, name, totals)
        else:
            _show_policy(screen, config, name, totals, in_full)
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


def _show_policy(screen: Screen, config: Config, name: str, totals: Totals, in_full: bool) -> None:
    screen.heading(f"{escape(name)}: {totals}")
    runs = [
        (escape(run), _time(its), str(its.items), human_size(its.bytes), _expiry(its))
        for run, its in reversed(totals.by("run").items())
    ]
    screen.table(("RUN", "TRASHED", "ITEMS", "SIZE", "EXPIRES"), "<<>>", runs)
    screen.line()
    rows = _rows(totals, in_full)
    widths = (max(len(run[0]) for run in runs), len("1023.9 KiB"))
    screen.stream(("RUN", "SIZE", "PATH"), "<>", widths, rows if in_full else islice(rows, _SAMPLE))
    if not in_full and totals.items > _SAMPLE:
        screen.line(f"  and {totals.items - _SAMPLE} more; --long lists them all, and their places in the trash")
    _show_orphans(screen, config, name, totals)
    screen.line(f"  To undo the last run: {config.command('restore', '-p', name, '--run', 'last', '--execute')}")


def _show_orphans(screen: Screen, config: Config, name: str, totals: Totals) -> None:
    if warning := orphan_warning(config, name, totals):
        text, _, command = warning.partition("or run: ")
        screen.prose(f"WARNING: {text}or run:", "  ", Style.NOTICE)
        screen.line(f"    {command}")


def _policy_as_dict(totals: Totals) -> dict[str, Any]:
    runs = [
        {"id": escape(run), "time": _time(its), **its.as_dict(), "entries": list(_entries(its))}
        for run, its in reversed(totals.by("run").items())
    ]
    return {**totals.as_dict(), "runs": runs}


def _time(run: Totals) -> str:
    return utc_stamp(run.found[0].batch.header.time)


def _expiry(run: Totals) -> str:
    return "never" if run.expires is None else utc_stamp(run.expires)


def _rows(totals: Totals, in_full: bool) -> Iterator[tuple[str, str, str]]:
    for loaded in reversed(totals.found):
        run = escape(loaded.batch.header.run)
        for number in sorted(loaded.numbers, key=loaded.manifest.paths.__getitem__):
            place = f"  (at {loaded.location(number)})" if in_full else ""
            yield run, human_size(loaded.manifest.sizes[number]), escape(loaded.original(number) + place)


def _entries(run: Totals) -> Iterator[dict[str, Any]]:
    for loaded in run.found:
        for number in loaded.numbers:
            owner = loaded.manifest.companions.get(number)
            yield {
                "path": escape(loaded.original(number)),
                "location": escape(loaded.location(number)),
                "bytes": loaded.manifest.sizes[number],
                "companion_of": None if owner is None else escape(loaded.original(owner)),
            }


@click.command(epilog=_RESTORE_EXAMPLES)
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
    remark(*done.remarks)
    complain(*done.errors)
    if not shared.quiet and (count := len(done.restored)):
        held = (
            f"{plural(count, 'item')} restored, and held until {utc_stamp(done.held_until)}; correct the policy by then"
        )
        remark(held if execute else "nothing was restored; add --execute")
    return done.status
