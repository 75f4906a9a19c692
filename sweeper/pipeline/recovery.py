"""Completes the audit log for runs that died, and hands their half-done work to the next one."""

import contextlib
import os
import time
from collections.abc import Iterator
from functools import partial

from sweeper._text import encode, escape, plural, utc_stamp
from sweeper.config.model import Config
from sweeper.config.policy import Policy
from sweeper.core.batch import JournalData, Outcome
from sweeper.core.listing import SEPARATOR
from sweeper.core.problem import Problem
from sweeper.core.verbs import Verb
from sweeper.errors import SweeperError, cause
from sweeper.linux.files import read_file, replace_file
from sweeper.records import lines
from sweeper.records.audit import (
    STAMP_BYTES,
    AuditLog,
    RecordError,
    audit_files,
    is_compressed,
    read_lines,
    recording,
    repair_rotated,
)
from sweeper.records.journal import Contents, Journal, journal_files, read_header, read_journal, run_label
from sweeper.records.locks import Locks
from sweeper.records.reserve import Reserve
from sweeper.records.run_log import RunLog
from sweeper.records.split_sets import note_begun
from sweeper.records.state_file import DAMAGE, DAMAGED, NewerStateError
from sweeper.stores.registry import kind_named

_GIVE_UP_SECONDS = 7 * 86400  # long enough for a missing filesystem to be mounted again
_MOST_READINGS = 5


def unfinished_work(state_dir: str, key: str, policy: Policy) -> tuple[list[JournalData], bool]:
    """What earlier runs of one policy left half done, and whether one is under way or unrecovered. Reads only."""
    notes: list[JournalData] = []
    is_open = False
    for path, its_key, _ in journal_files(state_dir):
        if its_key == key:
            with contextlib.suppress(OSError, NewerStateError, *DAMAGE):
                contents = read_journal(path)
                if contents.header.get("server") != policy.server:
                    continue
                is_open |= bool(contents.open_batches())
                notes += _still_unfinished(contents, policy)
    return notes, is_open


def recover_journals(config: Config, own: Policy | None, locks: Locks, reserve: Reserve, log: RunLog) -> None:
    """Recovers those whose items are where `own` has its: on this host, or on its server. Others may be slow to answer.

    Were this run to remove an item that a dead one had journalled, both would claim it.
    """
    settings, server = config.settings, own.server if own else None
    if not any(journal_files(settings.state_dir)):
        return
    label = f"recovery {server}" if server else "recovery"
    with locks.briefly(label, settings.lock_timeout, stoppable=True) as alone:
        if not alone:
            raise SweeperError("another run is stuck recovering a journal; end it, then run again")
        for path, _, run in journal_files(settings.state_dir):
            header = read_header(path)
            is_here = "version" not in header or header.get("server") == server
            if not (is_here or _is_abandoned(header, config)) or not locks.try_lock(run_label(run)):
                continue
            policy = _policy_for(header, config, own) if is_here and server else None
            try:
                _recover(path, policy, locks, reserve, log)
            except FileNotFoundError:  # its run has just ended well
                continue
            except RecordError as error:
                log.warning(f"cannot recover the journal {escape(path)}: {escape(cause(error))}")
            except NewerStateError as error:
                log.problem(Problem("damaged-state", f"cannot recover a journal, as {error}; upgrade this one"))
            except OSError as error:
                fault = f"cannot recover the journal {escape(path)} ({escape(cause(error))})"
                log.problem(Problem("damaged-state", f"{fault}; correct that, or remove the file"))
            finally:
                locks.release(run_label(run))


def _recover(path: str, policy: Policy | None, locks: Locks, reserve: Reserve, log: RunLog) -> None:
    """Recovers what can be read. What is damaged is kept under another name, which later runs report."""
    try:
        contents = read_journal(path)
        if not contents.header:
            raise ValueError(path)
        if contents.is_damaged and not contents.closed:
            reserve.retry(lambda: replace_file(path + DAMAGED, read_file(path), 0o600))
        _Recovery(path, contents, policy, locks, reserve, log).run()
    except DAMAGE:
        os.replace(path, path + DAMAGED)


def _policy_for(header: JournalData, config: Config, own: Policy | None) -> Policy | None:
    """Returns the policy through which to reach a journal's server: its writer, if that still uses it."""
    writer = config.policies.get(str(header.get("policy")))
    return writer if writer and writer.server == header.get("server") else own


def _is_reachable(header: JournalData, policy: Policy | None) -> bool:
    """Items on this host need no policy."""
    return bool(policy) or not header.get("server")


def _is_abandoned(header: JournalData, config: Config) -> bool:
    """Whether a journal has waited long enough for a policy that uses its server."""
    used = [None, *(policy.server for policy in config.policies.values())]
    at = header.get("at")
    return header.get("server") not in used and isinstance(at, float) and time.time() - at >= _GIVE_UP_SECONDS


def _still_unfinished(contents: Contents, policy: Policy | None) -> list[JournalData]:
    notes = (*contents.unfinished, *contents.follow_ups()) if _is_reachable(contents.header, policy) else ()
    return [note for note in notes if kind_named(contents.header["kind"]).is_unfinished(note, policy)]


