"""The daemon's main loop. Signals and other threads only post calls to it, so nothing here needs a lock."""

import os
import queue
import signal
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from sweeper._text import human_span, utc_stamp
from sweeper._version import __version__
from sweeper.alerts.sending import alert_for_daemon
from sweeper.arming.files import is_left_to_unit
from sweeper.arming.state import daemon_sandbox_faults
from sweeper.config.model import Config
from sweeper.config.schedule import MANUAL
from sweeper.daemon.notify import notify, notify_status, watchdog_seconds
from sweeper.daemon.runs import Runs
from sweeper.daemon.sandbox_watch import SandboxWatch
from sweeper.daemon.scheduler import Cron, Scheduler, missed_runs
from sweeper.daemon.task import Errand, installation_problem
from sweeper.daemon.watches import ConfigWatch, FreeSpace
from sweeper.daemon.work import ScheduledWork
from sweeper.errors import SweeperError
from sweeper.host.jitter import delay_of
from sweeper.pipeline.job import check_may_execute
from sweeper.records import lines
from sweeper.records.daemons import DaemonNote, RunningDaemon
from sweeper.records.history import Run
from sweeper.records.metrics import update_metrics
from sweeper.records.outbox import wake_sender
from sweeper.records.result import Status
from sweeper.views.wording import counts_in_words

_TICK_SECONDS = 1.0
_MOST_UNANSWERED_PROBES = 120
_STOP_PATIENCE_SECONDS = 90.0
_RETRY_SECONDS = 60.0
_ALERTS_SECONDS = 300.0
_LONGEST_FAULT = 500


@dataclass(frozen=True, kw_only=True)
class Setup:
    """What the command line gives the daemon."""

    config_file: str | None
    """As for `load_config`."""
    load: Callable[[], Config]
    select: Callable[[Config], list[str]]
    execute: bool
    quiet: bool
    remark: Callable[[str], None]
    complain: Callable[[str], None]

    def read(self) -> tuple[Config, dict[str, Cron]]:
        """Returns the config as it is now, and the schedule of each policy to run. Raises `UsageError`."""
        config = self.load()
        if self.execute:
            check_may_execute(config)
        chosen = ((name, config.policies[name]) for name in self.select(config))
        return config, {name: Cron(p.schedule, delay_of(name, p)) for name, p in chosen if p.schedule != MANUAL}


