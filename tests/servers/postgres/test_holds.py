"""Holds and `review` policies."""

import re

import pytest

from tests.servers.postgres.database import EVENTS, NEW, numbers, once_before
from tests.support import seams
from tests.support.health import follow_advice
from tests.support.users import NOBODY

PARTITIONED = """
    CREATE TABLE events (id int PRIMARY KEY, at timestamptz, status text) PARTITION BY RANGE (id);
    CREATE TABLE low PARTITION OF events FOR VALUES FROM (0) TO (3);
    CREATE TABLE high PARTITION OF events FOR VALUES FROM (3) TO (9)
"""
CHILDREN = f"""
    CREATE TABLE parts (id int PRIMARY KEY, at date DEFAULT {NEW}, event int REFERENCES events ON DELETE CASCADE);
    CREATE TABLE bits (id int PRIMARY KEY, part int REFERENCES parts ON DELETE CASCADE);
    INSERT INTO parts (id, event) VALUES (10, 1), (20, 2); INSERT INTO bits VALUES (200, 20)
"""


@pytest.mark.parametrize(
    ("name", "left"),
    [
        ("", [1, 2, 3, 4]),
        ("#events", [1, 2, 3, 4]),
        ("#events/2", [2, 4]),
        ("#public.EVENTS/02", [2, 4]),
        ("#low", [1, 2, 4]),
        ("#high/3", [3, 4]),
        ("#parts/10", [1, 4]),
        ("#parts", [1, 2, 4]),
        ("#bits/200", [2, 4]),
    ],
)
def test_a_hold_keeps_its_rows_and_those_that_would_take_them_along(world, db, name, left):
    db.events(old=3, create=PARTITIONED).policy().sql(CHILDREN)
    placed = world.run("hold", db.url + name)
    assert "no policy" not in placed.out + placed.err
    ran = world.sweep(code=None)
    assert (db.ids(), numbers(ran.targets("SKIPPED (hold"))) == (left, left[:-1])
    world.run("release", db.shown + name)
    world.run("--execute")
    assert db.ids() == [4]


def test_a_key_that_no_row_can_have_is_pointed_out_and_spoils_no_other(world, db):
    placed = db.events(old=2).policy().world.run("hold", "--force", db.row("x"), db.row(1))
    assert (placed.out + placed.err).count("check the table and the key") == 1
    world.sweep()
    assert db.ids() == [1, 3]


def test_a_mistyped_row_table_or_database_is_not_held(world, db):
    typos = [db.row("x"), db.row(99), f"{db.url}#evnets", f"{db.url}x#events/1"]
    placed = db.events(old=2).policy().world.run("hold", *typos, db.row(1), code=1)
    assert placed.err.count("so it is not held") == len(typos)
    assert len(world.run("hold", "--list", "--json").json()["holds"]) == 1


@pytest.mark.parametrize("held", ["events", "events/2"])
@pytest.mark.parametrize(
    ("change", "table"),
    [
        ("ALTER TABLE events RENAME TO past", "past"),
        (f"ALTER TABLE events RENAME TO past; {EVENTS}", "past"),
        (f"ALTER TABLE events RENAME TO past; ALTER TABLE past ADD note text; {EVENTS}", "past"),
        ("CREATE SCHEMA past; ALTER TABLE events SET SCHEMA past", "past.events"),
    ],
)
def test_no_row_goes_until_the_holds_on_a_renamed_table_are_placed_again(world, db, held, change, table):
    db.events(old=3).policy().world.run("hold", f"{db.url}#{held}")
    db.admin(f'GRANT CREATE ON DATABASE "{db.name}" TO app')
    db.sql(change)
    ran = db.policy(table=table).world.sweep()
    assert db.ids(table) == [1, 2, 3, 4] and "all-blocked" in world.run("status", "--check", code=1).out
    world.run("hold", db.row(2, table))
    follow_advice(world, ran.out)
    world.sweep()
    assert db.ids(table) == [2, 4]


