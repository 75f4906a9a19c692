"""Opens other programs' SQLite databases, without creating them or locking their owners out."""

import contextlib
import os
import sqlite3
import stat
import time
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar
from urllib.parse import quote

from sweeper.databases.sql import decoded, encoded, strict
from sweeper.errors import SweeperError, cause
from sweeper.linux.stopping import Stop
from sweeper.linux.users import writing_as

_T = TypeVar("_T")
SIDECARS = ("-wal", "-shm", "-journal")
LOCK_SECONDS = 10.0
QUERY_SECONDS = 30.0
MOST_VALUES = 100_000
_POLL_SECONDS = 0.02  # SQLite's own wait backs off until a busy application starves it, and hears no signal
_STEPS_PER_CHECK = 50_000
_ADVICE = {
    "SQLITE_BUSY": "another program holds it; try again later, or shorten that program's transactions",
    "SQLITE_NOTADB": "check the path; an encrypted database cannot be read",
    "SQLITE_CORRUPT": "run PRAGMA integrity_check on it, and repair or restore it",
    "SQLITE_READONLY_ROLLBACK": "a writer crashed in a transaction; read it once with sqlite3 or its application",
    "SQLITE_READONLY": "check that it and its directory are writable, which SQLite may need even to read",
    "SQLITE_CANTOPEN": "check that it is readable and its directory writable, which SQLite may need even to read",
    "SQLITE_FULL": "free some space on its filesystem",
}


class Database:
    """A database file that exists. Raises `SweeperError` otherwise."""

    def __init__(self, path: str, stop: Stop | None = None) -> None:
        self.path, self._stop = os.path.realpath(path), stop
        try:
            self.status, self._directory = os.stat(self.path), os.stat(os.path.dirname(self.path))
        except OSError as error:
            raise SweeperError(f"cannot open the database {path} ({cause(error)}); check the path") from None
        for each in (self.path, *(self.path + suffix for suffix in SIDECARS)):
            with contextlib.suppress(OSError):
                if not stat.S_ISREG(os.lstat(each).st_mode):  # opening a FIFO would hang
                    raise SweeperError(f"{each} is not a regular file, so SQLite cannot use it; check the path")

    def is_replaced(self) -> bool:
        try:
            return not os.path.samestat(os.stat(self.path), self.status)
        except OSError:
            return True

    @contextlib.contextmanager
    def access(self) -> Iterator[None]:
        """Surrounds every use of a connection. Turns SQLite's errors into ones that name the fix."""
        try:
            with self._as_owner():
                yield
        except sqlite3.Error as error:
            self.check_stop()
            raise SweeperError(explain(error)) from error
        except UnicodeError:
            raise SweeperError("a name in its schema is not valid UTF-8; rename that table or column") from None

    def connect(self, *, write: bool = False, deadline: float = float("inf")) -> sqlite3.Connection:
        self._refuse_foreign_sidecars()
        connection = open_file(self.path, "mode=rw" if write else "mode=ro")
        connection.execute("PRAGMA foreign_keys = ON")
        self.heed_stop(connection, deadline)
        return connection

    def heed_stop(self, connection: sqlite3.Connection, deadline: float = float("inf")) -> None:
        """Makes statements end early on a stop request, or at `deadline` on the monotonic clock."""
        stop = self._stop
        connection.set_progress_handler(
            lambda: bool(stop and stop.requested) or time.monotonic() > deadline, _STEPS_PER_CHECK
        )

    @contextlib.contextmanager
    def reading(self, deadline: float = float("inf")) -> Iterator[sqlite3.Connection]:
        """Opens a read-only connection that sees one state of the database throughout."""
        with self.access(), contextlib.closing(self.connect(deadline=deadline)) as connection:
            self.begin_reading(connection)
            yield connection

    def begin_reading(self, connection: sqlite3.Connection) -> None:
        connection.execute("BEGIN")
        self.patiently(connection, "SELECT count(*) FROM sqlite_master")

    def attach_unchanging(self, connection: sqlite3.Connection, path: str, name: str) -> None:
        """Attaches a database that nothing writes, such as a backup, without locks or sidecars."""
        self.patiently(connection, f"ATTACH ? AS {name}", _uri(path, "mode=ro&immutable=1"))

    def patiently(self, connection: sqlite3.Connection, statement: str, *parameters: str) -> None:
        """Repeats a statement for as long as another program's lock is worth waiting for."""
        deadline = time.monotonic() + LOCK_SECONDS
        while True:
            try:
                connection.execute(statement, parameters).fetchall()
                return
            except sqlite3.OperationalError as error:
                if not error_name(error).startswith("SQLITE_BUSY") or time.monotonic() > deadline:
                    raise
            self.check_stop()
            time.sleep(0.001)

    def check_stop(self) -> None:
        if self._stop:
            self._stop.check()

    def _as_owner(self) -> contextlib.AbstractContextManager[None]:
        """Drops root's rights where users can make files beside the database, since SQLite trusts those files."""
        file, directory = self.status, self._directory
        if os.geteuid() != 0 or file.st_uid == 0 or (directory.st_uid == 0 and not directory.st_mode & 0o022):
            return contextlib.nullcontext()  # as root, SQLite itself hands its sidecars to the database's owner
        by_group = directory.st_uid != file.st_uid and directory.st_mode & 0o022 == stat.S_IWGRP
        return writing_as(file.st_uid, directory.st_gid if by_group else file.st_gid)

    def _refuse_foreign_sidecars(self) -> None:
        """Refuses to leave -wal and -shm files that the owner cannot write. Even a reader makes them."""
        if os.geteuid() in (0, self.status.st_uid) or not os.access(os.path.dirname(self.path), os.W_OK):
            return
        if all(os.path.exists(self.path + suffix) for suffix in ("-wal", "-shm")):
            return
        with contextlib.suppress(OSError), open(self.path, "rb") as file:
            if file.read(20)[18:] == b"\2\2":
                raise SweeperError(
                    f"opening it would leave WAL files that its owner (uid {self.status.st_uid}) cannot write; "
                    "run sweeper as that user or as root"
                )


