"""A connection to PostgreSQL that never waits without end. No other module imports psycopg.

It keeps no state outside a transaction, so it works through a pooler in transaction mode.
"""

import contextlib
import json
import os
import time
from collections.abc import Generator, Iterable, Iterator, Sequence
from datetime import tzinfo
from typing import Any, Self

from sweeper.config.postgres_urls import database_name
from sweeper.databases.sql import decoded, encoded
from sweeper.databases.sqlite import QUERY_SECONDS, names_in
from sweeper.errors import SweeperError, needs_extra
from sweeper.linux.stopping import Stop, StoppedError

with needs_extra("postgres", "PostgreSQL"):
    import psycopg
    from psycopg.adapt import Dumper, Loader
    from psycopg.conninfo import conninfo_to_dict
    from psycopg.types.json import set_json_loads

OLDEST_VERSION = 12
CONNECT_SECONDS = 10
LOCK_SECONDS = 10.0
READ_SECONDS = 600.0
WRITE_SECONDS = 60.0
GRACE_SECONDS = 10.0
"""How much longer than a statement's own limit the server may be silent."""
CANCELLED, LOCKED, DENIED = "57014", "55P03", "42501"

# Values are read and written as text, which must not depend on the role's or the database's settings.
_SETTINGS = (
    "DateStyle = ISO",
    "IntervalStyle = postgres",
    "extra_float_digits = 3",
    "bytea_output = hex",
    "row_security = off",  # an error, where a policy would hide rows
    "jit = off",
    "cursor_tuple_fraction = 1",
    "random_page_cost = 1.1",  # or a few thousand keys are looked for by reading the whole table
    "idle_in_transaction_session_timeout = '60s'",  # frees the locks of a run that is cut off
)
_TEXT_ARRAY = 1009
_ADDED_ARRAYS = """
    SELECT t.oid FROM pg_type t JOIN pg_type element ON element.oid = t.typelem
    WHERE t.typcategory = 'A' AND element.typtype <> 'c' AND t.typnamespace <> 'pg_catalog'::regnamespace
"""
_ADVICE = {
    "password": "check the user, and its line in ~/.pgpass or the passfile, which must have mode 0600",
    "session is read-only": "name the primary server, and a role that may write",
    "row-level security": "use a role that owns the table or has BYPASSRLS",
    "permission denied": "grant SELECT, UPDATE and DELETE on the table, and SELECT on the tables that depend on it",
    "replica identity": "give the table a replica identity, with ALTER TABLE ... REPLICA IDENTITY DEFAULT",
    "lock timeout": "another session holds a lock; the next run tries again",
}


class PostgresError(SweeperError):
    def __init__(self, database: str, reason: str, code: str = "", advice: str = "") -> None:
        advice = next((text for words, text in _ADVICE.items() if words in reason), advice)
        super().__init__(f"{database}: {reason}" + (f"; {advice}" if advice else ""))
        self.reason, self.code = reason, code
        """`code` is the SQLSTATE. It is empty if the server did not answer."""


class _Connection(psycopg.Connection[Any]):
    stop: Stop | None = None
    patience = float(CONNECT_SECONDS)

    def wait(self, gen: Any, *arguments: Any, **options: Any) -> Any:
        """A frozen server keeps its socket open, and enforces none of its own timeouts."""
        return super().wait(self._watched(gen), *arguments, **options)

    def _watched(self, steps: Generator[Any, Any, Any]) -> Generator[Any, Any, Any]:
        deadline, ready = time.monotonic() + self.patience, None
        try:
            while True:
                if not (ready := (yield steps.send(ready))):  # psycopg wakes ten times a second
                    if self.stop:
                        self.stop.check()
                    if time.monotonic() > deadline:
                        raise psycopg.OperationalError(f"the server was silent for {self.patience:g} seconds")
        except StopIteration as end:
            return end.value


class _AnyBytesLoader(Loader):
    def load(self, data: Any) -> str:
        return decoded(data)


class _AnyBytesBinaryLoader(_AnyBytesLoader):
    format = psycopg.pq.Format.BINARY


