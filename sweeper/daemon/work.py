"""What the process of a scheduled run does. It imports no more than `sweeper run` would."""

import gc
import time

from sweeper.arming.sandbox import narrow_sandbox
from sweeper.config.model import STDOUT_ONLY, Config
from sweeper.host.snapshot import Host
from sweeper.linux.stopping import Stop
from sweeper.pipeline.runner import Options, sweep
from sweeper.records.history import Run
from sweeper.terminal.stream import Stream

_HOST_SECONDS = 1.0  # the daemon's other processes change what it has read, such as the trash


class ScheduledWork:
    """Runs a policy at each call. Runs in quick succession share what is known of the host."""

    def __init__(self, config: Config, execute: bool, quiet: bool) -> None:
        self.config, self.execute, self._quiet = config, execute, quiet
        self._host: Host | None = None
        self._host_expires = 0.0

    def __call__(self, name: str) -> Run | None:
        """Returns the run's record, or None if it was stopped before it began."""
        is_meant = False
        if not self.execute:
            from sweeper.arming.state import is_armed_for_dry_runs

            is_meant = is_armed_for_dry_runs(self.config)
        narrow_sandbox(self.config, name)
        if time.monotonic() >= self._host_expires:
            if self._host:
                self._host = None
                gc.collect()  # the collector is off, and earlier runs have left cycles
                gc.freeze()  # what is left is modules and the config, which it need not look at again
            self._host, self._host_expires = Host(self.config), time.monotonic() + _HOST_SECONDS
        stop = Stop()
        expendable = not self.execute or self.config.settings.audit_log != STDOUT_ONLY
        options = Options(
            execute=self.execute,
            incremental=True,
            record=True,
            is_armed_for_dry_runs=is_meant,
            output=Stream(stop, quiet=self._quiet, expendable=expendable),
            stop=stop,
        )
        with stop.on_signals():
            report = sweep(self.config, [name], options, self._host)
        return Run.of(report.policies[name]) if report.policies else None
