"""`sweeper log`."""

import json
import math
import sys
import time

import click

from sweeper._text import escape, utc_stamp
from sweeper.cli.options import Shared, load_or_default, moment, shared_options
from sweeper.errors import SweeperError, UsageError

_EXAMPLES = """\b
Examples:
  sweeper log --since 2h
  sweeper log --since tuesday --until tuesday -p builds
  sweeper log --path '/srv/reports/2026-*' --json
"""


@click.command(epilog=_EXAMPLES)
@click.option("--since", metavar="TIME", help="Start at this date or time, like yesterday, or this long ago, like 2h.")
@click.option("--until", metavar="TIME", help="End with this whole day, at this time, or this long ago.")
@click.option(
    "--path",
    "paths",
    metavar="GLOB",
    multiple=True,
    help="Show only the paths that match, with their skips too. Repeatable.",
)
@click.option("--failures", is_flag=True, help="Show only aborts and failures.")
@shared_options
def log(shared: Shared, since: str | None, until: str | None, paths: tuple[str, ...], failures: bool) -> int:
    """Show what went, by run, and under which rules.

    Reads the audit log and its rotated copies. Exits 1 if some of them cannot be read.
    With --quiet, that is all that it reports.
    """
    from sweeper.cli.diagnostics import complain, remark
    from sweeper.commands.log.attribution import Attributions
    from sweeper.commands.log.query import Query
    from sweeper.commands.log.runs import LogSource, parts_of
    from sweeper.commands.log.view import runs_as_json, show_runs
    from sweeper.config.model import STDOUT_ONLY
    from sweeper.records.result import SCHEMA
    from sweeper.terminal.screen import Screen

    first, last = _period(since, until, time.time() if shared.now is None else shared.now)
    config = load_or_default(shared)
    if (audit_log := config.settings.audit_log) == STDOUT_ONLY:
        raise SweeperError('with audit_log = "-" there is no log to read; look where standard output is kept')
    # The log outlives policies, so -p may name one that the config no longer has.
    policies = set(shared.policies)
    if shared.scopes:
        policies.update(config.select((), shared.scopes))
    query, source = Query(first, last, paths, failures), LogSource(audit_log, first)
    parts = parts_of(source, policies, (lambda _: []) if shared.quiet and not shared.as_json else query.select)
    rules = Attributions(config.settings.state_dir)
    screen = Screen(sys.stdout)
    if shared.as_json:
        screen.line(f'{{"schema": {json.dumps(SCHEMA)}, "runs": [')
        for line in runs_as_json(parts, rules):
            screen.line(line)
        ending = {"log_since": source.oldest, "warnings": rules.problems, "errors": source.problems}
        screen.line("], " + json.dumps({**ending, "exit_code": int(bool(source.problems))})[1:])
        return int(bool(source.problems))
    is_empty = not show_runs(screen, parts, rules)
    if is_empty and not source.problems and not shared.quiet:
        screen.prose(_nothing_found(audit_log, source.oldest, sorted(policies - config.policies.keys())))
    screen.flush()
    if not is_empty and since is not None and source.oldest and first < source.oldest and not shared.quiet:
        remark(f"the audit log only goes back to {source.oldest}")
    for problem in rules.problems:
        remark(f"WARNING: {problem}")
    for problem in source.problems:
        complain(problem)
    return int(bool(source.problems))


def _period(since: str | None, until: str | None, now: float) -> tuple[str, str]:
    """Returns the first and the last stamp that are wanted."""
    first, last = "", "~"
    if since is not None:
        first = utc_stamp(moment("--since", since, now, ahead=False).start)
    if until is not None:
        start, end = moment("--until", until, now, ahead=False)
        last = utc_stamp(end if start == end else math.ceil(end) - 1)
    if first > last:
        raise UsageError(f"--since ({first}) is later than --until ({last}); swap them")
    return first, last


def _nothing_found(audit_log: str, oldest: str | None, unknown: list[str]) -> str:
    if oldest is None:
        return f"There is no audit log at {escape(audit_log)}, or it is empty. Only runs with --execute are logged."
    hint = f" The config has no policy {escape(' or '.join(unknown))}." if unknown else ""
    return f"Nothing matches in the audit log, which goes back to {oldest}.{hint}"
