from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import pytest

from sweeper.config.schedule import parse_schedule
from sweeper.daemon.scheduler import Cron
from tests.support.world import DAY, HOUR


def moment(text):
    return datetime.fromisoformat(text).astimezone(UTC)


def due_times(schedule, start, count, zone):
    trigger, now, previous, times = Cron(parse_schedule(schedule)), moment(start), None, []
    for _ in range(count):
        now = previous = trigger.get_next_fire_time(previous, now)
        times.append(now.astimezone(ZoneInfo(zone)).strftime("%a %d %H:%M%z"))
    return times


@pytest.mark.parametrize(
    ("schedule", "zone", "start", "expected"),
    [
        ("0 0 * * 0", "UTC", "2027-03-01T00:00Z", ["Sun 07 00:00+0000", "Sun 14 00:00+0000"]),
        ("0 0 * * 7", "UTC", "2027-03-01T00:00Z", ["Sun 07 00:00+0000"]),
        ("0 0 3 * fri", "UTC", "2027-03-01T00:00Z", ["Wed 03 00:00+0000", "Fri 05 00:00+0000"]),
        ("0 0 */2 * fri", "UTC", "2027-03-01T00:00Z", ["Fri 05 00:00+0000", "Fri 19 00:00+0000"]),
        ("@daily", "Europe/Berlin", "2027-03-27T12:00Z", ["Sun 28 00:00+0100", "Mon 29 00:00+0200"]),
        ("30 2 * * *", "Europe/Berlin", "2027-03-27T12:00Z", ["Sun 28 03:00+0200", "Mon 29 02:30+0200"]),
        ("30 2 * * *", "Europe/Berlin", "2027-10-30T12:00Z", ["Sun 31 02:30+0200", "Mon 01 02:30+0100"]),
        ("30 2 * * *", "Europe/Berlin", "2027-10-31T02:10+01:00", ["Mon 01 02:30+0100"]),
        ("30 * * * *", "Europe/Berlin", "2027-10-31T00:00Z", ["Sun 31 02:30+0200", "Sun 31 02:30+0100"]),
        ("@daily", "America/Santiago", "2027-09-04T12:00Z", ["Sun 05 01:00-0300", "Mon 06 00:00-0300"]),
    ],
)
def test_due_times_are_crons(monkeypatch, schedule, zone, start, expected):
    monkeypatch.setenv("TZ", zone)
    assert due_times(schedule, start, len(expected), zone) == expected


def test_each_due_time_gives_one_run_across_clock_jumps(world, daemon):
    world.policy('max_age = "1d"\nschedule = "0 3 * * *"')
    due = moment("2100-01-01T03:00Z").timestamp()
    daemon.start(clock=due - HOUR)

    def runs_after_jump_to(time):
        daemon.jump(time)
        return len(daemon.runs())

    assert runs_after_jump_to(due - 600) == 0
    assert runs_after_jump_to(due + 600) == 1
    assert runs_after_jump_to(due - 600) == 1
    daemon.reload()
    assert runs_after_jump_to(due + 600) == 1
    assert runs_after_jump_to(due + 3650 * DAY + HOUR) == 2
    assert runs_after_jump_to(due + DAY - HOUR) == 2
    assert "next: p at 2100-01-02T03:00:00Z" in daemon.status
    assert runs_after_jump_to(due + DAY) == 3