class _AnyBytesDumper(Dumper):
    def dump(self, obj: str) -> bytes:
        return encoded(obj)


def _connect(options: dict[str, Any]) -> _Connection:
    # libpq would put this host's PGTZ in place of the database's own zone.
    zone = os.environ.pop("PGTZ", None)
    try:
        return _Connection.connect(autocommit=True, prepare_threshold=None, **options)
    finally:
        if zone is not None:
            os.environ["PGTZ"] = zone


def _pass_any_bytes(connection: _Connection) -> None:
    """Carries text that is not UTF-8 both ways, as Python does for file names."""
    for name in (0, "text", "varchar", "bpchar", "name", '"char"'):  # 0 stands for types without a loader
        connection.adapters.register_loader(name, _AnyBytesLoader)
        connection.adapters.register_loader(name, _AnyBytesBinaryLoader)
    connection.adapters.register_dumper(str, _AnyBytesDumper)
    set_json_loads(lambda data: json.loads(decoded(data)), connection)


class PostgresSession:
    def __init__(self, url: str, stop: Stop | None, zone: tzinfo | None = None, *, writes: bool = True) -> None:
        """`zone` replaces the database's own. Unless it `writes`, the URL may choose a replica."""
        self.name, self._stop, self._zone = database_name(url), stop, zone
        with self._translated("check the URL, and that the server is up"):
            options: dict[str, Any] = {
                "connect_timeout": os.environ.get("PGCONNECT_TIMEOUT", CONNECT_SECONDS),
                "fallback_application_name": "sweeper",
                "target_session_attrs": "primary",
                **conninfo_to_dict(url),
                "client_encoding": "UTF8",
                **({"target_session_attrs": "read-write"} if writes else {}),
            }
            self._connection, self.encoding = _connect(options), "UTF8"
            if self._connection.info.parameter_status("server_encoding") == "SQL_ASCII":
                # Such a database stores any bytes, and refuses to send them as UTF-8.
                self.close()
                self._connection, self.encoding = _connect({**options, "client_encoding": "SQL_ASCII"}), "SQL_ASCII"
                _pass_any_bytes(self._connection)
        self.version = self._connection.info.server_version // 10_000
        if self.version < OLDEST_VERSION:
            self.close()
            raise PostgresError(
                self.name, f"the server is PostgreSQL {self.version}", advice=f"upgrade it to {OLDEST_VERSION} or later"
            )
        self._cursor = psycopg.RawCursor(self._connection)  # with $1 for parameters, a % is plain SQL

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._connection.close()

    def reading(self, seconds: float | None = None) -> contextlib.AbstractContextManager[None]:
        """A transaction that sees one snapshot. Each statement may take `seconds`."""
        return self._transaction("REPEATABLE READ READ ONLY", seconds or READ_SECONDS)

    def writing(self) -> contextlib.AbstractContextManager[None]:
        """A transaction that is rolled back unless `commit` is called. Each statement sees the latest rows."""
        return self._transaction("READ COMMITTED", WRITE_SECONDS)

    def commit(self) -> None:
        self._connection.stop = None  # its answer is worth waiting for
        self.run("COMMIT")

    def run(self, *statements: str) -> None:
        """Sends statements at once. None may have SQL from the config in it."""
        with self._translated():
            self._cursor.execute(encoded("; ".join(statements)))

    def rows(self, statement: str, *parameters: object) -> list[Any]:
        """Runs one statement. Binary results need the extended protocol, in which the server refuses a second."""
        with self._translated():
            self._cursor.execute(encoded(statement), parameters or None, binary=True)
            result = self._cursor.pgresult
            return self._cursor.fetchall() if result and result.status == psycopg.pq.ExecStatus.TUPLES_OK else []

    def pages(self, query: str, size: int, binary: bool = True) -> Iterator[list[Any]]:
        """Yields a SELECT's rows, a few at a time. Once in a transaction."""
        self.rows(f"DECLARE sweeper_rows NO SCROLL CURSOR FOR {query}")
        while True:
            with self._translated():
                page = self._cursor.execute(f"FETCH {size} FROM sweeper_rows", binary=binary).fetchall()
            if not page:
                return
            yield page

    def types(self, query: str) -> list[int]:
        """Returns the oid of each column's type. For a domain, that is the type beneath it."""
        self.rows(f"{query} LIMIT 0")
        result = self._cursor.pgresult
        assert result
        return [result.ftype(number) for number in range(result.nfields)]

    def read_all_arrays(self) -> None:
        """Makes lists of the arrays of domains, enums and extensions' types too, which psycopg leaves as one text."""
        adapters = self._cursor.adapters
        loader = adapters.get_loader(_TEXT_ARRAY, psycopg.pq.Format.TEXT)
        assert loader
        for (oid,) in self.rows(_ADDED_ARRAYS):
            adapters.register_loader(oid, loader)

    @contextlib.contextmanager
    def in_zone(self, zone: tzinfo | None) -> Iterator[None]:
        """Runs a part of a transaction as a session with another `zone` would. After an error, roll it back."""
        if zone != self._zone:
            self.run(_set_zone(zone))
        yield
        if zone != self._zone:
            self.run(_set_zone(self._zone))

    @contextlib.contextmanager
    def savepoint(self) -> Iterator[None]:
        """Undoes the block if it raises, so that the transaction can go on."""
        self.run("SAVEPOINT sweeper")
        try:
            yield
        except Exception:
            if not self._connection.closed:
                self.run("ROLLBACK TO sweeper", "RELEASE sweeper")
            raise
        self.run("RELEASE sweeper")

    @contextlib.contextmanager
    def _transaction(self, isolation: str, seconds: float) -> Iterator[None]:
        connection = self._connection
        connection.stop, connection.patience = self._stop, GRACE_SECONDS
        try:
            self.run(
                f"BEGIN ISOLATION LEVEL {isolation}",
                *(f"SET LOCAL {each}" for each in _SETTINGS),
                _set_zone(self._zone),
                limit("lock", LOCK_SECONDS),
                limit("statement", seconds),
            )
            connection.patience += seconds
            yield
        finally:
            if connection.pgconn.transaction_status in (2, 3):  # open, or failed
                with contextlib.suppress(PostgresError):
                    self.run("ROLLBACK")

    @contextlib.contextmanager
    def _translated(self, advice: str = "") -> Iterator[None]:
        try:
            yield
        except StoppedError:
            with contextlib.suppress(psycopg.Error):
                self._connection.cancel_safe(timeout=2)
            self.close()
            raise
        except psycopg.Error as error:
            if not advice and (not error.sqlstate or self._connection.closed):
                self.close()
                advice = "check the server; the next run goes on"
            # Only the first line: the details can quote rows.
            reason = error.diag.message_primary or str(error).strip().partition("\n")[0]
            raise PostgresError(self.name, " ".join(reason.split()), error.sqlstate or "", advice) from None


