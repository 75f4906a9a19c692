"""`order_by`: counts and floors go by name or version, and ages by time."""

import os

import pytest

from tests.support.recipes import use_recipe
from tests.support.world import DAY


def backwards(world, names, directory="data"):
    """The first name has the newest mtime."""
    for number, name in enumerate(names.split(), start=1):
        world.file(f"{directory}/{name}", number * DAY, b"x" * 4096)


@pytest.mark.parametrize(
    ("keys", "kept"),
    [
        ("keep_last = 2", "b10 b11"),
        ("max_count = 2", "b10 b11"),
        ('max_total_size = "8KiB"', "b10 b11"),
        ("keep_last = 1\nkeep_first = 1", "b11 b8"),
        ('max_age = "36h"', "b11 b8"),
        ("keep_daily = 2\nmin_keep = 0", "b8 b9"),
        ('keep_last = 1\nmin_age = "60h"', "b11 b8 b9"),
    ],
)
def test_counts_and_floors_go_by_name_and_ages_by_time(world, keys, kept):
    world.policy(f'order_by = "name"\n{keys}')
    backwards(world, "b8 b9 b10 b11")
    world.sweep()
    assert world.names() == kept.split()


def test_own_mtime_ignores_writes_deep_inside_and_no_other_policy_moves_it(world):
    inner = '[policy.logs]\nroot = "@/data"\nmatch = "**/*.log"\ntype = "file"\nmax_age = "1h"\nmin_keep = 0\n'
    world.config(inner + '[policy.p]\nroot = "@/data"\norder_by = "own_mtime"\nkeep_last = 1\n')
    world.file("data/old/top.log", DAY), world.file("data/old/sub/deep.log", DAY), world.file("data/old/sub/busy")
    world.tree("data/new", 3 * DAY)
    os.utime(world / "data/old", (world.now - 9 * DAY,) * 2)
    ran = world.run("--execute")
    assert ran.names("DELETED") == ["deep.log", "old"] and "ranks" in ran.out
    assert world.names() == ["new"]


def test_a_name_that_is_no_version_stays_and_fills_no_slot(world):
    world.policy('order_by = "version"\nmax_count = 1\nmax_total_size = "1B"')
    backwards(world, "1.9 1.10 nightly")
    assert "kept, as its name has no version" in world.sweep().out
    assert world.names() == ["1.10", "nightly"]


def test_a_root_without_any_version_is_a_problem(world):
    world.policy('order_by = "version"\nkeep_last = 1')
    backwards(world, "red green")
    assert "has a version in its name, so nothing is cleaned" in world.sweep().out


def test_the_version_field_comes_before_other_numbers(world):
    world.policy('order_by = "version"\nname_format = "py{python}_{version}.whl"\nkeep_last = 1\ngroup_by = "none"')
    backwards(world, "py3.12_1.0.whl py3.9_2.0.whl")
    world.sweep()
    assert world.names() == ["py3.9_2.0.whl"]


def test_explain_says_what_the_order_is(world):
    world.policy('order_by = "version"\nkeep_last = 2')
    backwards(world, "1.8 1.9 1.10")
    text = " ".join(world.run("explain", world / "data/1.9").out.split())
    assert "among the 2 highest by version" in text and "due after 1 more arrival" in text


def test_the_recipe_for_numbered_builds(world):
    use_recipe(world, "numbered")
    backwards(world, " ".join(f"build-{number}" for number in range(1, 13)), "srv/ci/builds")
    assert world.sweep().names("DELETED") == ["build-1", "build-2"] and len(world.names("srv/ci/builds")) == 10


def test_the_recipe_for_major_versions(world):
    use_recipe(world, "versions")
    versions = ["1.8.0", "1.9.0", "1.10.0-rc1", "1.10.0", "1.10.1", "2.0.0"]
    backwards(world, " ".join(f"app-{each}.tar.gz" for each in versions), "srv/downloads")
    world.sweep()
    assert world.names("srv/downloads") == sorted(f"app-{each}.tar.gz" for each in versions[2:])
