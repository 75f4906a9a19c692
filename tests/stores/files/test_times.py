"""Which time an item has, and which items fill slots."""

import os
import time

import pytest

from tests.support.users import NOBODY
from tests.support.world import DAY, HOUR

OLD = 30 * DAY


def test_a_file_written_today_deep_inside_keeps_an_old_directory(world):
    world.policy('max_age = "7d"\nmin_keep = 0')
    world.tree("data/busy", OLD)
    world.tree("data/idle", OLD)
    (world / "data/busy/lib/core.so").write_text("today")
    world.sweep()
    assert world.names() == ["busy"]


def test_with_name_format_the_name_decides(world):
    world.policy('name_format = "v-%Y%m%d"\nkeep_last = 1')
    world.tree("data/v-20240301", OLD)
    world.tree("data/v-20240201")
    world.sweep()
    assert world.names() == ["v-20240301"]


@pytest.mark.parametrize(("now", "due"), [("2024-03-02T22:59:00Z", []), ("2024-03-02T23:01:00Z", ["20240301"])])
def test_a_date_alone_ages_from_the_end_of_its_day_in_the_policys_zone(world, now, due):
    world.policy('name_format = "%Y%m%d"\ntimezone = "Europe/Berlin"\nmax_age = "1d"\nmin_keep = 0')
    world.file("data/20240301")
    assert world.run("--now", now).names("DRY-RUN") == due


def test_this_months_directory_is_not_from_the_future(world):
    world.policy('name_format = "%Y-%m"\nkeep_last = 1')
    world.tree("data/2024-02")
    world.tree("data/2024-03")
    assert world.run("--now", "2024-03-02T00:00:00Z").names("DRY-RUN") == ["2024-02"]


def test_equal_times_break_by_natural_order(world):
    world.policy("keep_last = 5")
    for number in range(1, 12):
        world.tree(f"data/{number}", OLD)
    world.sweep()
    assert sorted(map(int, world.names())) == [7, 8, 9, 10, 11]


def test_an_item_from_2099_stays_and_fills_no_slot(world):
    world.policy("keep_last = 1")
    for name, age in (("2099", world.now - 4_070_908_800), ("newest", DAY), ("older", OLD)):
        world.file(f"data/{name}", age)
    assert "WARNING: kept, as it is dated in the future (2099-01-01" in world.sweep().out
    assert world.names() == ["2099", "newest"]


def test_young_directories_count_towards_min_keep_only_if_they_are_sound(world):
    world.policy('max_age = "7d"\nmin_keep = 2')
    for name, age in (("a", 0), ("b", 0), ("c", 0), ("old", OLD)):
        world.tree(f"data/{name}", age)
    for name in "ab":
        world.age(f"data/{name}/lib/core.so", -OLD)
    assert "ABORT (min-keep): only 1 valid item " in world.sweep(code=3).out
    assert len(world.names()) == 4


def test_an_unreadable_item_fills_no_slot(world):
    world.policy("keep_last = 1")
    for name, days in (("unreadable", 1), ("good", 2), ("old", 3)):
        world.tree(f"data/{name}", days * DAY)
    world.give_to(NOBODY)
    (world / "data/unreadable/lib").chmod(0)
    assert world.run("--execute", user=NOBODY).names("SKIPPED (unreadable") == ["unreadable"]
    assert world.names() == ["good", "unreadable"]


def test_failed_deploys_do_not_push_out_good_ones(world):
    world.policy('keep_last = 2\nvalid_marker = "meta/ok"')
    for number in (1, 2, 3):
        world.tree(f"data/good{number}", (20 - number) * DAY, files=["meta/ok"])
    world.tree("data/failed", 2 * DAY)
    world.tree("data/running", HOUR)
    world.sweep()
    assert world.names() == ["good2", "good3", "running"]


def test_empty_dumps_do_not_push_out_good_ones(world):
    world.policy('keep_last = 1\nvalid_min_size = "1KB"')
    for name, days, size in (("older", 9, 2000), ("good", 8, 1000), ("short", 3, 999), ("empty", 2, 0)):
        world.file(f"data/{name}", days * DAY, b"x" * size)
    world.tree("data/directory", 2 * DAY)
    world.sweep()
    assert world.names() == ["good"]


@pytest.mark.parametrize(
    ("keys", "code", "said", "left"),
    [
        ("", 0, "WARNING: min_keep = 1 spares", ["3"]),
        ("min_keep = 2", 3, "ABORT (min-keep)", ["1", "2", "3"]),
        ('min_keep = 2\non_min_keep = "trim"', 0, "WARNING: min_keep = 2 spares", ["2", "3"]),
        ('min_keep = 0\nexpect_every = "1d"', 0, "days old, over expect_every", []),
    ],
)
def test_when_the_producer_has_stopped_the_floor_holds_loudly(world, keys, code, said, left):
    world.policy(f'max_age = "7d"\n{keys}')
    for number in (1, 2, 3):
        world.file(f"data/{number}", OLD - number * DAY)
    assert said in world.sweep(code=code).out
    assert world.names() == left


@pytest.mark.parametrize(
    ("keys", "left", "warned"),
    [
        ('group_by = "db"', ["shop-20240103", "wiki-20240101"], False),
        ('group_by = "none"', ["shop-20240103"], False),
        ("", ["shop-20240102", "shop-20240103", "wiki-20231231", "wiki-20240101"], True),
    ],
)
def test_two_series_in_one_directory(world, keys, left, warned):
    world.policy(f'name_format = "{{db}}-%Y%m%d"\nkeep_last = 1\n{keys}')
    for name in ("wiki-20231231", "wiki-20240101", "shop-20240102", "shop-20240103"):
        world.file(f"data/{name}")
    assert ('set group_by = "db"' in world.sweep().out) == warned
    assert world.names() == left


def test_min_keep_aborts_only_its_own_group(world):
    world.policy('match = "*/*"\ngroup_by = "parent"\nmax_age = "7d"\nmin_keep = 1')
    for name, age in (("alive/old", OLD), ("alive/new", 0), ("stopped/old", OLD)):
        world.file(f"data/{name}", age)
    assert world.sweep(code=3).footer == "Done. deleted=1 skipped=1 mode=--execute"
    assert world.files() == ["alive/new", "stopped/old"]


@pytest.mark.parametrize("clock", ['"ctime"', '"btime"', '["mtime", "ctime"]'])
def test_a_backdated_file_is_young_by_other_clocks(world, clock):
    world.policy(f'age_from = {clock}\nmax_age = "7d"\nmin_keep = 0')
    world.tree("data/unpacked", OLD)
    assert world.run().names("DRY-RUN") == []
    later = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(world.now + 8 * DAY))
    assert world.run("--now", later).names("DRY-RUN") == ["unpacked"]


def test_looking_does_not_refresh_the_access_times_that_are_judged(world):
    world.policy('age_from = "atime"\nmax_age = "7d"\nmin_keep = 0')
    world.tree("data/idle", OLD)
    world.link("data/link", "idle", OLD)
    os.utime(world.tree("data/read", OLD) / "app.bin", (world.now, world.now - OLD))
    assert world.run().names("DRY-RUN") == world.run().names("DRY-RUN") == ["idle", "link"]
