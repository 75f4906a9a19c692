"""What makes a policy unhealthy although its run exits with 0, and what does not."""

import os
import pwd

import pytest

from tests.support.databases import EVENTS, Db
from tests.support.health import METRICS, problems
from tests.support.meddling import between_plan_and_removal
from tests.support.users import NOBODY
from tests.support.world import DAY

MISSED, MARKER = {"limit-missed"}, {"marker-holds-all"}
OLD = 9 * DAY


@pytest.mark.parametrize(
    ("keys", "expected"), [("", {"producer-stopped", "nothing-selected"}), ("missing_ok = true", set())]
)
def test_a_glob_without_a_root_has_no_producer_unless_that_is_normal(world, keys, expected):
    world.policy(f'root = "@/data/*"\nmax_age = "7d"\nexpect_every = "1d"\n{keys}', METRICS)
    world.run("--execute")
    assert problems(world) == expected


def test_a_marker_in_the_newest_item_does_not_hide_it_from_expect_every(world):
    world.policy('max_age = "7d"\nexpect_every = "1d"', METRICS)
    world.tree("data/earlier", 3 * DAY)
    world.tree("data/newest", files=[".sweeper-keep"])
    world.run("--execute")
    assert problems(world) == set()


@pytest.mark.parametrize("limit", ["max_count = 1", 'max_total_size = "150KB"'])
def test_a_limit_that_a_floor_holds_back_is_missed(world, limit):
    world.policy(f'{limit}\nmin_age = "2d"', METRICS)
    for name in "abc":
        world.file(f"data/{name}", DAY, b"x" * 100_000)
    assert world.sweep().out.count("is missed by") == 1
    assert problems(world) == MISSED
    world.age("data/a", OLD), world.age("data/b", OLD)
    world.sweep()
    assert (world.names(), problems(world)) == (["c"], set())


@pytest.mark.root
def test_min_free_that_cannot_be_reached_is_missed(world, mounts):
    mounts.tmpfs("data", "size=1m")
    world.policy('min_free = "90%"\nmin_keep = 1', METRICS)
    world.file("data/only", OLD, b"x" * 500_000)
    assert "min_free is missed by" in world.sweep().out
    assert problems(world) == MISSED


@pytest.mark.parametrize(
    "limit", ["max_count = 1", 'max_total_size = "150KB"', pytest.param('min_free = "85%"', marks=pytest.mark.root)]
)
def test_a_limit_is_missed_if_an_item_stays_at_the_last_moment(world, mounts, limit):
    if "min_free" in limit:
        mounts.tmpfs("data", "size=1m")
    world.policy(f"{limit}\nmin_keep = 1", METRICS)
    world.file("data/a", OLD, b"x" * 100_000)
    world.file("data/b", DAY, b"x" * 100_000)
    # An obstacle that is no pin: the file is in use by then.
    hold = "import subprocess as s; child = s.Popen(['cat'], stdin=s.PIPE, stdout=open('data/a'), stderr=s.DEVNULL)"
    never_fresh = "seams.snapshot_expiry.set(lambda started: 0)\n"
    ran = world.run("--execute", patch=never_fresh + between_plan_and_removal(hold))
    assert ran.names("SKIPPED (in-use") == ["a"]
    assert f"{limit.split()[0]} is missed by" in ran.out
    assert (world.names(), problems(world)) == (["a", "b"], MISSED)


HOLDERS = {
    "another table": f"{EVENTS}; CREATE TABLE child (parent REFERENCES t); INSERT INTO child VALUES (1), (2)",
    "the same table": "CREATE TABLE t (id INTEGER PRIMARY KEY, at, note REFERENCES t ON DELETE CASCADE)",
    "a trigger": f"{EVENTS}; CREATE TRIGGER k BEFORE DELETE ON t WHEN old.id < 3 BEGIN SELECT RAISE(IGNORE); END",
}


@pytest.mark.parametrize("holder", HOLDERS)
def test_rows_that_the_database_holds_miss_max_count(world, holder):
    db = Db(world, HOLDERS[holder])
    db.insert((n, db.ago(10 - n), {4: 1, 5: 2}.get(n)) for n in range(1, 6))
    db.policy(METRICS, max_count=2)
    assert world.run("--execute").out.count("WARNING: max_count is missed by 2 items") == 1
    assert (db.column(), problems(world)) == ([1, 2, 4, 5], MISSED)


