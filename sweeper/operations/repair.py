"""Finds lost and damaged state, and resolves it without deleting an item or ending a hold."""

import glob
import os
import re
import shlex
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import filterfalse

from sweeper._text import escape
from sweeper.config.model import Config
from sweeper.config.policy import PathsPolicy, Policy, RootedPolicy
from sweeper.core.batch import Batch, Outcome
from sweeper.core.inventory import ScanResult
from sweeper.core.listing import Listing
from sweeper.core.problem import ProblemKind
from sweeper.core.verbs import Verb
from sweeper.errors import SweeperError, cause
from sweeper.host.roots import resolve_roots
from sweeper.host.snapshot import Host
from sweeper.linux.stopping import Stop
from sweeper.linux.trace import is_within, resolve_above
from sweeper.linux.tree import TRASH_NAME
from sweeper.operations.trash.contents import find_trash
from sweeper.operations.trash.locking import perform_in_order, trash_context
from sweeper.pipeline.attribution import attribute_by_hand
from sweeper.pipeline.job import Job, run_job
from sweeper.pipeline.runner import Options
from sweeper.records import lines
from sweeper.records.approvals import record_paths
from sweeper.records.audit import RecordError
from sweeper.records.history import close_problem
from sweeper.records.holds.changes import restore_holds
from sweeper.records.holds.digest import digest_path
from sweeper.records.holds.store import HoldsError, holds_path, read_holds, read_spare, spare_path
from sweeper.records.journal import damaged_journals, journal_files, read_journal, run_label
from sweeper.records.locks import lock_path, locked, policy_key
from sweeper.records.metrics import update_metrics
from sweeper.records.result import Result
from sweeper.records.run_log import RunLog
from sweeper.records.state_file import DAMAGE, DAMAGED, FILE_NAME, NewerStateError, UnreadableStateError
from sweeper.stores.files.actions.repair import ACTION, SET_ASIDE
from sweeper.stores.files.trash.directory import damaged_batches
from sweeper.verify.repair import Repair, find_violation

_LOG_NAME = "sweeper:repair"
"""No policy can have it."""


