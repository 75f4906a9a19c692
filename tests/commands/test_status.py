"""`sweeper status`: is the job still running, and is it really deleting?"""

import re

import pytest

from sweeper._text import utc_stamp
from tests.support.world import DAY

KEYS = 'max_age = "7d"\nschedule = "@daily"\n'


@pytest.fixture
def host(world):
    world.policy(KEYS)
    world.file("data/old", 9 * DAY)
    world.file("data/new")
    return world


def in_days(world, days):
    return "--now", utc_stamp(world.now + days * DAY)


def arm(world, *arguments):
    """Arms into a directory, and returns a patch that has `status` look there."""
    world.run("arm", *arguments, "--destdir", world / "image")
    return f"seams.armed_state.around(lambda real, *given: real(*given, destdir={str(world / 'image')!r}))"


def test_an_empty_history_says_so_and_changes_nothing(host):
    before = host.snapshot()
    out = host.run("status", "--verbose", "--check").out
    assert "Not armed" in out
    assert re.search(r"Last run +none recorded", out)
    assert re.search(r"Next run +\S+T00:00:00Z", out)
    assert host.snapshot() == before


def test_a_dry_run_is_told_from_a_real_one(host):
    host.run("--record")
    assert "dry run, would have deleted 1" in host.run("status", "--verbose").out
    host.run("--execute")
    assert re.search(r"Result +deleted 1, ", host.run("status", "--verbose", "--check").out)


def test_a_failed_run_fails_the_check_until_one_succeeds(host):
    (host / "data").rename(host / "away")
    host.run("--execute", code=3)
    assert re.search(r"Last success +never", host.run("status", "--verbose").out)
    assert "p: the last run failed with exit code 3 (root: " in host.run("status", "--check", "-q", code=1).out
    (host / "away").rename(host / "data")
    host.run("--execute")
    assert host.run("status", "--check", "--quiet").out == ""


def test_a_missed_run_is_overdue_but_a_manual_policy_never_is(host):
    host.run("--execute")
    assert host.run("status", "--check", "--json", *in_days(host, 2), code=1).json()["policies"]["p"]["overdue"]
    host.policy('max_age = "7d"')
    host.run("status", "--check", *in_days(host, 2))


def test_a_run_recorded_under_a_wrong_clock_does_not_hide_a_missed_one(host):
    host.run("--record")
    host.run("--record", patch="import time\nnow = time.time\ntime.time = lambda: now() + 1e9")
    assert "overdue" in host.run("status", "--check", *in_days(host, 2), code=1).out


@pytest.mark.parametrize("content", [b"", b'{"version": 1, "runs": [{}]', b"\xff\x00", b'{"version": 99}'])
def test_a_damaged_history_is_named_and_fails_the_check(host, content):
    path = host.file("state/history-p.json", content=content)
    assert re.search(rf"Last run +unknown: {path} ", host.run("status", "--verbose").out)
    host.run("status", "--check", code=1)
    assert path.read_bytes() == content


@pytest.mark.root
def test_it_says_how_sweeper_is_armed_and_whether_it_deletes(host):
    assert "Armed: cron, dry run only" in host.run("status", "--check", patch=arm(host, "cron")).out
    armed = arm(host, "timer", "--execute")
    assert "Armed: timer, deleting" in host.run("status", "--check", patch=armed).out
    assert "overdue" in host.run("status", "--check", *in_days(host, 2), patch=armed, code=1).out
    host.policy(KEYS.replace("@daily", "@hourly"))
    assert "stale armed files: " in host.run("status", "--check", patch=armed, code=1).out


def test_every_rule_is_in_words(world):
    world.policy("""
        name_format = "{db}-%Y%m%d"
        group_by = "db"
        keep_daily = 7
        keep_first = 2
        min_age = "36h"
        min_keep = 3
        max_total_size = "1GiB"
        min_free = "15%"
        max_delete = "50%"
    """)
    assert world.run("status", "--json").json()["policies"]["p"]["rules"] == {
        "Root": str(world / "data"),
        "Name format": "{db}-%Y%m%d",
        "Age from": "name",
        "Grouped by": "db",
        "Keep daily": "the newest of each of 7 days",
        "Max total size": "1GiB in each root",
        "Min free space": "15%",
        "Always keeps": "the oldest 2, anything younger than 36 hours",
        "Aborts if": "fewer than 3 would remain, or more than 50% would go",
    }


def test_it_does_not_suggest_arming_what_arm_would_refuse(host):
    assert "sweeper arm timer" in host.run("status").out
    host.policy('max_age = "7d"')
    assert "no policy has a schedule" in host.run("status").out


def test_the_review_command_keeps_to_the_chosen_policies(host):
    host.policy(KEYS + "review = true")
    assert "sweeper purge --all --execute -p p " in host.run("status", "-p", "p").out
