"""Policies respect each other, also when each runs alone."""

import os
import sqlite3

import pytest

from tests.support.databases import Db
from tests.support.six_builds import six_builds
from tests.support.world import DAY

EXPIRE = 'max_age = "7d"\nmin_keep = 0\n'


@pytest.mark.parametrize(
    ("reviewed", "plain", "held"),
    [
        ('root = "@/data"\nmatch = "b1"', "", ["b1"]),
        ('root = "@/data"\nmatch = "b1/logs/*"', "", ["b1"]),
        ('root = "@/data"\nmatch = "b1"', 'match = "*/logs/*"', ["x.log"]),
        ('root = "@/d*/b1"\nmissing_ok = true', "", ["b1"]),
        ('root = "@/alias"\nmatch = "b1"', "", ["b1"]),
        ('root = "@/data"\nmatch = "b1"\ncurrent = "@/missing"', "", ["b1"]),
        ('kind = "logfile"\nroot = "@/data"\nmatch = "b1/logs/*.log"\nmax_size = "1MB"', "", ["b1"]),
    ],
)
def test_what_a_review_policy_selects_is_skipped(world, reviewed, plain, held):
    world.policy(f'{EXPIRE}{plain}\n[policy.audit]\n{reviewed}\nreview = true\nmax_age = "999d"')
    six_builds(world)
    world.link("alias", "data")
    ran = world.sweep("-p", "p")
    assert ran.names("SKIPPED (review: policy audit selects it)") == held
    assert [name for name in world.files() if name.endswith(".log")] == [f"b{n}/logs/x.log" for n in (1, 4, 5, 6)]


def test_a_person_can_still_purge_what_two_review_policies_select(world):
    world.policy(f'{EXPIRE}review = true\n[policy.audit]\nroot = "@/data"\nreview = true\nmax_age = "999d"')
    six_builds(world)
    world.run("purge", "--all", "--execute", answer="y\n")
    assert world.names() == ["b4", "b5", "b6"]


def rows_policy(name, database, more=""):
    table = 'table = "events"\ntime_column = "at"\ntime_format = "unix"\nbackup = false'
    return f'[policy.{name}]\nkind = "rows"\ndatabase = "@/{database}"\n{table}\n{EXPIRE}{more}\n'


def events(world, relative):
    with sqlite3.connect(world / relative) as connection:
        connection.execute("CREATE TABLE events (id INTEGER PRIMARY KEY, at)")
        connection.executemany("INSERT INTO events VALUES (?, ?)", [(n, world.now - 9 * DAY) for n in (1, 2, 3)])
    return connection


def test_rows_that_a_review_policy_selects_are_skipped(world):
    connection = events(world, "app.db")
    world.config(rows_policy("p", "app.db") + rows_policy("audit", "app.db", 'review = true\nwhere = "id = 2"'))
    assert world.run("--execute", "-p", "p").names("SKIPPED (review: policy audit") == ["2"]
    assert connection.execute("SELECT id FROM events").fetchall() == [(2,)]


@pytest.mark.parametrize(("match", "stay"), [("app.db", True), ("app", False)])
def test_rows_are_a_part_of_a_database_that_a_review_policy_selects(world, match, stay):
    world.file("data/app")
    connection = events(world, "data/app.db")
    rows = connection.execute("SELECT id FROM events").fetchall()
    audit = f'[policy.audit]\nroot = "@/data"\nmatch = "{match}"\nreview = true\n{EXPIRE}'
    world.config(rows_policy("p", "data/app.db") + audit)
    assert len(world.sweep("-p", "p").names("SKIPPED (review: policy audit")) == len(rows) * stay
    assert connection.execute("SELECT id FROM events").fetchall() == rows * stay


