"""Restores entries: lock, plan, verify, hold, journal, rename, log."""

import math
import os
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from itertools import starmap
from typing import Any

from sweeper._text import encode, escape, plural, utc_stamp
from sweeper.config.model import STDOUT_ONLY, Config
from sweeper.config.policy import PathsPolicy
from sweeper.core.verbs import Verb
from sweeper.errors import SweeperError, UsageError
from sweeper.host.context import RunContext
from sweeper.operations.trash.contents import FoundTrash, Loaded
from sweeper.operations.trash.locking import begin_on_trash, perform_in_order, refresh_metrics
from sweeper.operations.trash.needs import needed_by, tied_entries
from sweeper.operations.trash.selection import (
    LAST,
    Request,
    by_batch,
    companion_paths,
    keep_newest,
    note_restoring,
    select,
    separate_companions,
)
from sweeper.operations.trash.steps import (
    Claims,
    by_policy_in_order,
    find_stranded,
    parents_before_runs,
    plan_batches,
    resolve_to,
)
from sweeper.pipeline.attribution import attribute_by_hand
from sweeper.pipeline.job import Job, check_may_execute, run_job
from sweeper.pipeline.runner import Options
from sweeper.records import lines
from sweeper.records.audit import RecordError
from sweeper.records.holds.changes import Change, place_holds, release_holds
from sweeper.records.result import SCHEMA, Event, Result, Status
from sweeper.records.run_log import Importance, RunLog
from sweeper.stores.files.actions.restore import Restore, RestoreBatch
from sweeper.stores.files.trash.stranded import Stranded
from sweeper.verify.restore import Chosen, file_time, find_gap, find_violation

HOLD_SECONDS = 7 * 86400
_REFUSED = "nothing was restored, as {}; this is a bug in sweeper, please report it"
_NEEDED = "a restored item needs it"
_STATE_BYTES = 64  # for each item, besides its path: the holds, their digest and the journal
_LOG_BYTES = 224  # likewise, for its HELD and RESTORED lines


@dataclass
class Restoration:
    """What a restore did. In a dry run, what it would do."""

    execute: bool
    held_until: float
    results: list[Result] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)
    """Escaped, as are the remarks."""

    @property
    def restored(self) -> list[tuple[str, Event]]:
        """Each with its policy."""
        return [(each.name, event) for each in self.results for event in each.events_of(Verb.RESTORE.word)]

    @property
    def failed(self) -> list[tuple[str, Event]]:
        return [(each.name, event) for each in self.results for event in each.events_of("FAILED")]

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
        restored = [{"policy": name, "path": escape(event.target)} for name, event in self.restored]
        return {
            "schema": SCHEMA,
            "mode": lines.mode(self.execute),
            "exit_code": int(self.status),
            "restored": restored,
            "failed": [
                {"policy": name, "path": escape(event.target), "detail": escape(event.detail or "")}
                for name, event in self.failed
            ],
            "held_until": utc_stamp(self.held_until) if restored else None,
            "warnings": self.warnings,
            "errors": self.all_errors,
        }


def restore(config: Config, request: Request, to: str | None, options: Options) -> Restoration:
    """Brings back what the request names, and what that needs. Raises `UsageError`; other trouble is in the result."""
    if not request.paths and request.run is None and request.since is None:
        raise UsageError("name what to restore: a PATH, --run last, --run ID or --since TIME")
    if options.execute:
        check_may_execute(config, options.now)
    to = to if to is None else resolve_to(to)
    selection = select(config, request)
    found, remarks = keep_newest(selection.found)
    while True:  # a companion that was trashed as an item can have a set of its own
        needed = needed_by(found, FoundTrash([*selection.all_batches], selection.problems))
        found = by_batch([*found, *needed.in_trash], selection.all_batches)
        if not (companions := separate_companions(config, found, selection.all_batches, in_place=to is None)):
            break
        found = by_batch([*found, *companions], selection.all_batches)
    if gap := find_gap(list(map(_chosen, found)), {each.path: each.header for each in selection.all_batches}):
        return Restoration(options.execute, time.time(), errors=[escape(_REFUSED.format(gap))])
    done = Restoration(options.execute, math.ceil(time.time() + HOLD_SECONDS), remarks=remarks, errors=selection.misses)
    # Trash that cannot be read may hold more of what was asked for, unless that was named and found.
    (done.remarks if request.paths and not selection.misses else done.errors).extend(selection.problems)
    if not found and not done.errors:
        what = "nothing in the trash matches"
        what += ", as nothing of the last run is left there" if request.run == LAST else ""
        done.errors.append(f"{what}; to list it, run: {config.command('trash')}")
    if options.execute:  # first, since a restore can be killed once it has emptied the run
        done.remarks += note_restoring(config.settings.state_dir, [each.batch for each in found], selection.all_batches)
    claimed = Claims(Stranded(lambda: tied_entries(found, companion_paths(config, found))))
    if any(each.manifest.ties for each in found) or any(companion_paths(config, found)):
        find_stranded(found, to, claimed.stranded)
    for name, its in by_policy_in_order(found):
        done.results.append(_restore_policy(config, name, its, to, claimed, done.held_until, options))
        if _problems(done.results[-1]):
            _strand_the_rest(its, claimed.stranded)
    if to and needed.in_root and done.restored:
        _hold_in_root(config, needed.in_root, done, options)
    done.remarks += _renewal_warnings(config, {name for name, _ in done.restored})
    done.remarks += refresh_metrics(config) if options.execute and found else []
    return done


