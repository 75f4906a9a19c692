"""What `sweeper check` finds out. It writes nothing."""

import contextlib
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from sweeper._text import escape
from sweeper.arming import files
from sweeper.arming.sandbox import log_file
from sweeper.arming.state import Armed, armed_state, armings
from sweeper.commands.check.overlap import Overlaps
from sweeper.config.model import Config
from sweeper.config.schedule import MANUAL, next_run
from sweeper.core.edit import Edit
from sweeper.core.plan import Plan
from sweeper.core.problem import Problem
from sweeper.errors import AbortError, ConfigError, SweeperError
from sweeper.host.snapshot import Host
from sweeper.linux import landlock
from sweeper.linux.trace import is_within, trace
from sweeper.pipeline.job import check_may_execute
from sweeper.pipeline.runner import Options, plan_policy, resources_of
from sweeper.planning.edit_wording import edit_in_words
from sweeper.planning.health.empty_selection import match_too_shallow
from sweeper.records.daemons import RunningDaemon, running_daemons
from sweeper.records.history import read_history
from sweeper.stores.registry import describe

_NEXT_RUNS = 3
_GUARDS_ON_ITEMS = ("min-keep", "max-delete")  # they object to today's items, not to the setup
_SEARCH, _READ = 0o1, 0o4


@dataclass
class Findings:
    problems: list[str] = field(default_factory=list)
    """Runs will fail until these are put right."""
    warnings: list[str] = field(default_factory=list)


@dataclass
class PolicyCheckup(Findings):
    next_runs: list[float] = field(default_factory=list)
    roots: list[str] = field(default_factory=list)
    total: int = 0
    companions: int = 0
    due: int = 0
    held_back: int = 0
    """What is due but for an abort."""
    unhealthy: list[Problem] = field(default_factory=list)
    """What a run would record. Runs do not fail for these, so their messages are among the warnings."""
    would_abort: bool = False
    edit: Edit | None = None
    notes: list[str] = field(default_factory=list)
    routine_warnings: set[str] = field(default_factory=set)


@dataclass
class Checkup(Findings):
    policies: dict[str, PolicyCheckup] = field(default_factory=dict)
    armed: Armed | None = None
    daemons: list[RunningDaemon] = field(default_factory=list)
    landlock: int = 0
    """Its version; 0 where it is not available."""

    @property
    def problem_count(self) -> int:
        stale = self.armed.stale if self.armed else ()
        return sum(len(each.problems) for each in (self, *self.policies.values())) + len(stale)


def check_up(config: Config, names: Sequence[str], now: float, destdir: str | None) -> Checkup:
    checkup = Checkup(problems=list(_own_file_problems(config)), landlock=landlock.version())
    host, overlaps = Host(config), Overlaps(config, names)
    for name in names:
        found = checkup.policies[name] = PolicyCheckup(next_runs=_next_runs(config.policies[name].schedule, now))
        if plan := _examine(config, name, now, host, found):
            overlaps.add(plan)
    checkup.warnings += overlaps.warnings()
    # Only a warning: some collectors run as root.
    if config.settings.metrics_file and (closed := closed_directory(config.settings.metrics_file)):
        checkup.warnings.append(
            f"node_exporter cannot read metrics_file unless it runs as root, since {escape(closed)} is closed to "
            "other users; put the file in the collector's own directory"
        )
    if config.has_alerts:
        from sweeper.alerts.checks import exposed_secrets, setup_problems

        checkup.problems += setup_problems(config)
        checkup.warnings += exposed_secrets(config)
    checkup.armed = armed_state(config, destdir)
    checkup.daemons = running_daemons(config)
    # Only a warning: the config loads here, so the daemon may be about to read the correction.
    checkup.warnings += (problem for each in checkup.daemons for problem in each.problems)
    checkup.warnings += _arming_warnings(config, checkup.armed, destdir)
    if not checkup.landlock:
        checkup.warnings.append("Landlock is not available, so removal runs unconfined; it needs Linux 5.13 or later")
    return checkup


def _next_runs(schedule: str, after: float) -> list[float]:
    times: list[float] = []
    while len(times) < _NEXT_RUNS and (due := next_run(schedule, times[-1] if times else after)):
        times.append(due)
    return times


