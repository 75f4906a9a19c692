"""`explain` on links, marked items, groups, and items that another policy protects."""

import pytest

from tests.support.six_builds import six_builds
from tests.support.world import DAY


def sentences(world, path):
    return " ".join(world.run("explain", path, "--json").json()["policies"]["p"]["explanation"])


@pytest.mark.parametrize("rule", ["keep_last = 2", 'max_age = "7d"\nmax_count = 3'])
@pytest.mark.parametrize("build", ["b1", "b6"])
def test_a_marked_item_stays_until_its_marker_is_removed(world, rule, build):
    six_builds(world)
    world.policy(f'{rule}\nschedule = "@daily"')
    world.file(f"data/{build}/.sweeper-keep", 40 * DAY)
    said = sentences(world, f"data/{build}")
    assert ".sweeper-keep) holds it until the marker is removed" in said
    assert not any(word in said for word in ("arrival", "newer items", "would take it"))


def test_a_marker_for_one_item_is_named_from_both_sides(world):
    world.policy('keep_last = 1\nkeep_marker = "{name}.protected"')
    for age, name in enumerate(("b1.tar", "b0.tar", "b0.tar.protected")):
        world.file(f"data/{name}", age * DAY)
    assert "(keep marker b0.tar.protected) holds it" in sentences(world, "data/b0.tar")
    assert "It is a keep marker, which protects b0.tar." in sentences(world, "data/b0.tar.protected")


def test_an_old_link_stays_as_long_as_its_item(world):
    six_builds(world)
    world.policy("keep_last = 2")
    world.link("data/stable", "b6", 50 * DAY)
    said = sentences(world, "data/stable")
    assert f"It is a symlink to the item {world / 'data/b6'}" in said
    assert said.endswith("It stays for as long as that item does.") and "arrival" not in said


def test_a_link_into_another_root_goes_only_with_its_item(world):
    six_builds(world)
    world.policy('root = ["@/data", "@/links"]\nmax_age = "7d"\nmin_keep = 0')
    world.link("links/stable", "../data/b6", 50 * DAY)
    assert sentences(world, "links/stable").endswith("holds it until that item goes.")


@pytest.mark.parametrize(
    ("other", "says"),
    [
        ('root = "@/data/b1/logs"', "policy guard (the root of q) holds it for as long as that policy depends on it"),
        ('root = "@/data"\nreview = true', "review guard (policy q selects it) holds it for a person to decide on"),
    ],
)
def test_the_policy_that_protects_an_item_is_named(world, other, says):
    six_builds(world)
    world.policy(f'keep_last = 2\n[policy.q]\n{other}\nmax_age = "90d"')
    assert says in sentences(world, "data/b1")


def test_the_group_is_shown_with_the_key_that_made_it(world):
    world.policy('name_format = "v{major}.*"\ngroup_by = "major"\nkeep_last = 1')
    world.file("data/v1.2.0")
    assert "It is in the group '1.2' (group_by = major)." in sentences(world, "data/v1.2.0")


def test_an_excluded_log_is_not_said_to_be_rotated(world):
    world.policy('kind = "logfile"\nmatch = "*.log"\nexclude = "audit.log"\nmax_size = "10MB"')
    world.file("data/audit.log"), world.file("data/run.log")
    assert sentences(world, "data/audit.log").endswith("it is excluded.")
    assert sentences(world, "data/run.log").endswith("once it is over 10MB.")


@pytest.mark.parametrize("protection", ["marker", "hold"])
def test_a_marker_or_a_hold_does_not_hide_that_an_item_is_current(world, protection):
    six_builds(world)
    world.policy('keep_last = 2\ncurrent = "@/current"')
    world.link("current", "data/b1")
    for build in ("b1", "b2"):
        if protection == "hold":
            world.run("hold", f"data/{build}")
        else:
            world.file(f"data/{build}/.sweeper-keep", 40 * DAY)
    assert "the current guard holds it until the link leads elsewhere" in sentences(world, "data/b1")
    assert "current" not in sentences(world, "data/b2")
