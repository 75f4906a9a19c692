"""What lies in one root of a policy is no item of a root around it."""

import pytest

from tests.support.world import DAY

RANKED = 'root = ["@/data", "@/data/inner"]\nmatch = "*/*"\nage_from = "atime"\nkeep_last = 1\n'


def test_an_inner_root_is_cleaned_although_its_directories_fit_the_outer_match(world):
    world.policy(RANKED)
    world.file("data/inner/y/old", 9 * DAY)
    world.file("data/inner/y/new", DAY)
    world.sweep()
    assert world.files() == ["inner/y/new"]


def test_another_policy_may_clean_there_too(world):
    world.policy(f'{RANKED}[policy.q]\nroot = "@/data/inner/y"\nmax_age = "7d"')
    world.file("data/inner/y/old", 9 * DAY)
    world.file("data/inner/y/new", DAY)
    world.sweep("--policy", "q")
    assert world.files() == ["inner/y/new"]


def test_an_inner_root_fills_no_slot_of_the_outer(world):
    world.policy('root = ["@/data", "@/data/weekly"]\nkeep_last = 1')
    for name, days in (("first", 9), ("second", 8), ("weekly/third", 1)):
        world.file(f"data/{name}", days * DAY)
    world.sweep()
    assert world.files() == ["second", "weekly/third"]


@pytest.mark.parametrize("inner", ["@/data/weekly", "@/data/w*", "@/link"])
def test_a_refused_inner_root_fills_no_slot_either(world, inner):
    world.policy(f'root = ["@/data", "{inner}"]\nkeep_last = 1\nrequire_file = ".mounted"')
    for name, days in ((".mounted", 9), ("first", 9), ("second", 8), ("weekly/third", 1)):
        world.file(f"data/{name}", days * DAY)
    world.link("link", "data/weekly")
    assert world.run("--execute", code=3).names("DELETED") == ["first"]
    assert world.files() == [".mounted", "second", "weekly/third"]


def test_a_link_in_the_outer_root_is_beside_the_inner_and_keeps_what_it_leads_to(world):
    world.policy('root = ["@/data", "@/data/inner"]\nmatch = "r*"\nmax_age = "7d"\nmin_keep = 0')
    for name in ("r1", "r2"):
        world.file(f"data/inner/{name}", 9 * DAY)
    world.link("data/inner/latest", "r1")
    world.link("data/last", "inner/latest")
    world.sweep()
    assert world.names("data/inner") == ["latest", "r1"]


def test_an_inner_root_does_not_keep_its_own_dangling_links(world):
    world.policy('root = ["@/data", "@/data/inner"]\nkeep_last = 1')
    world.file("data/inner/new", DAY)
    world.link("data/inner/old", "gone", 9 * DAY)
    world.sweep()
    assert world.names("data/inner") == ["new"]


def test_a_link_to_an_inner_root_stays_with_it(world):
    world.policy('root = ["@/data", "@/data/inner"]\nmax_age = "7d"\nmin_keep = 0')
    world.file("data/inner/new")
    world.link("data/link", "inner", 30 * DAY)
    world.sweep()
    assert world.names() == ["inner", "link"]


@pytest.mark.parametrize(
    "keys",
    ['root = ["@/data", "@/data/web-3"]', '[policy.q]\nroot = "@/data/web-3"\nmax_age = "9d"'],
    ids=["own", "other"],
)
def test_a_busy_inner_root_does_not_satisfy_the_floor_of_the_outer(world, keys):
    world.policy(f'max_age = "7d"\n{keys}')
    for name, days in (("web-1", 20), ("web-2", 10), ("web-3/new", 0)):
        world.file(f"data/{name}", days * DAY)
    world.sweep()
    assert world.files() == ["web-2", "web-3/new"]


def test_a_release_that_another_root_reaches_through_a_link_fills_its_slot(world):
    world.policy('keep_last = 2\n[policy.q]\nroot = "@/live/logs"\nmax_age = "90d"')
    for name, days in (("r1", 9), ("r2", 8), ("r3", 7)):
        world.file(f"data/{name}/logs/x.log", days * DAY)
    world.link("live", "data/r3")
    for name, days in (("r1", 9), ("r2", 8), ("r3", 7)):
        for path in (f"data/{name}/logs", f"data/{name}"):
            world.age(path, days * DAY)
    world.sweep()
    assert world.names() == ["r2", "r3"]
