"""What the process of a scheduled run does. It imports no more than `sweeper run` would."""

from dataclasses import dataclass
from functools import cached_property

from sweeper.arming.sandbox import narrow_sandbox
from sweeper.config.model import STDOUT_ONLY, Config
from sweeper.host.snapshot import Host
from sweeper.linux.stopping import Stop
from sweeper.pipeline.runner import Options, sweep
from sweeper.records.history import Run
from sweeper.terminal.stream import Stream


@dataclass
class Work:
    """Runs a policy at each call. Those of one process share what is known of the host, as in one `sweeper run`."""

    config: Config
    execute: bool
    quiet: bool

    @cached_property
    def _host(self) -> Host:
        return Host(self.config)

    def __call__(self, name: str) -> Run | None:
        """Returns the run's record, or None if it was stopped before it began."""
        is_meant = False
        if not self.execute:
            from sweeper.arming.state import is_armed_for_dry_runs

            is_meant = is_armed_for_dry_runs(self.config)
        narrow_sandbox(self.config, name)
        stop = Stop()
        expendable = not self.execute or self.config.settings.audit_log != STDOUT_ONLY
        options = Options(
            execute=self.execute,
            incremental=True,
            record=True,
            is_armed_for_dry_runs=is_meant,
            output=Stream(stop, quiet=self.quiet, expendable=expendable),
            stop=stop,
        )
        with stop.on_signals():
            report = sweep(self.config, [name], options, self._host)
        return Run.of(report.policies[name]) if report.policies else None
