"""Prints runs as they are read, as text or as one JSON document."""

import json
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import groupby
from typing import Any

from sweeper._text import escape, human_size
from sweeper.commands.log.attribution import Attribution, RuleBook
from sweeper.commands.log.runs import Entry, LoggedRun, Part
from sweeper.records.holds.changes import LOG_NAME
from sweeper.terminal.screen import Screen, Style

_OF_THE_PLAN = ("total", "candidates", "would_remain", "min_keep", "freed_bytes")


def show_runs(screen: Screen, parts: Iterable[Part], rules: RuleBook) -> bool:
    """Returns whether there was any."""
    last: Part | None = None
    attribution, last_rule = Attribution([]), None
    for part in parts:
        run = part.run
        if not _continues(part, last):
            attribution, last_rule = rules.attribution(run), None
            if last:
                screen.line()
            screen.line(_title(part) + (f", by {attribution.user}" if attribution.user else ""), Style.BOLD)
            words = ", ".join(f"{key} = {value}" for key, value in (rules.rules_of(run) or {}).items())
            if words or (run.is_sweep and not attribution.user):  # restoring and emptying the trash have none
                screen.prose(f"Rules: {words or 'not recorded'}", "  ", Style.DIM)
        for rule, entries in groupby(part.entries, partial(_rule, attribution)):
            if rule and rule != last_rule:
                screen.prose(f"Taken by rule: {rule}", "  ", Style.DIM)
                last_rule = rule
            screen.line("\n".join(map(_line, entries)))
        if part.is_last and run.is_sweep:
            screen.prose(_ending(run), "  ", Style.DIM if run.has_footer else Style.NOTICE)
        last = part
    return last is not None


def runs_as_json(parts: Iterable[Part], rules: RuleBook) -> Iterator[str]:
    """Yields the lines of a JSON array's elements, with each entry on a line of its own."""
    last: Part | None = None
    attribution, comma = Attribution([]), ""
    for part in parts:
        if not _continues(part, last):
            if last:
                yield _json_ending(last) + ","
            run, comma = part.run, ""
            head = {"policy": escape(run.policy), "started": run.started, "continued": not part.is_first}
            attribution = rules.attribution(run)
            yield json.dumps({**head, "user": attribution.user, "rules": rules.rules_of(run)})[:-1] + ', "entries": ['
        if part.entries:
            yield comma + ",\n".join(json.dumps(_entry_as_dict(entry, attribution)) for entry in part.entries)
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


def _rule(attribution: Attribution, entry: Entry) -> str | None:
    return attribution.rule(entry.verb, entry.text)


def _line(entry: Entry) -> str:
    detail = "" if entry.detail is None else f" ({entry.detail})"
    return f"  {entry.time} {'recovered ' if entry.is_recovered else ''}{entry.verb}{detail}: {entry.text}"


def _ending(run: LoggedRun) -> str:
    if not run.has_footer:
        return "The log has no end for this run: it was interrupted, or is still going."
    counts = sorted(run.counts.items(), key=lambda each: (each[0] != "deleted", each[0] != "skipped"))
    words = [f"{key} {count}" for key, count in counts if key == "deleted" or (count and key not in _OF_THE_PLAN)]
    freed = run.counts.get("freed_bytes")
    return "In all: " + ", ".join([*words, *([f"freed {human_size(freed)}"] if freed else ())])


def _entry_as_dict(entry: Entry, attribution: Attribution) -> dict[str, Any]:
    path, message = (entry.text, None) if entry.has_path else (None, entry.text)
    fields = {"time": entry.time, "action": entry.verb.lower(), "detail": entry.detail}
    return {
        **fields,
        "path": path,
        "message": message,
        "recovered": entry.is_recovered,
        "rule": _rule(attribution, entry),
    }


def _json_ending(part: Part) -> str:
    run = part.run
    finished = (run.has_footer or not run.is_sweep) if part.is_last else None
    return "], " + json.dumps({"finished": finished, "counts": run.counts if part.is_last else None})[1:]
