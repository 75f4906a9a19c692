"""No cascade or trigger deletes or changes what is held, under review, under a floor, or missing from the backup."""

import pytest

from tests.support import seams
from tests.support.databases import EVENTS, Db, read_copy, row_names
from tests.support.patches import after

CHILD = "CREATE TABLE c (id INTEGER PRIMARY KEY, at, t {}, note)"
TRIGGER = CHILD + "; CREATE TRIGGER x BEFORE DELETE ON t BEGIN {}; END"
KEYS = {
    "cascade": CHILD.format("REFERENCES t ON DELETE CASCADE"),
    "set null": CHILD.format("REFERENCES t ON DELETE SET NULL"),
    "set default": CHILD.format("DEFAULT 3 REFERENCES t ON DELETE SET DEFAULT"),
}
TRIGGERS = {
    "delete": TRIGGER.format("", "DELETE FROM c WHERE t = old.id"),
    "erase": TRIGGER.format("", "UPDATE c SET note = NULL WHERE t = old.id"),
    "replace by rowid": TRIGGER.format("", "REPLACE INTO c VALUES (old.id, 1e9, NULL, 'other')"),
    "replace by the table": TRIGGER.format(
        "UNIQUE ON CONFLICT REPLACE", "INSERT INTO c VALUES (-old.id - 1, 1e9, old.id, 'other')"
    ),
    "update or replace": TRIGGER.format(
        "UNIQUE", "INSERT INTO c VALUES (-old.id - 1, 1e9, 0, ''); UPDATE OR REPLACE c SET t = old.id WHERE t = 0"
    ),
    "cascade of a trigger": "CREATE TABLE m (id INTEGER PRIMARY KEY); INSERT INTO m VALUES (1), (2); "
    + TRIGGER.format("REFERENCES m ON DELETE SET NULL", "DELETE FROM m WHERE id = old.id"),
}
TIES = KEYS | TRIGGERS


def family(world, tie, children=2):
    """Rows 1 and 2 are due. The child of the first is 100 days old, and that of the second is new."""
    db = Db(world, f"{EVENTS}; {TIES[tie]}").fill(2, 1)
    db.insert([(1, db.ago(100), 1, "a"), (2, db.ago(1), 2, "b")][:children], "c")
    return db


def other(db, rules, table="c"):
    keys = f'kind = "rows"\ndatabase = "{db.path}"\ntable = "{table}"\ntime_column = "at"\ntime_format = "unix"'
    return f'[policy.other]\n{keys}\nmax_age = "50d"\n{rules}'


def intact(db):
    return db.column("SELECT id FROM c WHERE t = id AND note IN ('a', 'b')")


def execute(world, tie):
    """Only what foreign keys do is in the plan."""
    return world.sweep("-p", "p") if tie in KEYS else world.run("-p", "p", "--execute")


def after_backup(db, sql):
    return after(
        seams.sqlite_backing_up,
        f"import sqlite3; c = sqlite3.connect({str(db.path)!r}); c.executescript({sql!r}); c.close()",
    )


@pytest.mark.parametrize("tie", TIES)
def test_floor_of_another_policy_keeps_the_row_that_would_touch_it(world, tie):
    db = family(world, tie)
    db.policy(more=other(db, 'min_age = "7d"\nmin_keep = 0'))
    assert row_names(execute(world, tie).targets("SKIPPED (policy")) == ["2"]
    assert (db.column(), intact(db)) == ([2, 3], [2])


@pytest.mark.parametrize("tie", ["cascade", "delete"])
@pytest.mark.parametrize(
    ("rules", "kept"),
    [
        ("", [2]),
        ("min_keep = 0", []),
        ("min_keep = 2", [1, 2]),
        ("min_keep = 0\nkeep_first = 1", [1]),
        ('group_by = "note"', [1, 2]),
        ("where = \"c.note = 'a'\"", [1]),
        ('min_keep = 0\nmin_age = "7d"\nwhere = "t IN (SELECT id FROM t)"', [2]),
        ('where = "typo"', [1, 2]),
        ("review = true", [1, 2]),
    ],
)
def test_each_floor_keeps_just_its_rows(world, tie, rules, kept):
    db = family(world, tie)
    db.policy(more=other(db, rules))
    execute(world, tie)
    assert (db.column(), intact(db)) == ([*kept, 3], kept)


