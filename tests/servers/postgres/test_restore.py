"""A backup brings back all that cascades and triggers removed or changed."""

import pytest

from tests.servers.postgres.database import NEW, OLD, numbers, on_delete, once_before
from tests.support import seams

NOTES = """
    CREATE TABLE notes (id int PRIMARY KEY, event int, body text, j json);
    INSERT INTO notes VALUES (1, 1, E'a,"b"\\n\\\\', '{}'), (2, 2, '', NULL), (3, 4, NULL, NULL);
"""
TALLY = "CREATE TABLE tally ({} n int); INSERT INTO tally (n) VALUES (4);"
SCHEMAS = {
    "a chain of its own rows": """
        ALTER TABLE events ADD parent int REFERENCES events ON DELETE SET NULL;
        UPDATE events SET parent = nullif(id - 1, 0)""",
    "a tree below, and twins without a key": """
        CREATE TABLE parts (id int PRIMARY KEY, event int REFERENCES events ON DELETE CASCADE,
            above int REFERENCES parts ON DELETE CASCADE);
        CREATE TABLE bits (part int REFERENCES parts ON DELETE CASCADE, j json);
        INSERT INTO parts VALUES (1, 1, NULL), (2, 4, 1), (3, NULL, 2), (4, 4, NULL);
        INSERT INTO bits VALUES (3, '[]'), (3, '[]'), (4, NULL)""",
    "a cycle of tables": """
        CREATE TABLE parts (id int PRIMARY KEY, event int NOT NULL REFERENCES events ON DELETE CASCADE);
        INSERT INTO parts VALUES (10, 1), (20, 2);
        ALTER TABLE events ADD best int REFERENCES parts; UPDATE events SET best = id * 10 WHERE id < 3""",
    "two links in a row, and a default": """
        CREATE TABLE links (id int, "Odd key" text, a int REFERENCES events ON DELETE SET NULL,
            b int DEFAULT 4 REFERENCES events ON DELETE SET DEFAULT, PRIMARY KEY ("Odd key", id));
        INSERT INTO links VALUES (1, 'x"', 1, 2), (2, '', 3, 3), (3, 'y', 4, 4)""",
    "links without a key": """
        CREATE TABLE links (event int REFERENCES events ON DELETE SET NULL);
        INSERT INTO links VALUES (1), (1), (2), (NULL), (4)""",
    "a link whose change cascades": """
        CREATE TABLE links (id int PRIMARY KEY, event int UNIQUE REFERENCES events ON DELETE SET NULL);
        CREATE TABLE far (id int PRIMARY KEY, event int REFERENCES links (event) ON UPDATE CASCADE);
        INSERT INTO links VALUES (1, 1); INSERT INTO far VALUES (1, 1)""",
    "a trigger that deletes": NOTES + on_delete("DELETE FROM notes WHERE event = OLD.id"),
    "a trigger that blanks": NOTES + on_delete("UPDATE notes SET body = NULL, j = NULL WHERE event = OLD.id"),
    "a trigger that locks and catches": NOTES
    + on_delete(
        "PERFORM FROM notes FOR SHARE; DELETE FROM notes WHERE event = OLD.id; EXCEPTION WHEN OTHERS THEN NULL"
    ),
    "a trigger that counts": TALLY.format("id serial PRIMARY KEY,") + on_delete("UPDATE tally SET n = n - 1"),
    "a trigger that counts without a key": TALLY.format("") + on_delete("UPDATE tally SET n = n - 1"),
    "triggers that count both ways": TALLY.format("id serial PRIMARY KEY,")
    + on_delete("UPDATE tally SET n = n + CASE TG_OP WHEN 'INSERT' THEN 1 ELSE -1 END", "AFTER INSERT OR DELETE"),
}


@pytest.mark.parametrize("schema", SCHEMAS)
def test_the_database_is_as_it_was(world, db, schema):
    db.events(old=3).policy().sql(SCHEMAS[schema])
    before = db.dump()
    world.run("--execute")
    assert db.ids() == [4]
    for _ in range(2):
        db.restore()
        assert db.dump() == before


def test_a_link_that_was_set_again_stays(world, db):
    db.events(old=2).policy().sql(
        "CREATE TABLE links (id int PRIMARY KEY, event int REFERENCES events ON DELETE SET NULL, body text)",
        "INSERT INTO links VALUES (1, 1, 'old'), (2, 2, 'old')",
    )
    world.run("--execute")
    db.sql("UPDATE links SET body = 'new'; UPDATE links SET event = 3 WHERE id = 2")
    db.restore()
    assert db.sql("SELECT * FROM links ORDER BY id") == [(1, 1, "new"), (2, 3, "new")]


