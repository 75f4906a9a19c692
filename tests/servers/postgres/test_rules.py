"""Which rows go."""

import pytest

from tests.servers.postgres.database import NEW, OLD, keys_of, numbers, on_delete
from tests.support import seams
from tests.support.patches import setting
from tests.support.world import targets

COUNT_READS = (
    "INSERT INTO seen SELECT pg_stat_get_xact_tuples_returned(TG_RELID) + "
    "pg_stat_get_xact_tuples_returned('events_pkey'::regclass)"
)
SMALL_PAGES = setting(seams.rows_per_listing, 3)


def test_old_rows_go_with_one_line_each(world, db):
    ran = db.events(old=120, new=2).policy().world.sweep()
    assert ran.targets("DELETED") == targets(world.audit(), "DELETED") == [db.row(each) for each in range(1, 121)]
    assert db.ids() == [121, 122]


@pytest.mark.parametrize("keys", [{}, {"keep_last": 1}], ids=["in pages", "in one snapshot"])
def test_a_table_of_many_listings_is_seen_whole(world, db, keys):
    db.sql(
        "CREATE TABLE events (a text, id numeric, at timestamptz, PRIMARY KEY (a, id))",
        f"INSERT INTO events SELECT i % 2, i, CASE WHEN i < 20 THEN {OLD} ELSE {NEW} END FROM generate_series(1, 20) i",
    )
    ran = db.policy(**keys).world.sweep(patch=SMALL_PAGES)
    assert sorted(keys_of(ran.targets("DELETED"))) == sorted(f"{each % 2},{each}" for each in range(1, 20))
    assert db.ids() == [20]


def test_where_and_group_by(world, db):
    db.events(old=7, new=0).sql("UPDATE events SET status = (ARRAY['a', 'b', NULL])[id % 3 + 1]")
    db.policy(max_age=None, keep_last=1, group_by="status", where="events.id <> 1 -- not the first")
    assert numbers(world.sweep().targets("DELETED")) == [2, 3, 4]
    assert db.ids() == [1, 5, 6, 7]


@pytest.mark.parametrize(("keys", "guard"), [({"min_keep": 2}, "min_keep"), ({"max_delete": 2}, "max_delete")])
def test_a_floor_aborts(world, db, keys, guard):
    ran = db.events(old=5).policy(**keys).world.run("--execute", code=None)
    assert ran.code and guard in ran.out + ran.err
    assert (len(db.ids()), db.backups()) == (6, [])


def test_a_percent_sign_in_where_is_plain_sql(world, db):
    db.events(old=4).policy(where="id % 2 = 1 AND status LIKE 'do%' AND status <> '%s $1;'").world.sweep()
    assert db.ids() == [2, 4, 5]


@pytest.mark.parametrize(
    "where", ["true); DELETE FROM events; SELECT (1", "true; DELETE FROM events", "false) OR (true", "id = $1", "stat"]
)
def test_where_must_be_one_condition(world, db, where):
    ran = db.events(old=2).policy(where=where).world.run("--execute", code=1)
    assert "`where` is not a valid condition" in ran.out + ran.err
    assert db.ids() == [1, 2, 3]


@pytest.mark.parametrize(
    ("where", "left"),
    [
        ("(SELECT count(*) FROM events) > 6", [4, 5, 6, 7, 8, 9]),
        ("size() > 6", [4, 5, 6, 7, 8, 9]),
        ("(SELECT n FROM sizes) > 6", [4, 5, 6, 7, 8, 9]),
        ("EXISTS (SELECT FROM events e WHERE e.id <> events.id)", [9]),
    ],
)
def test_a_row_must_meet_where_when_its_turn_comes(world, db, where, left):
    db.events(old=9, new=0).sql(
        "CREATE VIEW sizes AS SELECT count(*) AS n FROM events",
        "CREATE FUNCTION size() RETURNS bigint STABLE LANGUAGE plpgsql AS 'BEGIN RETURN count(*) FROM events; END'",
    )
    dry = db.policy(where=where, min_keep=0).world.run()
    assert len(dry.targets("DRY-RUN would delete")) == 9 and "which the deletions change" in dry.out + dry.err
    ran = world.run("--execute")
    assert db.ids() == numbers(ran.targets("SKIPPED (changed: it no longer meets")) == left


def test_a_subquery_on_the_table_spares_its_rows(world, db):
    db.events(old=9, new=0).policy(where="id NOT IN (SELECT max(id) FROM events GROUP BY status)", min_keep=0)
    world.sweep()
    assert db.ids() == [9]


