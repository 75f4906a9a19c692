"""What a run did."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import field
from enum import IntEnum
from typing import Any, NamedTuple

from sweeper._dataclass import dataclass
from sweeper._text import escape, utc_stamp
from sweeper.core.edit import ClockReading
from sweeper.core.listing import SEPARATOR
from sweeper.core.problem import Problem, SeenRoot
from sweeper.core.verbs import NOT_DELETING, Verb
from sweeper.errors import AbortError
from sweeper.records import lines

SCHEMA = 1


class Status(IntEnum):
    """The values are the command's exit codes."""

    DONE = 0
    FAILED = 1
    ABORTED = 3
    BUSY = 4

    @staticmethod
    def worst(statuses: "Iterable[Status]") -> "Status":
        return min(filter(None, statuses), default=Status.DONE)


class Coverage(IntEnum):
    """How much of its policy's job a run went through, and so which problems it would have noticed."""

    NONE = 0
    PLANNED = 1
    DELETED = 2


class Event(NamedTuple):
    """One item's line."""

    action: str
    """The line's word in lower case, such as deleted, moved, skipped or also. In a dry run, what would happen."""
    target: str
    detail: str | None = None


class Events(NamedTuple):
    """Lines that differ only in their names. A million of them take little more room than those do."""

    action: str
    prefix: str
    packed_names: str
    """Joined by `SEPARATOR`."""
    detail: str | None


@dataclass
class Result:
    """What one policy's run did. In a dry run the counts are those that a real run would reach."""

    name: str
    execute: bool
    started: float
    min_keep: int
    total: int = 0
    candidates: int = 0
    done: Counter[Verb] = field(default_factory=Counter)
    verb: Verb = Verb.DELETE
    """What the policy does with due items."""
    failed: int = 0
    freed_bytes: int = 0
    due: int = 0
    """What waits for a person, in a `review` policy."""
    elapsed: float = 0.0
    busy: bool = False
    stopped: bool = False
    aborts: list[AbortError] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)
    """Their messages are among `warnings` too."""
    found_while_deleting: set[str] = field(default_factory=set)
    """The kinds of problem that the plan did not foresee."""
    coverage: Coverage = Coverage.NONE
    hidden_processes: int | None = None
    """A checksum of those that it warned of, 0 if there are none, and None if it had no cause to say."""
    clock: ClockReading | None = None
    roots: dict[str, SeenRoot] | None = None
    """With `clock`, what the next run compares with. None if the run has nothing to tell."""
    is_meant_dry_run: bool = False
    awaits: set[str] = field(default_factory=set)
    """The policies whose trash must go before the rest of its own can."""
    errors: list[str] = field(default_factory=list)
    events: list[Events] | None = None
    """Only kept on request: they grow with the number of items."""

    @property
    def deleted(self) -> int:
        """How many entries are gone for good, from the root or from the trash."""
        return sum(count for verb, count in self.done.items() if verb.is_final)

    @property
    def not_deleted(self) -> dict[Verb, int]:
        """How many items each of the other actions took."""
        return {verb: self.done[verb] for verb in NOT_DELETING}

    @property
    def taken(self) -> int:
        return self.deleted + sum(self.not_deleted.values())

    @property
    def skipped(self) -> int:
        return self.candidates - self.taken

    @property
    def status(self) -> Status:
        if self.failed or self.errors or self.stopped:
            return Status.FAILED
        return Status.ABORTED if self.aborts else Status.BUSY if self.busy else Status.DONE

    def each_event(self) -> Iterator[Event]:
        for action, prefix, names, detail in self.events or ():
            yield from (Event(action, prefix + name, detail) for name in names.split(SEPARATOR))

    def events_of(self, word: str) -> list[Event]:
        """Returns those whose line has this word."""
        action = word.lower()
        return [event for event in self.each_event() if event.action == action]

    def as_dict(self) -> dict[str, Any]:
        """Its `items` are an iterator."""
        return {
            "mode": lines.mode(self.execute),
            "started": utc_stamp(self.started),
            "exit_code": int(self.status),
            "total": self.total,
            "candidates": self.candidates,
            "would_remain": self.total - self.candidates,
            "min_keep": self.min_keep,
            "deleted": self.deleted,
            **{verb.word.lower(): count for verb, count in self.not_deleted.items()},
            "skipped": self.skipped,
            "failed": self.failed,
            "due_for_review": self.due,
            "freed_bytes": self.freed_bytes,
            "elapsed": round(self.elapsed, 3),
            "aborts": [{"guard": abort.guard, "message": escape(abort.message)} for abort in self.aborts],
            "warnings": self.warnings,
            "problems": [problem._asdict() for problem in self.problems],
            "errors": list(map(escape, self.errors)),
            "items": (
                {"action": action, "path": escape(target), "detail": detail and escape(detail)}
                for action, target, detail in self.each_event()
            ),
        }


@dataclass
class Report:
    """The results of all the policies that were run."""

    execute: bool
    policies: dict[str, Result] = field(default_factory=dict)
    stopped: bool = False

    @property
    def status(self) -> Status:
        return Status.FAILED if self.stopped else Status.worst(each.status for each in self.policies.values())

    def add(self, result: Result) -> list[str]:
        """Returns the policies that get another turn, since trash that theirs waited for has now gone."""
        has_expired = self.execute and result.done[Verb.EXPIRE]
        if earlier := self.policies.get(result.name):
            result.total += earlier.taken
            result.candidates += earlier.taken
            result.done += earlier.done
            result.freed_bytes += earlier.freed_bytes
            result.warnings = list(dict.fromkeys(earlier.warnings + result.warnings))
            result.events = None if result.events is None else [*(earlier.events or ()), *result.events]
        self.policies[result.name] = result
        ready = [each for each in self.policies.values() if has_expired and result.name in each.awaits]
        for each in ready:
            each.awaits.clear()
        return [each.name for each in ready if not each.status]

    def as_dict(self) -> dict[str, Any]:
        return {
            "schema": SCHEMA,
            "mode": lines.mode(self.execute),
            "exit_code": int(self.status),
            "policies": {name: result.as_dict() for name, result in self.policies.items()},
        }
