"""What a run did."""

from collections.abc import Iterable, Mapping
from copy import deepcopy
from dataclasses import dataclass, field
from types import MappingProxyType
from typing import Any

from sweeper.core.verbs import Verb
from sweeper.errors import AbortError
from sweeper.records import result as engine


@dataclass(frozen=True, slots=True)
class Abort:
    """A policy guard's objection: nothing in that root or group goes."""

    guard: str
    message: str


@dataclass(frozen=True, slots=True)
class Problem:
    """A sign that a policy is not doing its job, whatever the exit code. Its message is among the warnings too."""

    kind: str
    """Such as producer-stopped or limit-missed. Later releases may add kinds."""
    message: str


@dataclass(frozen=True, slots=True)
class Event:
    """What happened to one item; in a dry run, what would."""

    action: str
    """deleted, trashed, compressed, moved, skipped, failed, pruned, rotated or also."""
    path: str
    detail: str | None


@dataclass(frozen=True, kw_only=True)
class Result:
    """What one policy's run did. In a dry run the counts are those that a real run would reach."""

    exit_code: int
    total: int
    candidates: int
    deleted: int
    skipped: int
    failed: int
    due_for_review: int
    freed_bytes: int
    aborts: tuple[Abort, ...]
    warnings: tuple[str, ...]
    errors: tuple[str, ...]
    events: tuple[Event, ...] = field(repr=False)
    problems: tuple[Problem, ...] = ()
    trashed: int = 0
    compressed: int = 0
    moved: int = 0


@dataclass(frozen=True, eq=False)
class Report:
    """The results of all the policies that were run."""

    execute: bool
    exit_code: int
    policies: Mapping[str, Result]
    _report: engine.Report = field(repr=False)

    @property
    def ok(self) -> bool:
        return self.exit_code == 0

    def as_dict(self) -> dict[str, Any]:
        """The document that `sweeper run --json` prints."""
        return deepcopy(self._report.as_dict())


def report_of(report: engine.Report) -> Report:
    results = {name: _result_of(result) for name, result in report.policies.items()}
    return Report(report.execute, int(report.status), MappingProxyType(results), report)


def aborts_of(aborts: Iterable[AbortError]) -> tuple[Abort, ...]:
    return tuple(Abort(abort.guard, abort.message) for abort in aborts)


def problems_of(problems: Iterable[tuple[str, str]]) -> tuple[Problem, ...]:
    return tuple(Problem(kind, message) for kind, message in problems)


def _result_of(result: engine.Result) -> Result:
    return Result(
        exit_code=int(result.status),
        total=result.total,
        candidates=result.candidates,
        deleted=result.deleted,
        trashed=result.done[Verb.TRASH],
        compressed=result.done[Verb.COMPRESS],
        moved=result.done[Verb.MOVE],
        skipped=result.skipped,
        failed=result.failed,
        due_for_review=result.due,
        freed_bytes=result.freed_bytes,
        aborts=aborts_of(result.aborts),
        warnings=tuple(result.warnings),
        errors=tuple(result.errors),
        problems=problems_of(result.problems),
        events=tuple(Event(event.action, event.target, event.detail) for event in result.events or ()),
    )
