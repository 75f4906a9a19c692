"""What a policy would do, item by item, and what a run did."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from itertools import starmap
from types import MappingProxyType
from typing import Any

from sweeper.core.decision import Reason
from sweeper.core.plan import ItemVerdict
from sweeper.core.plan import Plan as EnginePlan
from sweeper.core.verbs import Verb
from sweeper.records import result as engine

_RULES = {reason: reason.key for reason in Reason}  # far quicker than asking for each of a million items


@dataclass(frozen=True, slots=True)
class Abort:
    """A policy guard's veto: nothing in that root or group goes."""

    guard: str
    message: str


@dataclass(frozen=True, slots=True)
class Problem:
    """A sign that a policy is not doing its job, whatever the exit code. Its message is among the warnings too."""

    kind: str
    """Such as producer-stopped or limit-missed. Later releases may add kinds."""
    message: str


@dataclass(frozen=True, slots=True, kw_only=True)
class Verdict:
    """What the plan does with one item, and why."""

    path: str
    time: datetime | None
    """What its age is counted from, in UTC. None if that cannot be read."""
    delete: bool
    reason: str
    """What the retention rules say, such as max_age (it holds the item) or expired."""
    guard: str | None
    """The guard that vetoes deleting it."""
    detail: str | None


@dataclass(frozen=True, eq=False, kw_only=True)
class Plan:
    """What a policy would do now. It is only a view: `run` always plans afresh."""

    policy: str
    review: bool
    """If so, `run` deletes none of it: a person must confirm."""
    aborts: tuple[Abort, ...]
    warnings: tuple[str, ...]
    problems: tuple[Problem, ...] = ()
    _plan: EnginePlan = field(repr=False)

    def verdicts(self) -> Iterator[Verdict]:
        """Yields a verdict for each item that the policy selects."""
        return (_verdict(verdict) for root in self._plan.roots for verdict in root.verdicts())


def plan_of(made: EnginePlan) -> Plan:
    return Plan(
        policy=made.name,
        review=made.policy.review,
        aborts=tuple(Abort(each.guard, each.message) for each in made.aborts),
        warnings=tuple(made.all_warnings),
        problems=tuple(Problem(*each) for each in made.problems),
        _plan=made,
    )


def _verdict(verdict: ItemVerdict) -> Verdict:
    target, time, reason, goes, veto = verdict
    return Verdict(
        path=target,
        time=None if reason is Reason.UNDATED else _moment(time),
        delete=goes,
        reason=verdict.rule if veto else _RULES[reason],
        guard=veto.guard if veto else None,
        detail=(veto.detail or None) if veto else None,
    )


def _moment(time: float) -> datetime | None:
    try:
        return datetime.fromtimestamp(time, UTC)
    except (OverflowError, ValueError, OSError):
        return None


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
        document = self._report.as_dict()
        for result in document["policies"].values():
            result |= {"items": list(result["items"]), "warnings": list(result["warnings"])}
        return document


def report_of(report: engine.Report) -> Report:
    results = {name: _result_of(result) for name, result in report.policies.items()}
    return Report(report.execute, int(report.status), MappingProxyType(results), report)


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
        aborts=tuple(Abort(each.guard, each.message) for each in result.aborts),
        warnings=tuple(result.warnings),
        errors=tuple(result.errors),
        problems=tuple(Problem(*each) for each in result.problems),
        events=tuple(starmap(Event, result.each_event())),
    )
