"""A floor only ever adds to what stays."""

import pytest

from tests.support.six_builds import six_builds
from tests.support.world import DAY, HOUR


@pytest.mark.parametrize("floor", ["", "min_keep = 1", 'min_keep = 1\non_min_keep = "trim"'])
def test_any_min_keep_spares_the_newest_beside_keep_first(world, floor):
    world.policy(f'max_age = "12h"\nkeep_first = 1\n{floor}')
    six_builds(world)
    world.sweep()
    assert world.names() == ["b1", "b6"]


def test_old_items_that_another_rule_holds_do_not_replace_the_newest_under_trim(world):
    world.policy('max_age = "12h"\nkeep_first = 2\nmin_keep = 3\non_min_keep = "trim"')
    six_builds(world)
    world.sweep()
    assert world.names() == ["b1", "b2", "b4", "b5", "b6"]


def test_max_count_takes_no_higher_version_in_place_of_one_that_min_age_holds(world):
    world.policy('max_count = 2\norder_by = "version"\nmin_age = "1d"')
    for name, age in (("app-1.0", 9 * DAY), ("app-1.1", HOUR), ("app-2.0", 5 * DAY), ("app-2.1", 4 * DAY)):
        world.file(f"data/{name}", age)
    world.sweep(code=None)
    assert world.names() == ["app-1.1", "app-2.0", "app-2.1"]


def test_an_item_that_only_min_age_holds_uses_no_place_under_max_count(world):
    world.policy('keep_yearly = 2\nmax_count = 2\nmin_age = "1d"')
    for name, age in (("last-year", 400 * DAY), ("today-1", 0.002 * HOUR), ("today-2", 0.001 * HOUR)):
        world.file(f"data/{name}", age)
    world.file("data/older", 900 * DAY)
    world.sweep()
    assert world.names() == ["last-year", "today-1", "today-2"]
