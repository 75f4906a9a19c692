"""Which rows go, and what happens when the application changes them meanwhile."""

import sys

import pytest

from sweeper.stores.sql.sqlite.deletion import TURN_SECONDS, Pacer
from tests.support import seams
from tests.support.databases import EVENTS, Db, after_planning, row_names
from tests.support.patches import setting
from tests.support.world import targets


def test_idle_rows_go_and_each_has_one_line(world):
    db = Db(world)
    db.insert([(1, db.ago(45), ""), (2, db.ago(5), "")])
    db.policy(preset='"sessions"', max_age=None, min_keep=None)
    ran = world.sweep()
    assert targets(world.audit(), "DELETED") == [f"{db.path}#t/1"]
    assert ran.footer == "Done. deleted=1 skipped=0 mode=--execute"
    assert db.column() == [2]


def test_empty_table_gives_zero_and_no_backup(world):
    db = Db(world)
    db.policy(vacuum="true")
    ran = world.sweep()
    assert ran.footer == "Done. deleted=0 skipped=0 mode=--execute"
    assert "ALSO" not in ran.out
    assert not db.backups()


def test_rows_outside_where_are_neither_counted_nor_touched(world):
    db = Db(world)
    db.insert([(1, db.ago(90), "done"), (2, db.ago(90), "open"), (3, db.ago(90), None), (4, db.ago(1), "a;b -- ?")])
    db.policy(where="""'''note = 'done' OR "note" = 'a;b -- ?' -- a comment'''""")
    assert "total=2 candidates=1 " in world.sweep().out
    assert db.column() == [2, 3, 4]


@pytest.mark.parametrize(
    ("keys", "left"),
    [
        ({"keep_last": 2}, [5, 6]),
        ({"max_count": 3, "keep_first": 1}, [1, 5, 6]),
        ({"keep_last": 1, "group_by": '"NOTE"'}, [2, 4, 5, 6]),
        ({"max_count": 2, "group_by": '"none"'}, [5, 6]),
        ({"max_age": '"1d"', "min_keep": None}, [6]),
    ],
)
def test_rules_floors_and_groups_apply(world, keys, left):
    db = Db(world)
    db.insert((n, db.ago(50 - n), group) for n, group in enumerate([None, None, 1, 1, "1", b"1"], start=1))
    db.policy(**{"max_age": None, **keys})
    world.sweep()
    assert db.column() == left


@pytest.mark.parametrize(("keys", "guard"), [({"min_keep": 3}, "min-keep"), ({"max_delete": '"50%"'}, "max-delete")])
def test_policy_guards_abort_before_the_backup(world, keys, guard):
    db = Db(world).fill(4, 2)
    db.policy(**keys)
    assert f"ABORT ({guard})" in world.sweep(code=3).out
    assert len(db.column()) == 6
    assert not db.backups()


@pytest.mark.parametrize(
    ("change", "detail"),
    [
        ("UPDATE t SET at = strftime('%s') WHERE id = 2", "its time"),
        ("UPDATE t SET at = NULL WHERE id = 2", "its time"),
        ("UPDATE t SET at = datetime() WHERE id = 2", "its time"),
        ("UPDATE t SET note = 'open' WHERE id = 2", "it no longer meets `where`"),
        ("UPDATE t SET kind = 'b' WHERE id = 2", "its group"),
    ],
)
def test_row_that_changes_after_planning_stays(world, change, detail):
    db = Db(world, "CREATE TABLE t (id INTEGER PRIMARY KEY, at, note, kind)")
    db.insert((n, db.ago(90), "done", "a") for n in (1, 2, 3))
    db.policy(where="\"note = 'done'\"", group_by='"kind"')
    ran = world.run("--execute", patch=db.meanwhile(change))
    assert f"SKIPPED (changed: {detail}): {db.path}#t/2\n" in ran.out
    assert row_names(ran.targets("DELETED")) == ["1", "3"]
    assert db.column() == [2]


def test_row_that_the_application_deleted_is_not_claimed(world):
    db = Db(world).fill(2, 1)
    db.policy()
    ran = world.run("--execute", patch=db.meanwhile("DELETE FROM t WHERE id = 1"))
    assert row_names(ran.targets("SKIPPED (changed: vanished)")) == ["1"]
    assert row_names(ran.targets("DELETED")) == ["2"]
    assert db.column() == [3]


def test_rowids_are_not_trusted_after_a_vacuum(world):
    db = Db(world, "CREATE TABLE t (at, note)")
    db.insert((db.ago(90), note) for note in ("gap", "goes", "newest"))
    db.script("DELETE FROM t WHERE note = 'gap'")
    db.policy(min_keep=None)
    ran = world.run("--execute", patch=db.meanwhile("VACUUM"))
    assert row_names(ran.targets("SKIPPED (changed")) == ["2"]
    assert db.column("SELECT note FROM t") == ["goes", "newest"]


@pytest.mark.parametrize(("backup", "code"), [("true", 1), ("false", 0)])
def test_database_replaced_after_planning_is_left_alone(world, backup, code):
    db, other = Db(world).fill(2), Db(world, relative="app/other.db").fill(2)
    db.policy(backup=backup)
    swap = after_planning(f"import os; os.rename({str(other.path)!r}, {str(db.path)!r})")
    assert "the database was replaced" in world.run("--execute", patch=swap, code=code).out
    assert db.column() == [1, 2]