def _examine(config: Config, name: str, now: float, host: Host, found: PolicyCheckup) -> Plan | None:
    if problem := read_history(config.settings.state_dir, name).problem:
        found.warnings.append(problem)
    try:
        plan = plan_policy(config, name, Options(now=now, compare_edits=True), host)
    except AbortError as abort:
        found.problems.append(_would_abort(abort))
        return None
    except SweeperError as error:
        found.problems.append(escape(str(error)))
        return None
    found.roots = [root.inventory.root for root in plan.roots]
    found.total, found.companions, found.due = plan.total, plan.companions, plan.due
    found.held_back = sum(len(root.kept_by_abort()) for root in plan.roots)
    found.warnings += plan.all_warnings
    found.unhealthy, found.notes, found.routine_warnings = [*plan.problems], [*plan.notes], {*plan.routine_warnings}
    if hint := match_too_shallow(plan):
        found.notes = [*found.notes, hint]
    found.would_abort, found.edit = bool(plan.aborts), plan.edit
    if plan.edit and not plan.edit.waits:  # one that waits is among the problems
        words = edit_in_words(plan.edit, describe(plan.policy).noun)
        (found.notes if plan.edit.is_harmless else found.warnings).append(words)
    for each in plan.aborts:
        (found.warnings if each.guard in _GUARDS_ON_ITEMS else found.problems).append(_would_abort(each))
    holders = {root.inventory.directory or os.path.dirname(root.inventory.root) for root in plan.roots}
    for directory in dict.fromkeys(resources_of(config, name, host).writable if plan.roots else ()):
        if directory in holders:
            found.problems += _unwritable(directory, "nothing can be deleted:")
        elif not any(is_within(holder, directory) for holder in holders):  # the fixed part of a glob is only read
            found.warnings += _unwritable(directory, "runs may fail:")
    return plan


def _would_abort(abort: AbortError) -> str:
    return f"a run would abort ({abort.guard}): {escape(abort.message)}"


def _own_file_problems(config: Config) -> Iterator[str]:
    settings = config.settings
    try:
        check_may_execute(config)
    except ConfigError as error:
        yield from map(escape, error.problems)
    yield from _unwritable(settings.state_dir, "state_dir cannot be written:", is_directory=True)
    if log := log_file(settings):
        yield from _unwritable(log, "audit_log cannot be written:", is_directory=False)
    if settings.metrics_file:
        yield from _unwritable(os.path.dirname(settings.metrics_file), "metrics_file cannot be written:")
        if not settings.metrics_file.endswith(".prom"):
            yield f"node_exporter reads only *.prom files; rename metrics_file {escape(settings.metrics_file)}"


def _unwritable(path: str, lead: str, is_directory: bool = True) -> Iterator[str]:
    """Yields why a path cannot be written. A missing one is judged by the directory in which it would be made."""
    traced = trace(path)
    if traced.foreign_link:
        reason = f"is reached through {traced.foreign_link}, another user's symlink; name the real path"
    elif traced.error and not traced.is_missing:
        reason = f"cannot be reached ({traced.error.strerror}); correct the path or its permissions"
    elif not traced.error and os.path.isdir(traced.path) != is_directory:
        reason = f"is {'not ' if is_directory else ''}a directory; correct the path"
    elif os.access(traced.path, os.W_OK | (os.X_OK if os.path.isdir(traced.path) else 0), effective_ids=True):
        return
    elif os.statvfs(traced.path).f_flag & os.ST_RDONLY:
        reason = "is on a read-only filesystem; remount it"
    else:
        reason = "is not writable by this user; change its permissions, or run sweeper as its owner"
    yield escape(f"{lead} {path} {reason}")


def _arming_warnings(config: Config, armed: Armed | None, destdir: str | None) -> Iterator[str]:
    if armed is None:
        for other in armings(files.own_files(destdir)):
            yield f"this host's {other.way} is armed for another config, {escape(other.config_file)}"
    else:
        yield from armed.warnings
    for name, policy in config.policies.items():
        if armed and armed.way != "daemon" and policy.schedule != MANUAL and policy.min_free:
            yield f"{name} looks at min_free only on its schedule; arm the daemon to have free space watched"


def closed_directory(metrics_file: str) -> str | None:
    """Returns a directory on the way that lets in none but root. A missing one will be made readable."""
    own = Path(os.path.realpath(os.path.dirname(metrics_file)))
    for directory in (*reversed(own.parents), own):
        with contextlib.suppress(OSError):
            if not _may_admit_others(directory, _SEARCH | _READ if directory == own else _SEARCH):
                return str(directory)
    return None


def _may_admit_others(directory: Path, needed: int) -> bool:
    """Any owner or group but root, and any ACL, may be the collector's."""
    status = directory.stat()
    if status.st_uid != 0 or status.st_mode & needed == needed:
        return True
    has_group = status.st_mode >> 3 & needed == needed
    return has_group and (status.st_gid != 0 or "system.posix_acl_access" in _attributes(directory))


def _attributes(directory: Path) -> list[str]:
    try:
        return os.listxattr(directory)
    except OSError:
        return []
