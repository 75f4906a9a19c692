"""Rotates one log, inside a confined worker, and finishes a rotation that was interrupted.

The log is emptied in place, and only once its archive is complete: it keeps its inode, owner, mode, ACL and label,
and a failure at any earlier point leaves it as it was.
"""

import contextlib
import errno
import os
import stat
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace

from sweeper._text import escape
from sweeper.core.batch import JournalData, Outcome
from sweeper.core.verbs import Verb
from sweeper.core.veto import Veto
from sweeper.core.weight import Weight
from sweeper.errors import cause
from sweeper.guards.facts import GuardContext, Item
from sweeper.guards.item_guards import first_veto
from sweeper.host.guard_context import with_fresh_links
from sweeper.linux import landlock
from sweeper.linux.archive import compressed, copy_access, is_start_of
from sweeper.linux.files import open_file, write_all
from sweeper.linux.lease import believable_in, take_lease
from sweeper.linux.stopping import Stop, StoppedError
from sweeper.linux.syscalls import identity, rename_new
from sweeper.linux.tree import BLOCK
from sweeper.stores.files.actions.base import ItemAction
from sweeper.stores.files.inspect import inspect
from sweeper.stores.files.listing import PathBatch
from sweeper.stores.files.opener import VANISHED, DirectoryOpener, VetoError, veto_for
from sweeper.stores.files.recovery import noted_directory, noted_path
from sweeper.stores.files.timestamps import set_mtime
from sweeper.stores.selection.names import REMNANT_PREFIX

HARD_LINKED = Veto("hard-link", "emptying it would empty its other names too")
_WITHOUT_LEASE = "copytruncate = true does without, but loses the lines that are written just before the log is emptied"
_LEASE_WAIT_SECONDS = 1.0
_CATCH_UP_ROUNDS = 8
_HEAD_BYTES = 64 << 10
_LONGEST_SYNC_SECONDS = 60.0


@dataclass(kw_only=True)
class Rotation(PathBatch):
    archive: str
    copytruncate: bool
    keeps_mtime: bool
    """The log is or lies in an item of another policy, so it and its archive get the mtime that it had."""

    @property
    def partial(self) -> str:
        """The archive's name until it is complete."""
        return f"{REMNANT_PREFIX}{self.token}.gz"


class Rotate(ItemAction):
    verb = Verb.ROTATE
    rights = landlock.REWRITE

    def describe(self, batch: PathBatch) -> JournalData:
        assert isinstance(batch, Rotation)
        return {
            "root": batch.listing.root.path,
            "parts": batch.listing.parts,
            "directory_inode": batch.listing.directory[1],
            "partial": batch.partial,
            "archive": batch.archive,
            "at": time.time(),
            "keeps_mtime": batch.keeps_mtime,
        }

    def act(self, guard_context: GuardContext, batch: PathBatch) -> Outcome:
        assert isinstance(batch, Rotation)
        listing, (name,) = batch.listing, batch.names()
        with contextlib.ExitStack() as stack:
            try:
                opener = stack.enter_context(contextlib.closing(DirectoryOpener(self.policy)))
                directory = opener.go(batch.listing.root, list(batch.listing.parts), batch.names()).descriptor
                place = opener.place(batch.listing.directory)
                status = os.lstat(name, dir_fd=directory)
            except OSError as error:
                return Outcome(skipped=[(name, veto_for(error))])
            guard_context = with_fresh_links(
                replace(guard_context, holders={}) if batch.copytruncate else guard_context, self.policy, listing.root
            )
            try:
                _ask_guards(inspect(directory, place, name, status), status, guard_context, batch)
                log = open_file(directory, name, os.O_RDWR)
                stack.callback(os.close, log)
                if identity(os.fstat(log)) != identity(status):
                    raise VetoError(Veto("changed"))
                return _Rotator(batch, self.context.stop, directory, log).run()
            except StoppedError:
                return Outcome()
            except VetoError as veto:
                return Outcome(skipped=[(name, veto.veto)])
            except FileNotFoundError:
                return Outcome(skipped=[(name, VANISHED)])
            except OSError as error:
                return Outcome(failed=[(name, cause(error))])

    @classmethod
    def recover(cls, names: list[str], note: JournalData) -> Outcome:
        with noted_directory(note) as directory:
            return _finish(directory, names[0], note)