def open_file(path: str, parameters: str) -> sqlite3.Connection:
    connection = sqlite3.connect(_uri(path, parameters), uri=True, timeout=_POLL_SECONDS, isolation_level=None)
    connection.text_factory = decoded
    return connection


def _uri(path: str, parameters: str) -> str:
    return f"file:{quote(os.fsencode(path))}?{parameters}"


def data_version(connection: sqlite3.Connection) -> int:
    """Returns a number that changes whenever another connection has committed a change."""
    return int(connection.execute("PRAGMA main.data_version").fetchone()[0])


def read_quickly(connection: sqlite3.Connection, read: Callable[[], _T]) -> _T:
    """Calls `read` with sqlite3's own decoding, which is twice as fast. At invalid UTF-8, calls it again with ours."""
    lenient, connection.text_factory = connection.text_factory, str
    try:
        return read()
    except sqlite3.OperationalError as error:
        if error_name(error):  # it is SQLite's, not the decoder's
            raise
    finally:
        connection.text_factory = lenient
    return read()


def size_of(connection: sqlite3.Connection) -> int:
    """Returns the database's size in bytes, with what is still in the WAL."""
    (size,) = connection.execute("SELECT page_count * page_size FROM pragma_page_count, pragma_page_size").fetchone()
    return int(size)


def error_name(error: BaseException | None) -> str:
    return getattr(error, "sqlite_errorname", None) or ""


def may_have_committed(error: BaseException) -> bool:
    """Whether an error from `Database.access` may have struck after a commit took effect."""
    return error_name(error.__cause__).startswith("SQLITE_IOERR")


def explain(error: sqlite3.Error) -> str:
    advice = next((text for name, text in _ADVICE.items() if error_name(error).startswith(name)), None)
    if str(error).startswith("no such column"):
        advice = "check the name, and put text in 'single quotes'"
    return f"{error}; {advice}" if advice else str(error)


def read_values(path: str, query: str) -> list[str]:
    """Returns every name that a SELECT gives, as text. NULLs and empty values name nothing."""
    database = Database(path)
    try:
        with database.reading(time.monotonic() + QUERY_SECONDS) as connection:
            return _select(connection, query)
    except SweeperError as error:
        reason = {
            "SQLITE_INTERRUPT": f"it took over {QUERY_SECONDS:g} seconds",
            "SQLITE_AUTH": "it is not a SELECT",
        }.get(error_name(error.__cause__), error)
        raise SweeperError(f"{path}: {reason}") from None


def _select(connection: sqlite3.Connection, query: str) -> list[str]:
    selecting = False

    def authorize(action: int, *_: str | None) -> int:
        # mode=ro still allows PRAGMA, ATTACH and VACUUM INTO. Within a SELECT, virtual tables need pragmas.
        nonlocal selecting
        selecting |= action == sqlite3.SQLITE_SELECT
        return sqlite3.SQLITE_OK if selecting and action != sqlite3.SQLITE_ATTACH else sqlite3.SQLITE_DENY

    connection.set_authorizer(authorize)
    text = strict(query)
    if text.lower().split()[:1] == ["explain"] or (cursor := connection.execute(text)).description is None:
        raise SweeperError("it is not a SELECT")
    return names_in(cursor)


def names_in(rows: Iterable[Iterable[object]]) -> list[str]:
    """Returns each name that a query's values may stand for, once."""
    names: dict[str, None] = {}
    for row in rows:
        names.update((name, None) for value in row for name in _spellings(value) if name)
        if len(names) > MOST_VALUES:
            raise SweeperError(f"it names over {MOST_VALUES:,} items")
    return list(names)


def _spellings(value: object) -> list[str]:
    """Returns each name that a value may stand for. One too many only keeps more."""
    if value is None:
        return []
    if isinstance(value, float) and value.is_integer():
        return [str(value), str(int(value))]
    data = value if isinstance(value, bytes) else encoded(str(value))
    return [spelling for part in os.fsdecode(data).split("\0") for spelling in (part, part.strip())]
