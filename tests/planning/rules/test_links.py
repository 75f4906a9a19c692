"""Symlinks fill no slot, and stay with what they lead to."""

import pytest

from tests.support.meddling import between_plan_and_removal
from tests.support.six_builds import six_builds
from tests.support.world import DAY, HOUR


@pytest.mark.parametrize("target", ["gone", "/nowhere/at/all", "../elsewhere", "latest"])
def test_a_fresh_link_to_no_item_takes_no_slot_and_satisfies_no_floor(world, target):
    world.policy("keep_last = 1\nmin_keep = 1")
    six_builds(world)
    world.file("elsewhere")
    world.link("data/latest", target)
    world.sweep()
    assert world.names() == ["b6", "latest"]


def test_a_link_does_not_stand_in_for_the_newest_failed_build(world):
    world.policy('max_age = "7d"\nvalid_marker = ".complete"')
    six_builds(world, files=["logs/x.log"], older=10)
    world.link("data/latest", "b6", 9 * DAY)
    out = world.sweep(code=3).out
    assert "ABORT (no-valid-item): none of the 6 items" in out and "has the producer stopped" not in out
    assert world.names() == ["b1", "b2", "b3", "b4", "b5", "b6", "latest"]


@pytest.mark.parametrize("validity", ['valid_marker = ".complete"', 'valid_min_size = "2B"'])
@pytest.mark.parametrize("target", ["b6", "x"])
def test_a_link_is_never_invalid(world, validity, target):
    world.policy(f"keep_last = 10\n{validity}")
    six_builds(world)
    world.link("data/latest", target, 36 * HOUR)
    assert not world.sweep().names("DELETED") and len(world.names()) == 7


@pytest.mark.parametrize("target", ["b6", "b6/", "b6/logs/x.log", "../data/b6", "hop"])
@pytest.mark.parametrize("rule", ['max_age = "36h"', "keep_last = 1", "max_count = 1", 'max_total_size = "1B"'])
def test_an_old_link_stays_while_its_item_does(world, rule, target):
    world.policy(rule)
    six_builds(world)
    world.link("data/hop", "b6", 99 * DAY)
    world.link("data/stable", target, 99 * DAY)
    world.link("data/first", "b1", 99 * DAY)
    world.sweep()
    assert world.names() == ["b6", "hop", "stable"]


def test_a_link_is_followed_past_any_number_of_slashes(world):
    world.policy("keep_last = 1")
    six_builds(world)
    world.link("data/latest", f"..{'/' * 3000}data/b6", 90 * DAY)
    world.sweep()
    assert world.names() == ["b6", "latest"]


def test_links_that_no_guard_knows_get_a_last_look(world):
    world.policy('max_age = "7d"\nmin_keep = 0')
    world.file("outside")
    for name, target in {"a": "gone", "b": "../outside", "renewed": "gone", "replaced": "gone"}.items():
        world.link(f"data/{name}", target, 9 * DAY)
    meddle = "os.utime('data/renewed', follow_symlinks=False); os.rename('outside', 'data/replaced')"
    ran = world.run("--execute", patch=between_plan_and_removal(meddle))
    assert (ran.names("DELETED"), world.names()) == (["a", "b"], ["renewed", "replaced"])


def test_a_link_that_only_another_policys_current_leads_through_or_to_stays(world):
    world.file("apps/v1/x")
    world.link("live", "data/way/v1")
    for name, target in {"way": "../apps", "same": "../apps/v1", "other": "../apps/v1/x"}.items():
        world.link(f"data/{name}", target, 9 * DAY)
    world.policy('max_age = "7d"\nmin_keep = 0\n[policy.q]\nroot = "@/apps"\nkeep_last = 1\ncurrent = "@/live"')
    assert (world.sweep("-p", "p").names("DELETED"), world.names()) == (["other"], ["same", "way"])


def test_a_link_stays_with_an_item_that_a_guard_holds(world):
    world.policy('keep_last = 1\ncurrent = "@/live"')
    six_builds(world)
    world.link("live", "data/b1")
    world.link("data/first", "b1", 99 * DAY)
    world.sweep()
    assert world.names() == ["b1", "b6", "first"]


def test_a_link_stays_when_its_item_is_skipped_at_the_last_moment(world):
    world.policy("keep_last = 1")
    six_builds(world)
    world.link("data/a-link", "b1", 99 * DAY)
    ran = world.run("--execute", patch=between_plan_and_removal("open('data/b1/new', 'w')"))
    assert ran.names("SKIPPED (link") == ["a-link"] and world.names() == ["a-link", "b1", "b6"]


def test_a_link_stays_with_its_item_in_another_root(world):
    world.policy('root = ["@/data", "@/names"]\nmax_age = "7d"\nmin_keep = 0')
    six_builds(world)
    world.link("names/old", "../data/b1", 99 * DAY)
    world.link("names/new", "../data/b6", 99 * DAY)
    world.sweep()
    assert (world.names(), world.names("names")) == (["b4", "b5", "b6"], ["new"])


def test_among_nothing_but_links_a_second_name_takes_no_slot(world):
    world.policy("keep_last = 1")
    for number in (1, 2):
        world.link(f"data/generation-{number}", world.file(f"store/{number}"), (9 - number) * DAY)
    world.link("data/latest", "generation-2")
    world.sweep()
    assert world.names() == ["generation-2", "latest"]


def test_links_that_pile_up_beside_a_real_item_are_reported(world):
    world.policy("keep_last = 2")
    world.file("data/README", 99 * DAY)
    for number in range(12):
        world.link(f"data/generation-{number}", world.file(f"store/{number}"), number * DAY)
    assert "12 symlinks stay" in world.sweep().out and len(world.names()) == 13


def test_a_dangling_link_stays_with_the_link_that_it_leads_to(world):
    world.policy('type = "dangling"\nmax_age = "7d"\nmin_keep = 0')
    for name, days in [("young", 1), ("old", 9)]:
        world.link(f"data/{name}", "gone", days * DAY)
        world.link(f"data/to-{name}", name, 9 * DAY)
    world.sweep()
    assert world.names() == ["to-young", "young"]


def test_a_link_stays_when_max_delete_aborts_the_root_of_its_item(world):
    world.policy('root = ["@/data", "@/other"]\nmax_age = "7d"\nmin_keep = 0\nmax_delete = 2')
    for name in ("data/old", "other/a", "other/b", "other/c"):
        world.file(name, 9 * DAY)
    world.link("data/link", "../other/a", 9 * DAY)
    assert world.sweep(code=3).names("DELETED") == ["old"] and world.names() == ["link"]