def _ask_guards(item: Item, status: os.stat_result, guard_context: GuardContext, batch: Rotation) -> None:
    if veto := first_veto(item, guard_context):
        raise VetoError(veto)
    # Growing is what logs do, so only another file, or a shorter one, has changed.
    planned = batch.listing.fingerprint(batch.positions[0])
    if not stat.S_ISREG(status.st_mode) or status.st_ino != planned.inode or status.st_size < planned.size:
        raise VetoError(Veto("changed"))
    if status.st_nlink > 1:
        raise VetoError(HARD_LINKED)


def _why_no_lease(directory: str) -> str:
    if not believable_in([directory]):
        return f"it is open, or its filesystem gives no lease, as on NFS without a delegation; {_WITHOUT_LEASE}"
    return "a process has it open"


class _Rotator:
    def __init__(self, batch: Rotation, stop: Stop, directory: int, log: int) -> None:
        self._batch, self._stop, self._directory, self._log = batch, stop, directory, log
        self._name, self._copied = batch.partial, 0
        self._head = os.pread(log, _HEAD_BYTES, 0)

    def run(self) -> Outcome:
        archive = os.open(self._name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=self._directory)
        try:
            before = self._archive_and_empty(archive)
            outcome = Outcome(done=self._batch.names(), warnings=self._restore_mtime(before))
            outcome.freed = Weight(max(before.st_blocks - os.fstat(archive).st_blocks, 0) * BLOCK)
            try:
                self._sync(archive)
                os.fsync(self._log)
            except OSError as error:
                outcome.warnings.append(f"the archive {self._name} may not be on disk yet: {cause(error)}")
            return outcome
        finally:
            os.close(archive)

    def _archive_and_empty(self, archive: int) -> os.stat_result:
        """Returns the log's status from just before it was emptied."""
        try:
            copy_access(self._log, archive)
            self._catch_up(archive)
            self._sync(archive)
            has_lease = self._keep_writers_out()
            for _ in range(_CATCH_UP_ROUNDS):
                if not self._catch_up(archive):
                    break
            if self._batch.keeps_mtime:  # before the log is emptied, so that recovery can read the time from here
                set_mtime(archive, os.fstat(self._log).st_mtime)
            rename_new(self._directory, self._name, self._batch.archive)
            self._name = self._batch.archive
            if has_lease:  # otherwise lines would be lost for as long as this takes
                self._sync(archive)
            status = self._check_unchanged(archive)
            os.ftruncate(self._log, 0)
        except (OSError, StoppedError, VetoError):
            with contextlib.suppress(OSError):
                if self._is_named(self._name, archive):
                    os.unlink(self._name, dir_fd=self._directory)
            raise
        return status

    def _restore_mtime(self, before: os.stat_result) -> list[str]:
        """Returns warnings."""
        try:
            if self._batch.keeps_mtime:
                restore_emptied_log(self._log, before.st_mtime)
        except OSError as error:
            path = escape(self._batch.listing.prefix + self._batch.names()[0])
            return [f"cannot put its mtime back ({cause(error)}), so it looks new: {path}"]
        return []

    def _catch_up(self, archive: int) -> bool:
        """Archives what was written since the last call, and returns whether there was any."""
        start, end = self._copied, os.fstat(self._log).st_size
        if end <= start:
            return False
        for data in compressed(self._log, start, end, self._stop):
            write_all(archive, data)
        self._copied = end
        return True

    def _sync(self, archive: int) -> None:
        os.fsync(archive)
        os.fsync(self._directory)

    def _keep_writers_out(self) -> bool:
        """Returns whether a lease was granted. Only with copytruncate does the rotation go on without one."""
        lossy = self._batch.copytruncate
        try:
            has_lease = take_lease(self._log, 0 if lossy else _LEASE_WAIT_SECONDS)
        except OSError as error:
            if lossy:
                return False
            reason = f"cannot keep writers out with a lease ({cause(error)}); {_WITHOUT_LEASE}"
            raise OSError(errno.ENOLCK, reason) from None
        if not has_lease and not lossy:
            raise VetoError(Veto("in-use", _why_no_lease(self._batch.listing.root.path)))
        return has_lease

    def _check_unchanged(self, archive: int) -> os.stat_result:
        if not self._is_named(self._name, archive) or not self._is_named(self._batch.names()[0], self._log):
            raise VetoError(Veto("changed"))
        if os.pread(self._log, len(self._head), 0) != self._head:  # written anew, which its size need not show
            raise VetoError(Veto("changed"))
        status = os.fstat(self._log)
        # It can have grown under a lease too: the kernel ends one that keeps an opener waiting for too long.
        if status.st_size < self._copied or (status.st_size > self._copied and not self._batch.copytruncate):
            raise VetoError(Veto("changed"))
        if status.st_nlink > 1:
            raise VetoError(HARD_LINKED)
        return status

    def _is_named(self, name: str, descriptor: int) -> bool:
        return identity(os.lstat(name, dir_fd=self._directory)) == identity(os.fstat(descriptor))


