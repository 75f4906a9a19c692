"""Other sessions change and lock rows during a run."""

import psycopg
import pytest

from tests.servers.postgres.database import NEW, numbers, once_before
from tests.servers.postgres.servers import PASSWORD, start_pgbouncer
from tests.support import seams
from tests.support.patches import setting
from tests.support.world import targets

IMPATIENT = (
    setting(seams.postgres_lock_seconds, 0.1)
    + setting(seams.postgres_row_lock_seconds, 0.01)
    + setting(seams.postgres_most_lock_waits, 5)
)


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (f"UPDATE events SET at = {NEW}", "its time"),
        ("UPDATE events SET at = 'infinity'", "its time"),
        ("UPDATE events SET status = 'open'", "it no longer meets `where`"),
        ("UPDATE events SET status = 'failed'", "its group"),
        ("DELETE FROM events", "vanished"),
    ],
)
def test_a_row_that_changed_after_the_plan_stays(world, db, change, reason):
    keys = {"group_by": "status"} if reason == "its group" else {}
    db.events(old=3).policy(where="status <> 'open'", **keys)
    ran = world.run("--execute", patch=db.meanwhile(f"{change} WHERE id = 2"))
    assert (numbers(ran.targets("DELETED")), ran.targets(f"SKIPPED (changed: {reason})")) == ([1, 3], [db.row(2)])
    assert db.ids() == ([4] if reason == "vanished" else [2, 4])


@pytest.mark.parametrize(
    "statement",
    [f"UPDATE events SET at = {NEW} WHERE id = 2", "INSERT INTO notes VALUES (2)", "SELECT FROM pins FOR UPDATE"],
    ids=["being renewed", "gaining a child", "with a locked child"],
)
def test_a_row_that_an_open_transaction_needs_stays(world, db, statement):
    db.events(old=3).policy().sql(
        "CREATE TABLE notes (event int REFERENCES events ON DELETE CASCADE)",
        "CREATE TABLE pins (event int REFERENCES events ON DELETE CASCADE); INSERT INTO pins VALUES (2)",
    )
    with db.transaction(statement):
        ran = world.run("--execute")
    assert ran.targets("SKIPPED (in-use") == [db.row(2)]
    assert (db.ids(), db.ids("pins", "event")) == ([2, 4], [2])


def test_a_row_whose_renewal_commits_while_the_delete_waits_for_it_stays(world, db):
    patient = setting(seams.postgres_brief_seconds, 60) + setting(seams.postgres_overrun_seconds, 60)
    with db.events(old=3).policy().transaction(f"UPDATE events SET at = {NEW} WHERE id = 2"):
        process = world.start("--execute", patch=patient)
        db.wait_for("SELECT 1 FROM pg_stat_activity WHERE wait_event_type = 'Lock' AND datname = current_database()")
    assert world.finish(process).targets("SKIPPED (changed: its time)") == [db.row(2)]
    assert db.ids() == [2, 4]


def test_the_delete_asks_where_again_once_the_rows_are_locked(world, db):
    db.events(old=3).sql("CREATE TABLE notes (event int)")
    db.policy(where="NOT EXISTS (SELECT FROM notes WHERE event = events.id)")
    ran = world.run(
        "--execute", patch=db.meanwhile("INSERT INTO notes VALUES (2)", seam=seams.postgres_delete_statement)
    )
    assert (db.ids(), ran.targets("SKIPPED (changed")) == ([2, 4], [db.row(2)])


@pytest.mark.parametrize(
    "change",
    [
        "ALTER TABLE events ADD unsaved int DEFAULT 1",
        "CREATE TABLE notes (event int REFERENCES events ON DELETE CASCADE)",
        "ALTER TABLE events RENAME TO old; CREATE TABLE events AS TABLE old",
    ],
)
def test_nothing_goes_from_a_table_that_was_altered(world, db, change):
    ran = db.events(old=2).policy().world.run("--execute", patch=db.meanwhile(change))
    assert (db.ids(), numbers(ran.targets("SKIPPED (changed: the table was altered)"))) == ([1, 2, 3], [1, 2])
    assert db.backups() == []