def _set_zone(zone: tzinfo | None) -> str:
    return f"SET LOCAL TimeZone = '{zone}'" if zone else "SET LOCAL TimeZone = DEFAULT"


def limit(what: str, seconds: float) -> str:
    """Returns the statement that limits the wait for a "lock", or the time of a "statement"."""
    return f"SET LOCAL {what}_timeout = {max(round(seconds * 1000), 1)}"


def quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def array(values: Sequence[str]) -> str:
    """Returns an array's text, for a parameter. Several times faster than passing the list."""
    text = "\0".join(values).replace("\\", "\\\\").replace('"', '\\"').replace("\0", '","')
    return f'{{"{text}"}}' if values else "{}"


def oids(values: Iterable[int]) -> str:
    return array(list(map(str, values)))


def read_values(url: str, query: str) -> list[str]:
    """Returns every name that a SELECT gives, as text. Each element of an array or of `(a, b)` counts."""
    with PostgresSession(url, None, writes=False) as session, session.reading(QUERY_SECONDS):
        session.read_all_arrays()
        return names_in(_flat(row) for page in session.pages(query, 10_000, binary=False) for row in page)


def _flat(values: Iterable[object]) -> Iterator[object]:
    for value in values:
        yield from _flat(value) if isinstance(value, list | tuple) else [value]
