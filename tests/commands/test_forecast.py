"""`sweeper forecast`, held against what the rules really do."""

from array import array

import pytest

from sweeper.commands.forecast.simulation import Rate, steady_state
from sweeper.config.load import load_config
from sweeper.core.items import Items
from sweeper.core.rules.judge import judge
from tests.support.world import DAY, HOUR

NIGHTLY = 'schedule = "15 3 * * *"\n'


def arrive(world, count, every, name="b", content=b"x"):
    for number in range(count):
        world.file(f"data/{name}-{number}", 60 + number * every, content)


def forecast(world, *arguments):
    return world.run("forecast", "--json", *arguments).json()["policies"]["p"]


def steady(document):
    return document["steady"]["after_sweep"]["items"], document["steady"]["before_sweep"]["items"]


@pytest.mark.parametrize("count", [5, 56, 141])
def test_builds_every_three_hours_for_seven_days_give_56_to_64(world, count):
    world.policy(NIGHTLY + 'max_age = "7d"')
    arrive(world, count, 3 * HOUR)
    document, size = forecast(world), (world / "data/b-0").stat().st_blocks * 512
    assert steady(document) == (56, 64)
    assert document["steady"]["before_sweep"]["bytes"] == 64 * size
    assert "56 to 64 items" in world.run("forecast", "-p", "p").out


def test_what_expires_when_is_what_a_run_at_that_time_would_take(world):
    world.policy('max_age = "10d"\nmin_keep = 0')
    arrive(world, 30, 11 * HOUR)
    expiring = forecast(world)["expiring"]
    assert sum(each["items"] for each in expiring) == 30
    for each in expiring[::3]:
        so_far = sum(other["items"] for other in expiring if other["by"] <= each["by"])
        assert len(world.run("--now", each["by"]).targets("DRY-RUN")) == so_far


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ("keep_last = 10", (10, 18)),
        ('max_age = "30d"\nmax_count = 20', (20, 28)),
        ('max_total_size = "1MiB"', (16, 24)),
        ('max_age = "1d"\nkeep_first = 2', (10, 18)),
    ],
)
def test_counts_and_limits_bound_the_steady_state(world, keys, expected):
    world.policy(NIGHTLY + keys)
    arrive(world, 8, 3 * HOUR, content=b"x" * 65536)
    assert steady(forecast(world)) == expected


def test_each_group_has_its_own_rate(world):
    world.policy(NIGHTLY + 'max_age = "2d"\nname_format = "{kind}-*"\ngroup_by = "kind"')
    arrive(world, 9, 3 * HOUR, "fast")
    arrive(world, 4, 12 * HOUR, "slow")
    arrive(world, 1, DAY, "lone")
    document = forecast(world)
    assert (*steady(document), document["series_without_rate"]) == (16 + 4 + 1, 24 + 6 + 1, 1)


def test_bursts_and_an_old_pinned_item_do_not_skew_the_rate(world):
    world.policy("keep_last = 100\nkeep_first = 1")
    world.file("data/first", 900 * DAY)
    for name in "abcde":
        arrive(world, 4, DAY, name)
    assert forecast(world)["arrivals_per_day"]["items"] == 5


@pytest.mark.parametrize(
    "keys", ["keep_daily = 7\nkeep_weekly = 4\nkeep_monthly = 12", 'max_age = "3d"\nkeep_hourly = 99\nkeep_yearly = 2']
)
def test_calendar_rules_agree_with_two_years_of_daily_sweeps(world, keys):
    world.policy(keys + '\ntimezone = "UTC"')
    policy, now, kept = load_config(str(world.config_file)).policies["p"], 1_700_000_000, []
    for _ in range(730):
        now += DAY
        kept += [now - (number + 0.5) * 6 * HOUR for number in range(4)]
        decision = judge(Items(array("d", kept), str), policy, now, {}, None)
        kept = [time for index, time in enumerate(kept) if decision.stays(index)]
    assert steady_state(policy, Rate(6 * HOUR, 0), now, None).items == len(kept)


def test_a_flood_is_forecast_without_making_up_every_item(world):
    world.policy('max_age = "365d"')
    policy = load_config(str(world.config_file)).policies["p"]
    assert steady_state(policy, Rate(0.1, 0), world.now, None).items == pytest.approx(3650 * DAY, rel=0.001)


@pytest.mark.parametrize(
    ("ages", "words"),
    [
        ([], "it takes 3 items"),
        ([HOUR, DAY], "it takes 3 items"),
        ([1, 2, 3, 4], "all arrived within"),
        ([20 * DAY, 21 * DAY, 22 * DAY], "has the producer stopped?"),
    ],
)
def test_too_little_data_is_said_and_no_number_given(world, ages, words):
    world.policy('max_age = "30d"')
    for age in ages:
        world.file(f"data/{age}", age)
    document = forecast(world)
    assert document["steady"] is None
    assert words in document["too_little_data"]
    assert "too little data to tell" in world.run("forecast", "-v").out
    assert "unknown" in world.run("forecast").out


@pytest.mark.parametrize("keys", ["min_keep = 60", "max_delete = 7"])
def test_a_guard_that_will_abort_every_run_is_foreseen(world, keys):
    world.policy(NIGHTLY + 'max_age = "7d"\n' + keys)
    arrive(world, 10, 3 * HOUR)
    assert any(keys in warning and "will abort" in warning for warning in forecast(world)["warnings"])


@pytest.mark.root
def test_it_warns_when_the_steady_size_will_not_fit_a_real_filesystem(world, mounts):
    mounts.tmpfs("data", "size=8m")
    for name in "pq":
        arrive(world, 4, 3 * HOUR, name, b"x" * 100_000)
    policy = '[policy.{0}]\nroot = "@/data"\nmatch = "{0}-*"\nmax_age = "{1}d"\n' + NIGHTLY
    for text, fits in (
        (policy.format("p", 7), True),
        (policy.format("p", 14), False),
        (policy.format("p", 7) + policy.format("q", 7), False),
    ):
        world.config(text)
        assert ("will not fit the disk" not in world.run("forecast", "--quiet").out) is fits


def test_a_policy_that_max_delete_stops_fills_the_disk(world, mounts):
    mounts.tmpfs("data", "size=8m")
    arrive(world, 20, DAY, content=b"x" * 100_000)
    for limit, fills in ((99, False), (3, True)):
        world.policy(f'{NIGHTLY}max_age = "7d"\nmax_delete = {limit}')
        assert ("full on" in world.run("forecast", code=None).out) is fills


def test_links_marked_items_and_own_files_are_not_arrivals(world):
    world.policy('max_age = "30d"\nkeep_marker = "{name}.keep"', 'audit_log = "@/data/audit.log"')
    arrive(world, 8, DAY)
    before = forecast(world)["arrivals_per_day"]
    for number in range(4):
        world.link(f"data/link-{number}", f"b-{number}", number * DAY + 5 * HOUR)
        world.file(f"data/marked-{number}", number * DAY + 9 * HOUR, bytes(50_000))
        world.file(f"data/marked-{number}.keep")
    world.file("data/audit.log", 13 * HOUR)
    after = forecast(world)
    assert (after["present"]["items"], after["arrivals_per_day"], before["items"]) == (17, before, 1)