WRITER = """
import select, sqlite3, sys, time
connection = sqlite3.connect(sys.argv[1], timeout=30, isolation_level=None)
print(flush=True)
backlogs = []
while not select.select([sys.stdin], [], [], 0.002)[0]:
    connection.execute("INSERT INTO t VALUES (NULL, ?, 'live')", [time.time()])
    backlogs += connection.execute("SELECT min(id) FROM t").fetchone()
print(len(backlogs), len(set(backlogs)))
"""


@pytest.mark.parametrize("journal", ["wal", "delete"])
def test_application_keeps_writing_between_the_transactions(world, journal):
    db = Db(world, EVENTS, journal=journal).fill(50_000, 1)
    db.policy()
    writer = world.spawn([sys.executable, "-c", WRITER, db.path], stdin=-1, stdout=-1)
    writer.stdout.readline()
    ran = world.run("--execute")
    written, states_seen = map(int, writer.communicate()[0].split())
    assert ran.footer == "Done. deleted=50000 skipped=0 mode=--execute"
    assert db.column() == list(range(50_001, 50_002 + written))
    assert states_seen > 2, "it wrote only before and after"
    assert db.column("PRAGMA integrity_check") == ["ok"]
    assert db.column("PRAGMA journal_mode") == [journal]


@pytest.mark.parametrize("key", ["INTEGER PRIMARY KEY, at)", "TEXT PRIMARY KEY, at)", "PRIMARY KEY, at) WITHOUT ROWID"])
def test_changed_and_vanished_rows_leave_a_set_and_the_rest_of_it_goes(world, key):
    db = Db(world, f"CREATE TABLE t (id {key}")
    db.insert((n, db.ago(90) + n) for n in range(1, 8))
    db.policy(backup="false")
    change = "DELETE FROM t WHERE id IN (2, 5); UPDATE t SET at = strftime('%s') WHERE id = 4"
    ran = world.run("--execute", patch=db.meanwhile(change))
    assert row_names(ran.targets("SKIPPED (changed: vanished)")) == ["2", "5"]
    assert row_names(ran.targets("DELETED")) == ["1", "3", "6", "7"]
    assert db.column("SELECT id + 0 FROM t") == [4]


def test_row_added_in_a_gap_between_planned_rows_stays(world):
    db = Db(world)
    db.insert((n, db.ago(90), "") for n in (1, 2, 4, 5))
    db.policy(backup="false")
    ran = world.run("--execute", patch=db.meanwhile(f"INSERT INTO t VALUES (3, {db.ago(90)}, '')"))
    assert (row_names(ran.targets("DELETED")), db.column()) == (["1", "2", "4", "5"], [3])


def test_row_that_an_earlier_deletion_renews_stays(world):
    renew = "CREATE TRIGGER x AFTER DELETE ON t BEGIN UPDATE t SET at = strftime('%s') WHERE id = old.id + 1; END"
    db = Db(world, f"{EVENTS}; {renew}").fill(4)
    db.policy(backup="false")
    assert row_names(world.run("--execute").targets("SKIPPED (changed: its time)")) == ["2", "4"]
    assert db.column() == [2, 4]


def test_set_that_takes_too_long_is_undone_and_goes_in_parts(world):
    db = Db(world, f"{EVENTS}; CREATE TABLE c (t INTEGER REFERENCES t ON DELETE CASCADE); CREATE INDEX i ON c (t)")
    db.fill(8, 1).insert([(n % 9 + 1,) for n in range(27_000)], "c")
    db.policy(backup="false")
    ran = world.run("--execute", patch=setting(seams.sqlite_overrun_factor, 0))
    assert row_names(ran.targets("DELETED")) == list("12345678")
    assert ran.targets("ALSO (cascade: 24000 rows)") == [f"{db.path}#c"]
    assert (db.column(), db.column("SELECT DISTINCT t FROM c")) == ([9], [9])


def settled_size(working, committing, subquery=0.0):
    """Returns the size after many transactions, whose costs are functions of their size."""
    pacer = Pacer()
    pacer.subquery_seconds = subquery
    for _ in range(30):
        size = pacer.next_size()
        pacer.record_work(size, working(size), committing(size))
    return pacer.next_size()


@pytest.mark.parametrize(("work", "commit"), [(1e-6, 0), (1e-6, 5e-5), (1e-3, 0)])
def test_work_and_commit_together_fill_a_turn(work, commit):
    size = settled_size(work.__mul__, lambda rows: rows * commit)
    assert size * (work + commit) == pytest.approx(TURN_SECONDS, rel=0.05)


def test_slow_disk_does_not_shrink_transactions_to_a_single_row():
    assert settled_size(lambda rows: rows * 1e-6, lambda rows: 0.2) > 100


def test_costly_subquery_is_shared_by_more_rows():
    assert settled_size(lambda rows: rows * 1e-5, lambda rows: 0, subquery=0.5) * 1e-5 == pytest.approx(1, rel=0.05)
