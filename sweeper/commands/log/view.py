"""Prints runs as they are read, as text or as one JSON document."""

import json
from collections.abc import Iterable, Iterator
from json.encoder import encode_basestring_ascii

from sweeper._text import escape, human_size
from sweeper.commands.log.attribution import Attribution, Attributions
from sweeper.commands.log.runs import Entries, LoggedRun, Part
from sweeper.records.holds.changes import LOG_NAME
from sweeper.terminal.screen import Screen, Style

_OF_THE_PLAN = ("total", "candidates", "would_remain", "min_keep", "freed_bytes")
_MARK = "\0"  # escaped text has none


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


def _entries_as_json(entries: Entries, attribution: Attribution) -> Iterator[str]:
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