class _Recovery:
    def __init__(
        self, path: str, contents: Contents, policy: Policy | None, locks: Locks, reserve: Reserve, log: RunLog
    ) -> None:
        self._path, self._policy, self._locks, self._reserve, self._log = path, policy, locks, reserve, log
        self._contents = contents
        self._undecided: set[int] = set()

    def run(self) -> None:
        contents = self._contents
        self._note_sets()
        batches = dict(contents.open_batches())
        outcomes = [(batch, self._outcome(number, batch)) for number, batch in batches.items()]
        unfinished = [note for _, outcome in outcomes for note in outcome.unfinished if note not in contents.unfinished]
        contents.unfinished += unfinished
        journal = Journal(self._path)
        remove = False
        try:
            self._write(journal, *({"unfinished": note} for note in unfinished))
            self._complete_log(journal, [line for pair in outcomes for line in _lines_of(*pair)])
            remove = not self._undecided and not _still_unfinished(contents, self._policy)
            if self._undecided:  # by the next try the disk and the log may say something else about the others
                settled = sorted(batches.keys() - self._undecided)
                self._write(journal, *([{"settled": settled}] if settled else ()))
            elif not remove and not contents.closed:
                self._write(journal, {"closed": True})
        finally:
            journal.close(remove)

    def _note_sets(self) -> None:
        begun = [batch for _, batch in self._contents.begun_batches()]
        with recording("which sets it had begun"):
            self._reserve.retry(partial(note_begun, os.path.dirname(self._path), begun, self._contents.header["at"]))

    def _outcome(self, number: int, batch: JournalData) -> Outcome:
        header = self._contents.header
        try:
            names = batch["names"].split(SEPARATOR)
            if not _is_reachable(header, self._policy):
                raise SweeperError("no policy uses its server any more")
            outcome = kind_named(header["kind"]).recover(Verb[batch["verb"]], names, batch["note"], self._policy)
        except (OSError, SweeperError) as error:
            if hopeful := time.time() - header["at"] < _GIVE_UP_SECONDS:
                self._undecided.add(number)
            outcome = Outcome(
                warnings=[
                    f"cannot tell what an interrupted run of {header['policy']} removed ({escape(cause(error))}), "
                    f"{'and will try again' if hopeful else 'and gives up'}: {escape(batch['prefix'])}"
                ]
            )
        for warning in outcome.warnings:
            self._log.warning(warning)
        return outcome

    def _complete_log(self, journal: Journal, claims: list[str]) -> None:
        if not claims:
            return
        header = self._contents.header
        with contextlib.closing(AuditLog(header["log"], self._locks, self._reserve)) as audit:
            mark = audit.mark()  # also repairs a torn line, which must not count as written
            written = self._written({encode(claim) for claim in claims})
            missing = [claim for claim in claims if encode(claim) not in written]
            if not missing:
                audit.sync()  # the dead run never did
                return
            self._write(journal, {"mark": mark})
            audit.on_rotation = lambda later: self._write(journal, {"mark": later})
            warning = (
                f"the run of {utc_stamp(header['at'])} was interrupted; "
                f"what follows ({plural(len(missing), 'line')}) is inferred from its journal"
            )
            text = "".join(f"[{header['policy']}] {line}\n" for line in (f"WARNING: {warning}", *missing))
            audit.append(encode(text))
            audit.sync()
            self._log.echo(text, warning, audit)

    def _written(self, claims: set[bytes]) -> set[bytes]:
        """The claims that some log file already has. Reads again if a rotation moved the files meanwhile."""
        log, written = self._contents.header["log"], set[bytes]()
        problems: dict[str, str] = {}
        for _ in range(_MOST_READINGS if os.path.isfile(log) else 0):
            before, problems = _arrangement(log), {}
            for path in before:
                try:
                    written.update(self._written_in(path, claims))
                except OSError as error:
                    problems[path] = cause(error)
            if _arrangement(log) == before:
                break
        for path, problem in problems.items():
            self._log.warning(f"a recovered line may repeat one in {escape(path)}: {escape(problem)}")
        return written

    def _written_in(self, path: str, claims: set[bytes]) -> Iterator[bytes]:
        """From the dead run's time on."""
        header = self._contents.header
        if os.stat(path).st_mtime < header["at"] - 60:
            return
        if path != header["log"] and not is_compressed(path):
            repair_rotated(path, self._locks)
        marks = [(stamp.encode(), offset) for stamp, offset in self._contents.marks]
        offset = 0
        for line in read_lines(path):
            claim = line.partition(b"] ")[2].removesuffix(b"\n")
            # Within one second, only its place tells this run's line from an earlier run's.
            if claim in claims and any((line[: STAMP_BYTES - 1], offset) >= mark for mark in marks):
                yield claim
            offset += len(line)

    def _write(self, journal: Journal, *records: JournalData) -> None:
        with recording(f"the journal {journal.path}"):
            self._reserve.retry(lambda: journal.write(*records))


def _lines_of(batch: JournalData, outcome: Outcome) -> Iterator[str]:
    if word := Verb[batch["verb"]].word:
        yield from (f"{word}: {escape(batch['prefix'] + name)}" for name in outcome.done)
    yield from (lines.also(also, execute=True) for also in outcome.also)


def _arrangement(log: str) -> dict[str, int]:
    """The inode behind each of the log's names."""
    inodes = {}
    for path in audit_files(log):
        with contextlib.suppress(FileNotFoundError):
            inodes[path] = os.stat(path).st_ino
    return inodes