@pytest.mark.parametrize("lock", ["events IN SHARE MODE", "events", "notes IN SHARE MODE"])
def test_a_locked_table_ends_the_run(world, db, lock):
    db.events(old=100).policy().sql("CREATE TABLE notes (event int REFERENCES events ON DELETE CASCADE)")
    with db.transaction(f"LOCK {lock}"):
        ran = world.run("--execute", code=1, patch=IMPATIENT)
    assert ran.out.count("another session holds a lock") == 1
    assert len(db.ids()) == 101


def test_timeout_ends_a_statement_on_the_server_too(world, db):
    db.events(old=2).policy(where="pg_sleep(100) IS NOT NULL", timeout="1s")
    assert "the next run goes on" in world.run("--execute", code=1).out
    db.wait_for("SELECT 1 WHERE 'PgSleep' NOT IN (SELECT wait_event FROM pg_stat_activity WHERE wait_event > '')")
    assert db.ids() == [1, 2, 3]


def test_slow_rows_go_in_smaller_transactions(world, db):
    db.events(old=50).policy().sql(
        "CREATE TABLE seen (xid text)",
        "CREATE FUNCTION slow() RETURNS trigger LANGUAGE plpgsql AS "
        "'BEGIN PERFORM pg_sleep(0.01); INSERT INTO seen VALUES (txid_current()); RETURN OLD; END'",
        "CREATE TRIGGER slow BEFORE DELETE ON events FOR EACH ROW EXECUTE FUNCTION slow()",
    )
    world.sweep()
    assert db.ids() == [51]
    assert db.sql("SELECT max(n) <= 18 FROM (SELECT count(*) AS n FROM seen GROUP BY xid) counts") == [(True,)]


def test_two_hosts_log_each_row_once(world, db):
    other = world / "other.toml"
    other.write_text(f'[settings]\naudit_log = "other.log"\nstate_dir = "other"\n{db.events(old=200).table()}')
    other.chmod(0o644)
    # The other host runs while this one has deleted its first rows, but has not committed.
    run = f"import subprocess, sys; subprocess.run([sys.executable, '-m', 'sweeper', '-c', '{other}', '--execute'])"
    db.policy().world.run("--execute", patch=once_before(seams.postgres_committing, run))
    here, there = world.audit(), (world / "other.log").read_text()
    assert numbers(targets(here + there, "DELETED")) == list(range(1, 201)) and db.ids() == [201]
    assert targets(here, "DELETED") == targets(there, "SKIPPED (in-use") != []
    assert targets(there, "DELETED") == targets(here, "SKIPPED (changed: vanished)") != []


def test_behind_pgbouncer_nothing_is_left_on_the_shared_connection(world, db):
    pooler, port = start_pgbouncer(db.events(old=2000).postgres)
    url = f"postgresql://app@127.0.0.1:{port}/{db.name}"
    state = """
        SELECT pg_backend_pid(), array(SELECT (name, setting)::text FROM pg_settings WHERE name <> 'application_name'),
            array(SELECT name FROM pg_cursors WHERE name <> ''), array(SELECT name FROM pg_prepared_statements),
            array(SELECT objid FROM pg_locks WHERE locktype = 'advisory' AND pid = pg_backend_pid())
    """
    try:
        with psycopg.connect(url, password=PASSWORD, autocommit=True, prepare_threshold=None) as application:
            db.policy(database=url, timezone="Asia/Tokyo", keep_last=1)
            world.run("--execute", code=9, patch=once_before(seams.postgres_committing, "os._exit(9)", call=2))
            before = application.execute(state).fetchall()  # on a new connection, as the pooler drops a dirty one
            world.run("--execute")
            assert application.execute(state).fetchall() == before
    finally:
        pooler.stop()
    assert numbers(targets(world.audit(), "DELETED")) == list(range(1, 2001)) and db.ids() == [2001]
