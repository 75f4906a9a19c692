"""Foreign keys are on. What they take is planned, and never includes a row that the plan keeps."""

import random
from collections import Counter
from functools import partial

import pytest

from tests.support import seams
from tests.support.databases import EVENTS, Db, row_names
from tests.support.patches import setting

TREE = "CREATE TABLE t (id INTEGER PRIMARY KEY, at, up INTEGER REFERENCES t ON DELETE {}); CREATE INDEX i ON t (up)"


def effects(ran, db):
    lines = [line.split(" (")[1] for line in ran.out.splitlines() if " row" in line and "also (" in line.lower()]
    return sorted(line.replace(f"): {db.path}#", " of ") for line in lines)


def test_cascades_are_planned_and_logged_as_counts(world):
    db = Db(
        world,
        f"""{EVENTS};
        CREATE TABLE messages (id TEXT, n, t REFERENCES T ON DELETE CASCADE, PRIMARY KEY (id, n)) WITHOUT ROWID;
        CREATE TABLE parts (id, n, t REFERENCES t ON DELETE CASCADE,
            FOREIGN KEY (id, n) REFERENCES messages ON DELETE CASCADE);
        CREATE TABLE notes (t REFERENCES t (id) ON DELETE SET NULL);
        CREATE TABLE replies (id INTEGER PRIMARY KEY, t REFERENCES t ON DELETE CASCADE,
            up REFERENCES replies ON DELETE CASCADE);
        INSERT INTO messages VALUES ('a', 1, 1), ('a', 2, 2), ('b', 1, 3);
        INSERT INTO parts VALUES ('a', 1, 1), ('a', 1, 2), ('a', 2, NULL), ('b', 1, 3);
        INSERT INTO notes VALUES (1), (3);
        INSERT INTO replies VALUES (1, 1, NULL), (2, NULL, 1), (3, NULL, 2), (4, NULL, 3), (5, 3, NULL)""",
    ).fill(2, 1)
    db.policy()
    expected = [
        "cascade: 2 rows of messages",
        "cascade: 3 rows of parts",
        "cascade: 4 rows of replies",
        "set null: 1 row of notes",
    ]
    assert effects(world.run(), db) == expected
    ran = world.sweep()
    assert effects(ran, db) == expected
    assert ran.footer == "Done. deleted=2 skipped=0 mode=--execute"
    assert [db.column(f"SELECT t FROM {name}") for name in ("messages", "parts", "replies")] == [[3]] * 3
    assert db.column("SELECT t FROM notes") == [None, 3]


@pytest.mark.parametrize("action", ["", "ON DELETE RESTRICT", "DEFERRABLE INITIALLY DEFERRED"])
def test_row_that_another_table_needs_is_skipped(world, action):
    db = Db(world, f"{EVENTS}; CREATE TABLE invoices (t REFERENCES t {action}); INSERT INTO invoices VALUES (2)")
    db.fill(9).policy()
    assert f"SKIPPED (foreign-key: a row of invoices refers to it): {db.path}#t/2\n" in world.run().out
    ran = world.run("--execute", patch=db.meanwhile("INSERT INTO invoices VALUES (7)"))
    assert row_names(ran.targets("SKIPPED (foreign-key")) == ["2", "7"]
    assert row_names(ran.targets("DELETED")) == ["1", "3", "4", "5", "6", "8", "9"]
    assert db.column() == [2, 7]


@pytest.mark.parametrize("action", ["CASCADE", "RESTRICT", "NO ACTION"])
def test_ancestors_of_a_kept_row_stay(world, action):
    db = Db(world, TREE.format(action))
    old, new = db.ago(90), db.ago(1)
    db.insert([(1, old, None), (2, old, 1), (3, new, 2), (4, old, 1), (5, old, 5), (6, old, 5), (7, old, 6)])
    db.insert([(8, old, 9), (9, old, 8)])
    db.policy()
    ran = world.sweep()
    assert row_names(ran.targets("DELETED")) == ["4", "5", "6", "7"]
    assert row_names(ran.targets("SKIPPED (foreign-key")) == ["1", "2", "8", "9"]
    assert db.column() == [1, 2, 3, 8, 9]


