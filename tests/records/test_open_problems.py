"""A policy that is not doing its job stays unhealthy until a run finds the problem gone."""

import json
import os
import re

import pytest

import sweeper
from sweeper.records.history import Run, record_run
from tests.support import seams
from tests.support.databases import Db, after_planning
from tests.support.health import METRICS, problems
from tests.support.patches import before
from tests.support.world import DAY

STOPPED = {"producer-stopped"}


@pytest.fixture
def stopped(world):
    """A policy whose producer had stopped at its last run, and has since come back."""
    world.policy('max_age = "30d"\nexpect_every = "1d"\nmax_delete = 2', METRICS)
    world.file("data/last", 5 * DAY)
    world.run("--execute")
    assert problems(world) == STOPPED
    world.file("data/new")
    return world


def test_a_problem_shows_everywhere_and_the_run_still_exits_with_0(stopped):
    (stopped / "data/new").unlink()
    [found] = stopped.run("--execute", "--json").json()["policies"]["p"]["problems"]
    assert found["kind"] == "producer-stopped"
    assert f"WARNING: {found['message']}" in stopped.audit()
    out = stopped.run("status").out
    assert re.search(r"p +producer-stopped +\d+ +\S+ \w+ +\d+ seconds? ago, deleted 0", out.splitlines()[2])
    assert "Problems: none" not in out
    assert found["message"] in stopped.run("status", "--check", "--quiet", code=1).out
    assert found["message"] in stopped.run("scan", "--quiet").out
    assert stopped.run("check").out.splitlines()[-1] != "OK"
    config = sweeper.load_config(stopped.config_file)
    for each in (sweeper.plan(config, "p"), sweeper.run(config).policies["p"]):
        assert each.problems == (sweeper.Problem(**found),)
        assert found["message"] in each.warnings


def test_a_problem_keeps_the_time_when_it_was_first_found(stopped):
    (stopped / "data/new").unlink()
    stopped.run("--execute")
    stored = json.loads((stopped.state_dir / "history-p.json").read_text())
    assert stored["open_problems"][0]["since"] == stored["runs"][0]["started"] < stored["runs"][1]["started"]


@pytest.mark.parametrize("command", [["--execute"], ["--record"], ["purge", "--execute", "--yes"]])
def test_a_recorded_run_that_finds_it_gone_clears_it(stopped, command):
    stopped.run()
    assert problems(stopped) == STOPPED
    stopped.run(*command)
    assert problems(stopped) == ({"left-in-dry-run"} if "--record" in command else set())


def test_an_aborted_run_clears_nothing(stopped):
    (stopped / "data").rename(stopped / "away")
    stopped.run("--execute", code=3)
    assert problems(stopped) == STOPPED


@pytest.mark.parametrize("statement", ["seams.request_stop(arguments[0])", "raise OSError('broken')"])
def test_a_stopped_or_failed_run_clears_nothing(stopped, statement):
    stopped.run("--execute", patch=after_planning(statement), code=1)
    assert problems(stopped) == STOPPED


def test_a_run_that_died_clears_nothing(stopped):
    record_run(str(stopped.state_dir), "p", Run(stopped.now, 1, True, 1, problem="the run was killed"))
    assert problems(stopped) == STOPPED


def test_a_declined_purge_clears_nothing(stopped):
    stopped.file("data/old", 40 * DAY)
    stopped.run("purge", "--execute", answer="n\n", code=1)
    assert problems(stopped) == STOPPED


def test_a_purge_that_was_limited_to_what_it_showed_clears_nothing(stopped):
    stopped.file("data/old", 40 * DAY)
    patch = before(seams.confirming_purge, "os.utime('data/last', (1, 1))")
    stopped.run("purge", "--execute", "--yes", patch=patch)
    assert stopped.names() == ["last", "new"]
    assert problems(stopped) == STOPPED


def test_a_sessions_discard_clears_nothing(world):
    world.policy('max_age = "30d"\nexpect_every = "1d"\nname_format = "%Y%m%d-%H%M%S-{name}"', METRICS)
    world.run("session", "p", "--execute", "--discard-on-success", "--", "true")
    assert world.names() == []
    assert problems(world) == STOPPED


def test_a_dry_run_does_not_clear_what_only_deleting_shows(world):
    db = Db(world).fill(old=0, new=5)
    db.script("CREATE TRIGGER keep BEFORE DELETE ON t BEGIN SELECT RAISE(ABORT, 'no'); END")
    db.policy(METRICS, max_count=2)
    world.run("--execute")
    world.run("--record")
    assert problems(world) == {"limit-missed", "left-in-dry-run"}
    db.script("DROP TRIGGER keep")
    world.run("--execute")
    assert (db.column(), problems(world)) == ([4, 5], set())


def test_a_kind_from_a_later_release_is_shown_and_one_that_is_no_label_is_damage(stopped):
    path = stopped.state_dir / "history-p.json"
    path.write_text(path.read_text().replace("producer-stopped", "from-the-future"))
    os.rename(stopped / "data", stopped / "away")
    stopped.run("--execute", code=3)
    assert problems(stopped) == {"from-the-future"}
    path.write_text(path.read_text().replace("from-the-future", r"a\"} 1"))
    assert "is damaged" in stopped.run("status", "--check", "-q", code=1).out
