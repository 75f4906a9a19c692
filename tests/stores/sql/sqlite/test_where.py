"""A `where` with a subquery: what it costs, and what happens when the deletions change its answer."""

import itertools
import sqlite3
from contextlib import closing
from types import SimpleNamespace

import pytest

from sweeper.databases.sql import condition, for_one_row
from sweeper.stores.sql.sqlite.schema import describe
from tests.support.databases import EVENTS, Db, row_names

WARNING = "which the deletions change, so a run may delete fewer rows than a dry run lists"
PINS = "CREATE TABLE pins (t); INSERT INTO pins VALUES (2)"
CHILDREN = "CREATE TABLE c (t INTEGER {}); CREATE INDEX i ON c (t); INSERT INTO c VALUES (1), (2), (3), (4), (5), (6)"
CASCADE = CHILDREN.format("REFERENCES t ON DELETE CASCADE")
TRIGGER = CHILDREN.format("") + "; CREATE TRIGGER x AFTER DELETE ON t BEGIN {} WHERE t = old.id; END"
COUNT_CALLS = """
    log = os.open({path!r}, os.O_WRONLY | os.O_CREAT | os.O_APPEND)
    def counting(open_file, *arguments):
        connection = open_file(*arguments)
        connection.create_function("seen", 1, lambda value: os.write(log, b"."))
        return connection
    seams.sqlite_opening.around(counting)
"""


@pytest.mark.parametrize(
    ("schema", "where", "table"),
    [
        ("", "(SELECT count(*) FROM t) > 6", "t"),
        ("", "(SELECT count(*) FROM T u WHERE u.note = t.note) > 6", "t"),
        ("", "(SELECT count(*) FROM t u WHERE u.note = main.t.note) > 6", "t"),
        ("", "note IN (SELECT note FROM t GROUP BY note HAVING count(*) > 6)", "t"),
        ("", "EXISTS (SELECT 1 FROM t WHERE id = 3)", "t"),
        ("CREATE VIEW v AS SELECT count(*) n FROM t", "(SELECT n FROM v) > 6", "t"),
        ("CREATE VIEW v AS SELECT note FROM t GROUP BY note HAVING count(*) > 6", "main.t.note IN v", "t"),
        ("", "main.t.id > 0 AND 3 IN (SELECT id FROM t)", "t"),
        ("CREATE VIEW v AS SELECT id FROM t", "main.t.id > 0 AND 3 IN v", "t"),
        (CASCADE, "(SELECT count(*) FROM c) > 3", "c"),
        (CHILDREN.format("REFERENCES t ON DELETE SET NULL"), "(SELECT count(t) FROM c) > 3", "c"),
        (TRIGGER.format("DELETE FROM c"), "(SELECT count(*) FROM c) > 3", "c"),
        (TRIGGER.format("UPDATE c SET t = 0"), "(SELECT sum(t > 0) FROM c) > 3", "c"),
        ("CREATE TRIGGER x AFTER DELETE ON t WHEN old.id = 3 BEGIN UPDATE t SET note = ''; END", "note <> ''", "t"),
    ],
)
def test_rows_stay_once_the_deletions_have_made_where_false_and_the_dry_run_warns(world, schema, where, table):
    db = Db(world, f"{EVENTS}; {schema}").fill(9)
    db.policy(where=f'"{where}"', backup="false")
    dry = world.run()
    assert f"WARNING: `where` reads {table}, {WARNING}" in dry.out
    assert len(dry.targets("DRY-RUN would delete")) == 9
    assert row_names(world.run("--execute").targets("DELETED")) == ["1", "2", "3"]
    assert db.column() == [4, 5, 6, 7, 8, 9]


