"""What `sweeper check` finds out about this host, as lines and as JSON."""

import contextlib
import os
import time
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from sweeper._text import escape, plural, printable, utc_stamp
from sweeper.alerts.delivery import exposed_secrets, setup_problems
from sweeper.arming import files
from sweeper.arming.files import armings
from sweeper.arming.sandbox import log_file
from sweeper.arming.state import Armed, armed_state
from sweeper.config.model import Config
from sweeper.config.schedule import MANUAL, next_run
from sweeper.core.edit import edit_in_words
from sweeper.errors import ConfigError
from sweeper.host.snapshot import Host
from sweeper.linux import landlock
from sweeper.linux.trace import is_within, trace
from sweeper.pipeline.job import check_may_execute
from sweeper.pipeline.runner import Options, resources_of
from sweeper.planning.health.empty_selection import match_too_shallow
from sweeper.records import lines
from sweeper.records.daemons import running_daemons
from sweeper.records.history import read_history
from sweeper.records.result import SCHEMA
from sweeper.terminal.screen import Screen, Style
from sweeper.views.overlap import Overlaps
from sweeper.views.plan_json import edit_as_dict
from sweeper.views.plan_view import Trouble
from sweeper.views.preview import Preview
from sweeper.views.wording import count_in_words, with_companions

_NEXT_RUNS = 3
_GUARDS_ON_ITEMS = ("min-keep", "max-delete")  # they object to today's items, not to the setup
_SEARCH, _READ = 0o1, 0o4
_MOST_ROOTS_SHOWN = 3


class PolicyCheckup:
    def __init__(self, preview: Preview, now: float, host: Host) -> None:
        self.preview, plan = preview, preview.plan
        self.problems = [escape(preview.error)] if preview.error else []
        """Runs will fail until these are put right. What a run would only record is among the warnings."""
        unreadable = read_history(preview.config.settings.state_dir, preview.name).problem
        self.warnings = [*filter(None, [unreadable]), *plan.all_warnings]
        self.notes = [*plan.notes, *filter(None, [match_too_shallow(plan)])]
        self.next_runs: list[float] = []
        while len(self.next_runs) < _NEXT_RUNS and (due := next_run(plan.policy.schedule, now)):
            self.next_runs.append(now := due)
        if plan.edit and not plan.edit.waits:  # one that waits is among the problems
            words = edit_in_words(plan.edit, preview.description.noun)
            (self.notes if plan.edit.is_harmless else self.warnings).append(words)
        for abort in plan.aborts:
            words = f"a run would abort ({abort.guard}): {escape(abort.message)}"
            (self.warnings if abort.guard in _GUARDS_ON_ITEMS else self.problems).append(words)
        if plan.roots:
            self._try_writing(resources_of(preview.config, preview.name, host).writable)

    def _try_writing(self, directories: Iterable[str]) -> None:
        holders = {root.inventory.directory or os.path.dirname(root.inventory.root) for root in self.preview.roots}
        for directory in dict.fromkeys(directories):
            if directory in holders:
                self.problems += _unwritable(directory, "nothing can be deleted:")
            elif not any(is_within(holder, directory) for holder in holders):  # the fixed part of a glob is only read
                self.warnings += _unwritable(directory, "runs may fail:")


class Checkup:
    def __init__(self, config: Config, names: Sequence[str], now: float, destdir: str | None) -> None:
        self.config, host, options = config, Host(config), Options(now=now, compare_edits=True)
        self.problems = list(_own_file_problems(config))
        self.policies = {name: PolicyCheckup(Preview.of(config, name, options, host), now, host) for name in names}
        self.warnings = list(Overlaps([each.preview.plan for each in self.policies.values()]).warnings())
        # Only a warning: some collectors run as root.
        if config.settings.metrics_file and (closed := closed_directory(config.settings.metrics_file)):
            self.warnings.append(
                f"node_exporter cannot read metrics_file unless it runs as root, since {escape(closed)} is closed to "
                "other users; put the file in the collector's own directory"
            )
        if config.has_alerts:
            self.problems += setup_problems(config)
            self.warnings += exposed_secrets(config)
        self.armed, self.daemons = armed_state(config, destdir), running_daemons(config)
        # Only a warning: the config loads here, so the daemon may be about to read the correction.
        self.warnings += (problem for each in self.daemons for problem in each.problems)
        self.warnings += _arming_warnings(config, self.armed, destdir)
        self.landlock = landlock.version()
        if not self.landlock:
            self.warnings.append("Landlock is not available, so removal runs unconfined; it needs Linux 5.13 or later")

    @property
    def problem_count(self) -> int:
        stale = self.armed.stale if self.armed else ()
        return len(self.problems) + len(stale) + sum(len(each.problems) for each in self.policies.values())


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