@pytest.mark.parametrize(
    ("where", "left"),
    [
        ("id NOT IN (SELECT max(id) FROM events GROUP BY status)", [297, 298, 299, 300]),
        ('id > 5 AND "id" NOT IN (SELECT MIN(ID) FROM public.events GROUP BY Status)', [1, 2, 3, 4, 5, 150]),
    ],
)
def test_sparing_the_last_of_each_group_takes_no_pass_over_the_table_for_each_row(world, db, where, left):
    db.events(old=300, new=0).policy(where=where, min_keep=0, backup=False)
    db.sql("UPDATE events SET status = CASE WHEN id IN (150, 297) THEN NULL ELSE id % 3 END")
    db.sql("CREATE TABLE seen (rows bigint)", on_delete(COUNT_READS), "VACUUM ANALYZE events")
    world.run("--execute")
    assert db.ids() == left
    assert 0 < db.sql("SELECT max(rows) FROM seen")[0][0] < 10_000  # a pass for each row makes 90,000


@pytest.mark.parametrize(
    ("column", "old", "new", "time_format"),
    [
        ("timestamp", "'2020-01-01 10:00'", "now()", None),
        ("date", "'2020-01-01'", "now()", "iso"),
        ("moment", "'2020-01-01'", "now()", None),
        ("bigint", "1600000000000", "extract(epoch FROM now()) * 1000", "unix_ms"),
        ("numeric", "1600000000.5", "extract(epoch FROM now())", "unix"),
        ("text", "'2020-01-01T10:00:00Z'", "now()::text", "iso"),
    ],
)
def test_each_type_of_time(world, db, column, old, new, time_format):
    db.sql(
        "CREATE DOMAIN moment AS timestamptz",
        f"CREATE TABLE events (id int PRIMARY KEY, at {column})",
        f"INSERT INTO events VALUES (1, {old}), (2, {new}), (3, NULL)",
    )
    db.policy(time_format=time_format).world.sweep()
    assert db.ids() == [2, 3]


@pytest.mark.parametrize("column", ["timestamptz", "timestamp", "date"])
def test_times_that_stand_for_never_stay_and_fill_no_slot(world, db, column):
    never = ["-infinity", "infinity", "0001-01-01", "epoch", "9999-12-31"]
    rows = ", ".join(f"({number}, '{at}')" for number, at in enumerate([*never, "2020-01-01", "2020-01-02"]))
    db.sql(f"CREATE TABLE events (id int PRIMARY KEY, at {column})", f"INSERT INTO events VALUES {rows}")
    db.policy(max_age=None, keep_last=1).world.run("--execute", code=None)
    assert db.ids() == [0, 1, 2, 3, 4, 6]


@pytest.mark.parametrize(
    ("column", "value", "zone", "is_due_from"),
    [
        ("timestamp DEFAULT now()", "2024-06-01 12:00", None, "2024-06-01T04:00"),
        ("timestamp DEFAULT CURRENT_TIMESTAMP", "2024-06-01 12:00", None, "2024-06-01T04:00"),
        ("timestamp", "2024-06-01 12:00", "Asia/Tokyo", "2024-06-01T04:00"),
        ("timestamp", "2024-06-01 12:00", None, "2024-06-01T13:00"),  # these three may be UTC
        ("timestamp(3) DEFAULT CURRENT_TIMESTAMP", "2024-06-01 12:00", None, "2024-06-01T13:00"),
        ("timestamp DEFAULT (now() AT TIME ZONE 'UTC')", "2024-06-01 12:00", None, "2024-06-01T13:00"),
        ("timestamp", "2024-06-01 12:00", "UTC", "2024-06-01T13:00"),
        ("timestamp", "2024-06-01 12:00", "America/New_York", "2024-06-01T17:00"),
        ("timestamp", "2024-10-27 02:30", "Europe/Berlin", "2024-10-27T02:30"),  # it came twice
        ("timestamp", "2024-03-31 02:30", "Europe/Berlin", "2024-03-31T02:30"),  # it never came
        ("date DEFAULT current_date", "2024-06-01", None, "2024-06-01T16:00"),
        ("date", "2024-06-01", None, "2024-06-02T01:00"),
    ],
)
def test_a_time_without_a_zone_is_in_the_databases_or_the_policys(world, db, column, value, zone, is_due_from):
    db.sql(f"CREATE TABLE events (id int PRIMARY KEY, at {column})", f"INSERT INTO events VALUES (1, '{value}')")
    db.admin(f"ALTER DATABASE {db.name} SET TimeZone = 'Asia/Tokyo'")
    world.env["PGTZ"] = "Pacific/Auckland"
    db.policy(max_age="61min", min_keep=0, timezone=zone)
    assert world.run("--now", f"{is_due_from}:00Z").targets("DRY-RUN would delete") == []
    db.policy(max_age="59min", min_keep=0, timezone=zone)
    assert world.run("--now", f"{is_due_from}:00Z").targets("DRY-RUN would delete") == [db.row(1)]
