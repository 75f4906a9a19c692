"""What a policy would do, item by item."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime

from sweeper._api.arguments import require, seconds
from sweeper._api.config import Config, unwrap
from sweeper._api.results import Abort, Problem, aborts_of, problems_of
from sweeper.core import plan as engine
from sweeper.pipeline.runner import Options, plan_policy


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
    """The guard that objects to deleting it."""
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
    _plan: engine.Plan = field(repr=False)

    def verdicts(self) -> Iterator[Verdict]:
        """Yields a verdict for each item that the policy selects."""
        return (_verdict(verdict) for root in self._plan.roots for verdict in root.verdicts())


def plan(config: Config, policy: str, *, now: datetime | None = None) -> Plan:
    """Returns a policy's plan, and changes nothing. Raises `SweeperError` if the policy's data cannot be read."""
    loaded = unwrap(config)
    require("policy", policy, str, "a policy's name")
    loaded.select([policy])
    # Without `measure` a young directory is not read, and its time would be only its own.
    made = plan_policy(loaded, policy, Options(now=seconds(now), measure=True))
    return Plan(
        policy=policy,
        review=made.policy.review,
        aborts=aborts_of(made.aborts),
        warnings=tuple(made.all_warnings),
        problems=problems_of(made.problems),
        _plan=made,
    )


def _verdict(verdict: engine.ItemVerdict) -> Verdict:
    objection = verdict.objection
    return Verdict(
        path=verdict.target,
        time=None if verdict.reason.key == "undated" else _moment(verdict.time),
        delete=verdict.goes,
        reason=verdict.rule,
        guard=objection.guard if objection else None,
        detail=(objection.detail or None) if objection else None,
    )


def _moment(time: float) -> datetime | None:
    try:
        return datetime.fromtimestamp(time, UTC)
    except (OverflowError, ValueError, OSError):
        return None
