"""Only `vacuum = true` shrinks the file, and only where there is room to rewrite it."""

import re

import pytest

from tests.support.databases import EVENTS, Db


def freed(ran):
    return int(re.search(r"freed_bytes=(\d+)", ran.out)[1])


def test_deleting_alone_claims_no_freed_space(world):
    db = Db(world).fill(3000, 1)
    db.policy()
    size = db.path.stat().st_size
    assert freed(world.sweep()) == 0
    assert db.path.stat().st_size == size


@pytest.mark.parametrize("journal", ["wal", "delete"])
def test_vacuum_shrinks_the_file_and_reports_by_how_much(world, journal):
    db = Db(world, journal=journal).fill(3000, 1)
    db.policy(vacuum="true")
    before = db.path.stat().st_blocks
    ran = world.run("--execute")
    assert freed(ran) == 512 * (before - db.path.stat().st_blocks) > 100_000
    assert ran.targets("ALSO (vacuum)") == [str(db.path)]
    assert db.column() == [3001]


@pytest.mark.root
def test_vacuum_without_room_is_left_out(world, mounts):
    mounts.tmpfs("app", "size=512k")
    db = Db(world).fill(10, 4000)
    db.policy(vacuum="true")
    ran = world.run("--execute")
    assert "WARNING: not vacuumed, as it needs " in ran.out
    assert not ran.targets("ALSO (vacuum)")
    assert db.column() == list(range(11, 4011))


@pytest.mark.parametrize("columns", ["(body)", "(id INT PRIMARY KEY, body)", "(id INTEGER PRIMARY KEY DESC, body)"])
def test_vacuum_that_could_move_the_rowids_of_any_table_is_left_out(world, columns):
    db = Db(
        world,
        f"""{EVENTS}; CREATE TABLE notes {columns}; CREATE VIRTUAL TABLE words USING fts5(body, content = notes);
        INSERT INTO notes (rowid, body) VALUES (2, 'apple'), (3, 'pear');
        INSERT INTO words (words) VALUES ('rebuild')""",
    ).fill(2, 1)
    db.policy(vacuum="true")
    for ran in (world.run(), world.run("--execute")):
        assert ran.out.count("WARNING: not vacuumed, as that could change the rowids") == 1
        assert "no INTEGER PRIMARY KEY (notes)" in ran.out
        assert "(vacuum)" not in ran.out
    assert (db.column("SELECT body FROM words('apple')"), db.column()) == (["apple"], [3])


def test_tables_whose_rowids_cannot_move_or_do_not_matter_allow_the_vacuum(world):
    db = Db(
        world,
        f"""{EVENTS}; CREATE TABLE a (k TEXT PRIMARY KEY) WITHOUT ROWID; CREATE VIRTUAL TABLE b USING fts4(body);
        CREATE TABLE c (id INTEGER PRIMARY KEY AUTOINCREMENT, x UNIQUE); ANALYZE""",
    ).fill(2, 1)
    db.policy(vacuum="true")
    assert world.sweep().targets("ALSO (vacuum)") == [str(db.path)]


def test_table_made_during_the_run_stops_the_vacuum(world):
    db = Db(world).fill(2, 1)
    db.policy(vacuum="true")
    patch = f"""
        import sqlite3
        def meddle(database, _):
            sqlite3.connect({str(db.path)!r}).executescript("CREATE TABLE u (x); INSERT INTO u (rowid) VALUES (7)")
        seams.sqlite_vacuum.before(meddle)
    """
    assert "no INTEGER PRIMARY KEY (u)" in world.run("--execute", patch=patch).out
    assert (db.column("SELECT rowid FROM u"), db.column()) == ([7], [3])
