"""The daemon takes up a changed config, and survives a broken one."""

import signal

import pytest

from tests.daemon.helpers import NEW_YEAR, YEARLY, blocking, has_lock_open, two_policies
from tests.support import seams
from tests.support.patches import setting
from tests.support.world import DAY


def test_a_reload_takes_up_new_rules_and_drops_old_policies(world, daemon):
    two_policies(world)
    daemon.start("--execute", clock=NEW_YEAR - DAY)
    world.file("c/old", 9 * DAY)
    world.file("c/new")
    world.config(f'[policy.a]\nroot = "@/a"\nmax_age = "1d"\n[policy.c]\nroot = "@/c"\n{YEARLY}')
    daemon.reload()
    daemon.jump(NEW_YEAR)
    assert [world.names(name) for name in "abc"] == [["new", "old"], ["new", "old"], ["new"]]


@pytest.mark.parametrize("damage", ["typo", "gone", pytest.param("writable", marks=pytest.mark.root)])
def test_a_broken_config_puts_runs_off_until_it_is_corrected(world, daemon, damage):
    world.file("data/old", 9 * DAY)
    world.file("data/new")
    world.policy(YEARLY, settings='metrics_file = "@/m.prom"')
    daemon.start("--execute", clock=NEW_YEAR - DAY)
    assert "sweeper_config_ok 1" in (world / "m.prom").read_text()
    world.policy(YEARLY + ("min_kep = 0" if damage == "typo" else "min_keep = 9"))
    if damage == "gone":
        world.config_file.unlink()
    elif damage == "writable":
        world.config_file.chmod(0o666)
    daemon.reload()
    assert [each for each in daemon.messages if each.startswith("RE")] == ["READY=1", "RELOADING=1", "READY=1"]
    assert "no run starts until the config is corrected" in daemon.output
    assert "the reload failed" in daemon.status
    daemon.jump(NEW_YEAR)
    assert world.names() == ["new", "old"]
    assert "sweeper_config_ok 0" in (world / "m.prom").read_text()
    world.policy(YEARLY, settings='metrics_file = "@/m.prom"')
    daemon.reload()
    daemon.settle()
    assert world.names() == ["new"]
    assert "sweeper_config_ok 1" in (world / "m.prom").read_text()


def test_a_reload_sent_to_every_process_stops_no_run(world, daemon):
    two_policies(world)
    daemon.miss("a")
    with blocking(world, "a"):
        daemon.start("--execute")
        run = daemon.child("a")
        daemon.wait_for(lambda: has_lock_open(run))
        run.send_signal(signal.SIGHUP)
        daemon.reload()
    daemon.settle()
    assert world.names("a") == ["new"]


@pytest.mark.parametrize(
    ("earlier", "schedule"), [(None, "manual"), ("--dry-run", "@yearly"), ("--execute", "0 0 2 1 *")]
)
def test_a_new_schedule_or_a_first_execute_waits_for_its_hour(world, daemon, earlier, schedule):
    world.file("data/old", 9 * DAY)
    world.file("data/new")
    world.policy(YEARLY.replace("@yearly", schedule))
    world.run("--record")
    if earlier:
        daemon.start(earlier)
        daemon.stop()
    world.policy(YEARLY)
    daemon.start("--execute", clock=NEW_YEAR - DAY)
    daemon.settle()
    assert world.names() == ["new", "old"]
    daemon.jump(NEW_YEAR)
    assert world.names() == ["new"]


def test_a_run_follows_an_edit_without_a_reload(world, daemon):
    world.file("data/new"), world.file("data/precious", 30 * DAY), world.file("data/ancient", 400 * DAY)
    world.policy(YEARLY)
    daemon.start("--execute", clock=NEW_YEAR - DAY)
    world.policy(YEARLY.replace("1d", "365d"))
    daemon.jump(NEW_YEAR)
    assert world.names() == ["new", "precious"]


def test_a_new_file_is_noticed_although_no_run_is_due(world, daemon):
    world.policy('max_age = "1d"')
    daemon.start(patch=setting(seams.config_settling_seconds, 0.1))
    world.file("etc/conf.d/q.toml", content=f'[policy.q]\nroot = "../../q"\n{YEARLY}'.encode())
    daemon.wait_for(lambda: "next: q at" in daemon.status)


def test_status_says_when_only_the_daemon_cannot_load_the_config(world, daemon):
    world.policy(YEARLY)
    daemon.start()
    world.policy(f'root = "${{PLACE}}"\n{YEARLY}')
    daemon.reload()
    assert "starts no run" in world.run("status", "--check", env={"PLACE": str(world / "data")}, code=1).out