class Daemon:
    def __init__(self, setup: Setup) -> None:
        """Raises `UsageError` if the config cannot be used."""
        self._setup = setup
        # Unlike Queue's, its put is safe in a signal handler.
        self._calls: queue.SimpleQueue[Callable[[], None]] = queue.SimpleQueue()
        self._handle_signals()
        self._watch = ConfigWatch(setup.config_file)
        self._config, self._schedules = setup.read()
        self._config_fault, self._retry_at = "", 0.0
        self._put_off: list[str] = []
        """The runs that have fallen due while the config is broken."""
        self._note, self._since = DaemonNote(), time.time()
        self._runs = Runs(setup.complain)
        self._sandbox, self._inspection = SandboxWatch(), Errand("check the sandbox", self._warn)
        self._alerts, self._alerts_due = Errand("send alerts", self._warn), 0.0
        self._free_space = FreeSpace(self._calls.put, self._on_low_space)
        self._scheduler = Scheduler(
            on_due=lambda name: self._calls.put(partial(self._on_due, name)),
            on_alive=lambda: self._calls.put(self._on_alive),
        )
        self._unanswered = 0
        self._stop_by: float | None = None
        self._failure: str | None = None
        self._last, self._status = "none yet", ""

    def serve(self) -> None:
        """Runs until a signal. Raises `SweeperError` when only a restart can help."""
        self._start()
        tick = min(_TICK_SECONDS, (watchdog_seconds() or 4 * _TICK_SECONDS) / 4)
        next_tick = time.monotonic()
        while self._stop_by is None or (self._runs.active and time.monotonic() < self._stop_by):
            if time.monotonic() >= next_tick:
                next_tick = time.monotonic() + tick
                self._tick()
            with suppress(queue.Empty):
                self._calls.get(timeout=max(next_tick - time.monotonic(), 0))()
            while not self._calls.empty():  # hundreds can come at once, and each look at the config's files costs
                self._calls.get()()
            self._advance()
        self._finish()

    def _handle_signals(self) -> None:
        def post(call: Callable[[], None]) -> Callable[..., None]:
            return lambda *_: self._calls.put(call)

        signal.signal(signal.SIGTERM, post(self._stop))
        signal.signal(signal.SIGINT, post(self._stop))
        signal.signal(signal.SIGHUP, post(self._reload))
        signal.signal(signal.SIGCHLD, post(lambda: None))  # only wakes the loop

    def _start(self) -> None:
        setup = self._setup
        setup.remark(
            f"daemon {__version__} started with {self._config.files[0].path}, mode={lines.mode(setup.execute)}"
        )
        if not setup.execute:
            setup.complain("WARNING: every run is a dry run and nothing is deleted, because --execute was not given")
        missed = self._adopt_config()
        for name in missed:
            setup.remark(f"{name}: making up a run that was missed")
        self._runs.waiting += missed
        self._show_status()
        notify("READY=1")

    def _adopt_config(self) -> list[str]:
        """Puts the loaded config into effect, and returns the policies that have missed a run."""
        config = self._config
        self._work = ScheduledWork(config, self._setup.execute, self._setup.quiet)
        self._scheduler.follow(self._schedules)
        self._free_space.follow(config, self._schedules)
        self._runs.waiting[:] = [name for name in (*self._put_off, *self._runs.waiting) if name in self._schedules]
        self._put_off.clear()
        missed = missed_runs(config, self._schedules, self._setup.execute, time.time(), self._warn)
        self._write_note()
        for warning in update_metrics(config):
            self._warn(warning)
        if not self._schedules:
            self._warn('no policy has a schedule, so nothing will run; add one, like schedule = "15 3 * * *"')
        self._inspect_sandbox()
        return missed

    def _inspect_sandbox(self) -> None:
        if self._sandbox.is_armed:
            self._inspection.next = partial(daemon_sandbox_faults, self._config)

    def _send_alerts(self) -> None:
        self._alerts_due = time.monotonic() + _ALERTS_SECONDS
        if not self._config.has_alerts:
            return
        if is_left_to_unit():
            wake_sender(self._config.settings.state_dir)
        else:
            self._alerts.next = partial(alert_for_daemon, self._config)

    def _write_note(self) -> None:
        path, fault = self._config.files[0].path, self._config_fault[:_LONGEST_FAULT]
        daemon = RunningDaemon(os.getpid(), path, self._setup.execute, self._since, fault)
        self._note.write(self._config.settings.state_dir, daemon)

    def _reload(self, is_retry: bool = False) -> None:
        """A retry says nothing if it fails as before."""
        if self._stop_by is not None:
            return
        notify("RELOADING=1")
        self._watch.about_to_read()
        try:
            self._config, self._schedules = self._setup.read()
        except Exception as error:  # not even a bug in reading the new config may end the daemon
            fault, self._retry_at = str(error) or repr(error), time.monotonic() + _RETRY_SECONDS
            if not is_retry or fault != self._config_fault:
                for line in (*fault.split("\n"), "the reload failed, so no run starts until the config is corrected"):
                    self._setup.complain(line)
            self._config_fault = fault
            self._write_note()
            for warning in update_metrics(self._config, config_ok=False):
                self._warn(warning)
        else:
            self._config_fault = ""
            self._adopt_config()
            self._setup.remark(f"reloaded the config; scheduled: {', '.join(self._schedules) or 'nothing'}")
        self._alerts_due = 0.0
        self._show_status()
        notify("READY=1")

    def _stop(self) -> None:
        if self._stop_by is None:
            self._stop_by = time.monotonic() + _STOP_PATIENCE_SECONDS
            notify("STOPPING=1")
            self._runs.stop()

    def _finish(self) -> None:
        for name, run in self._runs.active.items():
            self._setup.complain(f"{name}: the run did not stop in time and was killed; the next run repairs its log")
            run.kill()
        self._note.close()
        self._inspection.kill()
        self._alerts.kill()
        if self._failure:
            raise SweeperError(self._failure)
        self._setup.remark("daemon stopped")

    def _tick(self) -> None:
        self._unanswered += 1
        if self._unanswered > _MOST_UNANSWERED_PROBES:  # where there is no watchdog to notice
            self._exit_with("the scheduler has stopped answering; start the daemon again")
        elif problem := installation_problem() or self._sandbox.mount_problem(before_run=False):
            self._exit_with(problem)
        elif not (self._runs.active or self._runs.waiting) and (lost := self._sandbox.lost_binds()):
            self._exit_with(f"{lost[0]} is new or was replaced; exiting, so that the restart makes it writable")
        elif self._watch.has_settled_on_a_change():
            self._reload()
        elif self._config_fault and time.monotonic() >= self._retry_at:  # the cause may lie outside the files
            self._reload(is_retry=True)
        self._scheduler.probe()
        self._free_space.poll(time.monotonic(), self._runs.__contains__)

    def _exit_with(self, reason: str) -> None:
        if self._stop_by is None:
            self._failure = reason
            self._stop()

    def _on_alive(self) -> None:
        self._unanswered = 0
        notify("WATCHDOG=1")

    def _on_due(self, name: str) -> None:
        if name in self._runs.active:
            self._warn(f"{name}: due, but its last run has been going for {human_span(self._runs.active[name].age)}")
        elif self._may_start(name):
            self._runs.waiting.append(name)

    def _on_low_space(self, name: str) -> None:
        if self._may_start(name):
            self._setup.remark(f"{name}: free space is below min_free, so it runs now")
            self._runs.waiting.insert(0, name)

    def _may_start(self, name: str) -> bool:
        return (
            self._stop_by is None and name in self._schedules and name not in self._runs and name not in self._put_off
        )

    def _advance(self) -> None:
        if self._runs.waiting and self._watch.has_changed():
            self._reload()
        if self._config_fault:  # the edit that is stuck may be one that keeps more
            self._put_off += self._runs.waiting
            self._runs.waiting.clear()
        # The restarted daemon makes up the runs that this drops.
        if self._runs.waiting and (problem := installation_problem() or self._sandbox.mount_problem(before_run=True)):
            self._exit_with(problem)
        for name, run in self._runs.advance(self._work):
            self._on_ended(name, run)
        self._inspection.advance()
        if self._stop_by is None:
            if time.monotonic() >= self._alerts_due:
                self._send_alerts()
            self._alerts.advance()
        self._show_status()

    def _on_ended(self, name: str, run: Run) -> None:
        self._alerts_due = 0.0
        outcome = Status(run.exit_code).name.lower()
        self._last = f"{name} {outcome}, {counts_in_words(run.deleted, run.not_deleted, run.execute)}"
        if run.exit_code in (Status.FAILED, Status.ABORTED):
            self._setup.complain(f"{name}: {outcome}: {run.problem or 'some items could not be removed'}")
        if run.exit_code == Status.FAILED and self._stop_by is None:
            self._inspect_sandbox()
        if pause := self._free_space.swept(name, helped=run.execute and bool(run.deleted or run.freed_bytes)):
            self._warn(f"{name}: the run freed nothing, so low space will not start another for {human_span(pause)}")

    def _show_status(self) -> None:
        upcoming = self._scheduler.upcoming()
        parts = [
            f"mode={lines.mode(self._setup.execute)}",
            *(["the reload failed: fix the config"] if self._config_fault else []),
            *(["the sandbox is too narrow: arm again"] if self._inspection.warnings else []),
            f"last: {self._last}",
            f"next: {upcoming[0]} at {utc_stamp(upcoming[1])}" if upcoming else "next: nothing is scheduled",
            *([f"running: {', '.join(self._runs.active)}"] if self._runs.active else []),
        ]
        if (status := "; ".join(parts)) != self._status:
            self._status = status
            notify_status(status)

    def _warn(self, text: str) -> None:
        self._setup.complain(f"WARNING: {text}")