def test_cascade_through_another_table_spares_a_row_outside_where(world):
    db = Db(
        world,
        """CREATE TABLE t (id INTEGER PRIMARY KEY, at, thread REFERENCES threads ON DELETE CASCADE);
        CREATE TABLE threads (id INTEGER PRIMARY KEY, first REFERENCES t ON DELETE CASCADE);
        INSERT INTO threads VALUES (10, 1), (20, 3)""",
    )
    db.insert((n, db.ago(90), thread) for n, thread in [(1, 10), (2, 10), (3, 20), (4, 20)])
    db.policy(where='"id <> 2"')
    assert row_names(world.sweep().targets("DELETED")) == ["3", "4"]
    assert (db.column(), db.column("SELECT id FROM threads")) == ([1, 2], [10])


def test_child_added_after_planning_saves_its_parent(world):
    db = Db(world, TREE.format("CASCADE"))
    db.insert((n, db.ago(90), None) for n in (1, 2, 3))
    db.policy()
    ran = world.run("--execute", patch=db.meanwhile(f"INSERT INTO t VALUES (4, {db.ago(0)}, 2)"))
    assert row_names(ran.targets("DELETED")) == ["1", "3"]
    assert row_names(ran.targets("SKIPPED (foreign-key")) == ["2"]
    assert db.column() == [2, 4]


def test_random_forest_over_many_batches_loses_exactly_the_wholly_expired_subtrees(world):
    chance = random.Random(4)
    order = chance.sample(range(1, 3501), 3500)
    parents = {row: chance.choice([None, *order[max(n - 50, 0) : n]]) for n, row in enumerate(order)}
    fresh, staying = set(chance.sample(order, 60)), set()
    for row in fresh:
        while row and row not in staying:
            staying.add(row)
            row = parents[row]
    db = Db(world, TREE.format("CASCADE"))
    db.insert((row, db.ago(1 if row in fresh else 90), up) for row, up in parents.items())
    db.policy()
    assert Counter(map(int, row_names(world.sweep().targets("DELETED")))) == Counter(set(order) - staying)
    assert db.column() == sorted(staying)


@pytest.mark.parametrize(
    "trigger",
    [
        "AFTER DELETE ON t WHEN old.id = 2 BEGIN DELETE FROM t WHERE id = 4",
        "AFTER DELETE ON t WHEN old.id = 2 BEGIN INSERT INTO t VALUES (old.id, old.at, 'back')",
        "BEFORE DELETE ON t WHEN old.id = 2 BEGIN SELECT RAISE(IGNORE)",
        "BEFORE DELETE ON t WHEN old.id = 2 BEGIN SELECT RAISE(ROLLBACK, 'legal hold')",
        "AFTER DELETE ON t WHEN old.id = 2 BEGIN SELECT RAISE(FAIL, 'legal hold')",
    ],
)
def test_trigger_that_keeps_a_row_or_takes_another_is_a_skip(world, trigger):
    db = Db(world, f"{EVENTS}; CREATE TRIGGER x {trigger}; END").fill(3, 1)
    db.policy()
    ran = world.run("--execute")
    assert row_names(ran.targets("DELETED")) == ["1", "3"]
    assert row_names(ran.targets("SKIPPED (trigger")) == ["2"]
    assert db.column() == [2, 4]


def test_triggers_run_and_their_deletions_are_counted(world):
    db = Db(
        world,
        f"""{EVENTS}; CREATE TABLE tags (t); CREATE VIRTUAL TABLE words USING fts5(note);
        CREATE TRIGGER x AFTER DELETE ON t BEGIN
            DELETE FROM tags WHERE t = old.id; DELETE FROM words WHERE rowid = old.id; END;
        INSERT INTO tags VALUES (1), (1), (2); INSERT INTO words VALUES ('one'), ('two')""",
    ).fill(1, 1)
    db.policy()
    assert effects(world.sweep(), db) == ["trigger: 2 rows of tags"]
    assert (db.column("SELECT t FROM tags"), db.column("SELECT note FROM words")) == ([2], ["two"])


@pytest.mark.parametrize(("index", "warned"), [("", True), ("CREATE INDEX i ON c (t)", False)])
def test_large_child_table_without_an_index_is_a_warning(world, index, warned):
    db = Db(world, f"{EVENTS}; CREATE TABLE c (t INTEGER REFERENCES t ON DELETE CASCADE); {index}").fill(1, 1)
    db.insert([(1,), (2,)] * 6000, "c")
    db.policy()
    ran = world.run()
    assert ("WARNING: deleting is slow" in ran.out) == warned
    assert effects(ran, db) == ["cascade: 6000 rows of c"]


