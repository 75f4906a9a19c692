"""When runs fall due: APScheduler with cron's meaning of a schedule, and the runs missed while the daemon was down."""

import os
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime

from apscheduler.executors.debug import DebugExecutor
from apscheduler.schedulers.background import BackgroundScheduler
from apscheduler.triggers.base import BaseTrigger

from sweeper._text import escape
from sweeper.config.model import Config
from sweeper.config.schedule import next_start
from sweeper.errors import cause
from sweeper.linux.files import make_directory
from sweeper.records import lines
from sweeper.records.history import read_history
from sweeper.records.state_file import NewerStateError, StateError, StateFile, Time

_CORRECTION_SECONDS = 3 * 3600  # as in cron(8), a larger step back means that the clock was wrong
_LONG_AGO = datetime.fromtimestamp(1, UTC)
_PROBE = " probe"  # no policy can have this name


@dataclass
class Cron(BaseTrigger):  # type: ignore[misc]
    """Fires when cron would. APScheduler's own trigger differs on weekdays, the two day fields and DST changes."""

    schedule: str
    delay: int = 0

    def get_next_fire_time(self, previous_fire_time: datetime | None, now: datetime) -> datetime | None:
        """Returns a time in the future, so that any number of missed times make one run."""
        due = next_start(self.schedule, self.delay, max(previous_fire_time or now, now).timestamp())
        return None if due is None else datetime.fromtimestamp(due, UTC)


class Scheduler:
    def __init__(self, on_due: Callable[[str], None], on_alive: Callable[[], None]) -> None:
        """Both are called on the scheduler's thread, and must not block. The thread ends with the process."""
        self._on_due, self._on_alive = on_due, on_alive
        self._schedules: dict[str, Cron] = {}
        self._latest = time.time()
        self._scheduler = BackgroundScheduler(
            timezone=UTC,
            executors={"default": DebugExecutor()},  # which calls a job directly, instead of in a pool
            job_defaults={"misfire_grace_time": None, "coalesce": True},
        )
        self._scheduler.start()

    def follow(self, schedules: Mapping[str, Cron]) -> None:
        """Sets the schedules. An unchanged one keeps its next time, so a reload neither drops nor repeats a run."""
        for name in self._schedules.keys() - schedules.keys():
            self._scheduler.remove_job(name)
        for name, cron in schedules.items():
            earlier = self._schedules.get(name)
            if earlier is None or earlier.schedule != cron.schedule:
                self._add(name, cron)
            elif earlier != cron:  # a shorter delay may be over already, and must not cost the run that is waiting
                self._scheduler.modify_job(name, trigger=cron)
        self._schedules = dict(schedules)

    def probe(self) -> None:
        """Wakes the thread, which would sleep through a clock jump. If it works, it calls `on_alive`."""
        now = time.time()
        if now < self._latest - _CORRECTION_SECONDS:
            self._latest = now
            for name, cron in self._schedules.items():
                self._add(name, cron)
        self._latest = max(self._latest, now)
        self._scheduler.add_job(self._on_alive, "date", run_date=_LONG_AGO, id=_PROBE, replace_existing=True)

    def upcoming(self) -> tuple[str, float] | None:
        jobs = (job for job in self._scheduler.get_jobs() if job.id != _PROBE)
        return next(((job.id, job.next_run_time.timestamp()) for job in jobs), None)

    def _add(self, name: str, cron: Cron) -> None:
        self._scheduler.add_job(self._on_due, cron, (name,), id=name, replace_existing=True)


@dataclass
class _DaemonState:
    since: dict[str, Time]
    """For each policy, the time from which a due run counts as missed."""
    terms: dict[str, str] = field(default_factory=dict)
    """For each policy, the schedule and the mode that were in force."""


def missed_runs(
    config: Config, schedules: Mapping[str, Cron], execute: bool, now: float, warn: Callable[[str], None]
) -> list[str]:
    """Returns the policies that missed a run.

    Only runs due under the same schedule and mode count: a new schedule, or a first --execute, must not delete early.
    """
    state_dir = config.settings.state_dir
    file = StateFile(os.path.join(state_dir, "daemon.json"), _DaemonState)
    if (saved := _read(file, warn)) is None:
        return []
    # Policies that this daemon does not run may be another's.
    terms = {
        name: saved.terms[name]
        for name, policy in config.policies.items()
        if name in saved.since and saved.terms.get(name, "").rpartition(" ")[0] == policy.schedule
    }
    since, missed = {name: saved.since[name] for name in terms}, []
    for name, cron in schedules.items():
        terms[name] = f"{cron.schedule} {lines.mode(execute)}"
        start = saved.since.get(name, now) if saved.terms.get(name, terms[name]) == terms[name] else now
        # A run that a shutdown cut short has not done its work.
        runs = [run.started for run in read_history(state_dir, name).runs if run.problem != "stopped"]
        since[name] = min(max([start, *runs[-1:]]), now)
        if (due := next_start(cron.schedule, cron.delay, since[name])) is not None and due <= now:
            missed.append(name)
    if saved != (state := _DaemonState(since, terms)):
        try:
            make_directory(state_dir)
            file.write(state)
        except OSError as error:
            warn(f"cannot write {escape(file.path)} ({cause(error)}), so a run that is missed may not be made up")
    return missed


def _read(file: StateFile[_DaemonState], warn: Callable[[str], None]) -> _DaemonState | None:
    """Returns the saved state, or None if a later version wrote it and it must be left alone."""
    try:
        return file.read() or _DaemonState({})
    except NewerStateError:
        return None
    except StateError as error:
        warn(f"{error}, so it was set aside as .damaged" if file.set_aside() else str(error))
        return _DaemonState({})
