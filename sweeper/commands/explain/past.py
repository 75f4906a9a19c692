"""Searches the past of one path: the audit log, its rotated copies, and the trash."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import takewhile
from typing import Any, NamedTuple

from sweeper._text import escape, plural, printable, unescape, utc_stamp
from sweeper.commands.explain.policy_verdict import Subject
from sweeper.commands.log.attribution import Attributions
from sweeper.commands.log.runs import LogEntries, LogSource, parts_of
from sweeper.config.model import STDOUT_ONLY, Config, Settings
from sweeper.core.verbs import Verb
from sweeper.operations.trash.contents import Loaded
from sweeper.operations.trash.selection import holding, location_of
from sweeper.pipeline.runner import Options
from sweeper.views.preview import OLD_BACKUP
from sweeper.views.wording import moment_in_words

_VERBS = {verb.word.lower(): verb for verb in reversed(Verb) if verb.word and not verb.limit}
"""What takes a path away or brings it back. A step that only keeps a log within its limit does neither."""
_WORDS = {word.upper() for word in (*_VERBS, "also", "failed")}
_WITHOUT_CONTENTS = {"FAILED", *(verb.word for verb in Verb if verb.takes_emptied)}
_MAX_RECORDS = 10


class LogRecord(NamedTuple):
    """One line of the log. The texts are still escaped, and the field names are JSON keys."""

    time: str
    policy: str
    action: str
    """deleted, trashed, compressed, moved, pruned, also, failed or restored."""
    detail: str | None
    path: str
    is_holder: bool
    """The line is about a directory above the path that was asked about."""
    started: str | None = None
    """The stamp of its run."""
    rule: str | None = None
    user: str | None = None

    def attribution_in_words(self) -> Iterator[str]:
        if self.rule:
            yield f"The rule that took it: {self.rule}."
        if self.user:
            yield f"The run was started by {self.user}."

    @property
    def verb(self) -> Verb:
        """An old backup, and what failed, were to be deleted."""
        return _VERBS.get(self.action, Verb.DELETE)

    def in_words(self) -> str:
        what = f"A directory above it, {self.path}, was" if self.is_holder else "It was"
        verb, by = self.verb, f"at {self.time} by policy {self.policy}"
        if self.action == "failed":
            return f"{what} to go {by}, but that failed: {self.detail}."
        if verb.keeps_data:
            into = self.path + verb.suffix if verb.is_in_place else "its move_to; sweeper log shows where that was then"
            return f"{what} {verb.past} {by}, into {into}."
        if verb.is_undoable or verb.gives_back:
            return f"{what} {verb.past} {by}."
        how = ", as an empty directory" if verb.takes_emptied else ", as an old backup" if self.action == "also" else ""
        return f"{what} deleted {by}{', with all that was in it' if self.is_holder else how}."


@dataclass
class LogSearch:
    records: list[LogRecord] = field(default_factory=list)
    """Newest first."""
    since: str | None = None
    """The time of the oldest line that was read."""
    problems: list[str] = field(default_factory=list)
    emptying: str | None = None
    """Who deleted it from the trash, in words."""

    @property
    def deletions(self) -> list[LogRecord]:
        """Those since it last came back."""
        later = takewhile(lambda record: not record.verb.gives_back, self.records)
        return [record for record in later if record.action != "failed"]


def search_log(settings: Settings, target: Subject, options: Options) -> LogSearch:
    result, audit_log = LogSearch(), settings.audit_log
    if audit_log == STDOUT_ONLY:
        result.problems.append('with audit_log = "-" there is no log to search; look where standard output is kept')
        return result
    paths = set(map(escape, target.with_containers()))
    source = LogSource(audit_log, paths=paths)
    parts = parts_of(_watched(source, options), (), partial(_about, target, paths))
    attributions = Attributions(settings.state_dir)
    lines = ((part.run, each, text) for part in parts for each in part.entries for text in each.texts)
    # A copy of a log can repeat a line without its header.
    distinct = {
        (each.time, printable(run.policy), each.verb.lower(), each.detail, text): (run, each._replace(texts=[text]))
        for run, each, text in reversed(deque(lines, maxlen=_MAX_RECORDS))
    }
    for facts, (run, entry) in distinct.items():
        by, is_holder = attributions.of(run), unescape(entry.texts[0]) not in target.spellings
        result.records.append(LogRecord(*facts, is_holder, run.started, next(by.by_rule(entry))[0], by.user))
    result.records.sort(key=lambda record: record.time, reverse=True)
    result.since, result.problems = source.oldest, source.problems
    for record in result.deletions[:1]:
        if record.verb.is_undoable:
            result.emptying = attributions.emptying(record.policy, record.path, record.time)
    return result


def _watched(source: LogSource, options: Options) -> Iterator[str]:
    for block in source:
        options.stop.check()
        options.progress("Reading the log", source.lines_read, None)
        yield block


def _about(target: Subject, paths: set[str], entries: LogEntries) -> list[str]:
    if entries.verb not in _WORDS or (entries.verb == "ALSO" and entries.detail != OLD_BACKUP):
        return []
    # An empty directory held nothing, and a failure may name a whole root as its target.
    wanted = set(map(escape, target.spellings)) if entries.verb in _WITHOUT_CONTENTS else paths
    return list(filter(wanted.__contains__, entries.texts))


@dataclass
class TrashSearch:
    path: str = ""
    entries: list[tuple[Loaded, int]] = field(default_factory=list)
    """Those that the path is or lies in, newest first."""
    command: str = ""
    """Restores the newest."""
    problems: list[str] = field(default_factory=list)

    @property
    def is_place_in_trash(self) -> bool:
        return any(self.path.startswith(loaded.batch.path) for loaded, _ in self.entries)

    def as_list(self) -> list[dict[str, Any]]:
        return [
            {
                "policy": escape(loaded.batch.header.policy),
                "run": escape(loaded.batch.header.run),
                "time": utc_stamp(loaded.batch.header.time),
                "item": escape(loaded.original(number)),
                "location": escape(location_of(self.path, loaded, number) or loaded.location(number)),
                "expires": None if loaded.batch.expires is None else utc_stamp(loaded.batch.expires),
            }
            for loaded, number in self.entries
        ]

    def sentences(self, now: float) -> Iterator[str]:
        (loaded, number), facts = self.entries[0], self.as_list()[0]
        what = "It" if self.path == loaded.original(number) else f"The item {facts['item']}"
        yield f"{what} was trashed at {facts['time']} by policy {facts['policy']}, in run {facts['run']}."
        yield f"It is now at {facts['location']}"
        if (expires := loaded.batch.expires) is None:
            yield f"No run will delete it, as {loaded.batch.orphaned}."
        elif expires <= now:
            yield f"Its time was up at {utc_stamp(expires)}, so the next run deletes it for good."
        else:
            yield f"It stays there until {moment_in_words(expires, now)}, unless the trash is emptied sooner."
        if len(self.entries) > 1:
            yield f"The trash also has {plural(len(self.entries) - 1, 'older version')} of it."


def search_trash(config: Config, path: str) -> TrashSearch:
    selection = holding(config, path)
    entries = [(loaded, number) for loaded in reversed(selection.found) for number in loaded.numbers]
    found = TrashSearch(path, entries, problems=selection.problems)
    for loaded, number in entries[:1]:
        name = loaded.location(number) if found.is_place_in_trash else loaded.original(number)
        found.command = config.command("restore", name, "--execute")
    return found
