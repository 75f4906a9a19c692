"""Items that another policy compresses or moves come late, which is no sign of a stopped producer."""

import pytest

from tests.support.health import METRICS, problems
from tests.support.world import DAY

FEEDERS = {
    "compress": ('match = "*.gz"\n', 'root = "@/data"\nmatch = "*.log"\naction = "compress"\n', ".log.gz"),
    "move": ("", 'root = "@/hot"\naction = "move"\nmove_to = "@/data"\n', ".log"),
}


def fed(world, action, newest, keeps='max_age = "7d"', selection=None):
    """The cleaner keeps 30 days, and has one item for each day from `newest` to 32. Returns the days that it takes."""
    own, feeder, suffix = FEEDERS[action]
    (world / "hot").mkdir()
    for day in range(newest, 33):
        world.file(f"data/{100 - day}{suffix}", (day + 0.5) * DAY)
    own = own if selection is None else selection
    world.policy(f'{own}max_age = "30d"\n[policy.feeder]\n{feeder}min_keep = 0\n{keeps}\n', METRICS)
    taken = [100 - int(name.partition(".")[0]) for name in world.run("-p", "p", "--execute").names("DELETED")]
    assert len(world.names()) == 33 - newest - len(taken)
    return sorted(taken), problems(world)


@pytest.mark.parametrize("action", FEEDERS)
@pytest.mark.parametrize(
    ("keeps", "newest"),
    [('max_age = "7d"', 7), ("keep_last = 7", 7), ('max_age = "7d"\nschedule = "@weekly"', 13)],
    ids=["by age", "by count", "weekly"],
)
def test_the_wait_for_the_other_policy_is_no_stop(world, action, keeps, newest):
    assert fed(world, action, newest, keeps) == ([30, 31, 32], set())


@pytest.mark.parametrize("action", FEEDERS)
def test_a_longer_silence_is_one(world, action):
    assert fed(world, action, 13) == ([], {"producer-stopped"})


def test_a_policy_that_also_selects_the_uncompressed_names_waits_for_none(world):
    assert fed(world, "compress", 7, selection='match = "*.log*"\n') == ([], {"producer-stopped"})


@pytest.mark.parametrize(("newest", "has_stopped"), [(0, True), (1, False)], ids=["written there", "moved there"])
def test_only_what_came_after_it_was_written_has_waited(world, newest, has_stopped):
    (world / "hot").mkdir()
    world.policy(f'max_age = "30d"\n[policy.feeder]\n{FEEDERS["move"][1]}max_age = "7d"')
    for day in range(newest, 30):
        world.file(f"data/{100 - day}.log", day * DAY)
    assert ("check the job that makes them" in world.run("-p", "p", "--now", "+6d").out) == has_stopped


@pytest.mark.parametrize(
    "elsewhere", ['action = "compress"', 'action = "move"\nmove_to = "@/cold"'], ids=["compress", "move"]
)
def test_a_policy_that_works_elsewhere_explains_no_silence(world, elsewhere):
    (world / "hot").mkdir(), (world / "cold").mkdir()
    made = [world.file(f"data/{100 - day}.log.gz", (day + 0.5) * DAY) for day in range(7, 33)]
    world.policy(f'match = "*.gz"\nmax_age = "30d"\n[policy.q]\nroot = "@/hot"\nmax_age = "7d"\n{elsewhere}', METRICS)
    world.run("-p", "p", "--execute")
    assert (len(world.names()), problems(world)) == (len(made), {"producer-stopped"})