@pytest.mark.parametrize(("columns", "left"), [("id int", [4]), ("LIKE events", [1, 2, 3, 4])], ids=["dump", "upgrade"])
def test_in_another_cluster_a_held_tables_oid_counts_only_with_its_columns(world, db, columns, left):
    db.events(old=3).policy().sql(f"CREATE TABLE invoices ({columns})")
    world.run("hold", f"{db.url}#invoices")
    [(old, new)] = db.sql("SELECT 'invoices'::regclass::oid, 'events'::regclass::oid")
    [(cluster,)] = db.sql("SELECT system_identifier FROM pg_control_system()")
    stored = world.state_dir / "holds.json"
    text = stored.read_text()
    assert f"{old}-{cluster}" in text
    stored.write_text(re.sub(rf'(?<=[" ]){old}(?=-)', str(new), text.replace(str(cluster), "1")))
    world.sweep()
    assert db.ids() == left


@pytest.mark.parametrize(("table", "left"), [("low", [1, 2]), ("events", [4])])
def test_a_partition_that_is_detached_from_a_held_table_stays_and_stops_no_other(world, db, table, left):
    db.events(old=3, create=PARTITIONED).policy().world.run("hold", db.row(1))
    db.sql("ALTER TABLE events DETACH PARTITION low")
    db.policy(table=table).world.sweep()
    assert db.ids(table) == left


def test_a_hold_that_is_placed_after_the_plan(world, db):
    hold = f"import subprocess, sys; subprocess.run([sys.executable, '-m', 'sweeper', 'hold', '{db.row(2)}'])"
    db.events(old=3).policy().world.run("--execute", patch=once_before(seams.acting, hold))
    assert db.ids() == [2, 4]


def test_a_row_that_is_added_to_a_held_table_after_the_plan(world, db):
    db.events(old=4).policy().sql(CHILDREN)
    world.run("hold", f"{db.url}#parts")
    ran = world.run("--execute", patch=db.meanwhile("INSERT INTO parts (id, event) VALUES (30, 3)"))
    assert (db.ids(), db.ids("parts"), numbers(ran.targets("SKIPPED (hold"))) == ([1, 2, 3, 5], [10, 20, 30], [1, 2, 3])


def test_a_partition_that_is_added_to_a_reviewed_table_after_the_plan(world, db):
    db.events(old=2).policy(db.table("careful", review=True, table="parts")).sql(
        """CREATE TABLE parts (id int PRIMARY KEY, at date, event int REFERENCES events ON DELETE CASCADE)
        PARTITION BY RANGE (id)"""
    )
    late = db.meanwhile("CREATE TABLE late PARTITION OF parts DEFAULT; INSERT INTO parts VALUES (10, now(), 1)")
    assert "the table was altered" in world.run("--execute", "--policy", "p", patch=late).out
    assert (db.ids(), db.ids("parts")) == ([1, 2, 3], [10])
    world.run("--execute", "--policy", "p")
    assert (db.ids(), db.ids("parts")) == ([1, 3], [10])


@pytest.mark.parametrize(
    ("keys", "left"),
    [({"where": "id = 2"}, [2, 4]), ({"table": "high"}, [3, 4]), ({"table": "parts"}, [1, 2, 4])],
    ids=["the same table", "a partition", "a cascade"],
)
def test_what_a_review_policy_selects_stays(world, db, keys, left):
    db.events(old=3, create=PARTITIONED).policy(db.table("careful", review=True, **keys)).sql(CHILDREN)
    ran = world.sweep("--policy", "p")
    assert (db.ids(), numbers(ran.targets("SKIPPED (review"))) == (left, left[:-1])


def test_a_review_policy_deletes_only_when_a_person_confirms(world, db):
    assert "2 items due for review" in db.events(old=2).policy(review=True).world.run("--execute").out
    assert db.ids() == [1, 2, 3]
    world.run("purge", "--all", "--execute", "--policy", "p", answer="y\n")
    assert db.ids() == [3]


@pytest.mark.root
def test_a_user_who_cannot_read_the_holds_gets_a_dry_run_with_its_cascades(world, db):
    db.events(old=2).policy().sql("CREATE TABLE notes (event int REFERENCES events ON DELETE CASCADE)")
    world.run("hold", db.row(1))
    world.give_to(NOBODY, "pgpass")
    dry = world.run(user=NOBODY)
    assert numbers(dry.targets("DRY-RUN would delete")) == [1, 2] and "may list items that are held" in dry.out
