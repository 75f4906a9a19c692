import time

import pytest

from sweeper.core.edit import ClockReading
from sweeper.planning.clock_jump import find_jump, reading_to_keep
from tests.support.databases import Db
from tests.support.health import METRICS, problems
from tests.support.world import DAY, HOUR

HELD = "SKIPPED (clock-jump)"
DAILY = "0 0 * * *"
LAST = ClockReading(1.8e9, 1000, "boot")


def later(wall, uptime, boot="boot"):
    return ClockReading(LAST.wall + wall, uptime + (LAST.uptime if boot == "boot" else 0), boot)


def moved(days):
    return f"import time; real = time.time; time.time = lambda: real() + {days * DAY}"


@pytest.mark.parametrize(
    ("now", "schedule", "ahead"),
    [
        pytest.param(later(90 * DAY, 90 * DAY), DAILY, None, id="suspended, or not run"),
        pytest.param(later(DAY + 14 * HOUR, DAY), DAILY, None, id="a clock in local time is corrected"),
        pytest.param(later(-60, 5), DAILY, None, id="a small step back"),
        pytest.param(later(3 * DAY, DAY), DAILY, 2 * DAY, id="gained two days"),
        pytest.param(later(-DAY, DAY), DAILY, -2 * DAY, id="set back"),
        pytest.param(later(-DAY, 0, "new"), DAILY, -DAY, id="set back at a boot"),
        pytest.param(later(29 * DAY, 60, "new"), "0 * * * *", None, id="off for four weeks"),
        pytest.param(later(40 * DAY, 0, "new"), DAILY, 40 * DAY, id="over a month and ten runs"),
        pytest.param(later(40 * DAY, 37 * DAY, "new"), DAILY, None, id="the uptime explains the gap"),
        pytest.param(later(60 * DAY, 0, "new"), "0 0 * * 0", None, id="under ten runs"),
        pytest.param(later(200 * DAY, 0, "new"), "manual", None, id="run by hand twice a year"),
        pytest.param(later(365 * DAY, 0, "new"), "manual", 365 * DAY, id="a year"),
    ],
)
def test_what_counts_as_a_jump(now, schedule, ahead):
    jump = find_jump(LAST, now, schedule)
    assert (jump and jump.seconds) == ahead


def test_a_reboot_does_not_end_the_doubt_unless_the_clock_comes_back():
    jumped = later(10 * DAY, 0)
    kept = reading_to_keep(LAST, jumped, find_jump(LAST, jumped, DAILY))
    assert find_jump(kept, later(11 * DAY, 0, "new"), DAILY)
    assert not find_jump(kept, later(3 * DAY, 0, "new"), DAILY)


@pytest.fixture
def cleaned(world):
    world.file("data/new", HOUR), world.file("data/recent", 10 * DAY)
    world.policy('max_age = "30d"', METRICS)
    world.run("--execute")
    world.file("data/old", 40 * DAY)
    return world


def test_only_what_the_jump_makes_due_waits_until_the_clock_comes_back(cleaned):
    for deleted in (["old"], []):
        ran = cleaned.sweep(patch=moved(365))
        assert (ran.names("DELETED"), ran.names(HELD), problems(cleaned)) == (deleted, ["recent"], {"clock-jump"})
    for view in (["check"], ["scan"], ["explain", cleaned / "data/recent"]):
        assert "sweeper approve" in " ".join(cleaned.run(*view, patch=moved(365)).out.split())
    cleaned.run("--execute")
    assert (cleaned.names(), problems(cleaned)) == (["new", "recent"], set())


def test_approve_shows_the_items_and_trusts_the_clock(cleaned):
    cleaned.run("--execute", patch=moved(365))
    assert "data/recent" in cleaned.run("approve", "p", answer="n\n", code=1, patch=moved(365)).out
    assert cleaned.sweep(patch=moved(365)).names(HELD) == ["recent"]
    cleaned.run("approve", "p", "--yes", patch=moved(365))
    assert ("APPROVED" in cleaned.audit(), problems(cleaned)) == (True, set())
    assert cleaned.sweep(patch=moved(365)).names("DELETED") == ["recent"]


