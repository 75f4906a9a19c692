"""All that a real run holds while it deletes: its locks, the audit log, the reserve and the journal."""

import contextlib
import os
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Self

from sweeper._text import escape
from sweeper.config.model import STDOUT_ONLY, Config
from sweeper.config.policy import Policy
from sweeper.core.batch import Batch, JournalData
from sweeper.core.listing import SEPARATOR
from sweeper.linux.mounts import space
from sweeper.linux.stopping import Stop
from sweeper.pipeline.recovery import recover_journals
from sweeper.pipeline.space import commit_if_short
from sweeper.records.audit import STAMP_BYTES, AuditLog, RecordError, recording
from sweeper.records.holds.store import renew_spare
from sweeper.records.journal import FOLLOW_UP, Journal, JournalWatch, journal_path, run_label
from sweeper.records.locks import Locks, policy_key
from sweeper.records.reserve import Reserve
from sweeper.records.run_log import RunLog
from sweeper.stores.registry import kind_named

_LINE_WORDS = len("[] SKIPPED (changed: vanished): \n")
_FOOTER_BYTES = 1024
_MOST_WINDOW_BYTES = 8 << 20
_LEAST_WINDOW_BYTES = 16 << 10


class RunRecords:
    def __init__(self, config: Config, policy: Policy | None, log: RunLog, stop: Stop) -> None:
        self._log, self._settings, self._stop = log, config.settings, stop
        self._config, self._policy = config, policy
        self._key, self._run = policy_key(log.result.name, self._policy), os.urandom(8).hex()
        self.reserve = Reserve(self._settings)
        self._audit: AuditLog | None = None
        self._journal: Journal | None = None
        self._windows = 0
        self._announce_journal: Callable[[], None] = lambda: None
        self._keep_journal = self._has_follow_ups = False
        self._kept_until_end: list[str] = []
        self._cleanup = contextlib.ExitStack()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._audit:
            with contextlib.suppress(RecordError):  # only the footer is at stake
                self._audit.sync()
            self.reserve.renew()
        self._cleanup.close()

    def open(self, places: Iterable[str], journals: JournalWatch) -> None:
        """Takes the locks, and completes the log for any run that died."""
        settings = self._settings
        try:
            with recording(f"the lock in {settings.state_dir}"):
                locks = self.reserve.retry(lambda: Locks(settings.state_dir, self._stop))
        except RecordError as error:
            if settings.audit_log != STDOUT_ONLY:
                raise
            self._log.warning(f"running without a lock: {escape(str(error).partition(';')[0])}")
            return
        self._cleanup.callback(locks.close)
        locks.lock_policy(self._key)
        if settings.audit_log != STDOUT_ONLY:
            self._audit = self._log.audit = AuditLog(settings.audit_log, locks, self.reserve)
            self._audit.on_rotation = lambda mark: self._write({"mark": mark})
            self._cleanup.callback(self._audit.close)
        own = kind_named(self._policy.package).lock_keys(self._policy) if self._policy else ()
        locks.lock_paths([*own, *places], settings.lock_timeout)
        if self._audit:
            locks.try_lock(run_label(self._run))
            self._announce_journal = partial(journals.announce, locks)
            self._cleanup.callback(self._tell_of_journals_left, journals)
            if journals.finds_any():
                recover_journals(self._config, self._policy, locks, self.reserve, self._log)
            self.reserve.renew()
        renew_spare(settings.state_dir, locks)
        if self._policy:
            commit_if_short(self._policy)  # or the plan would make up again for what an earlier run freed

    def window_bytes(self) -> int:
        """How much log the next window may need: little on a full disk, more as space comes free."""
        if not self._audit:
            return _MOST_WINDOW_BYTES
        with recording(f"the journal in {self._settings.state_dir}"):
            free = space(self._settings.state_dir).free
        with contextlib.suppress(OSError):
            free = min(free, space(self._audit.path).free)
        return max(int(min(free / 8, _MOST_WINDOW_BYTES)), _LEAST_WINDOW_BYTES)

    def entry(self, batch: Batch, note: JournalData) -> tuple[JournalData, int]:
        """A batch as the journal has it, and how many bytes its lines may take."""
        names = batch.names()
        packed = SEPARATOR.join(names)
        each = STAMP_BYTES + len(self._log.result.name) + _LINE_WORDS + len(escape(batch.listing.prefix).encode())
        size = (len(names) + len(batch.also)) * each + len(escape("".join(names)).encode())
        return {"verb": batch.verb.name, "prefix": batch.listing.prefix, "names": packed, "note": note}, size

    def begin(self, entries: Sequence[tuple[JournalData, int]]) -> None:
        """Raises `OSError` unless the journal is on disk and the log has room for every line."""
        if not self._audit:
            return
        self._windows += 1
        header = {
            "policy": self._log.result.name,
            "kind": self._policy.package if self._policy else "paths",
            "log": self._audit.path,
            "mark": self._audit.mark(),
        }
        if self._policy and self._policy.server:
            header["server"] = self._policy.server
        journal = Journal.begin(self._path_of(self._windows), header, [note for note, _ in entries])
        try:
            self._announce_journal()
            self._audit.make_room(sum(size for _, size in entries) + _FOOTER_BYTES)
        except OSError:
            journal.close(remove=True)
            raise
        self._journal, self._keep_journal = journal, False
        self._has_follow_ups = any(FOLLOW_UP in entry["note"] for entry, _ in entries)

    def started(self, number: int) -> None:
        self._write({"started": number})

    def about_to_log(self, unfinished: Sequence[JournalData]) -> None:
        self._keep_journal |= bool(unfinished)
        self._write(*({"unfinished": note} for note in unfinished))

    def logged(self, number: int) -> None:
        self._write({"logged": number})

    def end(self, complete: bool) -> None:
        """An incomplete window stays in the journal, for the next run to recover."""
        if not self._audit or not self._journal:
            return
        keep = self._keep_journal or self._has_follow_ups
        try:
            self._audit.sync()
            if complete and keep:
                self._write({"closed": True})
        except RecordError:
            complete = False
            raise
        finally:
            if complete and keep and not self._keep_journal:
                self._kept_until_end.append(self._journal.path)
            self._journal.close(remove=complete and not keep)
            self._journal = None

    def drop_follow_ups(self) -> bool:
        """Removes the journals that were kept only in case the run did not reach its end. False if there is none."""
        paths, self._kept_until_end = self._kept_until_end, []
        for path in paths:
            with contextlib.suppress(OSError):  # recovery will find nothing to do in it
                os.unlink(path)
        return bool(paths)

    def _path_of(self, window: int) -> str:
        return journal_path(self._settings.state_dir, self._key, self._run, window)

    def _tell_of_journals_left(self, journals: JournalWatch) -> None:
        if any(os.path.lexists(self._path_of(window)) for window in range(1, self._windows + 1)):
            journals.forget()

    def _write(self, *records: JournalData) -> None:
        if (journal := self._journal) and records:
            with recording(f"the journal {journal.path}"):
                self.reserve.retry(lambda: journal.write(*records))
