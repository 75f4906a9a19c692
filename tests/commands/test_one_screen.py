"""`status` and `forecast` show a host of 30 policies on one screen."""

import re
from datetime import datetime

import pytest

from tests.support import seams
from tests.support.patches import setting
from tests.support.terminal import as_seen, on_terminal
from tests.support.world import DAY


def host(world, stopped=0, lost=0):
    """The last policies are the unhealthy ones."""
    text = ""
    for number in range(30):
        text += f'[policy.job-{number}]\nroot = "@/data/{number}"\nmax_age = "7d"\nschedule = "@daily"\n'
        if number >= 30 - stopped:
            text += 'expect_every = "1h"\n'
        for age in range(4) if not 30 - stopped - lost <= number < 30 - stopped else ():
            world.file(f"data/{number}/{age}", age * DAY + 7200, b"x" * 8192)
    world.config(text)
    world.run("--execute", code=None)


@pytest.mark.parametrize(("stopped", "lost"), [(0, 0), (2, 2), (15, 15)])
def test_status_fits_with_the_unhealthy_first_and_a_fix_for_each_problem(world, stopped, lost):
    host(world, stopped, lost)
    lines = as_seen(on_terminal(world, "status", columns=80).out.rstrip())
    assert len(lines) <= 45
    assert lines[2].split()[:2] == ([f"job-{30 - stopped - lost}", "aborted"] if lost else ["job-0", "ok"])
    text = "\n".join(lines)
    assert re.search(r" 4 +32.0 KiB +\d+ seconds? ago, deleted 0", text)
    assert ("restart the job" in text, "sweeper check -p NAME" in text) == (bool(stopped), bool(lost))
    assert world.run("status", "--verbose").out.count("Max age") == 30
    assert world.run("status", "-p", "job-3").out.count("Max age") == 1


def test_status_folds_only_the_aborts_of_one_guard(world):
    host(world, lost=12)
    world.config_file.write_text(world.config_file.read_text().replace('/data/0"', '/data/0"\nmin_keep = 9'))
    world.file("data/0/old", 9 * DAY)
    world.run("--execute", code=3)
    text = " ".join(on_terminal(world, "status", columns=80).out.split())
    assert "job-0: the last run failed with exit code 3 (min-keep:" in text
    assert "job-18: the last run failed with exit code 3 (root:" in text
    assert "Also aborted (root): job-19, job-20, job-21 and 8 more" in text


def test_status_falls_back_on_the_last_run_when_there_is_no_time_to_measure(world):
    world.policy('max_age = "7d"')
    for age in (0, 1, 9):
        world.file(f"data/{age}", age * DAY)
    world.run("--execute")
    out = world.run("status", patch=setting(seams.status_seconds_for_sizes, 0)).out
    assert re.search(r"p +ok +~2 +- ", out)


@pytest.mark.parametrize(("lost", "columns"), [(0, 80), (15, 80), (0, 120)])
def test_the_forecast_fits_with_a_plot_and_a_row_for_each_policy(world, lost, columns):
    host(world, lost=lost)
    lines = as_seen(on_terminal(world, "forecast", columns=columns).out.rstrip())
    assert len(lines) <= 50 and max(map(len, lines)) <= columns
    assert sum(line.startswith("  job-") for line in lines) == 30
    assert any("100% │" in line for line in lines)
    assert any(re.search(r"job-0 +4 +32.0 KiB +\+8.0 KiB +64.0 KiB", line) for line in lines)


@pytest.mark.root
def test_the_day_that_a_disk_fills_counts_data_that_no_policy_covers(world, mounts):
    mounts.tmpfs("data", "size=20m")
    world.policy('max_age = "7d"\nmatch = "*.log"')
    world.file("data/a.log")
    [unknown] = world.run("forecast", "--json").json()["filesystems"]
    assert (unknown["full"], unknown["uncovered_bytes_per_day"]) == (None, None)
    world.run("footprint", patch=f"import time\nnow = time.time\ntime.time = lambda: now() - {4 * DAY}")
    world.file("data/stray", content=bytes(4 << 20))
    [found] = world.run("forecast", "--json").json()["filesystems"]
    assert found["uncovered_bytes_per_day"] == pytest.approx(1 << 20, rel=0.01)
    assert datetime.fromisoformat(found["full"]).timestamp() == pytest.approx(world.now + 16 * DAY, abs=DAY / 4)
    for arguments in ([], ["--quiet"]):
        assert f"full on {found['full'][:10]}" in world.run("forecast", *arguments).out
