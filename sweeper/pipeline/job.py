"""What every command that removes or restores goes through: lock, recover, plan, verify, journal, act, record."""

import os
import stat
import threading
import time
from collections.abc import Callable, Iterable
from contextlib import ExitStack, closing
from dataclasses import field
from typing import TYPE_CHECKING

from sweeper._dataclass import dataclass
from sweeper._text import human_span
from sweeper.config.model import STDOUT_ONLY, Config
from sweeper.config.policy import Policy
from sweeper.config.source import SourceFile
from sweeper.core.batch import Outcome
from sweeper.core.plan import Plan
from sweeper.errors import AbortError, BusyError, ConfigError, SweeperError, UsageError, cause
from sweeper.host.context import RunContext
from sweeper.host.snapshot import Host
from sweeper.linux.stopping import Stop, StoppedError
from sweeper.records.result import Result
from sweeper.records.run_log import Output, RunLog
from sweeper.stores.interface import Actor

if TYPE_CHECKING:
    from sweeper.pipeline.run_records import RunRecords


_POLL_SECONDS = 0.05
_LEAST_GRACE_SECONDS, _MOST_GRACE_SECONDS = 5.0, 60.0


@dataclass
class Job:
    """One command's work for one policy. Only here does the mode decide anything: a dry run gets no lock or actor."""

    config: Config
    log: RunLog
    cleanup: ExitStack = field(default_factory=ExitStack)
    """Is closed after the job's last line."""
    records: "RunRecords | None" = None
    """A real run has them once it has begun."""

    def begin(self, host: Host, stop: Stop, policy: Policy | None, places: Iterable[str] = ()) -> None:
        """Locks the policy's places and any further `places`, and completes the log for any run that died.

        A job without a policy works on files of this host.
        """
        if self.log.result.execute:
            from sweeper.pipeline.run_records import RunRecords

            self.records = self.cleanup.enter_context(RunRecords(self.config, policy, self.log, stop))
            self.records.open(places, host.journals)

    def carry_out(self, plan: Plan, open_actor: Callable[[Plan], Actor], context: RunContext) -> None:
        """Performs the steps of a plan, or in a dry run logs them."""
        if plan.stages is not plan.verified_stages:
            raise AbortError("verify", "the plan has not been verified; this is a bug in sweeper, please report it")
        if self.records is None:
            self._log_dry_run(plan, context.stop)
            return
        from sweeper.pipeline.executor import Executor

        with closing(open_actor(plan)) as actor:
            Executor(plan, actor, context, self.records, self.log).run()

    def _log_dry_run(self, plan: Plan, stop: Stop) -> None:
        for _, batch in plan.steps():
            stop.check()
            if batch.veto:
                outcome = Outcome(skipped=[(name, batch.veto) for name in batch.names()])
            else:
                outcome = Outcome(batch.names(), also=list(batch.also), freed=batch.freed())
            self.log.outcome(batch.verb, batch.listing.prefix, outcome)


def run_job(
    config: Config, result: Result, output: Output | None, work: Callable[[Job], None], finish: Callable[[RunLog], None]
) -> Result:
    """Calls `work`, and puts any trouble into the result. `finish` writes the last lines, under the locks."""
    job = Job(config, RunLog(result, output, result.execute and config.settings.audit_log == STDOUT_ONLY))
    with job.cleanup:
        try:
            work(job)
        except BusyError:
            result.busy = True
        except StoppedError:
            result.stopped = True
        except AbortError as abort:
            job.log.abort(abort)
        except (SweeperError, OSError) as error:
            result.errors.append(describe_error(error))
        except Exception as error:  # a bug in one policy's run must not cost the others theirs
            result.errors.append(f"internal error, please report it: {error!r}")
        finish(job.log)
    return result


def describe_error(error: SweeperError | OSError) -> str:
    where = f": {error.filename}" if isinstance(error, OSError) and error.filename else ""
    return cause(error) + where


def check_may_execute(config: Config, now: float | None = None) -> None:
    if now is not None:
        raise UsageError("--now only previews another time; drop it or --execute")
    problems = [
        f"{file.path}: users other than root can write this config, and so choose what root deletes; "
        "run chown root and chmod go-w on it"
        for file in config.files
        if others_can_write(file)
    ]
    if problems:
        raise ConfigError(problems)


def others_can_write(file: SourceFile) -> bool:
    """Whether obeying this file would lend root's powers to another user."""
    return os.geteuid() == 0 and bool(file.owner != 0 or file.mode & (stat.S_IWGRP | stat.S_IWOTH))


def run_with_timeout(work: Callable[[Stop], None], seconds: float, outer: Stop, cleanup: ExitStack) -> None:
    """Calls `work` with a `Stop` of its own, which follows `outer` and is requested when the time is up.

    Raises what `work` raises, or `SweeperError` for a timeout. No signal handler runs during a call on a dead mount,
    so the work gets a thread that can be left behind. Such a thread keeps what is in `cleanup`, its locks among them.
    """
    stop, failures = Stop(), list[BaseException]()

    def attempt() -> None:
        try:
            work(stop)
        except BaseException as error:
            failures.append(error)

    thread = threading.Thread(target=attempt, daemon=True)
    deadline = time.monotonic() + seconds
    grace = min(max(seconds, _LEAST_GRACE_SECONDS), _MOST_GRACE_SECONDS)
    thread.start()
    try:
        while thread.is_alive() and time.monotonic() < deadline + grace:
            if outer.requested or time.monotonic() >= deadline:
                stop.request()
            thread.join(_POLL_SECONDS)
    finally:
        stop.request()
        if is_stuck := thread.is_alive():
            threading.Thread(target=_close_after, args=(thread, cleanup.pop_all()), daemon=True).start()
    late = f"timeout: the run took over {human_span(seconds)}"
    if is_stuck and not stop.requested:  # the stop is still deferred
        raise SweeperError(
            f"{late}, and did not finish its set in time, so part of the last set in the log may be left; "
            "raise timeout, or look for a dead mount"
        )
    if is_stuck:
        raise SweeperError(f"{late}, and did not stop when asked; look for a dead mount or server")
    if failures and isinstance(failures[0], StoppedError) and not outer.requested:
        raise SweeperError(f"{late}; the next run goes on, but raise timeout if none gets to the end")
    if failures:
        raise failures[0]


def _close_after(thread: threading.Thread, cleanup: ExitStack) -> None:
    with cleanup:
        thread.join()
