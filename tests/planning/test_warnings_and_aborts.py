"""Configs that are valid, but probably not what their author meant."""

import pytest

from tests.support.world import DAY


def test_a_min_free_larger_than_the_disk_aborts(world):
    world.policy('min_free = "900TB"\nmin_keep = 1')
    for days in (1, 2, 3):
        world.file(f"data/{days}", days * DAY)
    assert "cannot be reached even on an empty disk" in world.sweep(code=3).targets("ABORT (min-free)")[0]
    assert world.names() == ["1", "2", "3"]


def test_a_root_that_aborts_for_two_reasons_has_still_been_read_in_full(world):
    world.policy('min_free = "900TB"\nmax_age = "1h"\nmin_keep = 2')
    for days in (1, 2, 3):
        world.file(f"data/{days}", days * DAY)
    assert '"incomplete": false' in world.run("scan", "--json", code=None).out
    ran = world.sweep(code=3)
    assert ran.targets("ABORT (min-free)") and ran.targets("ABORT (min-keep)")
    assert world.names() == ["1", "2", "3"]


@pytest.mark.parametrize(
    ("grouping", "warns", "left"), [("", True, 6), ('group_by = "none"', False, 2), ('group_by = "part"', False, 6)]
)
def test_a_rule_splits_the_items_of_one_stamp_only_if_told_to(world, grouping, warns, left):
    world.policy(f'name_format = "%Y%m%d-%H%M%S.{{part}}"\nkeep_daily = 2\n{grouping}')
    for day in (1, 2, 3):
        for part in ("db", "files", "conf"):
            world.file(f"data/2020010{day}-031500.{part}")
    assert ("several series that are counted as one" in world.sweep().out) == warns
    assert len(world.names()) == left


@pytest.mark.parametrize(
    ("name_format", "group", "warns"), [("v{major}.*", "1.2", True), ("v{major}.{minor}.{patch}", "1", False)]
)
def test_a_group_with_several_readings_warns_and_explain_shows_the_one_taken(world, name_format, group, warns):
    world.policy(f'name_format = "{name_format}"\ngroup_by = "major"\nkeep_last = 1')
    world.file("data/v1.2.0")
    assert ("{major} has several readings in v1.2.0" in world.run().out) == warns
    assert f"'{group}'" in world.run("explain", "data/v1.2.0").out
    assert world.run("explain", "data/v1.2.0", "--json").json()["policies"]["p"]["group"] == group