def show_checkup(screen: Screen, checkup: Checkup, quiet: bool) -> None:
    files, trouble = [file.path for file in checkup.config.files], Trouble(screen)
    whole = files + [place for each in checkup.policies.values() for place in each.preview.places if " " in place]

    def routine(text: str) -> None:
        if not quiet:
            screen.prose(text, whole=whole)

    def findings(lead: str, found: Checkup | PolicyCheckup) -> None:
        trouble.show_messages([("PROBLEM", text) for text in found.problems], found.warnings, lead, "", whole)

    if quiet:
        trouble.leave_out(text for each in checkup.policies.values() for text in each.preview.plan.routine_warnings)
    routine(f"Config: {', '.join(map(escape, files))}")
    for name, found in checkup.policies.items():
        routine(f"[{name}] {_contents(found.preview)}")
        routine(f"[{name}] {_schedule(found.preview.policy.schedule, found.next_runs)}")
        findings(f"[{name}] ", found)
        for note in found.notes:
            routine(f"[{name}] Note: {printable(note)}")
    if checkup.landlock:
        routine(f"Landlock: available (version {checkup.landlock}), so removal is confined to the roots")
    if armed := checkup.armed:
        routine(f"Armed: {armed.way}, mode={lines.mode(armed.execute)}")
        for sentence in armed.stale:
            screen.prose(f"PROBLEM: stale arming: {sentence}", style=Style.BAD, whole=whole)
    elif not checkup.daemons:
        routine("Armed: no, so nothing runs by itself; see `sweeper arm --help`")
    for daemon in checkup.daemons:
        routine(f"Running: {daemon.words}")
    findings("", checkup)
    routine(_verdict(checkup))


def checkup_document(checkup: Checkup) -> dict[str, Any]:
    armed = checkup.armed
    return {
        "schema": SCHEMA,
        "ok": not checkup.problem_count,
        "files": [escape(file.path) for file in checkup.config.files],
        "problems": checkup.problems,
        "warnings": checkup.warnings,
        "landlock": checkup.landlock or None,
        "armed": armed
        and {
            "way": armed.way,
            "mode": lines.mode(armed.execute),
            "since": utc_stamp(armed.since),
            "stale": armed.stale,
        },
        "daemons": [daemon.as_dict() for daemon in checkup.daemons],
        "policies": {name: _policy_as_dict(found) for name, found in checkup.policies.items()},
    }


def _policy_as_dict(found: PolicyCheckup) -> dict[str, Any]:
    preview = found.preview
    return {
        "schedule": preview.policy.schedule,
        "next_runs": list(map(utc_stamp, found.next_runs)),
        "roots": [escape(root.inventory.root) for root in preview.roots],
        "total": preview.total,
        "due": preview.due,
        "held_back": preview.held_back,
        "problems": found.problems,
        "warnings": found.warnings,
        "unhealthy": [problem._asdict() for problem in preview.problems],
        "notes": found.notes,
        "edit": edit_as_dict(preview.plan.edit),
    }


def _contents(preview: Preview) -> str:
    places = [root.inventory.root for root in preview.roots] or preview.policy.sources
    where = escape(", ".join(places)) if len(places) <= _MOST_ROOTS_SHOWN else plural(len(places), "root")
    if preview.is_unscanned:
        return f"{where}: cannot be scanned"
    due = f"{preview.due} due"
    if held_back := preview.held_back:
        due = f"{preview.due + held_back} due, of which an abort holds back {held_back}"
    return f"{where}: {count_in_words(preview.total, preview.policy)}, {due}{with_companions(preview.plan.companions)}"


def _schedule(schedule: str, times: list[float]) -> str:
    shown = ", ".join(time.strftime("%Y-%m-%d %H:%M %Z", time.localtime(each)) for each in times)
    return f'schedule "{schedule}", next runs: {shown}' if times else "schedule manual: it runs only when you run it"


def _verdict(checkup: Checkup) -> str:
    if checkup.problem_count:
        return f"Found {plural(checkup.problem_count, 'problem')}."
    unhealthy = [name for name, found in checkup.policies.items() if found.preview.problems or found.preview.aborts]
    return f"The config is valid, but a run would be unhealthy for: {', '.join(unhealthy)}" if unhealthy else "OK"