class Repairs:
    """Constructing one finds them. `errors` has what cannot be repaired, or has failed."""

    def __init__(self, config: Config, names: Sequence[str]) -> None:
        self._config, self._names, self._state_dir = config, names, config.settings.state_dir
        self.errors: list[str] = []
        self.found = self._find()

    def perform(self) -> list[str]:
        """Returns warnings. Afterwards `found` has those that were made."""
        if not self.found:
            return []
        # The roots whose trash it changes, so that it takes turns with their runs.
        roots = {each.path.partition(f"/{TRASH_NAME}/")[0] for each in self.found if f"/{TRASH_NAME}/" in each.path}
        self.found, work = [], partial(self._work, roots)
        result = run_job(self._config, Result(_LOG_NAME, True, time.time(), 0, events=[]), None, work, self._finish)
        self.errors += ["another repair is running"] if result.busy else map(escape, result.errors)
        failed = result.events_of("FAILED")
        self.errors += (f"cannot repair {escape(event.target)}: {event.detail}" for event in failed)
        if not self.found or self.errors:
            return result.warnings
        kind: ProblemKind = "damaged-state"
        warnings = [each for name in self._names for each in close_problem(self._state_dir, name, kind)]
        return result.warnings + warnings + update_metrics(self._config)

    def _find(self) -> list[Repair]:
        self.errors.clear()
        found = [*self._directories(), *self._holds(), *self._journals(), *self._unfinished_work()]
        held = _held_paths(self._state_dir)
        found = [*(each for each in found if not self._is_held(each, held)), *self._batches()]
        if violation := find_violation(found, self._config, held):
            self.errors.append(
                f"nothing is repaired, as {escape(violation)}; this is a bug in sweeper, please report it"
            )
            return []
        return found

    def _is_held(self, repair: Repair, held: Sequence[str]) -> bool:
        """Only a hold that names it counts: one on all of `state_dir` keeps no run from tidying there either."""
        place = resolve_above(repair.path)
        if repair.remedy == "restore holds" or not (path := next((at for at in held if is_within(at, place)), None)):
            return False
        fix = self._config.command("release", path)
        self.errors.append(f"cannot repair {escape(repair.path)}, as a hold keeps it; first run: {fix}")
        return True

    def _work(self, roots: set[str], job: Job) -> None:
        job.begin(Host(self._config), Stop(), None, roots)
        job.log.header()
        attribute_by_hand(job)
        for repair in self._find():  # again, as recovery may have finished some journals, or set others aside
            failures = job.log.result.failed
            if repair.remedy == "set aside":
                _set_aside(job, repair.path)
            else:
                _change_state(job, repair)
            if job.log.result.failed == failures:
                self.found.append(repair)

    def _finish(self, log: RunLog) -> None:
        with suppress(RecordError):  # only the footer is at stake
            log.say(f"Done. repaired={len(self.found)} failed={log.result.failed} mode={lines.mode(True)}")

    def _directories(self) -> Iterator[Repair]:
        """One in a file's place is moved away, unless it is the only sign that a protection was lost."""
        config, found = self._config, _directories_named_as_files(self._state_dir)
        for path in filter(os.path.isdir, (lock_path(self._state_dir), config.settings.audit_log)):
            command = shlex.join(("mv", "-T", path, f"{path}.moved"))  # no repair can be made without these two
            self.errors.append(escape(f"{path} is a directory; if the config means a file there, run: {command}"))
        left = {lock_path(self._state_dir), holds := holds_path(self._state_dir)}
        if not os.path.isfile(holds):
            left |= {spare_path(self._state_dir), digest_path(holds)}  # `_holds` reports them
        for name in config.policies:
            copies = record_paths(self._state_dir, name)
            if found.intersection(copies) and not any(map(os.path.isfile, copies)):
                left.update(copies)
                fix = f"to accept its present rules, run: {config.command('approve', name)}"
                self.errors.append(f"a directory is in the place of the accepted rules of {name}; {fix}")
        for path in sorted(found - left):
            aside = f"{path}.moved-{time.time_ns()}"
            yield Repair("move", path, "move a directory out of a file's place", aside)

    def _holds(self) -> Iterator[Repair]:
        try:
            read_holds(self._state_dir)
        except HoldsError as error:
            if error.is_lost and (spare := read_spare(self._state_dir)):
                words = f"put back the spare copy of the holds, which has {len(spare.holds)}"
                yield Repair("restore holds", holds_path(self._state_dir), words)
            else:
                self.errors.append(str(error))

    def _journals(self) -> Iterator[Repair]:
        for path, _, _ in journal_files(self._state_dir):
            try:
                # Recovery sets a damaged one aside, and `_directories` has found those that are no files.
                with suppress(FileNotFoundError, IsADirectoryError, *DAMAGE):
                    read_journal(path)
            except NewerStateError as error:
                self.errors.append(f"{error}; upgrade this one")
            except OSError as error:
                self.errors.append(f"{UnreadableStateError(path, error)}; correct that, or remove the file")
        damaged = {path for name in self._names for path in damaged_journals(self._config, name)}
        for path in sorted(filterfalse(os.path.isdir, damaged)):
            words = "remove a damaged journal, and accept that the audit log may lack some of its run's lines"
            yield Repair("remove", path, words)

    def _unfinished_work(self) -> Iterator[Repair]:
        """Journals that no policy owns go to the one that now has their root."""
        keys = {name: policy_key(name, policy) for name, policy in self._config.policies.items()}
        host = Host(self._config)
        for path, key, _ in journal_files(self._state_dir):
            if key in keys.values():
                continue
            heirs = [name for name in self._names if _could_finish(self._config.policies[name], path, host)]
            if len(heirs) > 1:
                self.errors.append(
                    f"{' and '.join(heirs)} could each finish the work in {escape(path)}; name one with --policy"
                )
            elif heirs:
                words = f"hand an unfinished deletion to the policy {heirs[0]}, for its next real run"
                name = os.path.basename(path).replace(key, keys[heirs[0]], 1)
                yield Repair("hand over", path, words, os.path.join(self._state_dir, name))

    def _batches(self) -> Iterator[Repair]:
        """Nobody can tell whose they are, or whether their items are held, so they are left to a person."""
        found = find_trash(self._config)
        for trash in sorted({os.path.dirname(path) for path in (*found.unread, *(b.path for b in found.batches))}):
            with suppress(OSError):  # no repair can help a trash that cannot be opened
                for name in damaged_batches(trash):
                    words = f"rename a batch whose manifest is damaged to {SET_ASIDE}{name}"
                    yield Repair("set aside", f"{trash}/{name}", f"{words}, for you to sort out or remove")


