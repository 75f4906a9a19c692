"""The rendered and the shipped files, as systemd and logrotate read them."""

import random
import re
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import pytest

from sweeper.arming.render import on_calendar, skipped_by_timer
from sweeper.config.schedule import next_run, parse_schedule
from tests.container.machine import CONFIG, YEARLY
from tests.support.world import DAY, targets

PACKAGING = "/opt/sweeper/current/lib/python3*/site-packages/sweeper/packaging"
START = datetime(2027, 2, 27, 13, 7, tzinfo=UTC).timestamp()
SCHEDULES = [
    *("@yearly", "@monthly", "@weekly", "@daily", "@hourly", "* * * * *", "15 3 * * *", "*/7 */5 * * *"),
    *("0 0 * * 0", "0 0 * * 7", "0 0 * * 5-7", "0 9-17/4 * jan-mar mon-fri", "0 0 31 * *", "0 0 29 2 *"),
    *("0 0 13 * fri", "0 0 */2 * mon", "0 0 1 * */2", "0 0 1-31 * mon", "0 0 1 * 0-6", "5,10-12 0 1,15 */3 *"),
]


def random_schedules(count):
    chance = random.Random(1)

    def field(low, high):
        first, last = sorted(chance.sample(range(low, high + 1), 2))
        step = chance.randint(2, 9)
        return chance.choice(
            ["*", f"*/{step}", f"{first}", f"{first},{last}", f"{first}-{last}", f"{first}-{last}/{step}"]
        )

    return [" ".join(field(*span) for span in [(0, 59), (0, 23), (1, 28), (1, 12), (0, 7)]) for _ in range(count)]


def timer_times(machine, schedule, start, count, zone="UTC"):
    options = (f"--iterations={count}", f"--base-time=@{start:.0f}")
    shown = machine.run("systemd-analyze", "calendar", *options, *on_calendar(schedule), env={"TZ": zone}).out
    stamps = re.findall(r"(?m)^\s*(?:Next elapse|Iter\w*\.? #\d+|\(in UTC\)): \w+ (\S+ \S+) UTC$", shown)
    return sorted({datetime.fromisoformat(stamp + "Z").timestamp() for stamp in stamps})[:count]


def cron_times(schedule, start, count, zone=UTC):
    return [start := next_run(schedule, start, zone) for _ in range(count)]


def test_a_timer_fires_when_cron_would(booted):
    for schedule in map(parse_schedule, SCHEDULES + random_schedules(150)):
        assert timer_times(booted, schedule, START, 25) == cron_times(schedule, START, 25), schedule


@pytest.mark.parametrize("schedule", ["15 3 * * *", "0 0 * * *", "30 2 * * *"])
def test_over_a_year_a_timer_differs_from_cron_only_where_arm_warns(booted, schedule):
    zone = ZoneInfo("Europe/Berlin")
    by_cron = cron_times(schedule, START, 360, zone)
    by_timer = timer_times(booted, schedule, START, 360, zone.key)
    missed = {datetime.fromtimestamp(each, zone).date() for each in set(by_cron) - set(by_timer)}
    assert missed == {due.date() for _, due in skipped_by_timer([schedule], START, zone)}
    assert {each for each in by_timer if each <= by_cron[-1]} <= set(by_cron)


@pytest.mark.parametrize(
    ("way", "units"), [("daemon", "sweeper.service"), ("timer", "sweeper@builds.service sweeper@builds.timer")]
)
def test_systemd_accepts_every_rendered_line(machine, way, units):
    machine.write(CONFIG, f'[policy.builds]\nkind = "worktrees"\nroot = "/srv"\nmax_age = "1d"\nschedule = "{YEARLY}"')
    machine.sh(f"sweeper arm {way}")
    assert machine.sh(f"systemd-analyze verify --man=no --recursive-errors=no {units}").err == ""


def test_the_shipped_files_work_as_they_are_and_delete_nothing(machine):
    builds = machine.builds(YEARLY)
    verified = machine.sh(f"""
        cd {PACKAGING}
        cp systemd/sweeper* /run/systemd/system
        install -D -m 644 -t /run/systemd/system/sweeper.service.d systemd/sandbox.conf
        install -D -m 644 -t /run/systemd/system/sweeper@builds.service.d systemd/sandbox.conf
        systemctl daemon-reload
        units="sweeper.service sweeper@builds.service sweeper@builds.timer"
        systemd-analyze verify --man=no --recursive-errors=no $units
        systemctl start sweeper.service sweeper@builds.service
        systemctl stop sweeper.service
        logrotate --debug logrotate.d/sweeper 2>&1
        $(sed -n 's/^15 3 . . . root //p' cron.d/sweeper)
    """)
    assert verified.err == ""
    assert "error" not in verified.out
    machine.wait_for(lambda: "[builds] Done. deleted=79 skipped=0 mode=--dry-run" in machine.journal())
    assert machine.remaining_builds() == sorted(builds)


def test_rotating_the_audit_log_loses_no_line(machine):
    machine.write(CONFIG, f'[policy.many]\nroot = "/srv/many"\nmax_age = "1d"\nschedule = "{YEARLY}"')
    machine.disk.file("srv/many/new")
    machine.sh("sweeper arm timer --execute")
    doomed = []
    for batch in range(3):
        paths = [f"/srv/many/{batch}-{number}" for number in range(30_000)]
        for path in paths:
            machine.disk.file(path[1:], 9 * DAY, b"")
        doomed += paths
        # The run is paused once it has logged a deletion, so that the rotation is sure to fall within it.
        machine.sh(f"""
            systemctl start --no-block sweeper@many
            until grep -qs 'DELETED: /srv/many/{batch}-' /var/log/sweeper/audit.log; do :; done
            systemctl kill --signal STOP sweeper@many
            logrotate --force /etc/logrotate.d/sweeper
            systemctl kill --signal CONT sweeper@many
        """)
        machine.wait_for(lambda: machine.show("sweeper@many", "ActiveState") == "inactive")
    assert "audit.log.3.gz" in machine.disk.names("var/log/sweeper")
    logs = machine.sh("zcat -f /var/log/sweeper/audit.log*").out
    assert sorted(targets(logs, "DELETED")) == sorted(doomed)
    assert logs.count("Done. deleted=30000 ") == 3
    assert machine.disk.names("srv/many") == ["new"]
