"""`sweeper log`: prints runs as they are read, as text or as one JSON document."""

import json
import math
import sys
from collections.abc import Iterable, Iterator
from json.encoder import encode_basestring_ascii

import click

from sweeper._text import escape, human_size, utc_stamp
from sweeper.cli.diagnostics import complain, remark, warn
from sweeper.cli.options import Shared, load_or_default, moment, shared_options
from sweeper.commands.log.attribution import Attribution, Attributions
from sweeper.commands.log.query import Query
from sweeper.commands.log.runs import LogEntries, LoggedRun, LogSource, Part, parts_of
from sweeper.config.model import STDOUT_ONLY
from sweeper.errors import SweeperError, UsageError
from sweeper.records.holds.changes import LOG_NAME
from sweeper.records.result import SCHEMA
from sweeper.terminal.screen import Screen, Style

_EXAMPLES = """\b
Examples:
  sweeper log --since 2h
  sweeper log --since tuesday --until tuesday -p builds
  sweeper log --path '/srv/reports/2026-*' --json
"""
_OF_THE_PLAN = ("total", "candidates", "would_remain", "min_keep", "freed_bytes")
_MARK = "\0"  # escaped text has none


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
    first, last = _period(since, until, shared.as_of())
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
    warn(*rules.problems)
    complain(*source.problems)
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


def show_runs(screen: Screen, parts: Iterable[Part], rules: Attributions) -> bool:
    """Returns whether there was any."""
    last: Part | None = None
    attribution, last_rule = Attribution([]), None
    for part in parts:
        run = part.run
        if not _continues(part, last):
            attribution, last_rule = rules.of(run), None
            if last:
                screen.line()
            screen.line(_title(part) + (f", by {attribution.user}" if attribution.user else ""), Style.BOLD)
            words = ", ".join(f"{key} = {value}" for key, value in (rules.rules_of(run) or {}).items())
            if words or (run.is_sweep and not attribution.user):  # restoring and emptying the trash have none
                screen.prose(f"Rules: {words or 'not recorded'}", "  ", Style.DIM)
        for entries in part.entries:
            detail = "" if entries.detail is None else f" ({entries.detail})"
            start = f"  {entries.time} {'recovered ' if entries.is_recovered else ''}{entries.verb}{detail}: "
            for rule, texts in attribution.by_rule(entries):
                if rule and rule != last_rule:
                    screen.prose(f"Taken by rule: {rule}", "  ", Style.DIM)
                    last_rule = rule
                screen.line(start + f"\n{start}".join(texts))
        if part.is_last and run.is_sweep:
            screen.prose(_ending(run), "  ", Style.DIM if run.has_footer else Style.NOTICE)
        last = part
    return last is not None


def runs_as_json(parts: Iterable[Part], rules: Attributions) -> Iterator[str]:
    """Yields the lines of a JSON array's elements, with each entry on a line of its own."""
    last: Part | None = None
    attribution, comma = Attribution([]), ""
    for part in parts:
        if not _continues(part, last):
            if last:
                yield _json_ending(last) + ","
            run, comma = part.run, ""
            head = {"policy": escape(run.policy), "started": run.started, "continued": not part.is_first}
            attribution = rules.of(run)
            yield json.dumps({**head, "user": attribution.user, "rules": rules.rules_of(run)})[:-1] + ', "entries": ['
        if part.entries:
            yield comma + ",\n".join(text for each in part.entries for text in _entries_as_json(each, attribution))
            comma = ","
        last = part
    if last:
        yield _json_ending(last)


def _continues(part: Part, last: Part | None) -> bool:
    return last is not None and last.run is part.run and not last.is_last


def _title(part: Part) -> str:
    run = part.run
    if run.policy == LOG_NAME:
        title = f"Holds, {run.started}"
    elif run.is_approval:
        title = f"Policy {escape(run.policy)}, approval of {run.started}"
    else:
        title = f"Policy {escape(run.policy)}, run of {run.started or 'unknown start'}"
    return title if part.is_first else f"{title} (continued)"


def _ending(run: LoggedRun) -> str:
    if not run.has_footer:
        return "The log has no end for this run: it was interrupted, or is still going."
    counts = sorted(run.counts.items(), key=lambda each: (each[0] != "deleted", each[0] != "skipped"))
    words = [f"{key} {count}" for key, count in counts if key == "deleted" or (count and key not in _OF_THE_PLAN)]
    if freed := run.counts.get("freed_bytes"):
        words.append(f"freed {human_size(freed)}")
    return "In all: " + ", ".join(words)


def _entries_as_json(entries: LogEntries, attribution: Attribution) -> Iterator[str]:
    """Encodes one record for each rule, and puts each text in the place of its mark."""
    for rule, texts in attribution.by_rule(entries):
        record = {"time": entries.time, "action": entries.verb.lower(), "detail": entries.detail}
        record |= {"path": _MARK, "message": None} if entries.has_path else {"path": None, "message": _MARK}
        start, end = json.dumps({**record, "recovered": entries.is_recovered, "rule": rule}).split(json.dumps(_MARK))
        yield start + f"{end},\n{start}".join(map(encode_basestring_ascii, texts)) + end


def _json_ending(part: Part) -> str:
    run = part.run
    finished = (run.has_footer or not run.is_sweep) if part.is_last else None
    return "], " + json.dumps({"finished": finished, "counts": run.counts if part.is_last else None})[1:]
