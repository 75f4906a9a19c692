"""What the daemon's tasks do. All of it reads the policies' data, which may hang, so none runs in the daemon."""

from sweeper.arming.network import narrow_sandbox
from sweeper.config.model import STDOUT_ONLY, Config
from sweeper.linux.stopping import Stop
from sweeper.pipeline.runner import Options, sweep
from sweeper.records.history import Run
from sweeper.terminal.stream import Stream


def run_policy(config: Config, name: str, execute: bool, quiet: bool) -> Run | None:
    """Runs one policy and returns its record, or None if it was stopped before it began."""
    is_meant = False
    if not execute:
        from sweeper.arming.state import is_armed_for_dry_runs

        is_meant = is_armed_for_dry_runs(config)
    narrow_sandbox(config, name)
    stop = Stop()
    stream = Stream(stop, quiet=quiet, expendable=not execute or config.settings.audit_log != STDOUT_ONLY)
    with stop.on_signals():
        report = sweep(
            config,
            [name],
            Options(
                execute=execute, incremental=True, record=True, is_armed_for_dry_runs=is_meant, output=stream, stop=stop
            ),
        )
    return Run.of(report.policies[name]) if report.policies else None


def inspect_sandbox(config: Config) -> list[str]:
    """Returns one sentence for each thing that the policies need and the sandbox does not allow."""
    from sweeper.arming.state import daemon_sandbox_faults

    return daemon_sandbox_faults(config)


def send_alerts(config: Config) -> list[str]:
    """Returns warnings."""
    from sweeper.alerts.after_run import alert_for_daemon

    return alert_for_daemon(config)