def _restore_policy(
    config: Config, name: str, found: list[Loaded], to: str | None, claimed: Claims, until: float, options: Options
) -> Result:
    def work(job: Job) -> None:
        context, log = begin_on_trash(job, [loaded.batch for loaded in found], options), job.log
        parents, began = parents_before_runs(found), file_time()
        planned = [(loaded, plan_batches(loaded, parents, to, claimed, log)) for loaded in found]
        failed = {event.target for event in log.result.events_of("FAILED")}
        if violation := find_violation(starmap(_renames, planned), to, failed, began):
            raise SweeperError(_REFUSED.format(violation))
        if batches := [batch for _, its in planned for batch in its]:
            with _holding(job, batches, until, options) if job.records else nullcontext():
                _perform(job, context, batches, claimed.stranded)

    return run_job(config, Result(name, options.execute, time.time(), 0, events=[]), options.output, work, _finish)


def _strand_the_rest(found: Sequence[Loaded], stranded: Stranded) -> None:
    """For a policy that was busy or cut short. What needs its entries may be in the trash of the next."""
    for location in filter(os.path.lexists, (each.location(number) for each in found for number in each.numbers)):
        stranded.add(location, "its policy's restore did not finish")


def _hold_in_root(config: Config, paths: Sequence[str], done: Restoration, options: Options) -> None:
    """Nothing ties the rest of a set or chain to a member that has gone elsewhere, and sweeper never copies."""
    done.remarks.append(
        f"what comes back needs {plural(len(paths), 'item')} in the root, such as {escape(paths[0])}; "
        f"copy what you need before the hold there ends, at {utc_stamp(done.held_until)}"
    )
    if options.execute:
        try:
            change = place_holds(config.settings, paths, until=done.held_until, reason=_NEEDED, stop=options.stop)
            _print_unlogged(config, change, options)
            done.errors += map(escape, change.errors)
        except SweeperError as error:
            done.errors.append(f"what it needs in the root is not held: {escape(str(error))}")


def _chosen(loaded: Loaded) -> Chosen:
    return Chosen(loaded.batch.path, loaded.batch.header, loaded.manifest, loaded.numbers)


def _renames(loaded: Loaded, batches: Sequence[RestoreBatch]) -> tuple[Chosen, dict[int, str]]:
    pairs = (pair for each in batches for pair in zip(each.pick(each.numbers), each.targets(), strict=True))
    return _chosen(loaded), dict(pairs)


def _finish(log: RunLog) -> None:
    result = log.result
    if result.stopped:
        result.errors.append("stopped by a signal; the rest is still in the trash")
    restored = result.done[Verb.RESTORE]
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


@contextmanager
def _holding(job: Job, batches: Sequence[RestoreBatch], until: float, options: Options) -> Iterator[None]:
    """Places the holds first, so that no run can find an item back and unprotected. Only those that serve stay."""
    paths = [path for batch in batches for path in batch.targets()]
    _check_room(job, paths)
    attribute_by_hand(job)
    change = place_holds(job.config.settings, paths, until=until, reason="restored from the trash", stop=options.stop)
    try:
        _print_unlogged(job.config, change, options)
        if change.errors:
            raise SweeperError(f"nothing was restored: {change.errors[0]}")
        yield
    finally:
        _release_unused(job, change, options)


def _check_room(job: Job, paths: Sequence[str]) -> None:
    """Holds that use up the last space would leave none to restore with, or to release them."""
    assert job.records
    twice = 2 * sum(len(encode(path)) for path in paths)
    if not job.records.reserve.has_room(twice + _STATE_BYTES * len(paths), twice + _LOG_BYTES * len(paths)):
        raise SweeperError(
            f"nothing was restored, as the disk is too full to hold and log {plural(len(paths), 'item')}; "
            "free some space, or restore fewer"
        )


def _release_unused(job: Job, placed: Change, options: Options) -> None:
    """Releases the new holds of what did not come back. An item can be back though its line could not be written."""
    needed = placed.renewed | {event.target for event in job.log.result.events_of(Verb.RESTORE.word)}
    unused = {hold for hold in placed.holds if hold.target.path not in needed and not os.path.lexists(hold.target.path)}
    if unused:
        try:
            released = release_holds(job.config.settings, lambda holds: filter(unused.__contains__, holds))
            _print_unlogged(job.config, released, options)
        except SweeperError as error:
            job.log.result.errors.append(f"the holds of {plural(len(unused), 'item')} still in the trash stay: {error}")


def _print_unlogged(config: Config, change: Change, options: Options) -> None:
    if config.settings.audit_log == STDOUT_ONLY and options.output:
        options.output.write(encode(change.lines), Importance.ONLY_RECORD)


def _perform(job: Job, context: RunContext, batches: Sequence[RestoreBatch], stranded: Stranded) -> None:
    def open_actor() -> Restore:
        assert job.records
        total = sum(len(batch.positions) for batch in batches)
        return Restore(context.policy_as(PathsPolicy), context, job.records.reserve, total, stranded)

    perform_in_order(job, context, batches, open_actor)