@pytest.mark.parametrize(("time_format", "scale"), [("unix", 1), ("unix_ms", 1000)])
@pytest.mark.parametrize("index", ["", "CREATE INDEX im ON m (t); CREATE INDEX ic ON c (t)"])
def test_a_plan_finds_the_floors_at_the_end_of_a_chain(world, time_format, scale, index):
    middle = "CREATE TABLE m (id INTEGER PRIMARY KEY, t INTEGER REFERENCES t ON DELETE CASCADE)"
    db = Db(world, f"{EVENTS}; {middle}; {CHILD.format('INTEGER REFERENCES m ON DELETE CASCADE')}; {index}").fill(6, 1)
    db.insert([(n, n) for n in range(1, 7)], "m")
    times = [db.ago(days) * scale for days in (300, 200, 100, 6, 1)]
    db.insert([(n, time, n, "") for n, time in enumerate([*times, None], 1)], "c")
    db.policy(more=other(db, 'keep_first = 1\nmin_age = "7d"').replace('"unix"', f'"{time_format}"'))
    assert row_names(world.sweep("-p", "p").targets("DELETED")) == ["2", "3"]
    assert db.column("SELECT id FROM c") == [1, 4, 5, 6]


def test_held_row_satisfies_no_floor(world):
    db = family(world, "cascade")
    db.policy(more=other(db, ""))
    world.run("hold", "app/app.db#c/2")
    execute(world, "cascade")
    assert intact(db) == [1, 2]


@pytest.mark.parametrize("encoding", ["UTF-8", "UTF-16le"])
def test_floor_finds_rows_with_odd_keys(world, encoding):
    child = "CREATE TABLE c (a, b, at, t REFERENCES t ON DELETE CASCADE, PRIMARY KEY (a, b)) WITHOUT ROWID"
    db = Db(world, f"PRAGMA encoding = '{encoding}'; {EVENTS}; {child}").fill(2, 1)
    db.insert([("é\0x", b"\xff", db.ago(90), 1), ("", 1.5, db.ago(80), 2)], "c")
    db.policy(more=other(db, "min_keep = 0\nkeep_first = 1"))
    world.sweep("-p", "p")
    assert (db.column(), db.column("SELECT t FROM c")) == ([1, 3], [1])


@pytest.mark.parametrize("tie", TIES)
def test_held_row_is_neither_deleted_nor_changed(world, tie):
    db = family(world, tie)
    db.policy()
    world.run("hold", "app/app.db#c/2")
    world.sweep()
    kept = [2] if tie in KEYS else [1, 2]
    assert (db.column(), intact(db)) == ([*kept, 3], kept)
    assert ("all-blocked" in world.run("status", code=None).out) == (tie in TRIGGERS)


@pytest.mark.parametrize("protection", ["hold", "review = true", ""])
@pytest.mark.parametrize(
    "tie",
    [
        "note REFERENCES t ON DELETE SET NULL)",
        "note); CREATE TRIGGER x AFTER DELETE ON t BEGIN UPDATE t SET note = NULL WHERE note = old.id; END",
    ],
)
def test_protected_row_of_the_same_table_is_not_changed(world, tie, protection):
    db = Db(world, f"CREATE TABLE t (id INTEGER PRIMARY KEY, at, {tie}")
    db.insert([(1, db.ago(90), None), (2, db.ago(90), None), (3, db.ago(1), 1), (4, db.ago(1), 2)])
    db.policy(more="" if protection == "hold" else other(db, f'where = "id = 4"\n{protection}', "t"))
    if protection == "hold":
        world.run("hold", "app/app.db#t/4")
    world.run("-p", "p", "--execute")
    assert (db.column(), db.column("SELECT note FROM t")) == ([2, 3, 4], [None, None, 2])


def test_trigger_replaces_no_other_row_of_the_table(world):
    trigger = "CREATE TRIGGER x AFTER DELETE ON t WHEN old.id = 2 BEGIN REPLACE INTO t VALUES (3, 0, ''); END"
    db = Db(world, f"{EVENTS}; {trigger}").fill(2, 1)
    db.policy()
    world.run("--execute")
    assert db.column("SELECT id FROM t WHERE at") == [2, 3]


def test_trigger_may_add_rows_to_a_protected_table(world):
    db = Db(
        world, f"{EVENTS}; " + TRIGGER.format("", "INSERT INTO c (t, note) VALUES (old.id, replace('a', 'a', 'b'))")
    )
    db.fill(2, 1).policy(more=other(db, "review = true"))
    world.run("hold", "app/app.db#c")
    world.sweep("-p", "p")
    assert (db.column(), db.column("SELECT t FROM c")) == ([3], [1, 2])


