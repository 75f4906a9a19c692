"""The work around the deletions: a verified copy of the database before them, and a vacuum after them."""

import contextlib
import os
import sqlite3
import stat
import time

from sweeper._text import escape, human_size, some_of
from sweeper.config.policy import RowsPolicy
from sweeper.core.batch import Outcome, SideEffect
from sweeper.core.weight import Weight
from sweeper.databases.sqlite import Database, error_name, open_file, size_of
from sweeper.errors import SweeperError
from sweeper.host.context import RunContext
from sweeper.linux.files import closed_after
from sweeper.linux.mounts import space
from sweeper.stores.sql.actions import Maintenance, TableBatch
from sweeper.stores.sql.backups import BackupStore
from sweeper.stores.sql.sqlite.schema import Columns, ordinary_tables
from sweeper.stores.sql.table import Table

COPY_SECONDS = 900.0
_PAGES_PER_STEP = 2048
_ROOM_FACTOR = 2.1  # a temporary copy, and a journal or WAL as large again with its headers


class Backups(BackupStore):
    def __init__(self, database: Database, table: str, context: RunContext) -> None:
        """`table` is the one whose rows are counted in a new copy."""
        super().__init__(context.policy_as(RowsPolicy), context.config, context.name, database.path, ".bak")
        self._database, self._table = database, table

    def make(self, directory: int) -> str:
        _refuse_replaced(self._database)
        return super().make(directory)

    def _fill(self, descriptor: int) -> None:
        with closed_after(descriptor):
            _match_access(descriptor, self._database.status, stat.S_IWUSR | stat.S_IRUSR)
            path = os.path.join(self.directory, self.partial)
            self._verify(path, self._copy(path))
            if not os.path.samestat(os.lstat(path), os.fstat(descriptor)):
                raise SweeperError("the copy was replaced while it was made; let nobody else write backup_dir")
            _match_access(descriptor, self._database.status)
            os.fsync(descriptor)

    def _copy(self, path: str) -> int:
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
            return self._count(source)

    def _verify(self, path: str, rows: int) -> None:
        with self._database.access(), contextlib.closing(open_file(path, "immutable=1")) as copy:
            self._database.heed_stop(copy)
            verdict = _check(copy)
            if verdict != "ok":
                raise SweeperError(f"the copy is corrupt ({' '.join(verdict.split())}); repair or restore the database")
            if (copied := self._count(copy)) != rows:
                raise SweeperError(f"the copy has {copied} of {rows} rows; check the disk that holds backup_dir")

    def _count(self, connection: sqlite3.Connection) -> int:
        return int(connection.execute(f"SELECT count(*) FROM {self._table}").fetchone()[0])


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


def _match_access(descriptor: int, source: os.stat_result, extra: int = 0) -> None:
    """Gives the copy the database's owner and mode, so that nobody else can read it."""
    mode = source.st_mode & 0o666 | extra
    try:
        os.fchown(descriptor, source.st_uid if os.geteuid() == 0 else -1, source.st_gid)
    except OSError:
        mode &= ~stat.S_IRWXG
    os.fchmod(descriptor, mode)


def why_not_vacuum(connection: sqlite3.Connection, database: Database) -> str | None:
    """Returns a warning if a vacuum could change rowids, which a full-text index or the application may have stored."""
    if not (tables := [name for name in ordinary_tables(connection) if Columns(connection, name).has_movable_rowids]):
        return None
    return escape(
        f"not vacuumed, as that could change the rowids of tables with no INTEGER PRIMARY KEY ({some_of(tables)}); "
        f"remove `vacuum`, or leave it to the application: {database.path}"
    )


def vacuum(database: Database, outcome: Outcome) -> None:
    """Rewrites the database, if that is safe and there is room. Raises `OSError` or `SweeperError`."""
    directory, before = os.path.dirname(database.path), _allocated(database)
    with database.access(), contextlib.closing(database.connect(write=True)) as connection:
        database.begin_reading(connection)
        size, warning = size_of(connection), why_not_vacuum(connection, database)
        connection.execute("COMMIT")
        needed, free = size * _ROOM_FACTOR, space(directory).free
        if not warning and needed > free:
            lack = f"it needs {human_size(needed)} and {human_size(free)} is free"
            warning = f"not vacuumed, as {lack}: {escape(database.path)}"
        if warning:
            outcome.warnings.append(warning)
            return
        # The copy must go where the space was measured; /tmp may be small, or closed by a sandbox.
        literal = "'" + directory.replace("'", "''") + "'"
        database.patiently(connection, f"PRAGMA temp_store_directory = {literal}")
        try:
            database.patiently(connection, "VACUUM")
        finally:
            connection.execute("PRAGMA temp_store_directory = ''")  # the setting is the whole process's
        connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()
    outcome.also.append(SideEffect("vacuum", database.path))
    outcome.freed = Weight(max(before - _allocated(database), 0))


def _allocated(database: Database) -> int:
    """Returns the main file's bytes on disk. The WAL is left out, as the deletions themselves have just filled it."""
    return os.stat(database.path).st_blocks * 512


class Vacuum(Maintenance):
    name, advice = "vacuum", ""

    def __init__(self, table: Table, database: Database) -> None:
        super().__init__(table)
        self._database = database

    def _work(self, batch: TableBatch, outcome: Outcome) -> None:
        _refuse_replaced(self._database)
        if self.table.backups.has_deleted:
            vacuum(self._database, outcome)


def _refuse_replaced(database: Database) -> None:
    if database.is_replaced():
        raise SweeperError("the database was replaced during the run; run again")