@pytest.mark.parametrize(
    ("other", "why"),
    [
        ('root = "@/data/b1/logs"', "the root of other"),
        ('root = "@/data/b1/*"', "the root of other"),
        ('root = "@/links/via"', "the root of other"),
        (
            'root = "@/spare"\nactive = { database = "@/data/b1/.complete", query = "SELECT 1" }',
            "the database of other",
        ),
    ],
)
def test_what_another_policy_needs_is_skipped(world, other, why):
    world.policy(f'{EXPIRE}[policy.other]\n{other}\nmax_age = "999d"')
    six_builds(world)
    world.link("links/via", "../data/b1/logs")
    assert world.sweep("-p", "p").names(f"SKIPPED (policy: {why})") == ["b1"]
    assert world.names() == ["b1", "b4", "b5", "b6"]


@pytest.mark.parametrize(
    "other",
    [
        'root = "@/data/b1/logs"\nmissing_ok = true',
        'root = "@/data/*/logs"',
        'root = "@/data/*"\nrequire_file = "logs"',
    ],
)
def test_a_build_that_merely_contains_another_policys_root_goes(world, other):
    world.policy(f'{EXPIRE}[policy.other]\n{other}\nmax_age = "999d"')
    six_builds(world)
    world.sweep("-p", "p")
    assert world.names() == ["b4", "b5", "b6"]
    assert "ABORT" not in world.run("-p", "other").out


def test_a_build_with_another_policys_database_stays_and_takes_no_slot(world):
    six_builds(world)
    events(world, "data/b1/app.db").close()
    world.age("data/b1", 40 * DAY)
    world.config(rows_policy("rows", "data/b1/app.db") + '[policy.p]\nroot = "@/data"\nkeep_last = 2')
    assert len(world.run("--execute", "-p", "rows").names("DELETED")) == 3
    world.sweep("-p", "p")
    assert world.names() == ["b1", "b5", "b6"]


@pytest.mark.parametrize("key", ["valid_marker", "keep_marker"])
def test_another_policys_marker_is_not_cleaned_out_of_its_item(world, key):
    world.policy(f'{EXPIRE}match = "*/*"\n[policy.other]\nroot = "@/data"\nkeep_last = 9\n{key} = "MARK"')
    world.tree("data/build", 9 * DAY, files=["MARK", "junk"])
    world.sweep("-p", "p")
    assert world.files() == (["build/MARK"] if key == "valid_marker" else ["build/MARK", "build/junk"])


def outer(keys):
    return f'[policy.builds]\nroot = "@/data"\n{keys}'


@pytest.mark.parametrize("keys", ['keep_last = 6\nvalid_marker = "done"', 'keep_last = 1\nkeep_marker = "done"'])
def test_pruning_leaves_a_directory_that_is_another_policys_marker(world, keys):
    world.policy(f'match = "*/done/*"\nprune_empty_dirs = true\n{EXPIRE}{outer(keys)}')
    six_builds(world, files=("app", "done/x.log"))
    assert world.sweep().names("DELETED") == (["x.log"] * 3 if "valid_marker" in keys else [])
    assert [world.names(f"data/{name}") for name in world.names()] == [["app", "done"]] * 6


def test_the_target_of_a_valid_marker_that_is_a_link_stays(world):
    world.policy(f'match = "*/logs/*.log"\n{EXPIRE}' + outer('keep_last = 1\nvalid_marker = "result"'))
    world.tree("data/build", files=["logs/x.log", "logs/y.log"])
    world.link("data/build/result", "logs/x.log")
    world.age("data", 9 * DAY)
    world.sweep()
    assert world.files() == ["build/logs/x.log", "build/result"]


def test_the_marker_of_a_logfile_policy_stays(world):
    logs = 'kind = "logfile"\nmatch = "*.log"\nmax_size = "1MB"\nkeep_marker = "KEEP"'
    world.policy(f'match = "**/*"\ntype = "file"\n{EXPIRE}{outer(logs)}')
    world.tree("data/app", 9 * DAY, files=["KEEP", "junk"])
    world.sweep()
    assert world.files() == ["app/KEEP"]


