"""`jitter` delays scheduled runs, in each way of arming, and monitoring allows for it."""

import os
import re
from datetime import UTC, datetime

import pytest

from sweeper._text import utc_stamp
from sweeper.config.load import load_config
from sweeper.config.schedule import longest_delay, next_run
from sweeper.host.jitter import delay_of
from tests.support.world import DAY, HOUR

KEYS = 'max_age = "1d"\nmin_keep = 0\nschedule = "0 3 * * *"\n'
DUE = datetime.fromisoformat("2100-01-01T03:00Z").timestamp()
# Says how long the command would sleep, and runs `meanwhile` in its place.
NO_SLEEP = """
    import types
    seams.armed_files.around(lambda real, _: real("image"))
    def sleep(seconds):
        print("slept", seconds, flush=True)
        os.system({meanwhile!r})
    seams.delayed_start_clock.set(types.SimpleNamespace(sleep=sleep))
"""


def policy(world, keys='jitter = "20h"'):
    world.policy(KEYS + keys)
    return load_config(str(world.config_file)).policies["p"]


def test_the_delay_is_fixed_and_spreads_hosts_and_policies(world, monkeypatch):
    chosen = policy(world, 'jitter = "30min"')

    def on_host(host):
        monkeypatch.setattr(os, "uname", lambda: os.uname_result(("Linux", host, "", "", "")))
        return delay_of("p", chosen)

    assert delay_of("p", chosen) == delay_of("p", chosen)
    for delays in [delay_of(f"p{n}", chosen) for n in range(200)], [on_host(f"web{n}") for n in range(200)]:
        assert {min(delay, 1799) // 300 for delay in delays} == set(range(6)) and max(delays) <= 1800


@pytest.mark.parametrize(
    ("schedule", "longest"), [("0 3 * * *", 1800), ("*/5 * * * *", 290), ("0,50 * * * *", 590), ("manual", 0)]
)
def test_a_delay_ends_before_the_next_run_is_due(schedule, longest):
    assert longest_delay(schedule, 1800.0) == longest


def test_the_daemon_runs_once_after_the_delay_and_a_restart_does_not_hasten_it(world, daemon):
    start = DUE + delay_of("p", policy(world))
    daemon.start(clock=start - 600)
    assert f"next: p at {utc_stamp(start)}" in daemon.status
    daemon.stop()
    daemon.start(clock=start - 300)
    daemon.settle()
    assert daemon.runs() == []
    policy(world, "")
    daemon.reload()
    daemon.jump(start + 1)
    assert len(daemon.runs()) == 1


def test_a_timer_has_systemds_fixed_delay_and_a_change_asks_to_arm_again(world):
    policy(world, 'jitter = "30min"')
    world.run("arm", "timer", "--destdir", world / "image")
    text = (world / "image/etc/systemd/system/sweeper@p.timer.d/schedule.conf").read_text()
    assert text.endswith("RandomizedDelaySec=1800\nFixedRandomDelay=true\n")
    policy(world, 'jitter = "1h"')
    assert "schedule.conf is out of date" in world.run("check", "--destdir", world / "image", code=1).out


@pytest.mark.parametrize(
    ("meanwhile", "left"),
    [("", []), ("rm image/etc/cron.d/sweeper", ["old"]), ("sed -i s/1d/99d/ etc/sweeper.toml", ["old"])],
    ids=["nothing", "disarmed", "edited"],
)
def test_a_cron_run_waits_and_then_obeys_what_has_changed(world, meanwhile, left):
    delay = delay_of("p", policy(world))
    world.file("data/old", 9 * DAY)
    world.run("arm", "cron", "--execute", "--destdir", world / "image")
    [arguments] = re.findall(r" (run --config .*)", (world / "image/etc/cron.d/sweeper").read_text())
    assert f"slept {delay}\n" in world.run(*arguments.split(), patch=NO_SLEEP.format(meanwhile=meanwhile)).out
    assert world.names() == left


def test_a_run_by_hand_is_not_delayed(world):
    policy(world)
    world.file("data/old", 9 * DAY)
    assert "slept" not in world.run("--execute", patch=NO_SLEEP.format(meanwhile="")).out
    assert world.names() == []


def test_status_and_the_metrics_allow_for_the_delay_and_the_timeout(world):
    world.policy(KEYS + 'jitter = "5h"\ntimeout = "2h"', 'metrics_file = "@/m.prom"')
    world.run("--execute")
    metrics = dict(re.findall(r'sweeper_(\w+)\{policy="p"\} (\S+)', (world / "m.prom").read_text()))
    due = next_run("0 3 * * *", float(metrics["last_run_timestamp_seconds"]), UTC)
    assert float(metrics["next_run_timestamp_seconds"]) == due + 5 * HOUR
    assert float(metrics["timeout_seconds"]) == 2 * HOUR
    waiting = world.run("status", "--verbose", "--check", "--now", utc_stamp(due + 2 * HOUR)).out
    assert re.search(rf"Next run +{utc_stamp(due)} .*plus up to 5 hours of jitter", waiting)
    world.run("status", "--check", "--now", utc_stamp(due + 8 * HOUR - 60))
    world.run("status", "--check", "--now", utc_stamp(due + 8 * HOUR + 60), code=1)
