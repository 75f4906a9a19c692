"""Reads the audit log and its rotated copies, and sorts their lines into runs. All text stays escaped."""

import contextlib
import os
import re
from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import islice
from typing import NamedTuple

from sweeper._text import encode, escape, printable
from sweeper.errors import cause
from sweeper.records.audit import audit_files, read_lines
from sweeper.records.holds.changes import LOG_NAME

STAMP = r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ"
_STAMPED = re.compile(rf"({STAMP}) \[".encode())
_LINES_TO_A_STAMP = 100
_LINES_IN_A_BLOCK = 2000
_LINES = re.compile(
    rf"^(({STAMP}) \[(\S+)\] (?:([A-Z][A-Z-]*)(?: \((.*?)\))?: )?)(.*(?(4)(?:\n\1.*)*))\n", re.MULTILINE
)
"""A line and, if it has a verb, the next ones that start like it. A batch's lines differ only in their paths."""
_HEADER = re.compile(rf"({STAMP}) mode=")
_INTERRUPTED = re.compile(rf"the run of ({STAMP}) was interrupted; what follows \(([0-9]{{1,15}}) lines?\)")
_COUNT = re.compile(r"\b([a-z_]+)=([0-9]{1,30})(?= |$)")
APPROVED = "APPROVED"
_TORN = "\\ [torn line]"
_MOST_WAITING = 20_000
_MOST_REMEMBERED = 100


class LogSource:
    def __init__(self, audit_log: str, since: str = "", paths: Collection[str] = ()) -> None:
        """Files that end before the stamp `since` are mostly left unread.

        With `paths`, all lines are dropped but those that end in one of them, and the headers of runs.
        """
        self._audit_log, self._since = audit_log, since
        self._endings = (b" mode=--execute\n", *(encode(f": {path}\n") for path in paths)) if paths else ()
        self.lines_read = 0
        self.problems: list[str] = []
        """Why lines may be missing."""
        self.oldest: str | None = None
        """The stamp of the log's first line."""

    def __iter__(self) -> Iterator[str]:
        """Yields blocks of lines."""
        inodes = self._inodes()
        ordered = self._in_order(list(inodes))
        self.oldest = ordered[0][0] if ordered else None
        # One file more than `since` needs, as a run's header may be in it.
        needless = max(sum(stamp < self._since for stamp, _ in ordered) - 2, 0)
        for _, path in ordered[needless:]:
            lines = self._lines(path)
            while block := list(islice(lines, _LINES_IN_A_BLOCK)):
                self.lines_read += len(block)
                if self._endings:
                    block = [line for line in block if line.endswith(self._endings)]
                yield os.fsdecode(b"".join(block))
        if not self.problems and self._inodes() != inodes and inodes:
            self.problems.append("the audit log was rotated while it was read; run the command again")

    def _lines(self, path: str) -> Iterator[bytes]:
        with self._reading(path):
            yield from read_lines(path)

    def _inodes(self) -> dict[str, int]:
        found = {}
        with self._reading(os.path.dirname(self._audit_log)), contextlib.suppress(FileNotFoundError):
            found = {path: os.stat(path).st_ino for path in audit_files(self._audit_log)}
        return found

    def _in_order(self, paths: list[str]) -> list[tuple[str, str]]:
        """Returns each file's first stamp and its path. A copied file's mtime says nothing of its lines."""
        found = []
        for path in paths:
            if match := next(filter(None, map(_STAMPED.match, islice(self._lines(path), _LINES_TO_A_STAMP))), None):
                found.append((match[1].decode(), path))
        return sorted(found, key=lambda each: each[0])

    @contextlib.contextmanager
    def _reading(self, path: str) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            self.problems.append(f"{escape(path)} cannot be read ({cause(error)})")


class LogEntries(NamedTuple):
    """Lines that differ only in their texts."""

    time: str
    verb: str
    """The word in the log, which may be one that only a later release knows."""
    detail: str | None
    texts: list[str]
    """Paths. For ABORT, the message. For APPROVED, the changes."""
    is_recovered: bool = False
    """A later run inferred it from the journal. `time` is then about when it happened, not when it was logged."""

    @property
    def has_path(self) -> bool:
        return self.verb not in ("ABORT", APPROVED)


@dataclass(eq=False)
class LoggedRun:
    """A run of one policy, an approval, or the holds that were changed within one second."""

    policy: str
    started: str | None = None
    """None if its header is not in the log."""
    earlier_in_second: int = 0
    """How many runs of the policy started before it with the same stamp."""
    counts: dict[str, int] = field(default_factory=dict)
    has_footer: bool = False
    waiting: list[LogEntries] = field(default_factory=list)
    waiting_lines: int = 0
    has_parts: bool = False
    is_approval: bool = False

    @property
    def is_sweep(self) -> bool:
        """Whether it has rules and a footer."""
        return self.policy != LOG_NAME and not self.is_approval


class Part(NamedTuple):
    """Some entries of a run. A long run has several parts, and so has one whose lines were recovered late."""

    run: LoggedRun
    entries: list[LogEntries]
    is_first: bool
    is_last: bool
    """No more was to be expected of the run."""


Select = Callable[[LogEntries], list[str]]
"""Returns the texts that are wanted."""


