"""Restores entries: lock, plan, verify, hold, journal, rename, log."""

import contextlib
import math
import os
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import groupby
from typing import Any

from sweeper._text import encode, escape, utc_stamp
from sweeper.config.model import STDOUT_ONLY, Config
from sweeper.config.policy import PathsPolicy
from sweeper.core.batch import Outcome
from sweeper.core.inventory import SEPARATOR
from sweeper.core.verbs import Verb
from sweeper.errors import SweeperError, UsageError
from sweeper.operations.trash.contents import Loaded
from sweeper.operations.trash.locking import refresh_metrics, with_locks_of
from sweeper.operations.trash.passed_runs import note_restoring
from sweeper.operations.trash.selection import LAST, Request, keep_newest, select
from sweeper.operations.trash.steps import Claims, Step, in_turns, plan_steps, resolve_to
from sweeper.pipeline.attribution import attribute_by_hand
from sweeper.pipeline.job import Job, run_job
from sweeper.pipeline.run_records import RunRecords
from sweeper.pipeline.runner import Options, check_may_execute
from sweeper.records import lines
from sweeper.records.audit import RecordError, recording
from sweeper.records.holds.changes import place_holds
from sweeper.records.result import SCHEMA, Event, Result, Status
from sweeper.records.run_log import Importance, RunLog
from sweeper.records.trash_format import remove_if_empty
from sweeper.stores.files.trash.departures import keep_manifest, remove_spent_manifests
from sweeper.stores.files.trash.directory import open_trash, opened
from sweeper.stores.files.trash.restoring import Destination, journal_note
from sweeper.verify.restore import Renames, find_violation

HOLD_SECONDS = 7 * 86400


@dataclass
class Restoration:
    """What a restore did. In a dry run, what it would do."""

    execute: bool
    held_until: float
    results: list[Result] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)
    """Escaped, as are the remarks."""

    def events(self, action: str) -> Iterator[tuple[str, Event]]:
        """Yields each event that is "restored" or "failed", with its policy."""
        return ((each.name, event) for each in self.results for event in each.events or () if event.action == action)

    @property
    def status(self) -> Status:
        return Status.FAILED if self.errors else Status.worst(each.status for each in self.results)

    @property
    def warnings(self) -> list[str]:
        return [*self.remarks, *(warning for each in self.results for warning in each.warnings)]

    @property
    def all_errors(self) -> list[str]:
        return [*self.errors, *(escape(error) for each in self.results for error in _problems(each))]

    def as_dict(self) -> dict[str, Any]:
        restored = [{"policy": name, "path": escape(event.target)} for name, event in self.events("restored")]
        return {
            "schema": SCHEMA,
            "mode": lines.mode(self.execute),
            "exit_code": int(self.status),
            "restored": restored,
            "failed": [
                {"policy": name, "path": escape(event.target), "detail": escape(event.detail or "")}
                for name, event in self.events("failed")
            ],
            "held_until": utc_stamp(self.held_until) if restored else None,
            "warnings": self.warnings,
            "errors": self.all_errors,
        }


def restore(config: Config, request: Request, to: str | None, options: Options) -> Restoration:
    """Brings back what the request names. Raises `UsageError`; any other trouble is in the result."""
    if not request.paths and request.run is None and request.since is None:
        raise UsageError("name what to restore: a PATH, --run last, --run ID or --since TIME")
    if options.execute:
        check_may_execute(config, options.now)
    to = to if to is None else resolve_to(to)
    selection = select(config, request)
    found, remarks = keep_newest(selection.found)
    done = Restoration(options.execute, math.ceil(time.time() + HOLD_SECONDS), remarks=remarks, errors=selection.misses)
    # Trash that cannot be read may hold more of what was asked for, unless that was named and found.
    (done.remarks if request.paths and not selection.misses else done.errors).extend(selection.problems)
    if not found and not done.errors:
        what = "nothing in the trash matches"
        what += ", as nothing of the last run is left there" if request.run == LAST else ""
        done.errors.append(f"{what}; to list it, run: {config.command('trash')}")
    if options.execute:  # first, since a restore can be killed once it has emptied the run
        done.remarks += note_restoring(config.settings.state_dir, [each.batch for each in found], selection.all_batches)
    claimed = Claims()
    for name, its in in_turns(found):
        done.results.append(_restore_policy(config, name, its, to, claimed, done.held_until, options))
    done.remarks += _renewal_warnings(config, {name for name, _ in done.events("restored")})
    done.remarks += refresh_metrics(config) if options.execute and found else []
    return done


