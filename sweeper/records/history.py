"""A short history of each policy's runs. Losing it never stops a sweep."""

import glob
import os
import re
import stat
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import field, make_dataclass, replace
from typing import Annotated, Any

from sweeper._dataclass import dataclass
from sweeper._text import escape
from sweeper.config.load import ADHOC
from sweeper.core.edit import ClockReading
from sweeper.core.problem import ProblemKind, SeenRoot
from sweeper.core.verbs import NOT_DELETING, Verb
from sweeper.errors import cause
from sweeper.linux.files import closed_after, make_directory, open_private
from sweeper.records.result import Coverage, Result, Status
from sweeper.records.state_file import (
    Count,
    DamagedStateError,
    Flag,
    NewerStateError,
    StateError,
    StateFile,
    Time,
    named_path,
    stored_as,
    time_before,
)

_COUNTS = ("total", "deleted", "skipped", "failed", "freed_bytes", "due")
_NOT_RECORDED: ProblemKind = "not-recorded"
_LONGEST_MESSAGE = 1000

_MOST_RUNS = 50
_MOST_PROBLEM_LENGTH = 500
_BEHIND = stat.S_ISVTX
"""The file has this mode bit while its latest run is missing. A full disk takes that, and the next write clears it."""

_HalfTime = Annotated[float, time_before(1e11)]  # the sum of two is still a date
_Clock = Annotated[ClockReading, stored_as(tuple[Time, Time, str, Time], ClockReading._make)]
_Root = Annotated[SeenRoot, stored_as(tuple[Count, Count, str, str], SeenRoot._make)]


_NotDeleted = make_dataclass("_NotDeleted", [(verb.past, Count, 0) for verb in NOT_DELETING], kw_only=True)
"""A count for each action other than deletion, such as `trashed`."""


@dataclass(frozen=True)
class Run(_NotDeleted):  # type: ignore[misc,valid-type]
    started: _HalfTime
    elapsed: _HalfTime
    execute: Flag
    exit_code: Count
    total: Count = 0
    deleted: Count = 0
    skipped: Count = 0
    failed: Count = 0
    freed_bytes: Count = 0
    due: Count = 0
    problem: str = ""

    @property
    def not_deleted(self) -> dict[Verb, int]:
        """How many items each action other than deletion took."""
        return {verb: getattr(self, verb.past) for verb in NOT_DELETING}

    @classmethod
    def of(cls, result: Result) -> "Run":
        problems = [*result.errors, *(f"{abort.guard}: {abort.message}" for abort in result.aborts)]
        counts = {key: getattr(result, key) for key in _COUNTS}
        counts |= {verb.past: count for verb, count in result.not_deleted.items()}
        problems += ["stopped"] if result.stopped else []
        problem = escape(problems[0])[:_MOST_PROBLEM_LENGTH] if problems else ""
        return cls(result.started, result.elapsed, result.execute, int(result.status), **counts, problem=problem)


@dataclass(frozen=True)
class OpenProblem:
    """All of a policy's problems of one kind."""

    kind: str
    """A `ProblemKind`, or one that a later release has added."""
    message: str
    """The first of them."""
    count: Count
    since: Time
    needs_real_run: Flag
    """It showed only while deleting, so a dry run cannot tell whether it is gone."""

    def __post_init__(self) -> None:
        # The kind becomes a metric's label.
        if not re.fullmatch(r"[a-z][a-z0-9-]*", self.kind):
            raise ValueError(self.kind)


@dataclass
class _StoredHistory:
    runs: list[Run]
    """Oldest first."""
    last_success: Time | None
    open_problems: list[OpenProblem] = field(default_factory=list)
    hidden_processes: Count = 0
    """A checksum of those that a run last warned of."""
    clock: _Clock | None = None
    """The last reading that was trusted."""
    roots: dict[str, _Root] = field(default_factory=dict)
    is_deleting: Flag | None = None
    """There was a real run, and nobody has asked for dry runs since. Unless it is stored, the last run tells."""

    def __post_init__(self) -> None:
        if self.is_deleting is None:
            self.is_deleting = bool(self.runs) and self.runs[-1].execute


@dataclass
class History(_StoredHistory):
    runs: list[Run] = field(default_factory=list)
    last_success: float | None = None
    problem: str | None = None
    """Why the file could not be read."""
    is_newer: bool = False
    """A later sweeper wrote it, so it must be left as it is."""


@dataclass
class _TrustedClock:
    clock: _Clock | None = None


def _trusted_clock(state_dir: str, policy: str) -> StateFile[_TrustedClock]:
    """A second copy of the reading while a jump is doubted, so that losing the history does not approve the jump."""
    return StateFile(named_path(state_dir, "trusted-clock", policy), _TrustedClock)


def history_path(state_dir: str, policy: str) -> str:
    return named_path(state_dir, "history", policy)


def read_history(state_dir: str, policy: str) -> History:
    """Returns a policy's history, or why it cannot be read. Never raises."""
    path = history_path(state_dir, policy)
    history = _read(path)
    with suppress(OSError):
        if (status := os.lstat(path)).st_mode & _BEHIND:
            history = history if status.st_size else History()
            message = f"a run could not be recorded in {escape(path)}; is that disk full?"
            history.open_problems.append(OpenProblem(_NOT_RECORDED, message, 1, status.st_ctime, False))
    history.clock = history.clock or _trusted_clock(state_dir, policy).read_or(_TrustedClock()).clock
    return history