def parts_of(blocks: Iterable[str], policies: Collection[str], select: Select) -> Iterator[Part]:
    """Yields the wanted entries of some policies, or with none named of all. A run with none yields nothing."""
    sorter = _Sorter(select)
    for block in blocks:
        for start, time, policy, verb, detail, rest in map(re.Match.groups, _LINES.finditer(block)):
            texts = rest.split("\n" + start)
            if _TORN in rest:
                texts = [text for text in texts if not text.endswith(_TORN)]
            if texts and (not policies or policy in policies):
                sorter.add(policy, LogEntries(time, verb or "", detail, texts))
        while sorter.ready:
            yield sorter.ready.popleft()
    sorter.end_all()
    yield from sorter.ready


class _RecoveredLines(NamedTuple):
    run: LoggedRun
    time: str
    lines_left: int


class _Sorter:
    def __init__(self, select: Select) -> None:
        self._select = select
        self.ready: deque[Part] = deque()
        self._open: dict[str, LoggedRun] = {}
        self._latest: dict[str, LoggedRun] = {}
        self._cut_short: deque[LoggedRun] = deque(maxlen=_MOST_REMEMBERED)
        self._recoveries: dict[str, _RecoveredLines] = {}
        self._waiting = 0

    def add(self, policy: str, entries: LogEntries) -> None:
        time, verb, _, texts, _ = entries
        if (changes := self._open.get(LOG_NAME)) and (policy != LOG_NAME or time != changes.started):
            self._end(changes)
        if not verb:
            self._add_plain(policy, texts[0])
        elif verb == "WARNING":
            for match in filter(None, map(_INTERRUPTED.match, texts)):
                self._recoveries[policy] = _RecoveredLines(self._interrupted(policy, match[1]), match[1], int(match[2]))
        elif verb == APPROVED:  # no part of a run, though it can fall between a run's lines
            for text in texts:
                self._keep(approval := LoggedRun(policy, time, is_approval=True), entries._replace(texts=[text]))
                if approval.waiting or approval.has_parts:
                    self._hand_over(approval, is_last=True)
        elif recovery := self._recoveries.pop(policy, None):
            count = recovery.lines_left
            self._keep(recovery.run, entries._replace(time=recovery.time, texts=texts[:count], is_recovered=True))
            if count > len(texts):
                self._recoveries[policy] = recovery._replace(lines_left=count - len(texts))
            else:
                self._end_recovery(recovery)
            if texts[count:]:
                self.add(policy, entries._replace(texts=texts[count:]))
        else:
            if policy not in self._open:
                self._open[policy] = LoggedRun(policy, time if policy == LOG_NAME else None)
            self._keep(self._open[policy], entries)

    def end_all(self) -> None:
        for recovery in self._recoveries.values():
            self._end_recovery(recovery)
        for run in list(self._open.values()):
            self._end(run)

    def _add_plain(self, policy: str, text: str) -> None:
        if recovery := self._recoveries.pop(policy, None):  # it was cut short itself
            self._end_recovery(recovery)
        run = self._open.get(policy)
        if match := _HEADER.match(text):
            if run:
                self._end(run)
            latest = self._latest.get(policy)
            earlier = latest.earlier_in_second + 1 if latest and latest.started == match[1] else 0
            self._open[policy] = self._latest[policy] = LoggedRun(policy, match[1], earlier)
        elif run and text.startswith(("total=", "freed_bytes=", "Done. ")):
            run.counts.update((key, int(value)) for key, value in _COUNT.findall(text))
            if text.startswith("Done. "):
                run.has_footer = True
                self._end(run)

    def _keep(self, run: LoggedRun, entries: LogEntries) -> None:
        if not (texts := self._select(entries)):
            return
        time, verb, detail, _, is_recovered = entries
        if not f"{detail}{''.join(texts)}".isprintable():  # not sweeper's own line, and unfit for a terminal
            detail, texts = detail and printable(detail), list(map(printable, texts))
        run.waiting.append(LogEntries(time, verb, detail, texts, is_recovered))
        run.waiting_lines += len(texts)
        self._waiting += len(texts)
        if self._waiting >= _MOST_WAITING:
            self._hand_over(max([run, *self._open.values()], key=lambda each: each.waiting_lines), is_last=False)

    def _interrupted(self, policy: str, time: str) -> LoggedRun:
        """Returns the run that was under way at some time, and did not end well."""
        runs = (*self._cut_short, self._latest.get(policy))
        earlier = [run for run in runs if run and run.policy == policy and (run.started or "") <= time]
        return earlier[-1] if earlier else LoggedRun(policy)

    def _end_recovery(self, recovery: _RecoveredLines) -> None:
        if recovery.run is not self._open.get(recovery.run.policy) and recovery.run.waiting:
            self._hand_over(recovery.run, is_last=True)

    def _end(self, run: LoggedRun) -> None:
        del self._open[run.policy]
        if run.is_sweep and (not run.has_footer or run.counts.get("failed")):
            self._cut_short.append(run)
        if run.waiting or run.has_parts:
            self._hand_over(run, is_last=True)

    def _hand_over(self, run: LoggedRun, is_last: bool) -> None:
        self.ready.append(Part(run, run.waiting, not run.has_parts, is_last))
        self._waiting -= run.waiting_lines
        run.waiting, run.waiting_lines, run.has_parts = [], 0, True
