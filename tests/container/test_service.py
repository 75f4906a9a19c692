"""The daemon under systemd."""

import json

from tests.container.machine import CONFIG, YEARLY
from tests.support.world import DAY


def policy(name, root):
    return f'[policy.{name}]\nroot = "{root}"\nmax_age = "1d"\nschedule = "{YEARLY}"\n'


def test_a_frozen_daemon_is_restarted_by_the_watchdog(machine):
    machine.builds(YEARLY)
    machine.write("/srv/quick.conf", "[Service]\nWatchdogSec=4\nRestartSec=0\n")
    machine.sh("install -D -m 644 /srv/quick.conf /run/systemd/system/sweeper.service.d/quick.conf; sweeper arm daemon")
    pid = machine.show("sweeper", "MainPID")
    pings = set()
    machine.wait_for(lambda: pings.add(machine.show("sweeper", "WatchdogTimestampMonotonic")) or len(pings) > 6)
    assert machine.show("sweeper", "MainPID") == pid

    machine.run("kill", "-STOP", pid)
    machine.wait_for(lambda: machine.show("sweeper", "MainPID") not in (pid, "0"))
    machine.wait_for(lambda: machine.show("sweeper", "ActiveState") == "active")
    assert "Watchdog timeout" in machine.journal()


def test_a_broken_config_on_reload_leaves_it_running(machine):
    machine.builds(YEARLY)
    machine.sh("sweeper arm daemon --execute")
    pid = machine.show("sweeper", "MainPID")
    machine.sh(f"sed -i s/max_age/max_aeg/ {CONFIG}; systemctl reload sweeper")
    machine.wait_for(lambda: "the reload failed" in machine.show("sweeper", "StatusText"))
    machine.wait_for(lambda: machine.show("sweeper", "ActiveState") == "active")
    machine.wait_for(lambda: "did you mean 'max_age'" in machine.journal())
    assert "next: builds at " in machine.show("sweeper", "StatusText")

    machine.sh(f"sed -i s/max_aeg/max_age/ {CONFIG}; systemctl reload sweeper")
    machine.wait_for(lambda: "the reload failed" not in machine.show("sweeper", "StatusText"))
    assert machine.show("sweeper", "MainPID") == pid


def test_a_reload_that_needs_a_wider_sandbox_says_to_arm_again(machine):
    machine.builds(YEARLY)
    machine.sh("sweeper arm daemon --execute; mkdir /srv/more")
    machine.write("/etc/sweeper/conf.d/more.toml", policy("more", "/srv/more"))
    machine.sh("systemctl reload sweeper")
    advice = "does not allow writing to /srv/more; run `sweeper arm daemon --execute` again"
    machine.wait_for(lambda: advice in machine.journal())
    assert "arm again" in machine.show("sweeper", "StatusText")
    assert advice in machine.sh("sweeper check", code=1).out

    assert machine.sh("sweeper arm daemon --execute").out == "changed\n"
    machine.sh("sweeper check; nsenter --mount --target $(systemctl show -P MainPID sweeper) touch /srv/more/x")


def test_a_root_that_is_replaced_under_the_daemon_becomes_writable_again(machine):
    machine.disk.tree("srv/data")
    machine.write(CONFIG, policy("data", "/srv/data"))
    machine.sh("sweeper arm daemon --execute")
    machine.disk.file("srv/next/old", 9 * DAY)
    machine.disk.file("srv/next/new")
    machine.write("/var/lib/sweeper/daemon.json", json.dumps({"version": 1, "since": {"data": 0}}))
    machine.sh("mv /srv/data /srv/was; mv /srv/next /srv/data")
    machine.wait_for(lambda: "[data] Done." in machine.audit())
    assert machine.disk.names("srv/data") == ["new"]
    assert machine.disk.files("srv/was") == ["app.bin", "lib/core.so"]


def test_it_stops_cleanly_and_check_notices(machine):
    machine.builds(YEARLY)
    machine.sh("sweeper arm daemon; systemctl stop sweeper")
    assert (machine.show("sweeper", "Result"), machine.show("sweeper", "ExecMainStatus")) == ("success", "0")
    assert "sweeper.service is not running" in machine.sh("sweeper check", code=1).out
    assert machine.sh("sweeper arm daemon").out == "changed\n"
    assert machine.show("sweeper", "ActiveState") == "active"


def test_arming_one_way_stops_the_others(machine):
    machine.builds(YEARLY)
    for way, expected in [
        ("daemon", {"sweeper.service"}),
        ("timer", {"sweeper@builds.timer"}),
        ("cron", set()),
        ("timer", {"sweeper@builds.timer"}),
        ("daemon", {"sweeper.service"}),
    ]:
        machine.sh(f"sweeper arm {way} --execute")
        units = machine.sh("systemctl list-units --plain --no-legend 'sweeper*'").out
        links = machine.sh("find /etc/systemd/system -type l -name 'sweeper*' -printf '%f\\n'").out
        assert {line.split()[0] for line in units.splitlines()} == set(links.split()) == expected
        assert (machine.disk / "etc/cron.d/sweeper").exists() == (way == "cron")