def latest_reading(state_dir: str, boot_id: str) -> ClockReading | None:
    """For a policy that has none: the clocks as the last recorded run of any policy read them, if since the boot."""
    with suppress(OSError, StateError):
        if paths := glob.glob(history_path(glob.escape(state_dir), "*")):
            clock = _read(max(paths, key=os.path.getmtime)).clock
            return clock if clock and clock.boot_id == boot_id else None
    return None


def _read(path: str) -> History:
    try:
        stored = StateFile(path, _StoredHistory).read()
    except StateError as error:
        return History(problem=str(error), is_newer=isinstance(error, NewerStateError))
    return History(**vars(stored)) if stored else History()


def record_run(state_dir: str, policy: str, run: Run, result: Result | None = None) -> list[str]:
    """Adds a run, and returns warnings. Without its `result`, as after a crash, the open problems stay as they are."""
    history, path = read_history(state_dir, policy), history_path(state_dir, policy)
    if history.is_newer:
        return [f"this run is not recorded: {history.problem}"]
    warnings = []
    problems = [each for each in history.open_problems if each.kind != _NOT_RECORDED]
    problems = after_run(problems, result) if result else problems
    hidden = result.hidden_processes if result else None
    stored = _StoredHistory(
        runs=[*history.runs, run][-_MOST_RUNS:],
        last_success=run.started + run.elapsed if run.exit_code == Status.DONE else history.last_success,
        open_problems=problems,
        hidden_processes=history.hidden_processes if hidden is None else hidden,
        clock=(result.clock if result else None) or history.clock,
        roots=history.roots if result is None or result.roots is None else dict(result.roots),
        is_deleting=run.execute or (history.is_deleting and not (result and result.is_meant_dry_run)),
    )
    file = StateFile(path, _StoredHistory)
    try:
        make_directory(state_dir)
        if history.problem:
            kept = "it was set aside as .damaged and " if file.set_aside() else ""
            warnings.append(f"{history.problem}, so {kept}the history starts again")
        file.write(stored)
        _copy_clock(state_dir, policy, stored)
    except OSError as error:
        warnings.append(f"this run is not recorded: cannot write {escape(path)} ({cause(error)})")
        _mark_as_behind(path)
    return warnings


def _copy_clock(state_dir: str, policy: str, history: _StoredHistory) -> None:
    file = _trusted_clock(state_dir, policy)
    with suppress(OSError):
        # Removing the history is how an ad hoc run's jump is approved.
        if policy != ADHOC and any(each.kind == "clock-jump" for each in history.open_problems):
            file.write(_TrustedClock(history.clock))
        else:
            os.unlink(file.path)


def _mark_as_behind(path: str) -> None:
    with suppress(OSError), closed_after(open_private(path, os.O_RDONLY | os.O_CREAT)) as descriptor:
        os.fchmod(descriptor, 0o640 | _BEHIND)


def drop_problem(state_dir: str, policy: str, kind: ProblemKind, **changes: Any) -> None:
    """Drops an open problem, and replaces the keys that would raise it again. Raises `OSError` or `StateError`."""
    file = StateFile(history_path(state_dir, policy), _StoredHistory)
    try:
        stored = file.read() or _StoredHistory([], None)
    except DamagedStateError:
        file.set_aside()
        stored = _StoredHistory([], None)
    stored = replace(stored, open_problems=[each for each in stored.open_problems if each.kind != kind], **changes)
    file.write(stored)
    _copy_clock(state_dir, policy, stored)


def close_problem(state_dir: str, policy: str, kind: ProblemKind) -> list[str]:
    """Drops an open problem that a person has dealt with, and returns warnings."""
    path = history_path(state_dir, policy)
    if not any(each.kind == kind for each in read_history(state_dir, policy).open_problems):
        return []
    try:
        drop_problem(state_dir, policy, kind)
    except (OSError, StateError) as error:
        return [f"the policy stays unhealthy until its next run: cannot write {escape(path)} ({cause(error)})"]
    return []


def after_run(earlier: Sequence[OpenProblem], result: Result) -> list[OpenProblem]:
    """Returns the problems that a run found, and the earlier ones that it could not rule out."""
    since = {problem.kind: problem.since for problem in earlier}
    problems = {problem.kind: problem for problem in earlier if not _would_have_found(result, problem)}
    messages: dict[str, list[str]] = {}
    for kind, message in result.problems:
        messages.setdefault(kind, []).append(message)
    for name, found in messages.items():
        late = name in result.found_while_deleting
        problem = OpenProblem(name, found[0][:_LONGEST_MESSAGE], len(found), since.get(name, result.started), late)
        unchecked = name in problems and problems[name].needs_real_run
        problems[name] = replace(problem, needs_real_run=True) if unchecked else problem
    return list(problems.values())


def _would_have_found(result: Result, problem: OpenProblem) -> bool:
    needed = Coverage.DELETED if problem.needs_real_run else Coverage.PLANNED
    return not result.status and result.coverage >= needed
