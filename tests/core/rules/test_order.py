"""`order_by`: counts and floors go by name or version, and ages by time."""

import os
from array import array
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sweeper.core.items import Items, natural_key
from sweeper.core.versions import version_key
from tests.support import seams
from tests.support.recipes import use_recipe
from tests.support.world import DAY


@pytest.mark.parametrize(
    "ascending",
    [
        "1.9 1.10.dev1 1.10-alpha 1.10b2 1.10-rc.9 1.10-rc.10 1.10-other v1.10.0 1.10.0-2 1.10.1",
        "1.0.0-alpha 1.0.0-alpha.1 1.0.0-beta 1.0.0-beta.2 1.0.0-beta.11 1.0.0-rc.1 1.0.0 1.0.0+build5 2.0.0",
        "1.0.dev3 1.0a1 1.0a12 1.0b1 1.0rc1 1.0 1.0.post1 1.1",
        "app_2.0~rc1_amd64.deb app_2.0_amd64.deb app_2.0-1_amd64.deb app_2.0-10_amd64.deb",
        "python3-lib-1.9.tar.gz python3-lib-1.10-RC1.tar.gz python3-lib-1.10.tar.gz",
        "tool-2.0-SNAPSHOT.jar tool-2.0-M1.jar tool-2.0-RC1.jar tool-2.0.jar",
        "app-1.0-rc1-linux-x86_64.tgz app-1.0-linux-x86_64.tgz app-1.1-linux-x86_64.tgz",
        "openssl-1.1.1.tar openssl-1.1.1a.tar openssl-1.1.1w.tar openssl-3.0.0.tar",
        "vmlinuz-6.1.0-9-amd64 vmlinuz-6.1.0-13-amd64 vmlinuz-6.10.0-1-amd64",
        "go1.9.linux.tar go1.21rc2.linux.tar go1.21.0.linux.tar",
        "a-1.2.7z a-1.2.1.7z",
        "x86_64-v9 x86_64-v10-rc1 x86_64-v10",
    ],
)
def test_versions_as_tools_write_them(ascending):
    assert all(earlier < later for earlier, later in pairwise(map(version_key, ascending.split())))


@pytest.mark.parametrize("name", ["latest", "python3", "3fa9c1e", "notes.7z", ""])
def test_a_name_without_a_version(name):
    assert version_key(name) is None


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


@pytest.mark.parametrize("newest_first", [False, True])
@given(entries=st.lists(st.tuples(st.sampled_from([1.0, 2.0]), st.text("019a/é", max_size=3)), max_size=40))
def test_many_ties_are_ranked_as_one_sort_would(entries, newest_first):
    items = Items(array("d", [time for time, _ in entries]), lambda index: entries[index][1])
    keys = [(time, natural_key(name)) for time, name in entries]
    with seams.most_sort_keys.replaced(3):
        ranked = list(items.ranked(range(len(items)), newest_first=newest_first))
    assert ranked == sorted(range(len(items)), key=keys.__getitem__, reverse=newest_first)
