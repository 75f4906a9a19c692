"""No note hides a due item for longer than a week."""

from tests.support.index import ALL, NEWEST, make_cache, paths
from tests.support.world import DAY, HOUR


def test_a_directory_that_has_just_changed_is_not_noted(world, run):
    make_cache(world)
    run.ahead = 1
    run()
    assert run.files == []


def test_every_directory_is_read_within_a_week_and_none_twice(world, run):
    make_cache(world)
    run()
    read = []
    for _ in range(7):
        run.ahead += DAY
        run()
        read += run.read - NEWEST
    assert sorted(read) == sorted(ALL - NEWEST)


def test_a_backdated_file_goes_within_a_week_or_in_a_full_run(world, run):
    make_cache(world)
    run()
    world.age("data/a/w/one", 99 * DAY)
    assert run().deleted == 0
    assert run(execute=False, incremental=False).deleted == 1
    run.ahead += 7 * DAY
    assert paths(world, run(), "deleted") == ["a/w/one"]


def test_a_clock_that_steps_back_voids_the_index(world, run):
    make_cache(world)
    run.ahead = HOUR
    run()
    run.ahead = 10
    run()
    assert run.read == ALL
