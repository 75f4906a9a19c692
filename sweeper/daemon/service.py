"""The daemon's main loop. Signals and other threads only post calls to it, so nothing here needs a lock."""

import os
import queue
import signal
import time
from collections.abc import Callable
from functools import partial

from sweeper._text import human_span, utc_stamp
from sweeper._version import __version__
from sweeper.daemon.alerts import Alerts
from sweeper.daemon.catch_up import missed_runs
from sweeper.daemon.config_watch import ConfigWatch
from sweeper.daemon.free_space import FreeSpace
from sweeper.daemon.notify import notify, notify_status, watchdog_seconds
from sweeper.daemon.runs import Runs
from sweeper.daemon.sandbox_watch import SandboxWatch
from sweeper.daemon.scheduler import Scheduler
from sweeper.daemon.setup import Setup
from sweeper.daemon.task import installation_problem
from sweeper.errors import SweeperError
from sweeper.records import lines
from sweeper.records.daemons import DaemonNote, RunningDaemon
from sweeper.records.history import Run
from sweeper.records.metrics import update_metrics
from sweeper.records.result import Status
from sweeper.views.wording import counts_in_words

_TICK_SECONDS = 1.0
_MOST_UNANSWERED_PROBES = 120
_STOP_PATIENCE_SECONDS = 90.0
_RETRY_SECONDS = 60.0
_LONGEST_FAULT = 500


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
        self._runs = Runs(setup)
        self._sandbox = SandboxWatch(self._warn)
        self._alerts = Alerts(self._warn)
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
            try:
                call = self._calls.get(timeout=max(next_tick - time.monotonic(), 0))
            except queue.Empty:
                call = _nothing
            call()
            self._advance()
        self._finish()

    def _handle_signals(self) -> None:
        def post(call: Callable[[], None]) -> Callable[..., None]:
            return lambda *_: self._calls.put(call)

        signal.signal(signal.SIGTERM, post(self._stop))
        signal.signal(signal.SIGINT, post(self._stop))
        signal.signal(signal.SIGHUP, post(self._reload))
        signal.signal(signal.SIGCHLD, post(_nothing))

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
        self._sandbox.inspect(config)
        return missed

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
        self._alerts.request()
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
        self._sandbox.close()
        self._alerts.close()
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
        for name, run in self._runs.advance(self._config):
            self._on_ended(name, run)
        self._sandbox.advance()
        if self._stop_by is None:
            self._alerts.advance(self._config)
        self._show_status()

    def _on_ended(self, name: str, run: Run) -> None:
        self._alerts.request()
        outcome = Status(run.exit_code).name.lower()
        self._last = f"{name} {outcome}, {counts_in_words(run.deleted, run.not_deleted, run.execute)}"
        if run.exit_code in (Status.FAILED, Status.ABORTED):
            self._setup.complain(f"{name}: {outcome}: {run.problem or 'some items could not be removed'}")
        if run.exit_code == Status.FAILED and self._stop_by is None:
            self._sandbox.inspect(self._config)
        if pause := self._free_space.swept(name, helped=run.execute and bool(run.deleted or run.freed_bytes)):
            self._warn(f"{name}: the run freed nothing, so low space will not start another for {human_span(pause)}")

    def _show_status(self) -> None:
        upcoming = self._scheduler.upcoming()
        parts = [
            f"mode={lines.mode(self._setup.execute)}",
            *(["the reload failed: fix the config"] if self._config_fault else []),
            *(["the sandbox is too narrow: arm again"] if self._sandbox.is_too_narrow else []),
            f"last: {self._last}",
            f"next: {upcoming[0]} at {utc_stamp(upcoming[1])}" if upcoming else "next: nothing is scheduled",
            *([f"running: {', '.join(self._runs.active)}"] if self._runs.active else []),
        ]
        if (status := "; ".join(parts)) != self._status:
            self._status = status
            notify_status(status)

    def _warn(self, text: str) -> None:
        self._setup.complain(f"WARNING: {text}")


def _nothing() -> None:
    """Only wakes the loop."""