def _held_paths(state_dir: str) -> list[str]:
    """Returns those that holds name, by the spare copy if need be."""
    try:
        holds = read_holds(state_dir).holds
    except HoldsError:
        holds = spare.holds if (spare := read_spare(state_dir)) else []
    return [target.path for target, terms in holds if terms.is_active(time.time()) and not target.database]


def _directories_named_as_files(state_dir: str) -> set[str]:
    names = (name for pattern in ("*/", "index/*/", "outbox/*/") for name in glob.glob(pattern, root_dir=state_dir))
    own = (name[:-1] for name in names if re.fullmatch(FILE_NAME, name[:-1].removesuffix(DAMAGED)))
    # One that a run has set aside is in nobody's way. A journal's has a meaning under that name.
    return {os.path.join(state_dir, name) for name in own if name.startswith("journal-") or not name.endswith(DAMAGED)}


def _could_finish(policy: Policy, journal: str, host: Host) -> bool:
    with suppress(OSError, SweeperError, *DAMAGE):
        contents = read_journal(journal)
        if isinstance(policy, RootedPolicy) and contents.header["kind"] == policy.package:
            notes = [*contents.unfinished, *(batch["note"] for batch in contents.batches)]
            roots = {root.path for root in resolve_roots(policy, host, ScanResult())}
            return any(note.get("root") in roots for note in notes)
    return False


def _change_state(job: Job, repair: Repair) -> None:
    """The line comes first: once a damaged journal has gone, nothing else says that the log may have a gap."""
    log, settings = job.log, job.config.settings
    log.say(f"{lines.qualified(Verb.REPAIR.word, repair.description)}: {escape(repair.path)}")
    if log.audit:
        log.audit.sync()
    try:
        match repair.remedy:
            case "move":
                os.rename(repair.path, repair.new_path)
            case "remove":
                os.unlink(repair.path)
            case "hand over":
                _hand_over(settings.state_dir, repair)
            case "restore holds":
                restore_holds(settings)
    except (OSError, SweeperError) as error:
        log.outcome(Verb.REPAIR, "", Outcome(failed=[(repair.path, cause(error))]))


def _hand_over(state_dir: str, repair: Repair) -> None:
    run = os.path.basename(repair.path).split("-")[2]
    with locked(state_dir, run_label(run), 0) as is_unused:
        if not is_unused:
            raise SweeperError("a run is using it; try again when that has ended")
        os.rename(repair.path, repair.new_path)


def _set_aside(job: Job, path: str) -> None:
    context, (trash, name) = trash_context(job.config, _LOG_NAME, Host(job.config), Options()), os.path.split(path)
    batch = Batch(verb=Verb.REPAIR, listing=Listing(prefix=f"{trash}/", packed_names=SET_ASIDE + name), positions=[0])
    perform_in_order(job, context, [batch], partial(ACTION, context.policy_as(PathsPolicy), context))
