"""Logs one policy's run to the audit log and then to the output, and fills in its `Result`."""

import time
from collections.abc import Callable, Sequence
from enum import Enum, auto
from functools import partial
from itertools import groupby
from operator import itemgetter
from typing import Protocol

from sweeper._text import encode, escape, plural, printable, utc_stamp
from sweeper.core.batch import Outcome
from sweeper.core.listing import SEPARATOR
from sweeper.core.plan import Plan
from sweeper.core.problem import Problem
from sweeper.core.verbs import Verb
from sweeper.core.veto import Veto
from sweeper.core.weight import Freed
from sweeper.errors import AbortError
from sweeper.linux.syscalls import Identity
from sweeper.records import lines
from sweeper.records.audit import AuditLog, RecordError, logged_size
from sweeper.records.lines import Repeats
from sweeper.records.result import Events, Result

_SKIPS_ON_A_FULL_DISK = 16 << 10  # bytes; more of them could spend the reserve before anything is freed
_HEADROOM = 1 << 20
_NO_OBSTACLE = ("changed", "min_free")  # the item has gone or is judged anew next time, or it need not go


class Importance(Enum):
    ROUTINE = auto()
    TROUBLE = auto()
    ONLY_RECORD = auto()
    """With `audit_log = "-"`: the output is the audit log, so none of it may be held back."""


class Output(Protocol):
    identity: Identity | None

    def write(self, data: bytes, importance: Importance) -> bool:
        """Returns False if the lines were wanted but could not be delivered."""