@pytest.mark.parametrize(
    "where",
    [
        "(SELECT count(*) FROM t u WHERE u.note = t.note) <> 1",
        "note NOT IN (SELECT note FROM t GROUP BY note HAVING min(id) = max(id))",
        "note NOT IN (SELECT note FROM alone)",
        "id NOT IN (SELECT id FROM t a WHERE NOT EXISTS (SELECT 1 FROM t b WHERE b.id <> a.id))",
        "EXISTS (SELECT 1 FROM t u WHERE u.id <> t.id) OR NOT EXISTS (SELECT 1 FROM t)",
    ],
)
def test_last_row_stays_when_where_spares_it_and_would_hold_again_once_it_is_gone(world, where):
    db = Db(world, f"{EVENTS}; CREATE VIEW alone AS SELECT note FROM t GROUP BY note HAVING count(*) = 1").fill(9)
    db.policy(where=f'"{where}"', backup="false")
    assert len(world.run("--execute").targets("DELETED")) == 8
    assert db.column() == [9]


@pytest.mark.parametrize(
    ("schema", "where"),
    [
        (PINS, "rowid NOT IN (SELECT t FROM pins)"),
        (f"{PINS}; {CASCADE}", "NOT EXISTS (SELECT 1 FROM pins WHERE pins.t = t.id)"),
        ("", "id NOT IN (SELECT value FROM json_each('[2]'))"),
        (CASCADE, "main.t.id <> 2"),
        (CASCADE, "main.t.id NOT IN (2, 'select')"),
    ],
)
def test_where_that_no_deletion_affects_gives_no_warning(world, schema, where):
    db = Db(world, f"{EVENTS}; {schema}").fill(6)
    db.policy(where=f'"{where}"', backup="false")
    assert "WARNING" not in world.sweep().out
    assert db.column() == [2]


@pytest.mark.parametrize("schema", ["", ", up INTEGER REFERENCES t ON DELETE SET NULL"], ids=["as a set", "one by one"])
@pytest.mark.parametrize("where", ["id NOT IN (SELECT t FROM pins)", "id NOT IN (SELECT t FROM pins, t)"])
def test_row_that_the_subquery_spares_after_planning_stays(world, schema, where):
    db = Db(world, f"CREATE TABLE t (id INTEGER PRIMARY KEY, at{schema}); {PINS}")
    db.script(f"INSERT INTO t (at) VALUES {', '.join([f'({db.ago(90)})'] * 5)}")
    db.policy(where=f'"{where}"', backup="false")
    ran = world.run("--execute", patch=db.meanwhile("INSERT INTO pins VALUES (4)"))
    assert row_names(ran.targets("SKIPPED (changed: it no longer meets `where`)")) == ["4"]
    assert db.column() == [2, 4]


@pytest.mark.parametrize(
    ("schema", "where"),
    [
        ("", "id NOT IN (SELECT t FROM pins WHERE seen(t))"),
        ("CREATE TRIGGER x BEFORE DELETE ON t WHEN old.id % 2 = 0 BEGIN SELECT RAISE(ABORT, 'no'); END", None),
        ("", "id IN (SELECT id FROM t WHERE seen(id) AND id % 2)"),
    ],
)
def test_subquery_is_not_run_in_full_for_each_row(world, schema, where):
    db = Db(world, f"{EVENTS}; CREATE TABLE pins (t); {schema}").fill(2000)
    db.insert([(n,) for n in range(2, 2001, 2)], "pins")
    db.policy(where=f'"{where or "id NOT IN (SELECT -t FROM pins WHERE seen(t))"}"', backup="false")
    world.run("--execute", patch=COUNT_CALLS.format(path=str(world / "calls")))
    assert db.column() == list(range(2, 2001, 2))
    assert (world / "calls").stat().st_size < 100 * 2000


