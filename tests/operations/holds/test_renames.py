"""A hold needs something to hold, and follows it."""

import json

import pytest

from tests.support.databases import EVENTS, Db
from tests.support.health import METRICS, follow_advice, problems
from tests.support.world import DAY

DUE = 'max_age = "7d"\nmin_keep = 0\n'
FILES = 'match = "**"\ntype = "file"\n'


def test_a_mistyped_path_fails_and_the_others_are_held(world):
    world.policy(DUE)
    world.file("data/a", 9 * DAY)
    assert "--force" in world.run("hold", "data/a", "data/b", code=1).err
    world.run("hold", "--force", "data/c")
    for name in "bc":
        world.file(f"data/{name}", 9 * DAY)
    world.sweep("run")
    assert world.names() == ["a", "c"]


@pytest.mark.parametrize(
    ("keys", "held", "old", "new", "left"),
    [
        (FILES, "a/f", "a/f", "a/g", "a/g"),
        (FILES, "a/f", "a/f", "b/g", "b/g"),
        (FILES, "a", "a", "b/c", "b/c/f"),
        ("", "a", "a", "c", "c/f"),
        ("", "a/f", "a", "c", "c/f"),
    ],
)
def test_a_hold_follows_a_rename_and_is_released_by_the_new_name(world, keys, held, old, new, left):
    world.policy(DUE + keys)
    world.file("data/a/f")
    world.file("data/b/f")
    world.run("hold", f"data/{held}")
    (world / "data" / old).rename(world / "data" / new)
    world.age("data", 9 * DAY)
    world.sweep("run")
    assert world.files() == [left]
    assert "held" in world.run("explain", f"data/{left}").out
    world.run("release", f"data/{new}{held.removeprefix(old)}")
    world.sweep("run")
    assert world.files() == []


def test_holding_a_name_again_after_a_rotation_keeps_both_files(world):
    world.policy(DUE)
    world.file("data/log.1", 9 * DAY)
    world.run("hold", "data/log.1")
    (world / "data/log.1").rename(world / "data/log.2")
    world.file("data/log.1", 9 * DAY)
    world.run("hold", "data/log.1")
    assert f"(now {world / 'data/log.2'})" in world.run("hold", "--list").out
    assert "another hold" in world.run("release", "data/log.1").err
    (world / "data/log.1").rename(world / "data/log.3")
    world.sweep("run")
    assert world.names() == ["log.2"]


@pytest.mark.root
def test_a_new_file_with_the_same_inode_is_not_held(world, mounts):
    mounts.ext4("data", mkfs=("-I", "256"))
    world.policy(DUE)
    inode = world.file("data/held").stat().st_ino
    world.run("hold", "data/held")
    (world / "data/held").unlink()
    assert world.file("data/other", 9 * DAY).stat().st_ino == inode
    world.run("run", "--execute")
    assert world.names() == ["lost+found"]


def test_holds_that_were_stored_without_an_inode_still_hold(world):
    world.policy(DUE)
    a, b, _ = (str(world.file(f"data/{name}", 9 * DAY)) for name in "abc")
    targets = [a, {"path": b, "database": "", "via": "/link"}]
    holds = [{"user": "root", "placed": 1, "until": None, "reason": "", "targets": targets}]
    world.file("state/holds.json", content=json.dumps({"version": 1, "serial": 1, "holds": holds}).encode())
    world.run("hold", a)
    assert len(world.run("hold", "--list", "--json").json()["holds"]) == 2
    (world / "data/a").rename(world / "data/d")
    world.sweep("run")
    assert world.names() == ["b", "d"]


@pytest.mark.parametrize("rule", [{}, {"max_age": None, "max_count": 1}])
@pytest.mark.parametrize("held", ["t", "t/2"])
@pytest.mark.parametrize("then", ["VACUUM", EVENTS], ids=["the name is free", "a new table has the name"])
def test_no_row_goes_until_the_holds_on_a_renamed_table_are_placed_again(world, held, then, rule):
    db = Db(world).fill(3)
    db.policy()
    world.run("hold", f"app/app.db#{held}")
    db.script(f"ALTER TABLE t RENAME TO u; {then}")
    world.run("hold", f"app/app.db#{held}", code=None)  # which must not forget the first table
    db.policy(METRICS, table='"u"', **rule)
    ran = world.sweep()
    assert (db.column("SELECT id FROM u"), problems(world)) == ([1, 2, 3], {"all-blocked"})
    world.run("hold", "app/app.db#u/2")
    follow_advice(world, ran.out)
    world.sweep()
    assert (db.column("SELECT id FROM u"), problems(world)) == ([2, 3] if rule else [2], set())