def test_a_run_in_the_future_is_reported_and_stops_nothing(cleaned):
    cleaned.run("approve", "p", "--yes", patch=moved(365))
    assert (cleaned.sweep().names("DELETED"), problems(cleaned)) == (["old"], {"clock-jump"})


def test_a_preview_of_another_time_is_no_jump(cleaned):
    next_year = time.strftime("%Y-%m-%dT00:00:00Z", time.gmtime(cleaned.now + 365 * DAY))
    ran = cleaned.run("--now", next_year)
    assert (ran.names("DRY-RUN would delete"), "clock" in ran.out.replace(str(cleaned.path), "")) == (
        ["old", "recent"],
        False,
    )


def test_an_edit_and_a_jump_do_not_approve_each_other(cleaned):
    cleaned.tests_edits = True
    cleaned.policy('max_age = "3d"', METRICS)
    assert cleaned.sweep(patch=moved(365)).names("DELETED") == ["old"]
    cleaned.run("approve", "p", answer="y\ny\n", patch=moved(365))
    assert cleaned.sweep(patch=moved(365)).names("DELETED") == ["recent"]


def test_the_trash_and_a_hold_do_not_expire_by_a_jump(world):
    world.file("data/new"), world.file("data/old", 40 * DAY), world.file("data/held", 40 * DAY)
    world.policy('max_age = "30d"\ntrash = "7d"')
    world.run("hold", world / "data/held", "--until", "5d")
    world.run("--execute")
    before = world.files()
    assert len(world.sweep(patch=moved(20)).targets(HELD)) == 2
    assert world.files() == before


def test_rows_wait_too(world):
    database = Db(world)
    database.fill(old=1, new=3)
    database.policy()
    world.run("--execute")
    assert len(world.run("--execute", patch=moved(365)).targets(HELD)) == 3
    assert database.column() == [2, 3, 4]


@pytest.mark.parametrize("text", [None, "{"], ids=["missing", "damaged"])
def test_losing_the_history_does_not_approve_a_jump(cleaned, text):
    def run_after_loss(*command):
        history = cleaned.state_dir / "history-p.json"
        history.write_text(text) if text else history.unlink()
        return cleaned.run(*command, patch=moved(365))

    cleaned.run("--execute", patch=moved(365))
    assert run_after_loss("--execute").names(HELD) == ["recent"] and "recent" in cleaned.names()
    run_after_loss("approve", "p", "--yes")
    assert cleaned.run("--execute", patch=moved(365)).names("DELETED") == ["recent"]
    assert not list(cleaned.state_dir.glob("trusted-clock-*"))


def test_an_ad_hoc_run_waits_too_and_names_its_cure(cleaned):
    command = ("--root", cleaned / "data", "--max-age", "30d", "--execute")
    cleaned.run(*command)
    ran = cleaned.run(*command, patch=moved(365))
    assert ran.names(HELD) == ["recent"] and f"run: rm {cleaned.state_dir}/history-adhoc.json" in ran.out
    (cleaned.state_dir / "history-adhoc.json").unlink()
    assert cleaned.run(*command, patch=moved(365)).names("DELETED") == ["recent"]


def test_the_verifier_catches_a_comparison_that_fails(cleaned):
    fault = "seams.screening_after_clock_jump.switch_off()"
    ran = cleaned.run("--execute", patch=f"{moved(365)}\n{fault}", code=3)
    assert ("only a jump of the clock takes it" in ran.out, cleaned.names()) == (True, ["new", "old", "recent"])


def test_a_new_policy_goes_by_the_clock_that_another_last_read(cleaned):
    cleaned.file("more/new", HOUR), cleaned.file("more/recent", 10 * DAY), cleaned.file("more/old", 40 * DAY)
    cleaned.config('[policy.q]\nroot = "@/more"\nmax_age = "30d"')
    ran = cleaned.run("--execute", patch=moved(365))
    assert (ran.names("DELETED"), ran.names(HELD)) == (["old"], ["recent"])
    assert cleaned.names("more") == ["new", "recent"]
