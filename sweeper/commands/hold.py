"""`sweeper hold` and `sweeper release`."""

import math
import os
import sys
import time

import click

from sweeper._text import escape, utc_stamp
from sweeper.cli.diagnostics import complain, warn
from sweeper.cli.options import Shared, load_or_default, moment, print_json, shared_options
from sweeper.config.model import STDOUT_ONLY, Config
from sweeper.config.units import parse_duration
from sweeper.errors import UsageError
from sweeper.host.holds import new_names
from sweeper.linux.stopping import StoppedError
from sweeper.operations.holds.names import as_typed, containers, holds_to_release
from sweeper.operations.holds.placing import hold_paths, idle_holds
from sweeper.pipeline.job import check_may_execute
from sweeper.pipeline.runner import Options
from sweeper.records.holds.changes import Change, release_holds
from sweeper.records.holds.store import active_holds
from sweeper.records.result import SCHEMA
from sweeper.terminal.screen import Screen, Style
from sweeper.views.holds import end_in_words, hold_as_dict, in_order, show_holds

_EXAMPLES = """\b
Examples:
  sweeper hold /srv/builds/20260418-023410 --for 30d --reason 'incident 4711'
  sweeper hold '/srv/agents/state.db#sessions/42' --until 2027-03-31
  sweeper hold --list
"""
_RELEASE_EXAMPLES = """\b
Examples:
  sweeper release /srv/builds/20260418-023410
  sweeper release --recursive /srv/reports
"""


@click.command(epilog=_EXAMPLES)
@click.argument("paths", metavar="[PATH]...", nargs=-1, type=click.Path(readable=False))
@click.option("--until", metavar="DATE", help="Hold through this day, or up to this time.")
@click.option("--for", "duration", metavar="DURATION", help="Hold for this long, like 30d.")
@click.option("--reason", metavar="TEXT", help="Say why. The audit log, explain and status show it.")
@click.option("--force", is_flag=True, help="Hold a PATH that does not exist.")
@click.option("--list", "listing", is_flag=True, help="Show the holds that are in force.")
@shared_options
def hold(
    shared: Shared,
    paths: tuple[str, ...],
    until: str | None,
    duration: str | None,
    reason: str | None,
    force: bool,
    listing: bool,
) -> int:
    """Keep each PATH from every policy.

    A hold keeps every item that is, contains or lies beneath PATH, which can also be a table or a row. Without --until
    or --for, it lasts until `sweeper release`. It takes effect at once, and changes nothing in the tree. It
    follows what it holds through a rename. If a PATH is neither there nor in the trash, the others are held, and
    the exit code is 1.
    """
    _refuse_selection(shared)
    if listing:
        if paths or force or (until, duration, reason) != (None, None, None):
            raise UsageError("--list shows all holds, and places none; for one path, run sweeper explain PATH")
        return _list(shared, load_or_default(shared))
    if not paths:
        raise UsageError("name a path to hold, or add --list to see the holds")
    if shared.now is not None:
        raise UsageError("--now only previews another time; drop it, or add --list")
    end = _end(until, duration, now := time.time())
    return _place(shared, load_or_default(shared), paths, end, reason or "", now, force)


def _end(until: str | None, duration: str | None, now: float) -> int | None:
    if until is not None and duration is not None:
        raise UsageError("--until and --for both set the end; pass only one")
    if duration is not None:
        try:
            return math.ceil(now + parse_duration(duration.removeprefix("+")))
        except ValueError as error:
            raise UsageError(f"--for: {error}") from None
    if until is None:
        return None
    if (end := moment("--until", until, now, ahead=True).end) <= now:
        raise UsageError(f"--until: {until!r} ended at {utc_stamp(end)}; name a time that is still to come")
    return math.ceil(end)


def _place(
    shared: Shared, config: Config, paths: tuple[str, ...], end: int | None, reason: str, now: float, force: bool
) -> int:
    names, options, warnings = list(map(as_typed, paths)), Options(now=now), list[str]()
    with options.stop.on_signals():
        change = hold_paths(config, names, options, until=end, reason=reason, force=force, how="add --force")
        try:
            warnings += idle_holds(config, change.holds, options)
        except StoppedError:
            warnings.append("the hold is placed, but the look for the policies that it binds was interrupted")
    warnings += [
        f"{escape(target.path)} is already held {end_in_words(terms, now)}; to shorten that, release it first"
        for target, terms in change.longer
    ]
    lines = [f"Held {end_in_words(terms, now)}: {escape(target.path)}" for target, terms in change.holds]
    return _report_change(shared, config, change, lines, warnings)


def _list(shared: Shared, config: Config) -> int:
    now = shared.as_of()
    holds = active_holds(config, now)
    if shared.as_json:
        listed = list(map(hold_as_dict, in_order(holds)))
        print_json({"schema": SCHEMA, "now": utc_stamp(now), "exit_code": 0, "holds": listed})
    elif not shared.quiet:
        screen = Screen(sys.stdout)
        screen.line(f"Holds: {len(holds) or 'none'}", Style.BOLD)
        show_holds(screen, holds, now, renamed=dict(new_names(holds, [])))
    return 0


def _refuse_selection(shared: Shared) -> None:
    if shared.policies or shared.scopes:
        raise UsageError("a hold binds every policy; drop --policy and --scope")


def _report_change(shared: Shared, config: Config, change: Change, lines: list[str], warnings: list[str]) -> int:
    """Prints what became of the holds, and returns the exit code."""
    code, screen = int(bool(change.errors)), Screen(sys.stdout)
    if shared.as_json:
        holds = list(map(hold_as_dict, [*change.holds, *change.longer]))
        print_json({"schema": SCHEMA, "exit_code": code, "holds": holds, "warnings": warnings, "errors": change.errors})
        return code
    if config.settings.audit_log == STDOUT_ONLY:
        click.echo(os.fsencode(change.lines), nl=False)
    if not shared.quiet:
        for line in lines:
            screen.line(line)
    screen.flush()
    warn(*warnings)
    complain(*change.errors)
    return code


@click.command(epilog=_RELEASE_EXAMPLES)
@click.argument("paths", metavar="PATH...", nargs=-1, required=True, type=click.Path(readable=False))
@click.option("-r", "--recursive", is_flag=True, help="Also release the holds beneath each PATH.")
@shared_options
def release(shared: Shared, paths: tuple[str, ...], recursive: bool) -> int:
    """End the hold on each PATH, so that the rules apply again.

    If one of them has no hold, nothing is released, and the exit code is 1.
    """
    _refuse_selection(shared)
    if shared.now is not None:
        raise UsageError("--now only previews another time; drop it")
    config, names = load_or_default(shared), list(map(as_typed, paths))
    check_may_execute(config)
    change = release_holds(config.settings, lambda holds: holds_to_release(names, config, holds, recursive))
    remaining = {hold.target.path for hold in active_holds(config, time.time())}
    outer = {path for hold in change.holds for path in remaining.intersection(containers(hold.target))}
    warnings = [f"the hold on {escape(path)} still keeps all that is in it" for path in sorted(outer)]
    twice = remaining.intersection(hold.target.path for hold in change.holds)
    warnings += [f"{escape(path)} has another hold, on a file that had that name before" for path in sorted(twice)]
    lines = [f"Released: {escape(hold.target.path)}" for hold in change.holds]
    return _report_change(shared, config, change, lines, warnings)
