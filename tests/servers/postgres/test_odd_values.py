"""Values that the driver or the server does not convert by itself."""

import pytest

from tests.servers.postgres.database import on_delete


@pytest.mark.parametrize("selected", ["array_agg(path)", "ARRAY[array_agg(path)]", "(min(path), max(path))"])
def test_an_active_query_names_each_part_of_a_value(world, db, selected):
    db.sql("CREATE DOMAIN file AS text; CREATE TABLE uploads (path file); INSERT INTO uploads VALUES ('a'), ('b, c')")
    for name in ("a", "b, c", "unused"):
        world.file(f"data/{name}", age=10**7)
    active = f'{{ database = "{db.url}", query = "SELECT {selected} FROM uploads" }}'
    world.policy(f'max_age = "1d"\nmin_keep = 0\nactive = {active}')
    world.run("--execute")
    assert world.names() == ["a", "b, c"]


@pytest.mark.parametrize(
    ("column", "far", "zone"),
    [
        ("date", "5874897-12-31", None),
        ("timestamp", "294276-12-31 23:00", "America/New_York"),
        ("timestamp", "4714-11-24 00:00 BC", "Asia/Tokyo"),
    ],
)
def test_a_time_at_the_end_of_its_range_keeps_only_its_own_row(world, db, column, far, zone):
    db.events(old=2, create=f"CREATE TABLE events (id int PRIMARY KEY, at {column})")
    db.sql(f"INSERT INTO events VALUES (4, '{far}'), (5, NULL)")
    db.policy(timezone=zone).world.run("--execute")
    assert db.ids() == [3, 4, 5]


def test_bytes_that_are_not_utf8(world, db):
    with db.postgres.connect() as admin:
        admin.execute(f"DROP DATABASE {db.name}")
        admin.execute(f"CREATE DATABASE {db.name} OWNER app ENCODING SQL_ASCII TEMPLATE template0")
    db.sql(
        r"""CREATE TABLE events (id text PRIMARY KEY, at timestamptz, "né" text);
        CREATE TABLE notes (event text REFERENCES events ON DELETE CASCADE);
        INSERT INTO events VALUES (E'caf\xe9', '2020-01-01', E'\xff'), ('é', '2020-01-01', E'\xff'),
            (E'h\xe9ld', '2020-01-01', E'\xff'), (E'n\xe9w', now(), E'\xff');
        INSERT INTO notes VALUES (E'caf\xe9');
        DO $$ BEGIN EXECUTE E'CREATE TABLE "\xe9" ()'; END $$""".encode()
    )
    contents = "SELECT textsend(t::text) FROM events t UNION ALL SELECT textsend(event) FROM notes ORDER BY 1"
    before = db.sql(contents)
    db.policy(group_by="né", where="\"né\" <> 'é'").world.run("hold", db.row("h\udce9ld"))
    world.sweep()
    assert db.ids(column="textsend(id)") == [b"h\xe9ld", b"n\xe9w"]
    db.restore()
    assert db.sql(contents) == before

    for name in ("caf\udce9", "é", "unused"):
        world.file(f"data/{name}", age=10**7)
    active = f'{{ database = "{db.url}", query = "SELECT array_agg(id) FROM events" }}'
    world.config(f'[policy.files]\nroot = "@/data"\nmax_age = "1d"\nmin_keep = 0\nactive = {active}')
    world.run("--execute")
    assert set(world.names()) == {"caf\udce9", "é"}


def test_triggers_and_active_queries_see_the_databases_zone(world, db):
    db.events(old=1).policy().sql(
        "CREATE TABLE seen (zone text)", on_delete("INSERT INTO seen SELECT current_setting('TimeZone')")
    )
    db.admin(f"ALTER DATABASE {db.name} SET TimeZone = 'Japan'")
    world.run("--execute")
    assert db.ids("seen", "zone") == ["Japan"]
    for name in ("Japan", "UTC"):
        world.file(f"data/{name}", age=10**7)
    active = f"""{{ database = "{db.url}", query = "SELECT current_setting('TimeZone')" }}"""
    world.config(f'[policy.files]\nroot = "@/data"\nmax_age = "1d"\nmin_keep = 0\nactive = {active}')
    world.run("--execute")
    assert world.names() == ["Japan"]


@pytest.mark.parametrize("where", ["true", "id > 1"], ids=["amid others", "first"])
def test_a_time_that_is_not_a_number_stays_and_fills_no_slot(world, db, where):
    db.sql(
        "CREATE TABLE events (id int PRIMARY KEY, at float8)",
        "INSERT INTO events VALUES (1, 1600000300), (2, 'NaN'), (3, 1600000100), (4, 1600000200)",
    )
    ran = db.policy(time_format="unix", max_age=None, keep_last=1, where=where).world.run("--execute")
    assert "its time cannot be read" in ran.out
    assert db.ids() == ([1, 2] if where == "true" else [1, 2, 4])


def test_an_integer_key_and_time_may_have_a_domain(world, db):
    db.sql(
        "CREATE DOMAIN number AS int; CREATE TABLE events (id number PRIMARY KEY, at number)",
        "INSERT INTO events VALUES (-1, 1600000000), (2, NULL), (3, extract(epoch FROM now()))",
    )
    db.policy(time_format="unix").world.sweep()
    assert db.ids() == [2, 3]
