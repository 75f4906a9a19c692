"""Copies a database before rows are deleted from it, and verifies the copy."""

import contextlib
import os
import sqlite3
import stat
import time

from sweeper._text import human_size
from sweeper.databases.sqlite import SIDECARS, Database, error_name, open_file, size_of
from sweeper.errors import SweeperError
from sweeper.linux.mounts import space
from sweeper.stores.sql.sqlite.backup_store import BackupStore

COPY_SECONDS = 900.0
_PAGES_PER_STEP = 2048


class Backups(BackupStore):
    def __init__(self, directory: str, database: Database, policy_name: str, table: str = "") -> None:
        """`table` is the one whose rows are counted in a new copy."""
        super().__init__(directory, database.path, policy_name, ".bak")
        self._database, self._table = database, table

    def make(self, directory: int) -> str:
        """Makes a verified backup, marked as unused, and returns its name. Raises `OSError` or `SweeperError`."""
        self._remove_partial(directory)  # of a run that was killed
        descriptor = os.open(self._partial, os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=directory)
        try:
            _match_access(descriptor, self._database.status, stat.S_IWUSR | stat.S_IRUSR)
            path = os.path.join(self.directory, self._partial)
            rows = self._copy(path, self._table)
            self._verify(path, self._table, rows)
            if not os.path.samestat(os.lstat(path), os.fstat(descriptor)):
                raise SweeperError("the copy was replaced while it was made; let nobody else write backup_dir")
            _match_access(descriptor, self._database.status)
            os.fsync(descriptor)
            return self._publish(directory)
        finally:
            os.close(descriptor)
            self._remove_partial(directory)

    def _copy(self, path: str, table: str) -> int:
        deadline = time.monotonic() + COPY_SECONDS

        def between_steps(*_: int) -> None:
            self._database.check_stop()
            if time.monotonic() > deadline:
                raise SweeperError(f"the copy took over {COPY_SECONDS:g} seconds; put backup_dir on a faster disk")

        # Steps start over whenever anyone writes, unless one read transaction spans them all, as here.
        with self._database.reading() as source, contextlib.closing(open_file(path, "mode=rw")) as copy:
            if (size := size_of(source)) > (free := space(self.directory).free):
                raise SweeperError(
                    f"it needs {human_size(size)} and {human_size(free)} is free; make room, or move backup_dir"
                )
            copy.execute("PRAGMA journal_mode = OFF")
            copy.execute("PRAGMA synchronous = OFF")  # synced later, when the application no longer waits
            source.backup(copy, pages=_PAGES_PER_STEP, progress=between_steps)
            return _count(source, table)

    def _verify(self, path: str, table: str, rows: int) -> None:
        with self._database.access(), contextlib.closing(open_file(path, "immutable=1")) as copy:
            self._database.heed_stop(copy)
            verdict = _check(copy)
            if verdict != "ok":
                raise SweeperError(f"the copy is corrupt ({' '.join(verdict.split())}); repair or restore the database")
            if (copied := _count(copy, table)) != rows:
                raise SweeperError(f"the copy has {copied} of {rows} rows; check the disk that holds backup_dir")

    def _remove_partial(self, directory: int) -> None:
        for suffix in ("", *SIDECARS):
            with contextlib.suppress(FileNotFoundError):
                os.unlink(self._partial + suffix, dir_fd=directory)


def _check(copy: sqlite3.Connection) -> str:
    """Returns SQLite's verdict. Indexes go unchecked if one needs the application's own function or collation."""
    pragma, stood_in = "integrity_check", set()
    while True:
        try:
            return str(copy.execute(f"PRAGMA {pragma}(1)").fetchone()[0])
        except sqlite3.OperationalError as error:
            collation = str(error).partition("no such collation sequence: ")[2]
            if collation and collation not in stood_in:
                stood_in.add(collation)
                copy.create_collation(collation, lambda *_: 0)  # quick_check wants it, but compares nothing
            elif pragma == "quick_check" or not error_name(error).startswith("SQLITE_ERROR"):
                raise
            pragma = "quick_check"


def _count(connection: sqlite3.Connection, table: str) -> int:
    return int(connection.execute(f"SELECT count(*) FROM {table}").fetchone()[0])


def _match_access(descriptor: int, source: os.stat_result, extra: int = 0) -> None:
    """Gives the copy the database's owner and mode, so that nobody else can read it."""
    mode = source.st_mode & 0o666 | extra
    try:
        os.fchown(descriptor, source.st_uid if os.geteuid() == 0 else -1, source.st_gid)
    except OSError:
        mode &= ~stat.S_IRWXG
    os.fchmod(descriptor, mode)
