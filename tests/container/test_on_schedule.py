"""Each way of arming, left alone until the minute turns."""

import json

from tests.container.machine import CONFIG, YEARLY, unexpected
from tests.support.world import DAY

EVERY_MINUTE = "* * * * *"
# Two more policies, due in the same minute as the builds, on one root.
NEIGHBOURS = f"""
    [policy.logs]
    root = "/srv/shared"
    match = "*.log"
    max_age = "1d"
    schedule = "{EVERY_MINUTE}"

    [policy.dumps]
    root = "/srv/shared"
    match = "*.dump"
    max_age = "1d"
    schedule = "{EVERY_MINUTE}"

    [policy.by-hand]
    root = "/srv/shared"
    match = "*.tmp"
    max_age = "1d"
"""


def sweep_on_schedule(machine, way):
    builds = machine.builds(EVERY_MINUTE)
    machine.write("/etc/sweeper/conf.d/shared.toml", NEIGHBOURS)
    for suffix in ("log", "dump", "tmp"):
        machine.disk.file(f"srv/shared/old.{suffix}", 9 * DAY)
        machine.disk.file(f"srv/shared/new.{suffix}")
    assert machine.sh(f"sweeper arm {way} --execute").out == "changed\n"
    assert machine.sh(f"sweeper arm {way} --execute").out == "unchanged\n"
    machine.wait_for(lambda: all(f"[{name}] Done." in machine.audit() for name in ("builds", "logs", "dumps")))

    assert machine.remaining_builds() == sorted(builds[:62])
    assert machine.disk.names("srv/shared") == ["new.dump", "new.log", "new.tmp", "old.tmp"]
    assert machine.deleted() == sorted([*builds[62:], "/srv/shared/old.dump", "/srv/shared/old.log"])
    assert "[builds] Done. deleted=79 skipped=0 mode=--execute" in machine.audit()
    assert not unexpected(machine.audit())
    assert machine.sh("sweeper check --json").json()["armed"]["way"] == way
    machine.sh("sweeper status --check")


def test_the_daemon_deletes_on_schedule(machine):
    sweep_on_schedule(machine, "daemon")
    machine.wait_for(lambda: "running" not in machine.show("sweeper", "StatusText"))
    assert machine.show("sweeper", "StatusText").startswith("mode=--execute; last: ")
    assert "[builds] Done. deleted=79" in machine.journal("--unit=sweeper")


def test_timers_delete_on_schedule(machine):
    sweep_on_schedule(machine, "timer")
    assert machine.show("sweeper@builds.timer", "LastTriggerUSec")
    assert machine.show("sweeper@builds.timer", "Persistent") == "yes"


def test_cron_deletes_on_schedule_and_mails_only_trouble(machine):
    lost = f'[policy.lost]\nroot = "/srv/lost"\nmax_age = "1d"\nschedule = "{EVERY_MINUTE}"'
    machine.disk.tree("srv/lost")
    machine.write("/etc/sweeper/conf.d/lost.toml", lost)
    sweep_on_schedule(machine, "cron")
    machine.wait_for(lambda: machine.sh("pgrep -c -x cron").out == "1\n")
    mail = machine.disk / "var/mail/sent"
    earlier = mail.read_text() if mail.exists() else ""
    assert not unexpected(earlier)
    assert earlier.count("Subject:") == earlier.count("cannot be inspected")
    mail.unlink(missing_ok=True)

    machine.sh("rm -r /srv/lost")
    machine.wait_for(lambda: mail.exists() and "[lost] ABORT (root)" in mail.read_text())
    machine.wait_for(lambda: machine.sh("pgrep -c -x cron").out == "1\n")
    assert mail.read_text().count("Subject:") == 1


def test_an_armed_dry_run_deletes_nothing_and_is_recorded(machine):
    builds = machine.builds(YEARLY)
    machine.sh("sweeper arm timer")
    machine.start_run("builds")
    assert machine.remaining_builds() == sorted(builds)
    assert machine.audit() == ""
    (run,) = json.loads((machine.disk / "var/lib/sweeper/history-builds.json").read_text())["runs"]
    assert (run["execute"], run["deleted"]) == (False, 79)


def test_a_timer_leaves_alone_a_policy_that_has_become_manual(machine):
    builds = machine.builds(YEARLY)
    machine.sh(f"sweeper arm timer --execute; sed -i '/^schedule/d' {CONFIG}")
    machine.start_run("builds")
    assert machine.remaining_builds() == sorted(builds)
    assert "no longer wanted" in machine.sh("sweeper check", code=1).out


def test_a_policy_that_is_already_running_is_no_failure_of_the_unit(machine):
    builds = machine.builds(YEARLY)
    machine.write(
        "/srv/hold.py",
        """
        import time
        from sweeper.config.load import load_config
        from sweeper.daemon.notify import notify
        from sweeper.records.locks import Locks, policy_key
        from sweeper.linux.stopping import Stop

        Locks("/var/lib/sweeper", Stop()).lock_policy(policy_key("builds", load_config().policies["builds"]))
        notify("READY=1")
        time.sleep(600)
        """,
    )
    machine.sh("systemd-run --unit holder-lock --service-type notify /opt/sweeper/current/bin/python /srv/hold.py")
    machine.sh("sweeper arm timer --execute")
    machine.start_run("builds")
    machine.wait_for(lambda: "already running" in machine.journal())
    assert machine.remaining_builds() == sorted(builds)


def test_a_run_missed_while_the_host_was_off_is_made_up_at_boot(machine):
    builds = machine.builds(YEARLY)
    machine.sh("sweeper arm timer --execute")
    machine.shut_down()
    machine.disk.age("var/lib/systemd/timers/stamp-sweeper@builds.timer", 400 * DAY)
    machine.boot()
    machine.wait_for(lambda: "[builds] Done." in machine.audit())
    assert machine.remaining_builds() == sorted(builds[:62])


def test_a_changed_schedule_does_not_fire_at_once(machine):
    builds = machine.builds(YEARLY)
    machine.sh("sweeper arm timer --execute")
    machine.disk.age("var/lib/systemd/timers/stamp-sweeper@builds.timer", 400 * DAY)
    machine.sh(f"sed -i 's/0 0 1 1/0 0 2 1/' {CONFIG}; sweeper arm timer --execute")
    assert machine.show("sweeper@builds.timer", "LastTriggerUSec") in ("", "n/a")
    assert machine.show("sweeper@builds.timer", "SubState") == "waiting"
    assert machine.remaining_builds() == sorted(builds)
