"""One test's database, and the policy on it."""

import contextlib
import json
import time

from tests.servers.postgres.servers import PASSWORD
from tests.support import seams
from tests.support.patches import before, setting

OLD, NEW = "now() - interval '100 days'", "now()"
EVENTS = "CREATE TABLE events (id int PRIMARY KEY, at timestamptz, status text DEFAULT 'done')"


class Db:
    def __init__(self, world, postgres, name):
        self.world, self.postgres, self.name = world, postgres, name
        self.url, self.shown = postgres.url(name), f"postgresql://127.0.0.1:{postgres.port}/{name}"
        self.passfile = world.file("pgpass", content=f"127.0.0.1:*:*:*:{PASSWORD}\n".encode())
        self.passfile.chmod(0o600)
        world.env = {key: value for key, value in world.env.items() if not key.startswith("PG")}
        world.env["PGPASSFILE"] = str(self.passfile)
        self._connection = None

    def sql(self, *statements):
        """Runs statements as the application, and returns the last one's rows."""
        if not self._connection:
            self._connection = self.postgres.connect(self.name, "app")
        for statement in statements:
            cursor = self._connection.execute(statement)
        return cursor.fetchall() if cursor.description else None

    def admin(self, statement):
        with self.postgres.connect(self.name) as connection:
            cursor = connection.execute(statement)
            return cursor.fetchall() if cursor.description else None

    def events(self, old, new=1, create=EVENTS):
        """Fills `events` with rows that are numbered from 1, the oldest first."""
        at = f"CASE WHEN i <= {old} THEN {OLD} ELSE {NEW} - interval '1 day' END + i * interval '1 second'"
        self.sql(create, f"INSERT INTO events (id, at) SELECT i, {at} FROM generate_series(1, {old + new}) i")
        return self

    def ids(self, table="events", column="id"):
        return [each for (each,) in self.sql(f"SELECT {column} FROM {table} ORDER BY 1")]

    def table(self, name="p", **keys):
        """Returns a policy's TOML. A key that is None is left out."""
        keys = {"database": self.url, "table": "events", "time_column": "at", "max_age": "30d", **keys}
        lines = (f"{key} = {json.dumps(value)}\n" for key, value in keys.items() if value is not None)
        return f'[policy.{name}]\nkind = "rows"\n{"".join(lines)}'

    def policy(self, *others, **keys):
        self.world.config(self.table(**keys) + "".join(others))
        return self

    def row(self, key, table="events"):
        return f"{self.shown}#{table}/{key}"

    def backups(self):
        return sorted((self.world.state_dir / "backups").glob("*.sql"))

    def dump(self):
        """Returns all rows, by table."""
        tables = (
            "SELECT oid::regclass::text FROM pg_class WHERE relkind = 'r' AND relnamespace = 'public'::regnamespace"
        )
        return {name: self.admin(f"SELECT t::text FROM ONLY {name} t ORDER BY 1") for (name,) in self.admin(tables)}

    def restore(self):
        for script in reversed(self.backups()):
            loaded = self.postgres.load(script, self.name)
            assert (loaded.returncode, loaded.stderr) == (0, "")

    @contextlib.contextmanager
    def transaction(self, *statements):
        """Another session's open transaction, which commits at the end."""
        with self.postgres.connect(self.name, "app", autocommit=False) as connection:
            for statement in statements:
                connection.execute(statement)
            yield connection

    def meanwhile(self, statement, seam=seams.postgres_deleting):
        """Returns a patch that has another session run a statement, once, before a method of the deletion."""
        connection = f"psycopg.connect({self.url!r}, autocommit=True)"
        return once_before(seam, f"import psycopg; {connection}.execute({statement!r})")

    def wait_for(self, query):
        deadline = time.monotonic() + 60
        while not self.admin(query):
            assert time.monotonic() < deadline, query
            time.sleep(0.02)

    def close(self):
        if connection := self._connection:
            self._connection = None
            connection.close()


def once_before(seam, code, call=1):
    """Returns a patch that runs one line before a method's `call`th call."""
    patient = setting(seams.postgres_overrun_seconds, 60)  # or a busy machine would add calls
    return patient + before(seam, code, call)


def keys_of(targets):
    return [target.partition("#")[2].partition("/")[2] for target in targets]


def numbers(targets):
    return sorted(map(int, keys_of(targets)))


def on_delete(body, when="AFTER DELETE"):
    """Returns the SQL for a trigger on `events`."""
    return f"""
        CREATE FUNCTION act() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN BEGIN {body}; END; RETURN OLD; END $$;
        CREATE TRIGGER act {when} ON events FOR EACH ROW EXECUTE FUNCTION act()
    """
