"""Works out, from the disk, whether an interrupted rotation had emptied its log."""

import os
import stat
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from sweeper._text import escape
from sweeper.core.batch import JournalData, Outcome
from sweeper.linux.archive import is_start_of, open_file
from sweeper.linux.cursor import Cursor, MovedError, open_directory
from sweeper.linux.syscalls import rename_new
from sweeper.stores.files.timestamps import restored_after_recovery
from sweeper.stores.logs.rotation import Rotation, restore_emptied_log

_LONGEST_SYNC_SECONDS = 60.0


def journal_entry(batch: Rotation) -> JournalData:
    listing = batch.listing
    return {
        "root": listing.root.path,
        "parts": listing.parts,
        "directory_inode": listing.directory[1],
        "partial": batch.partial,
        "archive": batch.archive,
        "at": time.time(),
        "keeps_mtime": batch.keeps_mtime,
    }


def recover(name: str, entry: JournalData) -> Outcome:
    """Removes an archive whose lines the log still has, and keeps one that is their only copy."""
    with Cursor(open_directory(entry["root"])) as cursor:
        cursor.go_to(entry["parts"])
        if cursor.status.st_ino != entry["directory_inode"]:
            raise MovedError
        with restored_after_recovery(cursor.descriptor, entry):
            return _finish(cursor.descriptor, name, entry)


def _finish(directory: int, name: str, entry: JournalData) -> Outcome:
    partial, archive = entry["partial"], entry["archive"]
    if _holds_the_only_copy(directory, partial, name):
        rename_new(directory, partial, archive)
        path = "/".join((entry["root"], *entry["parts"], archive))
        warning = f"may be incomplete, as its rotation was interrupted and the log has changed: {escape(path)}"
        return Outcome(warnings=[warning])
    if not _holds_the_only_copy(directory, archive, name):
        return Outcome()
    if entry.get("keeps_mtime"):
        with suppress(OSError):  # the rotation is done all the same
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


@contextmanager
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
