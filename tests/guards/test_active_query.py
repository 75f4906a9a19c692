"""The `active` query: what it names stays, and if it fails nothing goes."""

import gc
import json
import os
import weakref
from types import SimpleNamespace

import pytest

from sweeper.config.policy import ActiveQuery
from sweeper.host import active_query
from sweeper.linux.trace import trace
from tests.support import seams
from tests.support.databases import Db
from tests.support.patches import setting
from tests.support.users import NOBODY
from tests.support.world import DAY

RUNNING = "SELECT sandbox FROM plans WHERE state = 'running'"
ALL = ["7", "a", "b"]


def platform(world, query=RUNNING, journal="delete", running=()):
    db = Db(world, "CREATE TABLE plans (sandbox, state); INSERT INTO plans VALUES ('b', 'done')", journal=journal)
    for name in ALL:
        world.tree(f"data/{name}", 3 * DAY)
    for value in running:
        db.insert([(value, "running")], "plans")
    world.policy(f'max_age = "48h"\nmin_keep = 0\nactive = {{ database = "{db.path}", query = {json.dumps(query)} }}')
    return db


def abort_message(world, **options):
    (message,) = world.run("--execute", code=3, **options).targets("ABORT (active)")
    assert world.names() == ALL
    return message


@pytest.mark.parametrize(
    "value",
    [
        "a",
        "a/",
        b"a",
        "a\n",
        "a\0",
        "a/lib",
        "@/data/a",
        "@/data/a/lib",
        "@/data/a/not-yet",
        "../data/a",
        "/in/container/a",
        "/in/container/a/src",
    ],
)
def test_item_named_by_name_or_path_stays(world, value):
    platform(world, running=[value.replace("@", str(world.path)) if isinstance(value, str) else value])
    assert world.sweep().names("SKIPPED (active") == ["a"]
    assert world.names() == ["a"]


@pytest.mark.parametrize("value", [7, 7.0])
def test_number_names_an_item(world, value):
    platform(world, running=[value])
    world.sweep()
    assert world.names() == ["7"]


def test_without_the_guard_the_running_sandbox_would_go(world):
    platform(world, running=["a"])
    world.run("--execute", patch="del seams.item_guards.get()['active']")
    assert world.names() == []


@pytest.mark.parametrize("running", [[], [None, "", " "]])
def test_no_rows_or_empty_values_name_nothing(world, running):
    platform(world, running=running)
    assert world.sweep().names("DELETED") == ALL


@pytest.mark.parametrize(
    "query",
    [
        "SELECT 'x', \"sandbox\" FROM plans WHERE state = 'running'; -- every column counts",
        "/* first */ WITH r AS (SELECT * FROM plans) SELECT sandbox FROM r WHERE state <> 'done'",
        "SELECT value FROM json_each('[\"a\"]')",
    ],
)
def test_any_select_will_do(world, query):
    platform(world, query, running=["a"])
    world.sweep()
    assert world.names() == ["a"]


@pytest.mark.parametrize(("change", "left"), [("UPDATE plans SET state = 'running'", ["b"]), ("DROP TABLE plans", ALL)])
def test_query_is_asked_again_before_removal(world, change, left):
    db = platform(world)
    patch = db.meanwhile(change) + setting(seams.active_fresh_seconds, 0) + setting(seams.active_rest_factor, 0)
    ran = world.run("--execute", patch=patch)
    assert "candidates=3" in ran.out
    assert ran.names("SKIPPED (active") == world.names() == left


@pytest.mark.parametrize(
    ("query", "words"),
    [
        ("SELECT sandbox FROM plan", "no such table: plan"),
        ('SELECT "sandbx" FROM plans', "no such column: sandbx"),
        ("SELEKT 1", "syntax error"),
        ("SELECT ?", "bindings"),
        ("SELECT 1; DELETE FROM plans", "one statement"),
        ("-- to do", "not a SELECT"),
        ("EXPLAIN SELECT sandbox FROM plans", "not a SELECT"),
        ("DELETE FROM plans RETURNING sandbox", "not a SELECT"),
        ("PRAGMA journal_mode = wal", "not a SELECT"),
        ("ATTACH 'made.db' AS made", "not a SELECT"),
        ("VACUUM INTO 'made.db'", "within a transaction"),
        ("WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT i FROM n", "over 100,000 items"),
    ],
)
def test_query_that_fails_or_would_write_aborts(world, query, words):
    db = platform(world, query)
    before = db.path.read_bytes()
    assert words in abort_message(world)
    assert db.path.read_bytes() == before
    assert not (world / "made.db").exists()


def test_endless_query_meets_its_deadline(world):
    platform(world, "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i FROM n) SELECT count(*) FROM n")
    patch = setting(seams.sqlite_query_seconds, 0.1)
    assert "took over 0.1 seconds" in abort_message(world, patch=patch)


def test_locked_database_aborts(world):
    with platform(world).connect() as application:
        application.execute("BEGIN EXCLUSIVE")
        patch = setting(seams.sqlite_lock_seconds, 0.1)
        assert "database is locked" in abort_message(world, patch=patch)


def test_missing_odd_or_corrupt_database_aborts(world):
    db = platform(world)
    db.path.write_bytes(b"garbage" * 100)
    assert "not a database" in abort_message(world)
    db.path.unlink()
    assert "No such file" in abort_message(world)
    assert world.names("app") == []
    os.mkfifo(db.path)
    assert "not a regular file" in abort_message(world)


@pytest.mark.root
def test_root_that_cannot_act_as_the_databases_owner_aborts_and_leaves_no_sidecar(world):
    platform(world, journal="wal", running=["a"])
    world.give_to(NOBODY, "app")
    before = world.names()
    ran = world.run("--execute", wrapper=("setpriv", "--bounding-set=-setuid,-setgid"), code=3)
    assert "cannot act as the owner of the data" in ran.out
    assert world.names() == before
    assert {path.stat().st_uid for path in (world / "app").iterdir()} == {NOBODY}


@pytest.mark.root
def test_sidecars_belong_to_the_databases_owner(world):
    platform(world, journal="wal", running=["a"])
    world.give_to(NOBODY, "app")
    world.run("--execute")
    assert world.names() == ["a"]
    assert [path.stat().st_uid for path in (world / "app").iterdir()] == [NOBODY] * 3


def test_slow_query_is_not_asked_back_to_back(world, monkeypatch):
    db, clock, read_values = platform(world, running=["a"]), [0.0], seams.sqlite_reading_values.get()

    def slowly(*arguments):
        clock[0] += 1.3
        return read_values(*arguments)

    monkeypatch.setattr(*seams.sqlite_reading_values.place, slowly)
    monkeypatch.setattr(*seams.active_clock.place, SimpleNamespace(monotonic=lambda: clock[0]))
    source = active_query.ActiveSource(ActiveQuery(database=str(db.path), query=RUNNING))
    assert source.current().names == {"a"}
    db.script("UPDATE plans SET state = 'running'")
    clock[0] += 5.1
    assert source.current().names == {"a"}
    clock[0] += 0.2
    assert source.current().names == {"a", "b"}


@pytest.mark.parametrize("path", ["missing", "file/beneath", "dangling"])
def test_trace_of_a_missing_path_is_freed_without_the_collector(world, path):
    world.file("file")
    world.link("dangling", world / "missing")
    gc.disable()
    try:
        traced = trace(str(world / path))
        assert traced.error
        alive = weakref.ref(traced)
        del traced
        assert alive() is None
    finally:
        gc.enable()
