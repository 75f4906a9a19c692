"""`--root`, `--set` and `--free`: a policy on the command line, in every command that plans."""

import re
import shlex
import shutil
import sqlite3

import pytest

from sweeper.config.assignments import parse_assignment
from tests.support.world import DAY

MIB = 1 << 20


@pytest.fixture
def dumps(world):
    """Returns the options for six daily dumps on a host with no config."""
    del world.env["SWEEPER_CONFIG"]
    for day in range(1, 7):
        world.file(f"data/{day}.sql", day * DAY)
    return ["--root", "data", "--state-dir", world.state_dir, "--audit-log", world.audit_log]


def test_the_views_agree_and_the_suggested_command_deletes_what_was_shown(world, dumps):
    options = [*dumps, "--set", "keep-last = 2", "--set", "exclude=6*", "--set", "exclude=5*", "--exclude", "it's"]
    items = world.run("scan", *options, "--json").json()["policies"]["adhoc"]["items"]
    assert [item["path"][-5:] for item in items] == ["4.sql", "3.sql"]
    assert world.run("explain", "data/2.sql", *options, "--json").json()["policies"]["adhoc"]["rule"] == "keep_last"
    assert world.run("forecast", *options, "--json").json()["policies"]["adhoc"]["expiring"][0]["items"] == 2
    command = shlex.split(world.run("scan", *options).out.splitlines()[-1])
    assert len(world.names()) == 6
    world.run(*command[1:], answer="y\n")
    assert world.names() == ["1.sql", "2.sql", "5.sql", "6.sql"]


def test_a_kind_with_no_root_is_given_by_set_alone(world, dumps):
    with sqlite3.connect(world / "app.db") as database:
        database.execute("create table t (id integer primary key, at)")
        database.executemany("insert into t (at) values (?)", [(int(world.now - n * DAY),) for n in (1, 9)])
    keys = "kind=rows database=app.db table=t time_column=at time_format=unix max_age=7d backup=False"
    world.run(*dumps[2:], *(word for key in keys.split() for word in ("--set", key)), "--execute")
    assert database.execute("select id from t").fetchall() == [(1,)]
    database.close()


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("keep_daily=7", 7),
        ("max_delete=10%", "10%"),
        ("prune_empty_dirs=TRUE", True),
        ("match=2026", "2026"),
        ("match=true", "true"),
        ("match=[0-9]*[0-9]", "[0-9]*[0-9]"),
        ("match={a,b}", "{a,b}"),
        ("exclude=*.{a,{b,c},d}", "*.{a,{b,c},d}"),
        ("exclude=a\\,b", "a\\,b"),
        ('match=["a", "b"]', ["a", "b"]),
        ('max_age = "7d"', "7d"),
        ("where=state = 'done'", "state = 'done'"),
        ('active={database="a.db", query="select 1"}', {"database": "a.db", "query": "select 1"}),
    ],
)
def test_a_value_is_read_as_its_key_needs_it(text, value):
    found = parse_assignment(text)[1]
    assert (found, type(found)) == (value, type(value))


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("scan --set max_age=1d", "--set needs --root"),
        ("purge --free 1GB --execute --yes", "--free needs to know where"),
        ("purge --root data --max-age 1d -p p --execute", "drop --policy"),
        ("scan --root data --set max_age", "is not KEY=VALUE"),
        ("scan --root data --set keep_dayly=3", "--set keep_dayly: .*keep_daily"),
        ("scan --root data --max-age 9d --set max_age=1d", "max_age is given twice"),
        ("run --root data --max-age 1d --set exclude=[5.sql,6.sql] --execute", "repeat --set"),
        ("run --root data --max-age 1d --set exclude=5.sql,6.sql --execute", "repeat --set"),
        ("run --root data --max-age 1d --set keep_links={root}/a,{root}/b --execute", "repeat --set"),
        ("scan --root data --max-age 1d --set boundary=/", "--set boundary"),
        ("scan --root data --max-age 1d --save plan.json", "needs a configured policy"),
        ("purge --root data --free 10", "--free: .*no unit"),
        ("purge --root data --free 1GB --max-age 2d --execute --yes", "--set min_age"),
    ],
)
def test_a_slip_is_refused_with_its_fix(world, dumps, words, message):
    before = world.snapshot()
    assert re.search(message, world.run(*words.split(), code=2).err)
    assert world.snapshot() == before


@pytest.mark.root
def test_making_room_on_a_full_disk_with_no_config(world, mounts):
    del world.env["SWEEPER_CONFIG"]
    disk = mounts.tmpfs("srv", "size=20m")
    for day in range(1, 11):
        world.file(f"srv/dumps/{day:02}.sql", day * DAY, bytes(2 * MIB))
    assert shutil.disk_usage(disk).free == 0
    purge = ["purge", "--root", disk / "dumps", "--free", "10MB", "--min-keep", 3, "--execute"]
    purge += ["--state-dir", disk / "state", "--audit-log", "-"]
    assert "100% used" in world.run("top", disk).out

    declined = world.run(*purge, answer="n\n", code=1)
    assert "has 0 B free, 9.5 MiB short of the goal of 10MB free" in declined.out
    assert re.findall(r"(\d+)\.sql", declined.out) == ["10", "09", "08", "07", "06"]
    assert len(world.names("srv/dumps")) == 10

    assert "which meets the goal" in world.run(*purge, answer="y\n").out
    assert world.names("srv/dumps") == [f"{day:02}.sql" for day in range(1, 6)]
    assert shutil.disk_usage(disk).free >= 10**7
    world.run(*purge, answer="y\n")
    assert len(world.names("srv/dumps")) == 5


@pytest.mark.root
def test_a_goal_out_of_reach_is_said_before_the_question_and_the_newest_item_stays(world, mounts, dumps):
    mounts.tmpfs("data")
    world.file("data/.other", content=bytes(4 * MIB))
    for day in (1, 2, 3):
        world.file(f"data/{day}.sql", day * DAY, bytes(MIB))
    shown = world.run("purge", *dumps, "--free", "90%", "--execute", answer="y\n", code=1).out
    assert shown.index("--free is missed") < shown.index("DELETED")
    assert world.names() == [".other", "1.sql"]


def test_what_is_due_for_review_can_be_deleted_as_the_warning_says(world, dumps):
    options = [*dumps, "--keep-last", 5, "--set", "review=true"]
    said = world.run("run", *options, "--execute")
    command = re.search("run: sweeper (.*), with the same --root", said.out + said.err)[1]
    assert len(world.names()) == 6
    world.run(*command.split(), *options, answer="y\n")
    assert world.names() == [f"{day}.sql" for day in range(1, 6)]


@pytest.mark.root
def test_free_warns_of_a_configured_policy_whose_rules_it_does_not_heed(world, mounts):
    mounts.tmpfs("data"), mounts.tmpfs("other")
    world.policy('keep_last = 5\nkeep_marker = "{name}.protected"')
    for name in ("data/c", "data/d", "data/a", "data/b", "other/a", "other/b"):
        world.file(name, 2 * DAY, b"x")
    assert "configured policy: p." in world.run("purge", "--root", "data", "--free", "100%", code=1).out
    assert "configured policy" not in world.run("purge", "--root", "other", "--free", "100%", code=1).out
