"""Floors, doubts and alarms judge as after a full scan, and have no more read than they need."""

import time
from dataclasses import replace

import pytest

import sweeper
from tests.support import seams
from tests.support.index import ALL, FILES, NEWEST, make_cache, paths
from tests.support.world import DAY, HOUR


@pytest.mark.parametrize(("keys", "huge"), [("", 50_000), ("min_keep = 4", 10)])
def test_a_floor_needs_only_the_newest(world, run, monkeypatch, keys, huge):
    """The doubts read no names of a series that is not tiny or, under `min_keep`, that is huge."""
    monkeypatch.setattr(*seams.huge_series.place, huge)
    make_cache(world, keys)
    for number in range(40):
        world.file(f"data/b/z/{number}", number**2)
    run()
    world.file("data/a/x/old", 99 * DAY)
    assert run.like_a_full_scan().deleted == 1
    assert run.read == {"a/x", "b/z"}


@pytest.mark.parametrize("suffix", ["log", "sql"])
@pytest.mark.parametrize(
    "keys", ['match = "*/*"', 'min_keep = 3\nmatch = "*/*"', 'min_keep = 3\nname_format = "%Y-%m-%d/app.{kind}"']
)
def test_the_doubts_read_no_directory_for_its_names(world, run, keys, suffix):
    world.policy(f'type = "file"\nmax_age = "30d"\nexclude = "*.tmp"\n{keys}')
    days = [time.strftime("%Y-%m-%d", time.gmtime(world.now - age * DAY)) for age in (*range(20), 40)]
    for age, day in enumerate(days[:-1]):
        world.file(f"data/{day}/app.{suffix}", age * DAY + 60)
    run()
    world.file(f"data/{days[-1]}/app.{suffix}", 40 * DAY)
    assert run.like_a_full_scan().deleted == 1
    assert paths(world, run(), "deleted") == [f"{days[-1]}/app.{suffix}"]
    assert (run.scans, run.read & {*days[8:]}) == (1, {days[-1]})
    assert sorted(world.files()) == sorted(f"{day}/app.{suffix}" for day in days[:-1])


def test_a_doubt_that_samples_some_items_reads_only_their_directories(world, run, monkeypatch):
    monkeypatch.setattr(*seams.few_noted_names.place, 10)
    world.policy('name_format = "%Y-%m-%d/app-%H.log"\nmax_age = "30d"\ntimezone = "UTC"\nmin_keep = 0')
    days = [time.strftime("%Y-%m-%d", time.gmtime(world.now - age * DAY)) for age in range(2, 12)]
    for age, day in enumerate(days, 2):
        for hour in range(10, 20):
            world.file(f"data/{day}/app-{hour}.log", age * DAY)
    run()
    assert run.like_a_full_scan().total == 100
    assert (run.scans, run.read) == (1, {days[0], days[1], days[2]})


def test_an_idle_root_costs_the_others_no_full_scan(world, run):
    make_cache(world)
    world.policy(FILES + 'root = "@/data/*"')
    world.file("data/idle/last", 99 * DAY)
    run()
    world.file("data/a/old", 99 * DAY)
    assert "spares the newest" in run.like_a_full_scan().warnings[0]
    assert paths(world, run(), "deleted") == ["a/old"]
    assert (run.scans, "a/w" in run.read, len(world.files())) == (1, False, 25)


def test_a_problem_that_is_not_about_times_costs_no_full_scan(world, run):
    make_cache(world, 'min_keep = 0\nexclude = "*.tmp"')
    world.file("data/c/x.TMP", 99 * DAY)
    run()
    world.file("data/old", 99 * DAY)
    assert [each.kind for each in run.like_a_full_scan().problems] == ["near-miss"]
    assert paths(world, run(), "deleted") == ["old"]
    assert (run.scans, run.read, len(world.files())) == (1, {"c", *NEWEST}, 25)


def test_a_standing_alarm_costs_one_scan_until_it_ends(world, run):
    make_cache(world, 'min_keep = 0\nexpect_every = "1d"')
    run()
    assert [each.kind for each in run().problems] == ["producer-stopped"]
    assert (run.scans, run.read) == (1, ALL)
    world.file("data/b/z/new")
    assert (run().problems, run.read) == ((), ALL)
    run()
    assert run.read <= NEWEST


@pytest.mark.parametrize("keys", ["", "min_keep = 3"])
def test_backdated_files_satisfy_no_floor(world, run, keys):
    make_cache(world, keys)
    run()
    for name in world.files():
        world.age(f"data/{name}", 99 * DAY)
    world.file("data/last", 40 * DAY)
    run.like_a_full_scan()
    run()
    assert "last" in world.files()


def test_a_file_that_is_written_in_place_raises_no_false_alarm(world, run):
    make_cache(world, 'expect_every = "245h"')
    assert run().problems == ()
    run.ahead += 2 * HOUR
    assert run(execute=False).problems
    world.file("data/a/w/one")
    assert run().problems == ()


def test_a_doubt_sees_the_sizes_of_today(world, run):
    world.policy(FILES + "min_keep = 1")
    for day in range(1, 10):
        world.file(f"data/2026-03-0{day}/dump.sql", (10 - day) * DAY, bytes(50_000))
    run()
    world.file("data/2026-03-01/dump.sql", content=b"")
    assert [each.kind for each in run.like_a_full_scan().problems] == ["bad-item"]


def test_a_marker_that_appears_above_skipped_directories(world, run):
    make_cache(world, "min_keep = 13")
    run()
    world.file("data/a/.sweeper-keep")
    world.file("data/old", 99 * DAY)
    assert [each.guard for each in run.like_a_full_scan().aborts] == ["min-keep"]


def test_a_hold_on_the_newest_items_costs_no_second_scan(world, run):
    make_cache(world, "min_keep = 2")
    sweeper.hold(sweeper.load_config(world.config_file), world / "data/b")
    run()
    world.file("data/old", 99 * DAY)
    assert paths(world, run(), "deleted") == ["old"]
    assert (run.scans, "a/w" in run.read, len(world.files())) == (1, False, 24)


def test_the_verifier_lets_no_unread_item_go(world, run):
    make_cache(world)
    run()

    def taking_all_unread(plan):
        [root], mask = plan.roots, bytearray(plan.roots[0].delete_mask)
        for listing, span in root.inventory.spans():
            mask[span.start] |= bool(listing.unread)
        return plan.with_roots([replace(root, decision=replace(root.decision, delete_mask=bytes(mask)))])

    verify, found = seams.verifier.get(), []

    def verifier(plan, **options):
        found.append(verify(taking_all_unread(plan), **options))
        return found[-1]

    with seams.verifier.replaced(verifier):
        assert run().deleted == 0
    assert found == [f"an item that this run has not read would go in {world / 'data'}", None]