def _restore_policy(
    config: Config, name: str, found: list[Loaded], to: str | None, claimed: Claims, until: float, options: Options
) -> Result:
    def work(job: Job) -> None:
        job.begin(options.stop)
        log, records = job.log, job.records
        log.header()
        steps = plan_steps(found, to, claimed, log, records.window_bytes() if records else math.inf)
        if violation := find_violation(_renames(steps), to):
            raise SweeperError(f"nothing was restored, as {violation}; this is a bug in sweeper, please report it")
        if records is None:
            for step in steps:
                log.outcome(Verb.RESTORE, step.prefix, Outcome(step.paths))
        elif steps:
            attribute_by_hand(job)
            _hold(config, steps, until, log, options)
            _perform(steps, records, log, options)

    locking = with_locks_of(config, name, (loaded.batch for loaded in found))
    return run_job(locking, Result(name, options.execute, time.time(), 0, events=[]), options.output, work, _finish)


def _renames(steps: Sequence[Step]) -> Iterator[Renames]:
    for _, run in groupby(steps, lambda step: step.loaded.batch):
        its = list(run)
        batch, manifest, asked = its[0].loaded
        goals = {at: step.prefix + path for step in its for at, path in zip(step.numbers, step.paths, strict=True)}
        yield Renames(batch.path, batch.header.root, manifest.paths, manifest.companions, asked, goals)


def _finish(log: RunLog) -> None:
    result = log.result
    if result.stopped:
        result.errors.append("stopped by a signal; the rest is still in the trash")
    restored = sum(event.action == "restored" for event in result.events or ())
    try:
        for problem in _problems(result):
            log.say(f"WARNING: {escape(problem)}", Importance.TROUBLE)
        log.say(f"Done. restored={restored} failed={result.failed} mode={lines.mode(result.execute)}")
    except RecordError as error:
        result.errors[:] = result.errors or [str(error)]


def _renewal_warnings(config: Config, names: set[str]) -> Iterator[str]:
    """A rename renews the ctime, and nothing can put that back."""
    for name, policy in config.policies.items():
        if name in names and isinstance(policy, PathsPolicy) and policy.ranks_items and "ctime" in policy.clocks:
            yield (
                f"{name} ranks by ctime, which restoring renews; when the holds end, these items count as the newest "
                "and can push out others; move them out of the root, or hold them with no end"
            )


def _problems(result: Result) -> list[str]:
    busy = f"policy {result.name} is running, so nothing of it was restored; try again when that run ends"
    return [busy] if result.busy else result.errors


def _hold(config: Config, steps: Sequence[Step], until: float, log: RunLog, options: Options) -> None:
    """Places the holds first, so that no run can find an item back and unprotected."""
    paths = [step.prefix + path for step in steps for path in step.paths]
    change = place_holds(config.settings, paths, until=until, reason="restored from the trash", stop=options.stop)
    if config.settings.audit_log == STDOUT_ONLY and options.output:
        options.output.write(encode(change.lines), Importance.ONLY_RECORD)
    if change.errors:
        raise SweeperError(f"nothing was restored: {change.errors[0]}")


def _perform(steps: Sequence[Step], records: RunRecords, log: RunLog, options: Options) -> None:
    total, reached = sum(len(step.paths) for step in steps), 0
    for step in steps:
        options.stop.check()
        batch = step.loaded.batch
        with (
            open_trash(batch.trash) as trash,
            opened(batch.name, trash) as directory,
            contextlib.closing(Destination(step.base)) as destination,
        ):
            if step.loaded.manifest.ties:
                records.reserve.retry(partial(keep_manifest, directory))
            _perform_step(step, trash, directory, destination, records, log)
            remove_if_empty(trash, batch.name)
        options.progress("Restoring", reached := reached + len(step.paths), total)
    for path in {step.loaded.batch.trash for step in steps if step.loaded.manifest.ties}:
        remove_spent_manifests(path, log.result.name)


def _perform_step(
    step: Step, trash: int, directory: int, destination: Destination, records: RunRecords, log: RunLog
) -> None:
    batch, paths = step.loaded.batch, step.paths
    times = destination.times_to_keep(paths, step.parents)
    note = journal_note(batch.trash, batch.name, step.numbers, step.base, times)
    entry = {"verb": Verb.RESTORE.name, "prefix": step.prefix, "names": SEPARATOR.join(paths), "note": note}
    with recording("the journal or the audit log"):
        records.reserve.retry(lambda: records.begin([(entry, step.log_bytes)]))
    complete = False
    try:
        records.started(0)
        outcome = _rename(step, trash, directory, destination, records)
        destination.set_times(times)
        os.fsync(directory)  # or after a power cut the log could name an entry that is still in the trash
        log.outcome(Verb.RESTORE, step.prefix, outcome)
        records.logged(0)
        complete = True
    finally:
        records.end(complete)


def _rename(step: Step, trash: int, directory: int, destination: Destination, records: RunRecords) -> Outcome:
    outcome = Outcome()
    for number, path in zip(step.numbers, step.paths, strict=True):
        try:
            records.reserve.retry(partial(destination.put_back, trash, directory, number, path, step.parents))
        except OSError as error:
            outcome.failed.append((path, destination.in_words(error, path.split("/")[:-1])))
        else:
            outcome.done.append(path)
    return outcome
