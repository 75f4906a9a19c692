"""Sorts the lines of the audit log into runs, in bounded memory. All text stays escaped, as the log has it."""

import os
import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from sweeper._text import printable
from sweeper.commands.log.source import STAMP
from sweeper.records.holds.changes import LOG_NAME

_LINE = re.compile(rf"({STAMP}) \[(\S+)\] (?:([A-Z][A-Z-]*)(?: \((.*?)\))?: )?(.*)\n")
_HEADER = re.compile(rf"({STAMP}) mode=")
_INTERRUPTED = re.compile(rf"the run of ({STAMP}) was interrupted; what follows \(([0-9]{{1,15}}) lines?\)")
_COUNT = re.compile(r"\b([a-z_]+)=([0-9]{1,30})(?= |$)")
APPROVED = "APPROVED"
_TORN = "\\ [torn line]"
_MOST_WAITING = 20_000
_MOST_REMEMBERED = 100


class Entry(NamedTuple):
    time: str
    verb: str
    """The word in the log, which may be one that only a later release knows."""
    detail: str | None
    text: str
    """A path. For ABORT, the message. For APPROVED, the changes."""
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
    waiting: list[Entry] = field(default_factory=list)
    has_parts: bool = False
    is_approval: bool = False

    @property
    def is_sweep(self) -> bool:
        """Whether it has rules and a footer."""
        return self.policy != LOG_NAME and not self.is_approval


class Part(NamedTuple):
    """Some entries of a run. A long run has several parts, and so has one whose lines were recovered late."""

    run: LoggedRun
    entries: list[Entry]
    is_first: bool
    is_last: bool
    """No more was to be expected of the run."""


def parts_of(lines: Iterable[bytes], policy: Callable[[str], bool], wanted: Callable[[Entry], bool]) -> Iterator[Part]:
    """Yields the wanted entries of the wanted policies. A run with none yields nothing."""
    sorter = _Sorter(wanted)
    for line in lines:
        if (match := _LINE.fullmatch(os.fsdecode(line))) and policy(match[2]) and not match[5].endswith(_TORN):
            sorter.add(*match.groups())
            while sorter.ready:
                yield sorter.ready.popleft()
    sorter.end_all()
    yield from sorter.ready


class _Recovery(NamedTuple):
    run: LoggedRun
    time: str
    lines_left: int


class _Sorter:
    def __init__(self, wanted: Callable[[Entry], bool]) -> None:
        self._wanted = wanted
        self.ready: deque[Part] = deque()
        self._open: dict[str, LoggedRun] = {}
        self._latest: dict[str, LoggedRun] = {}
        self._cut_short: deque[LoggedRun] = deque(maxlen=_MOST_REMEMBERED)
        self._recoveries: dict[str, _Recovery] = {}
        self._waiting = 0

    def add(self, time: str, policy: str, verb: str | None, detail: str | None, text: str) -> None:
        if (changes := self._open.get(LOG_NAME)) and (policy != LOG_NAME or time != changes.started):
            self._end(changes)
        if verb is None:
            self._add_plain(policy, text)
        elif verb == "WARNING":
            if match := _INTERRUPTED.match(text):
                self._recoveries[policy] = _Recovery(self._interrupted(policy, match[1]), match[1], int(match[2]))
        elif verb == APPROVED:  # no part of a run, though it can fall between a run's lines
            self._add_entry(approval := LoggedRun(policy, time, is_approval=True), Entry(time, verb, detail, text))
            if approval.waiting or approval.has_parts:
                self._hand_over(approval, is_last=True)
        elif recovery := self._recoveries.pop(policy, None):
            self._add_entry(recovery.run, Entry(recovery.time, verb, detail, text, is_recovered=True))
            if recovery.lines_left > 1:
                self._recoveries[policy] = recovery._replace(lines_left=recovery.lines_left - 1)
            else:
                self._end_recovery(recovery)
        else:
            if policy not in self._open:
                self._open[policy] = LoggedRun(policy, time if policy == LOG_NAME else None)
            self._add_entry(self._open[policy], Entry(time, verb, detail, text))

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

    def _add_entry(self, run: LoggedRun, entry: Entry) -> None:
        if not self._wanted(entry):
            return
        if not f"{entry.detail}{entry.text}".isprintable():  # not sweeper's own line, and unfit for a terminal
            entry = entry._replace(detail=entry.detail and printable(entry.detail), text=printable(entry.text))
        run.waiting.append(entry)
        self._waiting += 1
        if self._waiting >= _MOST_WAITING:
            self._hand_over(max([run, *self._open.values()], key=lambda each: len(each.waiting)), is_last=False)

    def _interrupted(self, policy: str, time: str) -> LoggedRun:
        """Returns the run that was under way at some time, and did not end well."""
        runs = (*self._cut_short, self._latest.get(policy))
        earlier = [run for run in runs if run and run.policy == policy and (run.started or "") <= time]
        return earlier[-1] if earlier else LoggedRun(policy)

    def _end_recovery(self, recovery: _Recovery) -> None:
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
        self._waiting -= len(run.waiting)
        run.waiting, run.has_parts = [], True