def restore_emptied_log(log: int, mtime: float) -> None:
    """Gives an emptied log its former mtime, unless it has been written to since."""
    set_mtime(log, mtime)
    # Checked afterwards: an earlier write shows in the size, and a later one sets the mtime itself.
    if os.fstat(log).st_size:
        os.utime(log)


def _finish(directory: int, name: str, entry: JournalData) -> Outcome:
    """Removes an archive whose lines the log still has, and keeps one that is their only copy."""
    partial, archive = entry["partial"], entry["archive"]
    if _holds_the_only_copy(directory, partial, name):
        rename_new(directory, partial, archive)
        path = noted_path(entry, archive)
        warning = f"may be incomplete, as its rotation was interrupted and the log has changed: {escape(path)}"
        return Outcome(warnings=[warning])
    if not _holds_the_only_copy(directory, archive, name):
        return Outcome()
    if entry.get("keeps_mtime"):
        with contextlib.suppress(OSError):  # the rotation is done all the same
            _restore_mtime(directory, name, os.lstat(archive, dir_fd=directory))
    return Outcome(done=[name])


def _restore_mtime(directory: int, name: str, archive: os.stat_result) -> None:
    """Gives the log the mtime that its archive carries, if the last change to it was the rotation's."""
    with _regular_file(directory, name) as log:
        if log is None:
            return
        # The log is emptied just after the archive is renamed, which set the archive's ctime.
        status = os.fstat(log)
        if not status.st_size and 0 <= status.st_mtime - archive.st_ctime < _LONGEST_SYNC_SECONDS:
            restore_emptied_log(log, archive.st_mtime)


def _holds_the_only_copy(directory: int, copy: str, name: str) -> bool:
    """Whether a copy has lines that the log lacks. If it has none, it is removed."""
    with _regular_file(directory, copy) as archive, _regular_file(directory, name) as log:
        if archive is None:
            return False
        if os.fstat(archive).st_size and (log is None or not is_start_of(log, archive)):
            return True
    os.unlink(copy, dir_fd=directory)
    return False


@contextlib.contextmanager
def _regular_file(directory: int, name: str) -> Iterator[int | None]:
    try:
        is_regular = stat.S_ISREG(os.lstat(name, dir_fd=directory).st_mode)
    except FileNotFoundError:
        is_regular = False
    if not is_regular:
        yield None
        return
    with open(open_file(directory, name), "rb", buffering=0) as file:
        yield file.fileno()