@pytest.mark.parametrize("inner", ["*/logs/*", "*/logs"])
@pytest.mark.parametrize("pin", ['exclude = "*/logs/PIN"', 'keep_marker = "PIN"'])
def test_what_makes_the_outer_policy_keep_a_build_is_not_cleaned_out_of_it(world, inner, pin):
    world.policy(f'match = "{inner}"\n{EXPIRE}' + outer(f"keep_last = 3\n{pin}"))
    six_builds(world)
    world.tree("data/b1", 40 * DAY, files=["logs/PIN"])
    world.run("--execute")
    assert not world.run("--execute").targets("DELETED")
    assert world.names() == ["b1", "b4", "b5", "b6"] and "b1/logs/PIN" in world.files()


@pytest.mark.parametrize("exclude", ["*/logs", "*/logs/**"])
def test_what_lies_in_a_directory_that_the_outer_policy_excludes_stays(world, exclude):
    world.policy(f'match = "*/*/*"\n{EXPIRE}' + outer(f'keep_last = 3\nexclude = "{exclude}"'))
    world.tree("data/build", 40 * DAY, files=["logs/x.log", "cache/x.o"])
    world.sweep()
    assert world.files() == ["build/logs/x.log"]


def test_a_log_that_a_review_policy_selects_is_not_rotated(world):
    logs = 'kind = "logfile"\nmatch = "*.log"\nmax_size = "1B"\nkeep_last = 1\n'
    world.policy(logs + outer('match = "audit.log"\nreview = true\nmax_age = "999d"'))
    for name in ("audit.log", "audit.log.20200101T000000Z.gz", "app.log"):
        world.file(f"data/{name}", content=b"text\n")
    ran = world.sweep("-p", "p")
    assert (ran.names("ROTATED"), ran.names("SKIPPED (review"), ran.names("DELETED")) == (
        ["app.log"],
        ["audit.log"],
        [],
    )
    assert (world / "data/audit.log").read_text() == "text\n"


def test_a_policy_that_a_broken_review_policy_stops_is_unhealthy(world):
    db = Db(world).fill(3)
    audit = f'[policy.audit]\nkind = "rows"\ndatabase = "{db.path}"\ntable = "t"\nreview = true\nmax_age = "999d"\n'
    audit += 'time_column = "at"\ntime_format = "unix"\n'
    db.policy(more=audit + 'where = "renamed = 2"')
    assert len(world.sweep("-p", "p").targets("SKIPPED (review: cannot tell")) == 3
    assert db.column() == [1, 2, 3]
    assert "until policy audit can be read" in world.run("status", "--check", "-p", "p", code=1).out

    db.policy(more=audit + 'where = "id = 2"')
    world.sweep("-p", "p")
    assert db.column() == [2]
    world.run("status", "--check", "-p", "p")


@pytest.mark.parametrize(("keys", "left"), [('match = "**/*"\ntype = "file"', ["mounted"]), ("", None)])
def test_a_policy_further_up_takes_a_require_file_only_with_its_root(world, keys, left):
    other = '[policy.q]\nroot = "@/data/*/logs"\nmatch = "*.log"\nmax_age = "1d"\nrequire_file = "mounted"'
    world.policy(f'{keys}\nmax_age = "1d"\nmin_keep = 0\n{other}')
    logs = world / "data/b/logs"
    for path in (world.file("data/b/logs/mounted"), world.file("data/b/logs/old"), logs, logs.parent):
        os.utime(path, (0, 0))
    world.run("-p", "p", "--execute")
    assert (os.listdir(logs) if logs.exists() else None) == left


def test_a_symlink_does_not_let_another_policy_empty_an_item_under_a_floor(world):
    world.config("""
        [policy.backups]
        root = "@/data"
        keep_last = 1
        min_keep = 1
        [policy.files]
        root = "@/data"
        match = "*/*"
        type = "file"
        max_age = "1d"
        min_keep = 0
    """)
    old, new = world.file("data/b1/dump", 9 * DAY), world.file("data/b2/dump", 5 * DAY)
    world.link("data/b2/latest", "dump", 5 * DAY)
    world.age("data/b1", 9 * DAY)
    world.run("-p", "files", "--execute")
    assert new.exists() and not old.exists()
