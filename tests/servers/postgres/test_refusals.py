"""What cannot be done gives one line, and costs no row."""

import contextlib
import re
import subprocess
import sys

import psutil
import pytest

from tests.servers.postgres.database import once_before
from tests.servers.postgres.servers import PASSWORD, Postgres
from tests.servers.support import free_ports
from tests.support import seams

WITHOUT_PSYCOPG = (
    f"import sys; sys.modules['psycopg'] = None; sys.modules.pop({seams.postgres_lock_seconds.module!r}, None)"
)


def error_of(ran):
    (line,) = re.findall(r"FAILED .*", ran.out)
    assert PASSWORD not in ran.out + ran.err
    return line


@pytest.mark.parametrize(
    ("statement", "keys", "words"),
    [
        ("", {"table": "event"}, "has no table 'event', so correct `table`; it has: events"),
        ("", {"time_column": "created"}, "no column 'created', so correct `time_column`; it has: id, at, status"),
        ("", {"group_by": "job"}, "correct `group_by`"),
        ("", {"time_column": "id"}, "is no timestamp or date"),
        ("", {"time_format": "unix"}, "remove time_format"),
        ("ALTER TABLE events DROP CONSTRAINT events_pkey", {}, "has no primary key"),
        ("CREATE TABLE heir () INHERITS (events)", {}, "heir inherits from events, but lacks its primary key"),
        ("CREATE VIEW v AS TABLE events", {"table": "v"}, "is a view"),
        ('CREATE TABLE "Events" AS TABLE events', {"table": "Events"}, "can mean"),
        ("REVOKE UPDATE ON events FROM app", {}, "grant SELECT, UPDATE and DELETE"),
        ("REVOKE DELETE ON events FROM app", {}, "grant SELECT, UPDATE and DELETE"),
        (
            "ALTER TABLE events ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY;"
            "CREATE POLICY hide ON events USING (id <> 2)",
            {},
            "BYPASSRLS",
        ),
        ("ALTER TABLE events REPLICA IDENTITY NOTHING; CREATE PUBLICATION p FOR TABLE events", {}, "REPLICA IDENTITY"),
    ],
)
def test_a_dry_run_and_a_real_one_refuse_alike(world, db, statement, keys, words):
    db.events(old=2).policy(**keys).sql(statement)
    for flags in ((), ("--execute",)):
        assert words in error_of(world.run(*flags, code=1))
    assert db.admin("SELECT count(*) FROM events") == [(3,)]


def test_a_wrong_password(world, db):
    db.events(old=2).policy().passfile.write_text("*:*:*:*:wrong-Pa55\n")
    assert "password authentication failed" in error_of(world.run("--execute", code=1))
    assert "Pa55" not in world.audit() and db.ids() == [1, 2, 3]


def test_a_missing_database_and_a_dead_server(world, db):
    db.policy(database=db.postgres.url("other"))
    assert 'database "other" does not exist' in error_of(world.run("--execute", code=1))
    db.policy(database=f"postgresql://app@127.0.0.1:{free_ports()[0]}/app")
    assert "Connection refused; check the URL" in error_of(world.run("--execute", code=1))


def test_a_server_that_is_too_old(world, db):
    patch = "import psycopg; psycopg.ConnectionInfo.server_version = 110022"
    ran = db.events(old=2).policy().world.run("--execute", code=1, patch=patch)
    assert "is PostgreSQL 11; upgrade it to 12 or later" in error_of(ran) and db.ids() == [1, 2, 3]


def test_a_missing_extra(world, db):
    ran = db.events(old=2).policy().world.run("--execute", code=1, patch=WITHOUT_PSYCOPG, fresh=True)
    assert "pip install '.[postgres]'" in error_of(ran)


def test_a_server_that_freezes_is_given_up(world, own_db):
    db, server = own_db.events(old=2), psutil.Process(own_db.postgres.server.process.pid)
    freeze = "import signal; os.kill(arguments[0]._session.rows('SELECT pg_backend_pid()')[0][0], signal.SIGSTOP)"
    patch = once_before(seams.postgres_deleting, f"{freeze}; seams.postgres_grace_seconds.set(0.2)")
    try:
        ran = db.policy().world.run("--execute", code=1, patch=patch)
        assert "the server was silent" in error_of(ran)
        server.suspend()
        db.policy(database=f"{db.url}?connect_timeout=2")
        assert "timeout expired" in error_of(world.run("--execute", code=1))
    finally:
        for process in (server, *server.children()):
            with contextlib.suppress(psutil.NoSuchProcess):
                process.resume()
    assert db.ids() == [1, 2, 3]


def test_a_replica_is_refused_and_passed_over(world, db):
    replica = Postgres("fsync=off", "wal_level=logical", primary=db.events(old=2).postgres)
    try:
        db.policy(database=replica.url(db.name) + "?target_session_attrs=any")
        assert "name the primary server" in error_of(world.run("--execute", code=1))
        db.policy(database=db.url.replace("@", f"@127.0.0.1:{replica.port},")).world.run("--execute")
        assert db.ids() == [3]
    finally:
        replica.close()


def test_the_password_is_in_nothing_that_sweeper_prints_or_writes(world, db):
    db.events(old=2).policy(schedule="@daily").world.env["PGPASSWORD"] = PASSWORD
    db.passfile.unlink()
    commands = (
        ["check"],
        ["scan", "--json"],
        ["forecast", "--json"],
        ["arm", "timer", "--execute", "--destdir", world / "units"],
    )
    printed = [world.run(*command) for command in commands]
    world.run("--execute", code=None, patch=once_before(seams.telling, "os._exit(9)", call=2))  # leaves a journal
    assert db.ids() == [3] and PASSWORD not in str(printed)
    assert subprocess.run(["grep", "-r", PASSWORD, world.path]).returncode == 1


def test_a_local_run_neither_imports_psycopg_nor_asks_the_server(world, db):
    world.file("data/old", age=10**7)
    dead = db.table("rows", database=f"postgresql://app@127.0.0.1:{free_ports()[0]}/app", review=True)
    world.policy(f'max_age = "1d"\nmin_keep = 0\n{dead}')
    command = [sys.executable, "-X", "importtime", "-m", "sweeper", "--execute", "--policy", "p"]
    ran = subprocess.run(command, env=world.env, capture_output=True, text=True, check=True)
    assert seams.making_plan.module in ran.stderr and "psycopg" not in ran.stderr
    assert world.names() == []
