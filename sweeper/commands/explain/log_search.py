"""Searches the audit log and its rotated copies for one path."""

from collections import deque
from collections.abc import Container, Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import takewhile
from typing import Any, NamedTuple

from sweeper._text import encode, escape, printable, unescape
from sweeper.commands.explain.target import Target
from sweeper.commands.log.attribution import Attributions
from sweeper.commands.log.runs import Entry, parts_of
from sweeper.commands.log.source import LogSource
from sweeper.config.model import STDOUT_ONLY, Settings
from sweeper.operations.trash.view import TrashSearch
from sweeper.pipeline.runner import Options
from sweeper.views.preview import OLD_BACKUP

_WORDS = ("DELETED", "TRASHED", "COMPRESSED", "MOVED", "PRUNED", "ALSO", "FAILED", "RESTORED")
_MAX_RECORDS = 10
_LINES_PER_STOP_CHECK = 1 << 16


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

    def attribution_in_words(self) -> list[str]:
        """Returns a sentence for each of the rule and the user, if it is on record."""
        sentences = (
            (self.rule, f"The rule that took it: {self.rule}."),
            (self.user, f"The run was started by {self.user}."),
        )
        return [sentence for fact, sentence in sentences if fact]

    def in_words(self) -> str:
        what = f"A directory above it, {self.path}, was" if self.is_holder else "It was"
        by = f"at {self.time} by policy {self.policy}"
        if self.action == "failed":
            return f"{what} to go {by}, but that failed: {self.detail}."
        if self.action in ("trashed", "restored"):
            return f"{what} {self.action} {by}."
        if self.action == "compressed":
            return f"{what} compressed {by}, into {self.path}.gz."
        if self.action == "moved":
            return f"{what} moved {by}, into its move_to; sweeper log shows where that was then."
        how = {"pruned": ", as an empty directory", "also": ", as an old backup"}.get(self.action, "")
        return f"{what} deleted {by}{', with all that was in it' if self.is_holder else how}."


@dataclass
class LogSearch:
    records: list[LogRecord] = field(default_factory=list)
    """Newest first."""
    since: str | None = None
    """The time of the oldest line that was read."""
    problems: list[str] = field(default_factory=list)
    trash: TrashSearch = field(default_factory=TrashSearch)
    emptying: str | None = None
    """Who deleted it from the trash, in words."""

    @property
    def deletions(self) -> list[LogRecord]:
        """Those since it last came back."""
        later = takewhile(lambda record: record.action != "restored", self.records)
        return [record for record in later if record.action != "failed"]

    def as_dict(self) -> dict[str, Any]:
        return {
            "records": [each._asdict() for each in self.records],
            "log_since": self.since,
            "trash": self.trash.as_list(),
        }


def search_log(settings: Settings, target: Target, options: Options) -> LogSearch:
    result, audit_log = LogSearch(), settings.audit_log
    if audit_log == STDOUT_ONLY:
        result.problems.append('with audit_log = "-" there is no log to search; look where standard output is kept')
        return result
    source, attributions = LogSource(audit_log, ""), Attributions(settings.state_dir)
    paths = set(map(escape, target.with_containers()))
    parts = parts_of(_lines_about(paths, source, options), lambda policy: True, partial(_concerns, target, paths))
    latest = deque(((part.run, entry) for part in parts for entry in part.entries), maxlen=_MAX_RECORDS)
    # A copy of a log can repeat a line without its header.
    distinct = {(run.policy, entry): run for run, entry in reversed(latest)}
    for (policy, entry), run in distinct.items():
        by, is_holder = attributions.of(policy, run.started), unescape(entry.text) not in target.spellings
        facts = entry.time, printable(policy), entry.verb.lower(), entry.detail, entry.text, is_holder, run.started
        result.records.append(LogRecord(*facts, by.rule(entry.verb, entry.text), by.user))
    result.records.sort(key=lambda record: record.time, reverse=True)
    result.since, result.problems = source.oldest, source.problems
    for record in result.deletions[:1]:
        if record.action == "trashed":
            result.emptying = attributions.emptying(record.policy, record.path, record.time)
    return result


def _lines_about(paths: Iterable[str], source: LogSource, options: Options) -> Iterator[bytes]:
    """Yields the headers of runs and the lines that end in one of the paths. Parsing all would take far longer."""
    endings = (b" mode=--execute\n", *(encode(f": {path}\n") for path in paths))
    for number, line in enumerate(source):
        if not number % _LINES_PER_STOP_CHECK:
            options.stop.check()
            options.progress("Reading the log", number, None)
        if line.endswith(endings):
            yield line


def _concerns(target: Target, paths: Container[str], entry: Entry) -> bool:
    if entry.verb not in _WORDS or entry.text not in paths or (entry.verb == "ALSO" and entry.detail != OLD_BACKUP):
        return False
    # An empty directory held nothing, and a failure may name a whole root as its target.
    return entry.verb not in ("PRUNED", "FAILED") or unescape(entry.text) in target.spellings