@pytest.mark.parametrize("is_triggered", [False, True])
@pytest.mark.parametrize("write", ["INSERT INTO bits VALUES (2, 1, 'new')", "UPDATE bits SET body = 'new'"])
def test_a_row_that_is_written_just_before_the_cascade_is_saved_as_it_went(world, db, write, is_triggered):
    db.events(old=2).policy().sql(
        "CREATE TABLE parts (id int PRIMARY KEY, event int REFERENCES events ON DELETE CASCADE)",
        "CREATE TABLE bits (id int PRIMARY KEY, part int REFERENCES parts ON DELETE CASCADE, body text)",
        "INSERT INTO parts VALUES (1, 1); INSERT INTO bits VALUES (1, 1, 'old')",
        on_delete("NULL") if is_triggered else "",
    )
    patch = db.meanwhile(write, seams.postgres_counting_effects)
    world.run("--execute", patch=patch)
    assert (db.ids(), db.ids("bits")) == ([3], [])
    db.restore()
    assert db.ids("bits", "body") == (["new", "old"] if "INSERT" in write else ["new"])


def test_what_another_session_does_meanwhile_is_not_undone(world, db):
    db.events(old=2).policy().sql(NOTES, on_delete("DELETE FROM notes WHERE id = 1"))
    write = f"import psycopg; psycopg.connect({db.url!r}, autocommit=True).execute('DELETE FROM notes WHERE id = 3')"
    world.run("--execute", patch=once_before(seams.postgres_counting_effects, write, call=3))
    assert db.ids("notes") == [2]
    db.restore()
    assert db.ids("notes") == [1, 2]


def test_large_objects_come_back_with_their_grants(world, db):
    db.events(old=3).policy().sql(
        "ALTER TABLE events ADD data oid",
        "UPDATE events SET data = lo_from_bytea(100 + id, repeat('x', (id - 1) * 1024 * 1024 + id / 3)::bytea)",
        "GRANT SELECT ON LARGE OBJECT 102 TO PUBLIC",
        on_delete("PERFORM lo_unlink(OLD.data)"),
    )
    objects = "SELECT oid, md5(lo_get(oid)), lomowner, lomacl::text FROM pg_largeobject_metadata ORDER BY 1"
    before = db.sql(objects)
    assert "pg_largeobject" in world.run().out and "pg_largeobject" in world.run("--execute").out
    assert db.sql(objects) == before[3:]
    for _ in range(2):
        db.restore()
        assert db.sql(objects) == before


@pytest.mark.parametrize(
    "action",
    ["TRUNCATE notes", "DROP TABLE notes", "ALTER TABLE notes DROP body", "PERFORM lo_put(7, 0, 'y')"],
)
def test_a_row_stays_if_the_backup_could_not_undo_its_trigger(world, db, action):
    db.events(old=2).policy(on_change="proceed").sql(
        NOTES, "SELECT lo_from_bytea(7, 'x')", on_delete(f"IF OLD.id = 2 THEN {action}; END IF")
    )
    notes = db.dump()["notes"]
    assert "set backup = false" in world.run("--execute").out
    assert (db.ids(), db.dump()["notes"], db.sql("SELECT lo_get(7)")) == ([2, 3], notes, [(b"x",)])
    db.policy(backup=False, on_change="proceed").world.run("--execute")
    assert db.ids() == [3]


def test_a_table_that_the_role_cannot_read_keeps_only_the_rows_that_need_it(world, db):
    db.events(old=3).policy()
    db.admin(NOTES + on_delete("DELETE FROM notes WHERE id = 1 AND event = OLD.id"))
    db.admin("ALTER FUNCTION act SECURITY DEFINER")
    ran = world.run("--execute")
    assert "grant SELECT" in ran.out and numbers(ran.targets("SKIPPED (trigger")) == [1]
    assert (db.ids(), len(db.dump()["notes"])) == ([1, 4], 3)


def test_the_documented_grants_are_enough_for_heirs_and_partitions(world, db):
    db.admin(f"""
        CREATE TABLE events (id int PRIMARY KEY, at timestamptz);
        CREATE TABLE heir (PRIMARY KEY (id)) INHERITS (events);
        CREATE TABLE parts (id int PRIMARY KEY, event int REFERENCES events ON DELETE CASCADE) PARTITION BY HASH (id);
        CREATE TABLE part PARTITION OF parts FOR VALUES WITH (MODULUS 1, REMAINDER 0);
        INSERT INTO events VALUES (1, {OLD}), (3, {NEW}); INSERT INTO heir VALUES (2, {OLD});
        INSERT INTO parts VALUES (1, 1);
        GRANT SELECT, UPDATE, DELETE ON events TO app; GRANT SELECT ON parts TO app""")
    before = db.dump()
    db.policy().world.sweep()
    assert (db.ids(), db.ids("parts")) == ([3], [])
    db.admin("GRANT ALL ON events, heir, parts TO app")
    db.restore()
    assert db.dump() == before
