"""Planning and running policies from inside another program."""

import logging
import signal
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path

from sweeper._api.config import Config, names, require, seconds, unwrap
from sweeper._api.results import Plan, Report, plan_of, report_of
from sweeper.config import model
from sweeper.linux.stopping import Stop
from sweeper.operations.session import DEFAULT_NAME, open_session
from sweeper.pipeline.runner import Options, plan_policy, sweep
from sweeper.records import result as engine
from sweeper.terminal.stream import Stream

_LOG = logging.getLogger("sweeper")


@dataclass(frozen=True)
class Session:
    id: str
    """The directory's name."""
    path: Path
    report: Report
    """Of the sweep that came first."""


def plan(config: Config, policy: str, *, now: datetime | None = None) -> Plan:
    """Returns a policy's plan, and changes nothing. Raises `SweeperError` if the policy's data cannot be read."""
    loaded = unwrap(config)
    require("policy", policy, str, "a policy's name")
    loaded.select([policy])
    # Without `measure` a young directory is not read, and its time would be only its own.
    return plan_of(plan_policy(loaded, policy, Options(now=seconds(now), measure=True)))


def run(
    config: Config,
    policies: str | Iterable[str] | None = None,
    *,
    scopes: str | Iterable[str] | None = None,
    execute: bool = False,
    incremental: bool = False,
) -> Report:
    """Runs the named policies and those in the scopes; with neither given, all. A dry run, unless `execute`.

    With `incremental`, directories that are unchanged since the last real run, and have nothing due, are not read.
    A policy's trouble is not raised: it is in the report.
    """
    loaded = unwrap(config)
    require("execute", execute, bool, "True or False")
    require("incremental", incremental, bool, "True or False")
    asked = names("policies", policies), names("scopes", scopes)
    # A list that a filter has left empty must not come to mean everything.
    chosen = loaded.select(*asked) if any(asked) or (policies is None and scopes is None) else []
    return report_of(_sweep(loaded, chosen, execute, incremental=incremental))


def session(
    config: Config, policy: str, *, name: str = DEFAULT_NAME, execute: bool = False, discard_on_success: bool = False
) -> AbstractContextManager[Session]:
    """Sweeps the policy, then makes a dated directory in its first root, which is in use until the block ends."""
    loaded = unwrap(config)
    require("policy", policy, str, "a policy's name")
    require("name", name, str, "text")
    require("execute", execute, bool, "True or False")
    require("discard_on_success", discard_on_success, bool, "True or False")
    return _session(loaded, policy, name, execute, discard_on_success)


@contextmanager
def _session(config: model.Config, policy: str, name: str, execute: bool, discard: bool) -> Iterator[Session]:
    reports = []

    def sweep_first() -> engine.Report:
        reports.append(_sweep(config, [policy], execute))
        return reports[0]

    with open_session(config, policy, name, time.time(), sweep_first, _LOG.warning) as path:
        yield Session(Path(path).name, Path(path), report_of(reports[0]))
    if discard and execute:
        _sweep(config, [policy], execute, path)
        if Path(path).exists():
            _LOG.warning("%s was not discarded; the audit log says why", path)


def _sweep(
    config: model.Config, chosen: list[str], execute: bool, discard: str | None = None, incremental: bool = False
) -> engine.Report:
    with job_options(config, execute) as plain:
        options = replace(plain, incremental=incremental, discard=discard, keep_events=True)
        report = sweep(config, chosen, options)
    if options.is_recorded and config.has_alerts:
        from sweeper.alerts.sending import alert_after_run

        for warning in alert_after_run(config):
            _LOG.warning("%s", warning)
    return report


@contextmanager
def job_options(config: model.Config, execute: bool) -> Iterator[Options]:
    """Puts off KeyboardInterrupt until the audit log is complete. A program's own handler is left alone."""
    stop = Stop()
    # With audit_log = "-", standard output is the audit log, for a program too.
    output = Stream(stop) if execute and config.settings.audit_log == model.STDOUT_ONLY else None
    options = Options(execute=execute, output=output, stop=stop)
    if threading.current_thread() is not threading.main_thread() or (
        signal.getsignal(signal.SIGINT) is not signal.default_int_handler
    ):
        yield options
        return
    signal.signal(signal.SIGINT, lambda *_: stop.request())
    try:
        yield options
    finally:
        signal.signal(signal.SIGINT, signal.default_int_handler)
    if stop.requested:
        raise KeyboardInterrupt
