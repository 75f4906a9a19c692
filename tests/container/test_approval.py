"""The approval of edits works inside the generated sandbox."""

import pytest

from tests.container.machine import CONFIG, YEARLY
from tests.support.world import DAY, targets

POLICY = f'[policy.p]\nroot = "/srv/reports"\non_change = "confirm"\nschedule = "{YEARLY}"\nmax_age = '


@pytest.fixture
def reports(machine):
    for days in (0, 5, 50):
        machine.disk.file(f"srv/reports/r{days}", days * DAY)
    machine.write(CONFIG, POLICY + '"100d"')
    return machine


def test_a_timer_holds_an_edit_until_it_is_approved(reports):
    reports.sh("sweeper arm timer --execute")
    reports.start_run("p")
    reports.disk.file("srv/reports/r200", 200 * DAY)
    reports.write(CONFIG, POLICY + '"10d"')
    reports.start_run("p")
    assert targets(reports.audit(), "SKIPPED (rule-change)") == ["/srv/reports/r50"]
    assert reports.disk.names("srv/reports") == ["r0", "r5", "r50"]
    reports.sh("sweeper status --check", code=1)
    reports.sh("sweeper approve p --yes && sweeper status --check")
    reports.start_run("p")
    assert reports.disk.names("srv/reports") == ["r0", "r5"]