@pytest.mark.parametrize("protection", ["hold", "", 'min_keep = 0\nmin_age = "7d"'])
def test_protected_row_that_comes_after_the_plan_stays(world, protection):
    db = family(world, "cascade", children=1)
    db.script(f"INSERT INTO c VALUES (9, {db.ago(60)}, NULL, '')")
    db.policy(more="" if protection == "hold" else other(db, protection))
    if protection == "hold":
        world.run("hold", "--force", "app/app.db#c/2")
    world.run("-p", "p", "--execute", patch=db.meanwhile(f"INSERT INTO c VALUES (2, {db.ago(0)}, 2, 'b')"))
    assert (db.column(), intact(db)) == ([2, 3], [2])


@pytest.mark.parametrize("tie", TIES)
def test_row_that_is_written_after_the_backup_stays_until_the_next(world, tie):
    db = family(world, tie, children=1)
    db.policy()
    ran = world.run("--execute", patch=after_backup(db, "INSERT INTO c VALUES (2, 0, 2, 'b')"))
    assert "a row of c is newer than the backup" in ran.out
    assert (db.column(), intact(db)) == ([2, 3], [2])
    world.run("--execute")
    assert (db.column(), intact(db)) == ([3], [])
    assert [read_copy(each, "SELECT note FROM c WHERE t = id AND note <> ''") for each in db.backups()] == [
        ["a"],
        ["b"],
    ]


@pytest.mark.parametrize("journal", ["delete", "wal"])
def test_only_the_row_that_differs_from_the_backup_stays(world, journal):
    schema = """CREATE TABLE t (id INTEGER PRIMARY KEY, at, note COLLATE NOCASE);
        CREATE TABLE total (n); INSERT INTO total VALUES (4);
        CREATE TRIGGER x AFTER DELETE ON t BEGIN UPDATE total SET n = n - 1; END"""
    db = Db(world, schema, journal=journal).fill(3, 1)
    db.policy()
    world.run(
        "--execute", patch=after_backup(db, "UPDATE t SET note = upper(note) WHERE id = 2; UPDATE total SET n = 9")
    )
    assert (db.column(), db.column("SELECT n FROM total")) == ([2, 4], [7])
    assert list((world / "state/backups").iterdir()) == db.backups()


def test_dry_run_names_the_tables_that_triggers_touch(world):
    schema = """CREATE TABLE c (id INTEGER PRIMARY KEY); CREATE TABLE g (c REFERENCES c ON DELETE SET NULL);
        CREATE TABLE log (x); CREATE TABLE apart (x); CREATE VIRTUAL TABLE words USING fts5(note);
        CREATE TRIGGER x AFTER DELETE ON t BEGIN DELETE FROM c; DELETE FROM words; END;
        CREATE TRIGGER y AFTER DELETE ON c BEGIN INSERT INTO log VALUES (1); END;
        CREATE TRIGGER z AFTER INSERT ON t BEGIN DELETE FROM apart; END"""
    db = Db(world, f"{EVENTS}; {schema}").fill(1, 1)
    db.policy()
    lines = [line.partition("(trigger: may ")[2] for line in world.run().out.splitlines() if "(trigger" in line]
    named = {"c": "delete", "g": "update", "log": "insert", "words": "delete"}
    assert lines == [f"{verb}): {db.path}#{table}" for table, verb in named.items()]


def test_a_floor_binds_cascades_until_the_edit_that_drops_it_is_approved(world):
    db, world.tests_edits = family(world, "cascade"), True
    db.policy(more=other(db, 'min_age = "7d"\nmin_keep = 0'))
    world.run("-p", "other", "--execute")
    db.policy(more=other(db, "min_keep = 0").replace("50d", "1h"))
    world.sweep("-p", "p")
    assert (db.column(), intact(db)) == ([2, 3], [2])
    world.run("approve", "other", "--yes")
    world.sweep("-p", "p")
    assert (db.column(), intact(db)) == ([3], [])


@pytest.mark.parametrize("moved", ["app/events.db", "events.db"])
def test_a_hold_on_a_row_follows_its_database_through_a_rename(world, moved):
    db = Db(world).fill(2, 1)
    db.policy()
    world.run("hold", held := f"{db.path}#t/1")
    db.path = db.path.rename(world / moved)
    db.policy()
    world.sweep()
    assert db.column() == [1, 3]
    world.run("release", held)
    world.sweep()
    assert db.column() == [3]
