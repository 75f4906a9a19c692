"""The saved rows."""

import pytest

from tests.servers.postgres.database import NEW, OLD, once_before
from tests.support import seams


def test_every_value_comes_back_even_after_a_column_was_added(world, db):
    db.sql(
        """CREATE TABLE events (
            id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY DEFERRABLE, at timestamptz, saved text, j jsonb, b bytea,
            a text[], twice int GENERATED ALWAYS AS (id * 2) STORED
        )""",
        rf"""INSERT INTO events (at, saved, j, b, a) VALUES
            ({OLD}, E'\n\\.\n\\quit\r\t"é😀:x', '{{"a": "\\n"}}', '\x00', '{{"a,b",NULL}}'),
            ({OLD}, '', 'null', '', '{{}}'), ({OLD}, NULL, NULL, NULL, NULL), ({NEW}, '\N', NULL, NULL, NULL)""",
    )
    before = db.sql("SELECT * FROM events ORDER BY id")
    db.policy().world.sweep()
    assert db.ids() == [4] and db.backups()[0].stat().st_mode & 0o777 == 0o600
    db.sql("ALTER TABLE events ADD later int NOT NULL DEFAULT 7")
    for _ in range(2):
        db.restore()
        assert db.sql("SELECT * FROM events ORDER BY id") == [(*row, 7) for row in before]


def test_rows_with_a_generated_key_come_back(world, db):
    db.sql(
        "CREATE TABLE events (id int GENERATED ALWAYS AS (n * 10) STORED PRIMARY KEY, n int, at timestamptz)",
        f"INSERT INTO events (n, at) VALUES (1, {OLD}), (2, {NEW})",
    )
    db.policy().world.run("--execute")
    assert db.ids() == [20]
    for _ in range(2):
        db.restore()
        assert db.ids() == [10, 20]


def test_the_rows_are_synced_before_the_commit(world, db):
    patch = """
import os
sync, synced = os.fdatasync, {}
def remember(descriptor):
    sync(descriptor)
    path = os.readlink(f"/proc/self/fd/{descriptor}")
    if path.endswith(".sql"):
        synced[path] = open(path).read()
def check(session):
    ((path, text),) = synced.items()
    assert "\\n(2," in text and text == open(path).read()
os.fdatasync = remember
seams.postgres_session_commit.before(check)
"""
    db.events(old=2).policy().world.run("--execute", patch=patch)
    assert db.ids() == [3]


def test_rows_that_cannot_be_saved_stay_and_the_torn_script_still_loads(world, db):
    fill = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (120_000,) * 2)"
    db.events(old=100).policy().sql("UPDATE events SET status = repeat('x', 2000)")
    ran = world.run("--execute", code=1, patch=once_before(seams.postgres_deleting, fill))
    assert "cannot save the rows" in ran.out
    assert 0 < len(ran.targets("DELETED")) == 101 - len(db.ids()) < 100
    db.restore()
    assert len(db.ids()) == 101


@pytest.mark.parametrize(("keys", "code", "left"), [({"backup_dir": "@/pgpass/x"}, 1, 3), ({"backup": False}, 0, 1)])
def test_rows_go_without_a_backup_only_if_it_is_turned_off(world, db, keys, code, left):
    db.events(old=2).policy(**keys).world.run("--execute", code=code)
    assert (len(db.ids()), db.backups()) == (left, [])


def test_only_the_newest_backups_stay(world, db):
    db.events(old=0).policy(backup_keep=2)
    for number in (10, 11, 12):
        db.sql(f"INSERT INTO events VALUES ({number}, {OLD})")
        world.run("--execute")
    db.restore()
    assert (db.ids(), len(db.backups())) == ([1, 11, 12], 2)
