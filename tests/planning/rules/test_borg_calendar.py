"""`calendar = "borg"`, and calendar rules with "all"."""

from datetime import date, timedelta

import pytest

from tests.support.recipes import use_recipe
from tests.support.world import DAY

NIGHTS = [str(date(2015, 1, 1) + timedelta(days)) for days in range(366)]


# What `prune_split` of borg 1.2.4 keeps of these archives.


def test_marking_an_item_pushes_out_no_older_one(world):
    world.policy('calendar = "borg"\nkeep_last = 1\nkeep_daily = 1\nname_format = "%Y%m%d-%H"')
    for name in ("20200101-01", "20200102-01", "20200103-01", "20200103-02"):
        world.tree(f"data/{name}")
    world.file("data/20200103-02/.sweeper-keep")
    world.sweep()
    assert world.names() == ["20200102-01", "20200103-01", "20200103-02"]


@pytest.mark.parametrize("value", ["-1", '"unlimited"'])
def test_other_spellings_of_all_are_told_the_right_one(world, value):
    world.policy(f"keep_yearly = {value}")
    assert '"all"' in world.run("check", code=2).err


@pytest.mark.parametrize(
    ("keys", "items"),
    [
        ('calendar = "borg"\nkeep_last = 5\nkeep_daily = 7\nkeep_weekly = 60\nkeep_monthly = 6', 78),
        ('keep_daily = 7\nkeep_monthly = "all"', None),
        ('keep_daily = "all"\nmax_count = 30', 30),
    ],
)
def test_the_forecast_settles_where_the_rules_do(world, keys, items):
    world.policy(keys)
    for days in range(6):
        world.file(f"data/{days}", days * DAY + 60)
    steady = world.run("forecast", "--json").json()["policies"]["p"]["steady"]
    assert (steady and steady["after_sweep"]["items"]) == items


def test_the_recipe(world):
    use_recipe(world, "archives")
    for night in NIGHTS:
        world.file(f"srv/backup/archives/{night}.tar")
    world.sweep()
    months = ["06-30", "07-31", "08-31", "09-30", "10-31", "11-30"]
    december = [f"12-{day:02}" for day in (6, 13, 20, 26, 27, 28, 29, 30, 31)]
    expected = [*(f"2015-{each}" for each in sorted([*months, "11-29", *december])), "2016-01-01"]
    assert world.names("srv/backup/archives") == [f"{night}.tar" for night in expected]


def test_marking_an_old_directory_does_not_cost_a_later_day_its_backup(world):
    world.policy('calendar = "borg"\nkeep_daily = 3\ntimezone = "UTC"')
    noon = world.now % DAY + DAY / 2  # of yesterday
    for name, age in [("older", noon + 9 * DAY), ("before", noon + DAY), ("yesterday", noon), ("today", 0)]:
        world.tree(f"data/{name}", age)
    world.file("data/older/.sweeper-keep")
    world.age("data/older", noon - 60)
    world.sweep()
    assert world.names() == ["before", "older", "today", "yesterday"]
