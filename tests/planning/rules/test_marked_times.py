"""A keep marker renews its directory, and that must not end a doubt."""

import os

import pytest

from tests.support.health import METRICS, problems
from tests.support.world import DAY, HOUR


def daily(count, newest):
    return {f"b-{number}": (newest + count - number) * DAY for number in range(1, count + 1)}


@pytest.mark.parametrize(
    ("keys", "ages", "marker", "gone", "problem"),
    [
        ('max_age = "7d"', daily(8, 22), "b-1", [], "producer-stopped"),
        ('max_age = "7d"', daily(8, 22), "b-1/lib", [], "producer-stopped"),
        ('max_age = "7d"', daily(5, 25), "b-3", [], "producer-stopped"),
        ('max_age = "7d"', daily(7, 4.5), "b-1", [], "producer-stopped"),  # young ones make the scan skip the marked
        ("keep_last = 1", {"db-10": 5 * HOUR, "files-10": 6 * HOUR, "db-7": 30 * DAY}, "db-7", [], "mixed-series"),
        ("keep_last = 1", {"r-1": 9 * DAY, "r-2": 8 * DAY, "r-3": 2 * DAY, "r-4": 7 * DAY}, "r-1", ["r-2"], None),
        ('max_age = "4d"', daily(8, 0.5), "b-8", ["b-1", "b-2", "b-3", "b-4"], None),
        ('max_age = "4d"', daily(8, 0.5), "b-2", ["b-1", "b-3", "b-4"], None),
    ],
)
def test_marking_one_item_costs_no_other(world, keys, ages, marker, gone, problem):
    world.policy(keys, METRICS)
    for name, age in ages.items():
        world.tree(f"data/{name}", age)
    world.file(f"data/{marker}/.sweeper-keep")
    world.sweep(code=None)
    assert world.names() == sorted(ages.keys() - gone)
    assert problems(world) == {problem} - {None}


def test_many_markers_cost_no_other_item(world):
    world.policy('max_age = "7d"', METRICS)
    names = [f"b-{number}" for number in range(101, 118)]
    for age, name in enumerate(reversed(names)):
        world.tree(f"data/{name}", (4.5 + age) * DAY)
    for name in names[:9]:
        world.file(f"data/{name}/.sweeper-keep")
    world.sweep(code=None)
    assert (world.names(), problems(world)) == (names[:9] + names[10:], {"producer-stopped"})


@pytest.mark.parametrize(
    ("count", "built", "is_marked_now"),
    [(7, {"b-1": 9000, "b-2": 900}, True), (7, {"b-1": 9000, "b-2": 900}, False), (5, {"b-3": 900}, False)],
)
def test_old_files_in_a_marked_release_do_not_hide_a_stop(world, count, built, is_marked_now):
    world.policy('max_age = "7d"', METRICS)
    for name, age in (ages := daily(count, 22)).items():
        release = world.tree(f"data/{name}", built[name] * DAY if name in built else age)
        if name in built:
            world.file(f"data/{name}/.sweeper-keep", 0 if is_marked_now else age)
            os.utime(release, (world.now - (0 if is_marked_now else age),) * 2)
    world.sweep(code=None)
    assert (world.names(), problems(world)) == (sorted(ages), {"producer-stopped"})


@pytest.mark.parametrize("is_marked_now", [True, False])
@pytest.mark.parametrize(
    ("newest", "gone", "problem"), [(0.5, ["b-1", "b-2"], None), (22, ["b-1"], "producer-stopped")]
)
def test_old_files_in_the_newest_marked_releases_neither_feign_nor_hide_a_stop(
    world, newest, gone, problem, is_marked_now
):
    world.policy('max_age = "7.2d"', METRICS)
    for name, age in (ages := daily(9, newest)).items():
        release = world.tree(f"data/{name}", 900 * DAY if name >= "b-7" else age)
        if name >= "b-7":
            world.file(f"data/{name}/.sweeper-keep", 0 if is_marked_now else age)
            os.utime(release, (world.now - (0 if is_marked_now else age),) * 2)
    world.sweep(code=None)
    assert (world.names(), problems(world)) == (sorted(ages.keys() - gone), {problem} - {None})


@pytest.mark.parametrize(
    ("names", "marked", "built", "is_marked_now"),
    [
        ("ash elm fir oak yew box", "oak yew", 900, False),
        ("b-1 b-2 b-3 b-4 b-5", "b-1 b-4", 900, False),
        ("ash elm fir oak yew box bay", "ash", 25, True),
    ],
)
def test_old_files_hide_no_stop_where_no_earlier_number_dates_a_marked_release(
    world, names, marked, built, is_marked_now
):
    world.policy('max_age = "7.2d"', METRICS)
    for days, name in enumerate(reversed(names.split()), start=5):
        release = world.tree(f"data/{name}", (built if name in marked else days) * DAY)
        if name in marked:
            world.file(f"data/{name}/.sweeper-keep", age := 0 if is_marked_now else days * DAY)
            os.utime(release, (world.now - age,) * 2)
    world.sweep(code=None)
    assert (world.names(), problems(world)) == (sorted(names.split()), {"producer-stopped"})
