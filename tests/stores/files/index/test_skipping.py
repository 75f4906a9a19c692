"""An incremental run skips what is unchanged and has nothing due, and is otherwise just a run."""

import os
import time

import pytest

import sweeper
from tests.support import seams
from tests.support.index import ALL, FILES, NEWEST, TREES, make_cache, paths
from tests.support.world import DAY


@pytest.mark.parametrize(
    "keys",
    [
        "",
        'trash = "7d"',
        'action = "compress"',
        'action = "move"\nmove_to = "@/archive"',
        'exclude = ["*.tmp", "c"]',
        'current = "@/live"',
        'keep_marker = "{name}.keep"',
        'expect_every = "20d"\nmax_delete = "10%"',
        'age_from = ["mtime", "atime"]',
    ],
)
def test_only_the_changed_the_due_and_the_newest_are_read(world, run, keys):
    make_cache(world, f"min_keep = 0\n{keys}")
    (world / "archive").mkdir()
    world.link("live", world.file("elsewhere"))
    world.file("data/a/w/soon", 30 * DAY - 12)
    run(incremental=False)
    assert run.read == ALL
    run.ahead += 3
    world.file("data/a/x/new")
    result = run()
    assert run.read == {"a/w", "a/x", *NEWEST}
    assert paths(world, result, "deleted", "trashed", "compressed", "moved") == ["a/w/soon"]
    assert (result.total, result.exit_code, result.problems) == (26, 0, ())
    run(execute=False, incremental=False)
    assert run.read >= ALL


@pytest.mark.parametrize(
    "keys",
    [
        "keep_last = 1",
        "max_count = 99",
        'max_total_size = "1GB"',
        'smaller_than = "1GB"',
        'owner = "0"',
        'group_by = "parent"',
        'valid_min_size = "1B"',
    ],
)
def test_a_policy_that_needs_more_than_ages_has_no_index(world, run, keys):
    make_cache(world, keys.replace('"0"', str(os.geteuid())))
    run()
    run()
    assert (run.read, run.files) == (ALL, [])


def test_links_beside_the_files_do_not_keep_a_directory_from_being_skipped(world, run):
    make_cache(world)
    world.link("data/a/w/link", "one", 99 * DAY)
    assert run().total == 24
    assert (run.like_a_full_scan().total, run.read) == (24, NEWEST)
    assert (world / "data/a/w/link").is_symlink()


def test_names_that_are_not_noted_are_read(world, run, monkeypatch):
    monkeypatch.setattr(*seams.few_noted_names.place, 10)
    make_cache(world)
    world.policy('match = ["*/*/*", "link"]\nmax_age = "30d"\nmin_keep = 0')
    run()
    world.link("data/link", "a/w/two", 99 * DAY)
    assert run.like_a_full_scan().deleted == 0
    assert run.read == {"a/w", *NEWEST}


def test_names_with_dates(world, run):
    world.policy('name_format = "%Y/%j/app-%H.log"\nmax_age = "30d"\ntimezone = "UTC"\nmin_keep = 0')
    days = [time.strftime("%Y/%j", time.gmtime(world.now - age * DAY)) for age in (40, 9, 8, 7, 6)]
    for day in days:
        for hour in range(10, 14):
            world.file(f"data/{day}/app-{hour}.log")
    assert run().deleted == 4
    run()
    assert run.like_a_full_scan().total == 16
    assert run.read == {days[-1]}


def test_a_directory_that_several_visits_share(world, run, monkeypatch):
    monkeypatch.setattr(*seams.files_per_listing.place, 2)
    make_cache(world, 'min_keep = 0\naction = "compress"')
    run()
    world.link("data/link", "a/w/two")
    assert run.like_a_full_scan().total == 24
    assert run.read == NEWEST


def test_a_hold_costs_only_its_own_directories(world, run):
    make_cache(world)
    run()
    world.file("data/a/x/old", 99 * DAY)
    world.file("data/a/x/held", 99 * DAY)
    sweeper.hold(sweeper.load_config(world.config_file), world / "data/a/x/held")
    result = run.like_a_full_scan()
    assert (paths(world, result, "deleted"), paths(world, result, "skipped")) == (["a/x/old"], ["a/x/held"])
    assert run.read == {"a/x", *NEWEST}


def test_an_old_link_stays_for_a_file_in_a_skipped_directory(world, run):
    make_cache(world)
    world.policy('match = ["*/*/*", "link"]\nmax_age = "30d"\nmin_keep = 0')
    run()
    world.link("data/link", "a/w/two", 99 * DAY)
    assert run.like_a_full_scan().deleted == 0
    assert run.read == NEWEST


def test_an_emptied_directory_is_pruned_through_a_skipped_one(world, run):
    make_cache(world, "min_keep = 0\nprune_empty_dirs = true")
    world.file("data/c/d/e/soon", 30 * DAY - 12)
    run()
    run.ahead += 3
    assert paths(world, run(), "pruned") == ["c", "c/d", "c/d/e"]
    assert "a/w" not in run.read


def test_an_old_directory_item_with_young_contents_is_read_once(world, run):
    world.policy(TREES)
    for number in range(8):
        world.tree(f"data/{number}", 99 * DAY)
        world.file(f"data/{number}/lib/core.so", (20 - number) * DAY + number**3 * 997)
    world.file("data/0/lib/core.so", 30 * DAY - 12)
    run()
    run.ahead += 3
    assert run.like_a_full_scan().total == 8
    assert {path[0] for path in run.read} == set("034567")
    assert paths(world, run(), "deleted") == ["0"]


@pytest.mark.root
def test_an_overlay_is_read_in_full(world, run, mounts):
    make_cache(world, prefix="lower")
    mounts.overlay(world / "lower", "data")
    run()
    assert (run().total, run.read, run.files) == (24, ALL, [])


def test_the_commands(world):
    make_cache(world)
    settled = "seams.racy_seconds.set(0)"
    world.run("--execute", patch=settled)
    world.age("data/a/w/one", 99 * DAY)
    for arguments in (["--incremental"], ["run", "--incremental"]):
        assert world.run(*arguments).names("DRY-RUN") == []
    assert world.run().names("DRY-RUN") == ["one"]

    adhoc = ["--root", world / "data", "--match", "**/t*", "--type", "file", "--max-age", "90d", "--execute"]
    world.run(*adhoc, patch=settled)
    assert len(world.names("state/index")) == 2
    world.run(*adhoc, "--incremental", patch=settled)
    assert len(world.names("state/index")) == 4


def test_a_note_holds_only_under_the_root_that_it_was_made_in(world, run):
    """`match` and `exclude` go by the path from the root, so a directory has other items under another root."""
    make_cache(world)
    world.policy(FILES + 'root = "@/link"\nexclude = "a/w/*"\nmin_keep = 0')
    world.age("data/a/w", 99 * DAY)
    world.link("link", "data")
    assert run().deleted == 0
    world.link("link", "data/a")
    assert paths(world, run(), "deleted") == ["a/w/one", "a/w/three", "a/w/two"]
