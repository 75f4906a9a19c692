"""Bad input and forbidden places name their cause, delete nothing, and leave other policies running."""

import os

import pytest

from tests.support import seams
from tests.support.databases import EVENTS, Db, after_planning
from tests.support.patches import setting

IMPATIENT = setting(seams.sqlite_lock_seconds, 0.1)
OTHER = '[policy.other]\nroot = "@/data"\nmax_age = "1h"\nmin_keep = 0\n'


def refusal(db, code, patch=None, more="", **keys):
    db.world.file("data/old", age=7200)
    db.policy(more=OTHER + more, **keys)
    ran = db.world.run("--execute", code=code, patch=patch)
    assert ran.names("DELETED") == ["old"]
    (line,) = [line for line in ran.out.splitlines() if line.startswith(("[p] FAILED", "[p] ABORT"))]
    return line


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"table": '"tt"'}, "has no table 'tt', so correct `table`; it has: t)"),
        ({"table": '"t; DROP TABLE t"'}, "has no table"),
        ({"table": '"v"'}, "is a view"),
        ({"table": '"words"'}, "virtual"),
        ({"table": '"words_content"'}, "internal"),
        ({"time_column": '"notes"'}, "no column 'notes', so correct `time_column`; it has: id, at, note)"),
        ({"group_by": '"parent"'}, "no column 'parent', so correct `group_by`"),
        ({"where": "'\"nose\" <> 1'"}, "no such column: nose"),
        ({"where": '"note ="'}, "`where` is not a valid condition"),
        ({"where": '"0) OR (1"'}, "stray )"),
        ({"where": '"1; DELETE FROM t"'}, "stray ;"),
        ({"where": '"id = ?"'}, "stray ?"),
        ({"where": '"note = \'x"'}, "stray '"),
        ({"where": '"-- later"'}, "incomplete"),
        ({"where": '"json(note)"'}, "malformed JSON"),
    ],
)
def test_policy_that_does_not_fit_the_schema_fails(world, keys, words):
    db = Db(world, f"{EVENTS}; CREATE VIEW v AS SELECT * FROM t; CREATE VIRTUAL TABLE words USING fts5(at)").fill(2)
    assert words in refusal(db, 1, **keys)
    assert db.column() == [1, 2]


@pytest.mark.parametrize("keys", [{"root": '"/srv"'}, {"min_free": '"10%"'}, {"time_format": None}])
def test_key_that_makes_no_sense_is_a_config_error(world, keys):
    db = Db(world).fill(1)
    db.policy(**keys)
    assert next(iter(keys)) in world.run("--execute", code=2).err
    assert db.column() == [1]


def test_mistyped_database_is_not_created(world):
    line = refusal(Db(world), 3, database='"@/app/typo.db"')
    assert "ABORT (root): the database " in line
    assert world.names("app") == ["app.db"]


@pytest.mark.parametrize("name", ["odd.db", "app.db-journal"])
@pytest.mark.parametrize("make", [os.mkfifo, os.mkdir])
def test_database_or_sidecar_that_is_no_file_does_not_hang(world, make, name):
    db = Db(world).fill(1)
    make(world / "app" / name)
    assert "is not a regular file" in refusal(db, 1, database=f'"@/app/{name.partition("-")[0]}"')


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (lambda data: b"not a database" * 100, "file is not a database; check the path"),
        (lambda data: data[:-4096] + b"\xff" * 4096, "malformed; run PRAGMA integrity_check"),
        (lambda data: data[:8192], "malformed"),
        (lambda data: b"", "has no table"),
    ],
)
def test_corrupt_database_is_left_as_it_is(world, damage, words):
    db = Db(world).fill(500)
    db.path.write_bytes(damaged := damage(db.path.read_bytes()))
    assert words in refusal(db, 1)
    assert db.path.read_bytes() == damaged


@pytest.mark.parametrize(("journal", "lock"), [("delete", "EXCLUSIVE"), ("delete", "DEFERRED"), ("wal", "IMMEDIATE")])
def test_locked_database_is_one_failure(world, journal, lock):
    db = Db(world, journal=journal).fill(2500)
    with db.connect() as application:
        application.execute(f"BEGIN {lock}")
        application.execute("SELECT count(*) FROM t").fetchall()
        assert "database is locked; another program holds it" in refusal(db, 1, patch=IMPATIENT)
    assert len(db.column()) == 2500
    assert world.run("--execute", "-p", "p").footer == "Done. deleted=2500 skipped=0 mode=--execute"


def test_lock_that_is_released_in_time_is_waited_for(world):
    db = Db(world).fill(2, 1)
    db.policy(backup="false")
    lock = (
        f"import sqlite3, threading; c = sqlite3.connect({str(db.path)!r}, check_same_thread=False); "
        "c.execute('BEGIN EXCLUSIVE'); threading.Timer(0.3, c.close).start()"
    )
    world.run("--execute", patch=after_planning(lock))
    assert db.column() == [3]


def test_database_outside_the_boundary_aborts_even_through_a_link(world):
    db = Db(world).fill(1)
    link = world.link("inside/app.db", db.path)
    line = refusal(db, 3, database=f'"{link}"', settings='boundary = ["@/inside", "@/data"]')
    assert "ABORT (root)" in line
    assert "outside the boundary" in line
    assert db.column() == [1]


@pytest.mark.parametrize("area", ["@/app", "@/app/*.db"])
def test_database_in_a_protected_area_needs_allow_tier(world, area):
    db, areas = Db(world).fill(1, 1), f'[areas]\nruntime_state = "{area}"'
    assert "ABORT (tier)" in refusal(db, 3, more=areas)
    assert db.column() == [1, 2]
    db.policy(allow_tier='"runtime_state"', more=areas)
    world.sweep()
    assert db.column() == [2]


def test_database_in_sweepers_own_state_aborts(world):
    db = Db(world, relative="state/app.db").fill(1)
    assert "ABORT (self)" in refusal(db, 3)
    assert db.column() == [1]


@pytest.mark.root
def test_read_only_filesystem_is_one_failure(world, mounts):
    mounts.tmpfs("app")
    db = Db(world).fill(2)
    assert os.system(f"mount -o remount,ro {world / 'app'}") == 0
    assert "check that it and its directory are writable" in refusal(db, 1)
    assert db.column() == [1, 2]


@pytest.mark.parametrize(
    ("schema", "words"),
    [
        ("CREATE TABLE c (t REFERENCES t (note) ON DELETE CASCADE)", "foreign key mismatch"),
        ("CREATE TABLE c (t REFERENCES t (typo))", "foreign key mismatch"),
        ("CREATE TABLE c (t REFERENCES t ON DELETE CASCADE); CREATE TABLE d (c REFERENCES c)", "foreign key mismatch"),
        ("CREATE TRIGGER x AFTER DELETE ON t BEGIN SELECT notify(old.id); END", "no such function: notify"),
    ],
)
def test_table_that_sqlite_cannot_delete_from_fails_in_the_dry_run_and_before_the_backup(world, schema, words):
    db = Db(world, f"{EVENTS}; {schema}").fill(2)
    db.policy()
    assert f"cannot delete from 't' ({words}" in world.sweep(code=1).out
    assert (db.column(), db.backups()) == ([1, 2], [])