@pytest.mark.parametrize(
    ("where", "is_rewritten"),
    [
        ("a IN (SELECT b FROM t)", True),
        ('b > 0 AND "A" in(select b from t u where u.a = t.a) OR c IN (SELECT a FROM t)', True),
        ("c IN (WITH w AS (SELECT upper(c) FROM t LIMIT 2) SELECT * FROM w)", True),
        ("NOT a IN (SELECT b FROM t)", False),
        ("a NOT IN (SELECT b FROM t)", False),
        ("(a IN (SELECT b FROM t)) IS NULL", False),
        ("b BETWEEN 0 AND a IN (SELECT 1)", False),
        ("c IN (SELECT upper(c) COLLATE BINARY FROM t)", False),
        ("a IN (1, 2)", False),
    ],
)
def test_condition_for_one_row_selects_the_same_rows(where, is_rewritten):
    plain = condition(where)
    rewritten = for_one_row(plain, "main.t", ["a", "b", "c"])
    assert (rewritten != plain) == is_rewritten
    with closing(sqlite3.connect(":memory:")) as connection:
        connection.executescript("""
            CREATE TABLE t (a INTEGER, b, c TEXT COLLATE NOCASE);
            INSERT INTO t VALUES (1, '2', 'x'), (2, NULL, 'X'), (3, 3, '1'), (NULL, 1, NULL), (5, 0, 'y');
        """)
        one, other = (connection.execute(f"SELECT rowid FROM t WHERE {each}").fetchall() for each in (plain, rewritten))
    assert one == other


JOBS = "CREATE TABLE t (id INTEGER PRIMARY KEY, at, job TEXT COLLATE NOCASE, n); CREATE TABLE u (id, job)"


@pytest.mark.parametrize(
    ("where", "has_shortcut"),
    [
        ("id NOT IN (SELECT max(id) FROM t GROUP BY job)", True),
        ('n > 0 AND "ID" not in(select MIN(id) from "T" group by job, n) OR n IS NULL', True),
        ("NOT id NOT IN (SELECT max(id) FROM t GROUP BY job)", False),
        ("id NOT IN (SELECT max(id) FROM t GROUP BY job) IS FALSE", False),
        ("n NOT IN (SELECT max(n) FROM t GROUP BY job)", False),
        ("id NOT IN (SELECT max(n) FROM t GROUP BY job)", False),
        ("id NOT IN (SELECT max(id) FROM u GROUP BY job)", False),
        ("id NOT IN (SELECT max(id) FROM t GROUP BY job HAVING count(*) > 2)", False),
        ("id NOT IN (SELECT max(id) FROM t GROUP BY NULL)", False),
    ],
)
def test_shortcut_for_the_last_of_a_group_selects_the_same_rows(where, has_shortcut):
    with closing(sqlite3.connect(":memory:")) as connection:
        connection.executescript(f"{JOBS}; INSERT INTO u VALUES (1, 'a')")
        rows = itertools.product(["a", "A", "b", None], [1, 1.0, "1", 0, None], range(2))
        connection.executemany("INSERT INTO t (job, n, at) VALUES (?, ?, ?)", rows)
        table = describe(connection, SimpleNamespace(table="t", where=where, time_column="at", group_by=None))
        plain, quick = (
            connection.execute(f"SELECT id FROM main.t WHERE {each}").fetchall()
            for each in (table.where, table.where_for_one)
        )
    assert (quick, table.where_for_one != table.where) == (plain, has_shortcut)


def test_sparing_the_last_of_each_group_takes_no_pass_over_the_table_for_each_row(world):
    db = Db(world, "CREATE TABLE t (id INTEGER PRIMARY KEY, at, note)").fill(1000)
    db.script("UPDATE t SET note = id % 5")
    db.policy(where='"id NOT IN (SELECT max(id) FROM t GROUP BY note)"', backup="false")
    counting = f"""
        log = os.open({str(world / "steps")!r}, os.O_WRONLY | os.O_CREAT)
        seams.sqlite_heeding_stop.set(lambda _, it, *__: it.set_progress_handler(lambda: not os.write(log, b"."), 1000))
    """
    world.run("--execute", patch=counting)
    assert db.column() == [996, 997, 998, 999, 1000]
    assert 0 < (world / "steps").stat().st_size < 1000  # thousands of instructions; one pass takes about 20
