"""The history, footprint record, metrics, audit log and daemon state of an earlier release are read and carried on."""

import json

import pytest

from tests.compat.release import THEN, at_time
from tests.support.world import targets


@pytest.fixture
def old_status(lay_out):
    return lay_out("records")["status"]


def test_status_shows_the_history_and_the_findings_as_that_release_did(world, old_status):
    status = world.run("status", "--json", "--now", old_status["now"]).json()
    new, old = status["policies"]["p"], old_status["policies"]["p"]
    assert new["last_run"].items() >= old["last_run"].items()
    assert (new["last_run"]["exit_code"], new["last_success"]) == (3, "2025-01-15T13:00:00Z")
    for key in ("findings", "trend"):
        [now], [then] = status[key], old_status[key]
        assert now.items() >= then.items()
    assert status["warnings"] == []


def test_a_run_adds_to_the_history_the_log_and_the_metrics(world, old_status):
    log = world.audit()
    world.file("data/newer", world.now - THEN)
    world.run("--execute", patch=at_time(THEN + 14400))  # years later, the clock would seem to have jumped
    runs = json.loads((world.state_dir / "history-p.json").read_text())["runs"]
    assert [(run["exit_code"], run["deleted"]) for run in runs] == [(0, 2), (0, 2), (3, 0), (0, 1)]
    assert world.audit().startswith(log)
    assert targets(world.audit(), "DELETED") == [str(world / "data" / name) for name in ("a", "b", "new")]
    metrics = (world / "sweeper.prom").read_text()
    assert f'sweeper_scheduled_since_timestamp_seconds{{policy="p",schedule="0 0 * * *"}} {THEN}\n' in metrics
    assert 'sweeper_last_deleted_items{policy="p"} 1\n' in metrics


def test_a_broken_config_is_marked_in_the_old_metrics(world, old_status):
    before = (world / "sweeper.prom").read_text()
    world.config_file.write_text(world.config_file.read_text().replace("keep_last", "keep_lost"))
    world.run("--execute", code=2)
    assert (world / "sweeper.prom").read_text() == before.replace("\nsweeper_config_ok 1", "\nsweeper_config_ok 0")


def test_a_measurement_continues_the_trend_and_the_open_finding(world, old_status):
    world.run("footprint")
    status = world.run("status", "--json").json()
    assert [point["time"] == "2025-01-15T15:00:00Z" for point in status["trend"]] == [True, False]
    assert [finding["first_seen"] for finding in status["findings"]] == ["2025-01-15T15:00:00Z"]


def test_explain_finds_a_deletion_in_the_old_log(world, old_status):
    assert "It was deleted at 2025-01-15T13:00:00Z by policy p." in world.run("explain", "data/a").out


def test_the_daemon_makes_up_the_run_that_the_old_one_owed(world, lay_out, daemon):
    lay_out("daemon_state")
    daemon.start("--execute")
    daemon.settle()
    daemon.stop()
    assert world.names() == ["new"]
