"""Searches the audit log and its rotated copies for one path."""

import os
import re
from collections import deque
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from sweeper._text import encode, escape, printable, unescape
from sweeper.commands.explain.target import Target
from sweeper.commands.log.attribution import Attributions
from sweeper.config.model import STDOUT_ONLY, Settings
from sweeper.errors import cause
from sweeper.operations.trash.explaining import TrashSearch
from sweeper.pipeline.runner import Options
from sweeper.records.audit import audit_files, read_lines
from sweeper.views.backups import OLD_BACKUP

_STAMP = rb"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ"
_WORDS = b"DELETED|TRASHED|COMPRESSED|MOVED|PRUNED|ALSO|FAILED"
_LINE = re.compile(rb"(%s) \[(\S+)\] (%s)(?: \((.*?)\))?: (.*)\n?" % (_STAMP, _WORDS))
_HEADER = re.compile(rb"%s \[(\S+)\] (%s) mode=" % (_STAMP, _STAMP))
_MAX_RECORDS = 10
_LINES_PER_STOP_CHECK = 1 << 16


class LogRecord(NamedTuple):
    """One line of the log. The texts are still escaped, and the field names are JSON keys."""

    time: str
    policy: str
    action: str
    """deleted, trashed, compressed, moved, pruned, also or failed."""
    detail: str | None
    path: str
    is_holder: bool
    """The line is about a directory above the path that was asked about."""
    started: str | None = None
    """The stamp of its run."""
    rule: str | None = None
    user: str | None = None

    def attributed(self, attributions: Attributions) -> "LogRecord":
        found = attributions.of(self.policy, self.started)
        return self._replace(rule=found.rule(self.action.upper(), self.path), user=found.user)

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
        if self.action == "trashed":
            return f"{what} trashed {by}."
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
    last_runs: dict[bytes, str] = field(default_factory=dict)
    """For each policy, the stamp in the last header that was read."""

    @property
    def deletions(self) -> list[LogRecord]:
        return [record for record in self.records if record.action != "failed"]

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
    try:
        files = audit_files(audit_log)
    except FileNotFoundError:
        return result
    except OSError as error:
        result.problems.append(f"{escape(os.path.dirname(audit_log))} cannot be read ({cause(error)})")
        return result
    found: deque[LogRecord] = deque(maxlen=_MAX_RECORDS)
    for file in files:
        try:
            _search_file(file, target, result, found, options)
        except OSError as error:
            result.problems.append(f"{escape(file)} cannot be read ({cause(error)})")
    attributions = Attributions(settings.state_dir)
    # A copy of a log can repeat a line without its header.
    distinct = {each._replace(started=None): each.attributed(attributions) for each in reversed(found)}
    result.records = sorted(distinct.values(), key=lambda record: record.time, reverse=True)
    return result


def _search_file(file: str, target: Target, result: LogSearch, found: "deque[LogRecord]", options: Options) -> None:
    wanted = {encode(escape(path)) for path in target.with_containers()}
    endings = (b" mode=--execute\n", *(b": " + path + b"\n" for path in wanted))
    for number, line in enumerate(read_lines(file)):
        if not number % _LINES_PER_STOP_CHECK:
            options.stop.check()
            options.progress("Reading the log", number, None)
            if stamp := re.match(_STAMP, line):
                result.since = min(result.since or "~", stamp[0].decode())
        if not line.endswith(endings):
            continue
        if header := _HEADER.match(line):
            result.last_runs[header[1]] = header[2].decode()
        elif (match := _LINE.fullmatch(line)) and match[5] in wanted:
            time, policy, action, detail, path = (printable(os.fsdecode(each or b"")) for each in match.groups())
            is_holder = unescape(path) not in target.spellings
            if action == "ALSO" and detail != OLD_BACKUP:
                continue
            # An empty directory held nothing, and a failure may name a whole root as its target.
            if not (is_holder and action in ("PRUNED", "FAILED")):
                started = result.last_runs.get(match[2])
                found.append(LogRecord(time, policy, action.lower(), detail or None, path, is_holder, started))