def test_a_log_that_is_never_rotated_misses_max_size(world):
    world.policy('kind = "logfile"\nmatch = "*.log"\nmax_size = "1KB"\nkeep_last = 2', METRICS)
    os.link(world.file("data/app.log", content=b"x" * 5000), world / "second-name")
    assert "WARNING: max_size is missed" in world.sweep().out
    assert problems(world) == MISSED


@pytest.mark.parametrize("directory", ["data", "data/sub", f"data/{'x' * 150}/{'y' * 150}"], ids=len)
def test_a_marker_that_holds_every_due_item_is_named_with_its_owner(world, directory):
    world.policy('max_age = "7d"\nmatch = "**/*.log"\ntype = "file"', METRICS)
    for name, age in (("a", OLD), ("deeper/b", OLD), ("new", 0)):
        world.file(f"{directory}/{name}.log", age)
    marker = world.file(f"{directory}/.sweeper-keep")
    if os.geteuid() == 0:
        os.chown(marker, NOBODY, -1)
    assert f"(2 items): {marker}, owned by {pwd.getpwuid(marker.stat().st_uid).pw_name};" in world.sweep().out
    assert problems(world) == MARKER
    marker.unlink()
    world.sweep()
    assert (world.files(directory), problems(world)) == (["new.log"], set())


@pytest.mark.parametrize("rule", ['max_age = "7d"', 'max_total_size = "1KB"'])
@pytest.mark.parametrize(
    ("others", "marker", "expected"),
    [
        ('root = "@/data/logs"', "logs/KEEP", MARKER),
        ('root = "@/data"\nmatch = "**"\ntype = "file"', "KEEP", MARKER),
        ('root = "@/data"', "logs/KEEP", MARKER),
        ('root = "@/data/logs"', "logs/a/KEEP", set()),
    ],
)
def test_another_policys_marker_on_the_whole_root_is_a_problem(world, others, marker, expected, rule):
    other = f'[policy.q]\n{others}\nmax_age = "1d"\nmin_keep = 0\nkeep_marker = "KEEP"'
    world.policy(f'root = "@/data/logs"\nmatch = "a*"\nmin_keep = 0\n{rule}\n{other}', METRICS)
    world.tree("data/logs/a"), world.file(f"data/{marker}"), world.age("data", OLD)
    ran = world.sweep("run", "-p", "p")
    assert ran.names("DELETED") == [] and problems(world) - MISSED == expected
    assert (f": {world / 'data' / marker}, owned by" in ran.out) == bool(expected)


def test_a_marker_that_stops_a_log_from_rotating_is_a_problem(world):
    world.policy('kind = "logfile"\nmatch = "*.log"\nmax_size = "1KB"\nkeep_last = 2', METRICS)
    world.file("data/app.log", content=b"x" * 5000)
    world.file("data/.sweeper-keep")
    world.sweep()
    assert problems(world) == MARKER


@pytest.mark.parametrize(("marker", "expected"), [("a/.sweeper-keep", MARKER), ("a/sub/.sweeper-keep", set())])
def test_while_another_root_is_swept_only_a_marker_over_a_whole_root_counts(world, marker, expected):
    world.policy('root = "@/data/*"\nmatch = "**/*.log"\ntype = "file"\nmax_age = "7d"\nmin_keep = 0', METRICS)
    for path in ("a/sub/1.log", "a/sub/2.log", "b/3.log", marker):
        world.file(f"data/{path}", OLD)
    assert world.sweep().names("DELETED") == ["3.log"]
    assert problems(world) == expected


@pytest.mark.parametrize(("keys", "marker"), [("", "old/.sweeper-keep"), ('keep_marker = "{name}.keep"', "old.keep")])
def test_a_marker_for_one_item_is_no_problem(world, keys, marker):
    world.policy(f'max_age = "7d"\n{keys}', METRICS)
    world.tree("data/new"), world.tree("data/old"), world.file(f"data/{marker}")
    world.age("data/old", OLD)
    assert world.sweep().names("SKIPPED (active") == ["old"]
    assert problems(world) == set()
