"""Noise hides trouble: what is routine stays quiet, and what repeats is capped."""

import re

import pytest

import sweeper
from sweeper.records.lines import MOST_ALIKE, Repeats
from tests.support.databases import Db
from tests.support.users import NOBODY
from tests.support.world import DAY

GROUPS = 500
HIDDEN = "some processes cannot be inspected"
PID_NAMESPACE = ("unshare", "--pid", "--fork", "--mount-proc")


@pytest.fixture
def groups(world):
    db = Db(world)
    db.insert((n, db.ago(100), f"device-{n}") for n in range(GROUPS))
    return db


@pytest.mark.parametrize("command", ["run", "scan", "check", "forecast"])
def test_repeated_warnings_are_counted_and_do_not_crowd_out_another_kind(world, groups, command):
    groups.insert([(GROUPS, None, "undated")])
    groups.policy(group_by='"note"', min_keep=None, expect_every='"1d"')
    out = world.run(command).out
    assert out.count("over expect_every") == out.count("spares the newest") == MOST_ALIKE + 1
    assert out.count(f"WARNING: {GROUPS - MOST_ALIKE} more like this") == 2
    assert "its time cannot be read" in out


def test_repeated_aborts_are_capped_in_the_log_but_not_for_programs(world, groups):
    groups.policy(group_by='"note"', min_keep=2)
    assert len(world.run("--execute", "--json", code=3).json()["policies"]["p"]["aborts"]) == GROUPS
    assert world.audit().count("ABORT (min-keep)") == MOST_ALIKE + 1
    assert f"ABORT (min-keep): {GROUPS - MOST_ALIKE} more like this" in world.audit()
    assert world.run("scan", "-q", code=3).out.count("ABORT") == MOST_ALIKE + 1
    assert len(sweeper.run(sweeper.load_config(world.config_file)).policies["p"].aborts) == GROUPS


def test_messages_that_open_with_a_name_are_capped_too():
    repeats = Repeats()
    names = (f"{number:b}".replace("0", "a").replace("1", "b") for number in range(5000))
    shown = sum(repeats.admits("WARNING", f"{name} is odd") for name in names)
    [(_, summary)] = repeats.summaries()
    assert shown < 100
    assert summary.startswith(f"{5000 - shown} more like this")


def hiding(*phrases):
    """A patch under which just these processes cannot be inspected, whatever runs on this host."""
    return f"seams.reading_processes.set(lambda *_: seams.Holdings.get()(hidden={phrases!r}))"


@pytest.fixture
def files(world):
    world.policy('max_age = "7d"')
    world.file("data/new")
    return world


def quiet_run(world, *hidden):
    world.file("data/old", 9 * DAY)
    out = world.run("--execute", "--quiet", patch=hiding(*hidden)).out
    assert world.names() == ["new"]
    return out


def test_a_quiet_run_names_hidden_processes_only_when_they_change(files):
    assert quiet_run(files) == ""
    assert re.search(rf"WARNING: {HIDDEN}.*: pid 7 \(a\\nb\)$", quiet_run(files, "pid 7 (a\nb)"))
    assert quiet_run(files, "pid 7 (a\nb)") == ""
    assert files.audit().count(HIDDEN) == 2
    assert "pid 8 (c)" in quiet_run(files, "pid 8 (c)")
    assert quiet_run(files) == ""
    assert "pid 8 (c)" in quiet_run(files, "pid 8 (c)")


def test_hidden_processes_are_not_mentioned_until_there_is_something_to_delete(files):
    assert HIDDEN not in files.run("--execute", patch=hiding("pid 7 (a)")).out
    assert "pid 7 (a)" in quiet_run(files, "pid 7 (a)")


@pytest.mark.parametrize("command", ["run", "scan", "check"])
def test_hidden_processes_that_are_known_still_show_without_quiet(files, command):
    quiet_run(files, "pid 7 (a)")
    files.file("data/old", 9 * DAY)
    assert HIDDEN in files.run(command, patch=hiding("pid 7 (a)")).out
    assert HIDDEN not in files.run(command, "--quiet", patch=hiding("pid 7 (a)")).out


@pytest.mark.root
def test_only_another_user_is_told_to_run_as_root_and_both_hear_the_cost_of_not_checking(files):
    files.policy('max_age = "7d"\nrequire_in_use_check = true')
    as_root, as_nobody = files.run(wrapper=PID_NAMESPACE, code=3).out, files.run(user=NOBODY, code=3).out
    assert "processes outside this PID namespace" in as_root
    assert ("as root" in as_root, "run as root" in as_nobody) == (False, True)
    assert all("files that they have open could be deleted" in out for out in (as_root, as_nobody))