@pytest.mark.parametrize("held", ["feb", "feb/2"])
@pytest.mark.parametrize(
    ("change", "table", "left"),
    [
        ("", "mar", []),
        ("ALTER TABLE feb RENAME TO past; CREATE TABLE feb (id INTEGER PRIMARY KEY, at)", "past", [1, 2, 3]),
    ],
    ids=["another table gets its page", "it is renamed, and gets another page"],
)
def test_a_hold_knows_its_table_after_vacuum(world, held, change, table, left):
    db = Db(world).fill(3)
    for number, month in enumerate(["jan", "feb", "mar"]):
        db.script(
            f"CREATE TABLE {month} (id INTEGER PRIMARY KEY, at); INSERT INTO {month} SELECT id, at - {number} FROM t"
        )
    db.policy()
    world.run("hold", f"app/app.db#{held}")
    db.script(f"{change}; DROP TABLE jan; VACUUM")
    db.policy(table=f'"{table}"')
    world.sweep()
    assert db.column(f"SELECT id FROM {table}") == left


def test_a_held_table_with_a_new_first_row_is_not_its_own_successor(world):
    db = Db(world, f"{EVENTS}; CREATE TABLE c (id INTEGER PRIMARY KEY, t REFERENCES t ON DELETE CASCADE)").fill(2)
    db.insert([(8, 1)], "c")
    db.policy()
    world.run("hold", "app/app.db#c", "app/app.db#c/8")
    db.insert([(7, 1)], "c")
    world.sweep()
    assert (db.column(), db.column("SELECT id FROM c")) == ([1], [7, 8])


def test_no_cascade_reaches_a_held_table_that_was_renamed(world):
    db = Db(world, f"{EVENTS}; CREATE TABLE c (id INTEGER PRIMARY KEY, t REFERENCES t ON DELETE CASCADE)").fill(2)
    db.insert([(8, 1)], "c")
    db.policy()
    world.run("hold", "app/app.db#c/8")
    db.script("ALTER TABLE c RENAME TO d; CREATE TABLE c (id)")
    world.sweep()
    assert db.column("SELECT id FROM d") == [8]


@pytest.mark.parametrize(
    "migration",
    [
        "CREATE TABLE u (id INTEGER PRIMARY KEY, at); INSERT INTO u SELECT id, at FROM t; DROP TABLE t; "
        "ALTER TABLE u RENAME TO t; VACUUM",
        f"ALTER TABLE t RENAME TO u; {EVENTS}; INSERT INTO t SELECT * FROM u",
    ],
)
def test_a_hold_keeps_the_name_of_a_table_that_is_rebuilt_and_stops_nothing_else(world, migration):
    db = Db(world).fill(3)
    db.policy()
    world.run("hold", "app/app.db#t/2")
    db.script(migration)
    world.sweep()
    assert db.column() == [2]


def test_a_hold_that_was_stored_without_its_table_stops_deletions_once_that_has_gone(world):
    db = Db(world).fill(2)
    db.policy()
    targets = [{"path": f"{db.path}#former/2", "database": str(db.path), "via": ""}]
    holds = [{"user": "root", "placed": 1, "until": None, "reason": "", "targets": targets}]
    world.file("state/holds.json", content=json.dumps({"version": 1, "serial": 1, "holds": holds}).encode())
    world.run("hold", "--force", "app/app.db#former/2")
    world.sweep()
    assert db.column() == [1, 2]


@pytest.mark.parametrize(
    ("held", "renamed", "left"),
    [("case", "case", [1, 2]), ("case", "closed", [1, 2]), ("case/a", "case", [1, 2]), ("case/b", "case", [])],
)
def test_a_held_directory_keeps_the_rows_of_a_database_that_has_a_hard_link_in_it(world, held, renamed, left):
    db = Db(world).fill(2)
    db.policy()
    world.tree("case", files=["a/notes", "b/notes"])
    (world / "case/a/copy.db").hardlink_to(db.path)
    assert ("no policy selects" in world.run("hold", held).err) == (not left)
    (world / "case").rename(world / renamed)
    world.sweep()
    assert db.column() == left
