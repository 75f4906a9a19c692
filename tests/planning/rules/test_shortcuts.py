"""A tree is read only where its contents can change a verdict."""

import pytest

from tests.support import seams
from tests.support.patches import before, setting
from tests.support.six_builds import six_builds
from tests.support.world import DAY

SHOW_READS = before(seams.reading_tree, "os.write(2, f'{arguments[1]} '.encode())")


@pytest.mark.parametrize(
    ("rules", "read", "due"),
    [
        ("keep_last = 6", "", ""),
        ("keep_last = 5", "b1 b2 b3 b4 b5 b6", "b1"),
        ('max_age = "7d"', "b1 b2 b3 b6", "b1 b2 b3"),
        ('max_age = "7d"\nkeep_last = 2', "b1 b2 b3 b4 b5 b6", "b1 b2 b3"),
        ('max_age = "7d"\nmin_keep = 2', "b1 b2 b3 b5 b6", "b1 b2 b3"),
        ("keep_last = 6\nmax_count = 5", "b1 b2 b3 b4 b5 b6", "b1"),
    ],
)
def test_only_the_trees_that_matter_are_read(world, rules, read, due):
    world.policy(rules)
    six_builds(world)
    ran = world.run(patch=SHOW_READS)
    assert (sorted(ran.err.split()), ran.names("DRY-RUN would delete")) == (read.split(), due.split())


def test_young_trees_are_read_until_enough_of_them_are_unmarked(world):
    world.policy('max_age = "7d"\nkeep_last = 2')
    six_builds(world)
    for name in ("b4", "b6"):
        world.file(f"data/{name}/logs/.sweeper-keep")
    world.sweep()
    assert world.names() == ["b3", "b4", "b5", "b6"]


def test_a_held_young_tree_is_no_reason_to_leave_a_marked_one_unread(world):
    world.policy('max_age = "7d"\nkeep_last = 2\nmin_keep = 0')
    six_builds(world)
    world.run("hold", "data/b4")
    world.file("data/b6/logs/.sweeper-keep")
    world.sweep()
    assert world.names() == ["b3", "b4", "b5", "b6"]


def test_nor_is_a_young_stray(world):
    world.policy('max_age = "7d"\nkeep_last = 1')
    for name, days in {"a-upload": 1, "b1": 30, "b2": 20, "b3": 10, "b4": 2}.items():
        world.tree(f"data/{name}", days * DAY)
    world.file("data/b4/.sweeper-keep")
    world.sweep()
    assert world.names() == ["a-upload", "b3", "b4"]


STRAYS = {f"a-{letter}x": 1 for letter in "abcdefghijklmnopqrstuv"}
FLOOR = 'min_keep = 1\non_min_keep = "trim"'
HOSTS = {f"web{host}-202001{day}": 40 - day for host in (1, 2, 3) for day in (10, 11, 12)}


@pytest.mark.parametrize(
    ("rules", "ages", "marked", "due"),
    [
        (
            "keep_last = 2",
            HOSTS | dict.fromkeys(("web1-20200113", "web2-20200113", "web3-20200113"), 1),
            "web2-20200113",
            "web1-20200110 web1-20200111 web2-20200110 web3-20200110 web3-20200111",
        ),
        (FLOOR, STRAYS | {"b-20200110": 30, "b-20200111": 20, "b-20200112": 1}, "b-20200112", "b-20200110"),
        (FLOOR, {"b-20200109": 1, "b-20200110": 30, "b-20200111": 20, "b-20200112": 2}, "b-20200112", "b-20200110"),
    ],
    ids=["another producer's", "many strays", "one that is older by name"],
)
def test_nor_is_any_young_tree_that_a_doubt_would_count_otherwise(world, rules, ages, marked, due):
    world.policy(f'max_age = "7d"\n{rules}')
    for name, days in ages.items():
        world.tree(f"data/{name}", days * DAY)
    world.file(f"data/{marked}/.sweeper-keep")
    assert sorted(world.run("--execute", code=None).names("DELETED")) == due.split()


def test_a_file_from_the_future_deep_in_a_kept_tree_frees_its_slot(world):
    """So the names in the trees that stay are not enough to tell which others go."""
    world.policy("keep_last = 4")
    six_builds(world)
    world.age("data/b5/logs/x.log", -30 * DAY)
    world.sweep()
    assert world.names() == ["b2", "b3", "b4", "b5", "b6"]


def test_a_tree_that_is_too_large_to_read_alone_is_read_in_full_by_a_worker(world):
    world.policy("keep_last = 4")
    six_builds(world)
    world.file("data/b1/logs/.sweeper-keep")
    patch = setting(seams.walk_alone_seconds, 60) + setting(seams.largest_tree_alone, 3) + SHOW_READS
    ran = world.run("--execute", patch=patch)
    assert len(ran.err.split()) == 6 + 1 + 1  # each build, the one that was given up, and the one that goes
    assert world.names() == ["b1", "b3", "b4", "b5", "b6"]