class RunLog:
    def __init__(self, result: Result, output: Output | None, only_record: bool) -> None:
        self.result, self._output, self._only_record = result, output, only_record
        self.audit: AuditLog | None = None
        self.refused: dict[str, Veto] | None = None
        """Once set, collects the targets that are skipped and still take room."""
        self._repeats = Repeats()
        self._freed = Freed()
        self._began = time.monotonic()
        self._has_header = self._has_counts = False
        self._skip_bytes = 0
        self._deferred_skips: list[bytes] = []

    def header(self) -> None:
        self._has_header = True
        self.say(f"{utc_stamp(self.result.started)} mode={lines.mode(self.result.execute)}")

    def counts(self, plan: Plan | None) -> None:
        result, self._has_counts = self.result, True
        if plan:
            result.total, result.candidates = plan.total, plan.candidates
        remain = result.total - result.candidates
        self.say(
            f"total={result.total} candidates={result.candidates} would_remain={remain} min_keep={result.min_keep}"
        )

    def warning(self, text: str, importance: Importance = Importance.TROUBLE) -> None:
        """Logs a warning whose paths are already escaped."""
        text = printable(text)
        self.result.warnings.append(text)
        self._say_unless_repeated("WARNING", text, importance)

    def problem(self, problem: Problem, *, planned: bool = False) -> None:
        """Logs a warning that also makes the policy unhealthy. Unless it was `planned`, only a real run clears it."""
        self.result.problems.append(problem)
        if not planned:
            self.result.found_while_deleting.add(problem.kind)
        self.warning(problem.message)

    def abort(self, abort: AbortError) -> None:
        self.result.aborts.append(abort)
        self._say_unless_repeated(f"ABORT ({abort.guard})", escape(abort.message), Importance.TROUBLE)

    def sum_up_repeats(self) -> None:
        """Logs how many warnings and aborts were left out so far."""
        for head, text in self._repeats.summaries():
            self.say(f"{head}: {text}", Importance.TROUBLE)

    def outcome(self, verb: Verb, prefix: str, outcome: Outcome) -> None:
        result = self.result
        # Counted first: these are gone even if the log then refuses their lines.
        result.done[verb] += len(outcome.done)
        result.failed += len(outcome.failed)
        self._freed.add(outcome.freed)
        result.freed_bytes = self._freed.bytes
        if outcome.done and verb.word:
            self._add_events(verb.word.lower(), prefix, outcome.done)
            self._write(lines.block(result.name, lines.label(verb, result.execute), prefix, outcome.done))
        if self.refused is not None:
            self.refused.update((prefix + name, why) for name, why in outcome.skipped if why.guard not in _NO_OBSTACLE)
        for also in outcome.also:
            self._add_events("also", also.target, [""], also.what)
            self.say(lines.also(also, result.execute))
        for detail, pairs in groupby(outcome.skipped, itemgetter(1)):
            self._items("SKIPPED", str(detail), prefix, [name for name, _ in pairs], Importance.ROUTINE)
        for detail, failures in groupby(outcome.failed, itemgetter(1)):
            self._items("FAILED", detail, prefix, [name for name, _ in failures], Importance.TROUBLE)
        for text in outcome.warnings:
            self.warning(text)

    def echo(self, text: str, warning: str, log: AuditLog) -> None:
        """Shows lines that were written to `log` on behalf of an earlier run."""
        self.result.warnings.append(warning)
        if self._output and not log.is_same(self._output.identity):
            self._output.write(encode(text), Importance.TROUBLE)

    def log_ending(self, source: str) -> None:
        """Logs how the run ended. Every run has a header and counts, however early that was."""
        result = self.result
        result.elapsed = time.monotonic() - self._began
        if not self._has_header:
            self._despite_failure(self.header)
        if not self._has_counts:
            self._despite_failure(partial(self.counts, None))
        if self._deferred_skips:
            self._despite_failure(self._log_deferred_skips)
        if result.busy:
            self.late_warning("this policy is already running, so this run did nothing")
        if result.stopped:
            self.late_warning("stopped by a signal; the rest is left for the next run")
        for error in list(result.errors):
            self._despite_failure(
                partial(self.say, f"{lines.qualified('FAILED', error)}: {escape(source)}", Importance.TROUBLE)
            )

    def late_warning(self, text: str) -> None:
        self._despite_failure(partial(self.warning, text))

    def footer(self) -> None:
        result = self.result
        self._despite_failure(self.sum_up_repeats)
        summary = f"freed_bytes={result.freed_bytes} failed={result.failed} elapsed={result.elapsed:.2f}s"
        if not result.verb.is_final:
            summary += f" {result.verb.past}={result.done[result.verb]}"
        self._despite_failure(partial(self.say, summary))
        footer = f"Done. deleted={result.deleted} skipped={result.skipped} mode={lines.mode(result.execute)}"
        self._despite_failure(partial(self.say, footer))

    def say(self, text: str, importance: Importance = Importance.ROUTINE) -> None:
        self._write(f"[{self.result.name}] {text}\n", importance)

    def _say_unless_repeated(self, head: str, text: str, importance: Importance) -> None:
        if self._repeats.admits(head, text):
            self.say(f"{head}: {text}", importance)

    def _despite_failure(self, write: Callable[[], None]) -> None:
        """Calls `write`. If the audit log fails, the run is marked as failed and goes on without the log."""
        try:
            write()
        except RecordError as error:
            self.audit = None
            self.result.errors[:] = self.result.errors or [str(error)]

    def _items(self, word: str, detail: str, prefix: str, names: Sequence[str], importance: Importance) -> None:
        self._add_events(word.lower(), prefix, names, detail)
        can_wait = importance is Importance.ROUTINE
        self._write(lines.block(self.result.name, lines.qualified(word, detail), prefix, names), importance, can_wait)

    def _add_events(self, action: str, prefix: str, names: Sequence[str], detail: str | None = None) -> None:
        if self.result.events is not None:
            self.result.events.append(Events(action, prefix, SEPARATOR.join(names), detail))

    def _must_wait(self, audit: AuditLog, skips: bytes) -> bool:
        size = logged_size(skips)
        self._skip_bytes += size
        return self._skip_bytes > _SKIPS_ON_A_FULL_DISK and audit.free_bytes() < size + _HEADROOM

    def _log_deferred_skips(self) -> None:
        """Logs the SKIPPED lines that waited for space, unless they would take most of it."""
        skips, self._deferred_skips = b"".join(self._deferred_skips), []
        if self.audit and self.audit.free_bytes() >= 2 * logged_size(skips):
            self.audit.append(skips)
        else:
            count = plural(skips.count(b"\n"), "SKIPPED line")
            self.warning(f"the audit log lacks {count}, as its filesystem is full; a dry run lists them")

    def _write(self, text: str, importance: Importance = Importance.ROUTINE, can_wait: bool = False) -> None:
        data, output = encode(text), self._output
        try:
            if self.audit and can_wait and self._must_wait(self.audit, data):
                self._deferred_skips.append(data)
            elif self.audit:
                self.audit.append(data)
        finally:
            if output and not (self.audit and self.audit.is_same(output.identity)):
                delivered = output.write(data, Importance.ONLY_RECORD if self._only_record else importance)
                if self._only_record and not delivered:
                    raise RecordError('standard output is closed, and with audit_log = "-" it is the only record')