@pytest.mark.parametrize("indexed", ["", "a", "b", "ac", "abcde"])
def test_chain_of_cascades_is_counted_and_stopped_by_a_row_at_its_end(world, indexed):
    actions = {"a": "t ON DELETE CASCADE", "b": "a ON DELETE CASCADE", "c": "b ON DELETE CASCADE"}
    actions |= {"d": "b ON DELETE SET NULL", "e": "c"}
    tables = [f"CREATE TABLE {name} (id INTEGER PRIMARY KEY, up INT REFERENCES {to})" for name, to in actions.items()]
    db = Db(world, ";".join([EVENTS, *tables, *(f"CREATE INDEX i{name} ON {name} (up)" for name in indexed)]))
    for name, parents in {"a": [1, 1, 2, 3], "b": [1, 2, 2, 3, 4], "c": [1, 1, 3, 3, 4, 5], "d": [2, 4, 5]}.items():
        db.insert(enumerate(parents, 1), name)
    db.fill(2, 1).insert([(1, 5)], "e")
    db.policy()
    expected = ["cascade: 2 rows of a", "cascade: 3 rows of b", "cascade: 4 rows of c", "set null: 1 row of d"]
    dry = world.run()
    assert f"SKIPPED (foreign-key: a row of e refers to it): {db.path}#t/2\n" in dry.out
    assert effects(dry, db) == effects(world.run("--execute"), db) == expected
    assert db.column() == [2, 3]


@pytest.mark.parametrize(
    "beyond",
    ["", "CREATE TABLE d (a REFERENCES c ON DELETE CASCADE, b REFERENCES c ON DELETE CASCADE)"],
    ids=["counted", "followed"],
)
def test_rows_that_reach_too_many_for_one_walk_are_still_counted(world, beyond):
    child = "CREATE TABLE c (id INTEGER PRIMARY KEY, t INTEGER REFERENCES t ON DELETE CASCADE); CREATE INDEX i ON c (t)"
    db = Db(world, f"{EVENTS}; {child}; {beyond}")
    db.fill(40, 1).insert([(None, n % 41 + 1) for n in range(4100)] + [(None, 3)] * 5000, "c")
    db.policy()
    ran = world.run(patch=setting(seams.rows_in_a_walk, 1000))
    assert effects(ran, db) == ["cascade: 9000 rows of c"]


def test_a_row_that_two_keys_reach_from_different_walks_counts_once(world):
    key = "INTEGER REFERENCES t ON DELETE CASCADE"
    beyond = "CREATE TABLE d (c INTEGER REFERENCES c ON DELETE CASCADE); CREATE TABLE e (t INTEGER REFERENCES t)"
    db = Db(world, f"{EVENTS}; CREATE TABLE c (id INTEGER PRIMARY KEY, a {key}, b {key}); {beyond}")
    db.fill(300, 1).insert([(n, n, 301 - n) for n in range(1, 301)], "c")
    db.insert([(n,) for n in range(1, 301)] * 2, "d")
    db.insert([(1,), (300,), (2,)], "e")  # so the two children of 1 and 300 stay, but those of 2 go with 299
    db.policy()
    assert effects(world.run(patch=setting(seams.rows_in_a_walk, 300)), db) == [
        "cascade: 298 rows of c",
        "cascade: 596 rows of d",
    ]
    world.run("--execute")
    assert db.column("SELECT id FROM c") == [1, 300]


@pytest.mark.parametrize(
    "tie",
    [
        "CREATE TABLE notes (at, t REFERENCES t ON DELETE CASCADE)",
        "CREATE TABLE notes (at, t); CREATE TRIGGER x AFTER DELETE ON t BEGIN DELETE FROM notes WHERE t = old.id; END",
    ],
)
def test_no_row_under_review_goes_with_an_unattended_policys(world, tie):
    db = Db(world, f"{EVENTS}; {tie}; INSERT INTO notes VALUES (1700000000, 1)").fill(2, 1)
    keys = f'kind = "rows"\ndatabase = "{db.path}"\ntable = "NOTES"\ntime_column = "at"\ntime_format = "unix"'
    db.policy(more=f'[policy.notes]\n{keys}\nmax_age = "1d"\nreview = true')
    ran = (world.sweep if "CASCADE" in tie else partial(world.run, "--execute"))("-p", "p")
    assert row_names(ran.targets("SKIPPED (review")) == ["1"] and row_names(ran.targets("DELETED")) == ["2"]
    assert db.column("SELECT t FROM notes") == [1] and db.column("SELECT id FROM t") == [1, 3]
