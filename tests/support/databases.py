"""Real SQLite databases for a test."""

import sqlite3
from contextlib import closing
from datetime import UTC, datetime

from tests.support import seams
from tests.support.patches import before
from tests.support.world import DAY

EVENTS = "CREATE TABLE t (id INTEGER PRIMARY KEY, at, note)"


class Db:
    """A database in a world. Each call has a connection of its own, as a short-lived application would."""

    def __init__(self, world, schema=EVENTS, relative="app/app.db", journal="delete"):
        self.world, self.path = world, world / relative
        self.path.parent.mkdir(parents=True, exist_ok=True)
        self.script(f"PRAGMA journal_mode = {journal}; {schema}")

    def connect(self):
        connection = sqlite3.connect(self.path, timeout=60)
        connection.text_factory = lambda data: data.decode(errors="surrogateescape")
        return closing(connection)

    def script(self, sql):
        with self.connect() as connection:
            connection.executescript(sql)

    def insert(self, rows, table="t"):
        rows = list(rows)
        with self.connect() as connection, connection:
            connection.executemany(f"INSERT INTO {table} VALUES ({','.join('?' * len(rows[0]))})", rows)

    def fill(self, old, new=0):
        """Rows 1 to `old` are expired, oldest first; the next `new` are not."""
        self.insert((n, self.ago(100 if n <= old else 1) + n / 100, "x" * 40) for n in range(1, old + new + 1))
        return self

    def column(self, query="SELECT id FROM t ORDER BY id"):
        with self.connect() as connection:
            return [row[0] for row in connection.execute(query)]

    def ago(self, days):
        return int(self.world.now - days * DAY)

    def iso(self, days):
        return f"{datetime.fromtimestamp(self.ago(days), UTC):%Y-%m-%d %H:%M:%S}"

    def policy(self, settings="", more="", **keys):
        """The policy `p`. Values are TOML; None leaves a default out."""
        keys = {
            "kind": '"rows"',
            "database": f'"{self.path}"',
            "table": '"t"',
            "time_column": '"at"',
            "time_format": '"unix"',
            "max_age": '"30d"',
            "min_keep": 0,
            **keys,
        }
        lines = "".join(f"{key} = {value}\n" for key, value in keys.items() if value is not None)
        self.world.config(f"[policy.p]\n{lines}{more}", settings)

    def backups(self, relative="state/backups"):
        return sorted((self.world / relative).glob("*.bak"))

    def meanwhile(self, sql, then=""):
        """A patch that has the application run some SQL after the plan is made."""
        return after_planning(
            f"import sqlite3; c = sqlite3.connect({str(self.path)!r}); c.executescript({sql!r}); c.close(); {then}"
        )


def after_planning(statement):
    return before(seams.acting, statement)


def row_names(targets):
    return sorted(target.partition("#")[2].partition("/")[2] for target in targets)


def read_copy(path, query="SELECT id FROM t ORDER BY id"):
    with closing(sqlite3.connect(f"file:{path}?immutable=1", uri=True)) as connection:
        return [row[0] for row in connection.execute(query)]
