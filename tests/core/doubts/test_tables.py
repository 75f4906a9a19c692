"""Each doubt, on series in memory: what it keeps beyond the rules, and whether that is a problem."""

import re
import tomllib

import pytest

from tests.support.series import NOW, Entry, named, names, nightly, outcome
from tests.support.world import DAY, HOUR

DB = "db-%Y%m%d.sql"
CHAINS = {"chain_start": "*-full.tar"}


def dumps(days, size=50_000, **facts):
    return nightly(DB, days, size, **facts)


def found(entries, **keys):
    result = outcome(entries, **keys)
    return result.doubted, result.problems


NO_DOUBT = (set(), [])


@pytest.mark.parametrize(
    ("first", "second", "keys", "fix"),
    [
        (DB, f"{DB}.sha256", {}, 'companions = ["{name}.sha256"]'),
        ("crm-%F", "shop-%F", {}, 'group_by = "shape"'),
        ("crm-%F", "shop-%F", {"name_format": "{db}-%F"}, 'group_by = "db"'),
        ("crm/%F", "shop/%F", {}, 'group_by = "parent"'),
        ("%F-db", "%F-files", {"name_format": "%F-*"}, 'set_by = "stamp"'),
        ("%F-full.tar", "%F-inc.tar", {}, 'chain_start = "*full*"'),
        ("a/%F-db", "a/%F-files", {"group_by": "parent"}, 'group_by = "shape"'),
    ],
)
def test_mixed_series_each_keep_their_own_until_the_fix_is_made(first, second, keys, fix):
    entries = nightly(first, range(1, 6)) + nightly(second, range(1, 6), late=60)
    result = outcome(entries, keep_daily=2, **keys)
    assert (result.doubted, result.problems) == (names(nightly(first, (1, 2))), ["mixed-series"])
    assert fix in result.messages
    if "companions" not in fix:  # those are found by a real scan
        settled = outcome(entries, keep_daily=2, **keys | tomllib.loads(fix))
        assert (settled.goes, settled.problems) == (result.goes, [])


def test_series_are_not_mixed_if_that_is_meant_or_costs_nothing():
    entries = nightly("crm-%F", range(1, 6)) + nightly("shop-%F", range(1, 6), late=60)
    assert found(entries, keep_daily=2, group_by="none") == found(entries, max_age="3d") == NO_DOUBT


@pytest.mark.parametrize("pattern", ["db-%Y%m%d%H.sql", "db-%Y%m%d-%H.sql", "%Y/%m/%d/%H", "%F/%H", "db-%FT%H.sql"])
def test_the_hours_of_a_day_are_no_producers(pattern):
    entries = nightly(pattern, [hour / 24 for hour in range(72)])
    result = outcome(entries, keep_last=3)
    assert (result.goes, result.problems) == (names(entries[3:]), [])


@pytest.mark.parametrize("pattern", ["db-%Y%m%d{:02}.sql", "%Y/%m/%d/{:02}", "%F/{:02}"])
@pytest.mark.parametrize(("shards", "apart"), [((1, 2), 60), ((1, 2), HOUR), ((11, 12), 60), ((11, 12), 8 * HOUR)])
def test_shards_are_no_hours(pattern, shards, apart):
    each = [nightly(pattern.format(shard), range(1, 6), late=at * apart) for at, shard in enumerate(shards)]
    result = outcome(each[0] + each[1], keep_last=2)
    assert (result.goes, result.problems) == (names(each[0][2:], each[1][2:]), ["mixed-series"])


def test_hundreds_of_databases_are_a_pool_only_under_max_count():
    entries = [each for n in range(210) for each in nightly(f"customer{n}x/%F.sql", (1, 2, 3), late=n)]
    assert found(entries, max_count=100) == NO_DOUBT
    assert outcome(entries, keep_last=2).goes == {each.name for each in entries[2::3]}


def test_a_backdated_item_does_not_make_each_number_a_producer():
    one, other = nightly("cam1-#", range(1, 6)), nightly("cam2-#", range(1, 6), late=60)
    one[-1].mtime -= 40 * DAY
    assert outcome(one + other, keep_last=2).goes == names(one[2:], other[2:])


@pytest.mark.parametrize(("parts", "extra"), [(("db", "files"), "late"), (("web1", "web2"), "web3")])
def test_sets_are_not_told_apart_by_their_parts(parts, extra):
    old, new = ([each for part in parts for each in nightly(f"%F-{part}", days)] for days in ((3, 4), (1, 2)))
    old += nightly(f"%F-{extra}", [3])
    result = outcome(old + new, name_format="%F-{part}", set_by="stamp", keep_last=2)
    assert (result.goes, result.problems) == (names(old), [])


def test_a_stray_fills_no_slot():
    entries = [*dumps((1, 2, 3)), Entry("backup.log", NOW)]
    assert found(entries, keep_last=1) == (names(dumps([1])), [])
    assert found(entries, keep_last=1, group_by="none") == NO_DOUBT


def test_a_file_that_is_being_written_fills_no_slot():
    assert found(dumps((1, 2)) + dumps([0], is_open=True), keep_last=1) == (names(dumps([1])), [])


@pytest.mark.parametrize(
    ("pattern", "sizes", "is_bad"),
    [
        (DB, [50_000, 52_000, 51_000, 0], True),
        (DB, [50_000, 52_000, 51_000, 4_000], True),
        (DB, [50_000, 52_000, 51_000, 6_000], False),
        (DB, [50_000, 20], True),
        (DB, [50_000, 2_000], True),
        (DB, [50_000, 4_000], False),
        (DB, [20_000, 900_000, 100_000, 20], True),
        (DB, [20_000, 900_000, 100_000, 2_000], False),
        (DB, [0, 0, 0, 0], False),
        (DB, [0, 50_000, 0], True),
        (DB, [0, 0, 50_000, 0], False),
        ("build-#.tar", [50_000, 2_000], False),
        ("error.log-%Y%m%d", [50_000, 52_000, 51_000, 0], False),
    ],
)
def test_a_file_is_bad_if_it_is_far_smaller_than_is_usual(pattern, sizes, is_bad):
    entries = [nightly(pattern, [len(sizes) - at], size)[0] for at, size in enumerate(sizes)]
    assert found(entries, keep_last=1) == (({entries[-2].name}, ["bad-item"]) if is_bad else NO_DOUBT)


def test_an_empty_first_file_does_not_stand_in_for_the_first_good_one():
    assert found(dumps([5], 0) + dumps((1, 2, 3, 4)), keep_first=1, keep_last=1) == (names(dumps([4])), [])


def test_what_settles_a_small_file():
    entries = dumps((3, 4, 5)) + dumps([2], 0)
    assert found(entries + dumps([1]), keep_last=2) == (names(dumps([3])), [])
    assert found(entries, keep_last=1, accepted=NOW - 2 * DAY) == NO_DOUBT
    assert found(entries, keep_last=1, valid_min_size="0B") == NO_DOUBT
    assert found(entries + dumps([1], 0), keep_last=1, accepted=NOW - 2 * DAY) == NO_DOUBT


@pytest.mark.parametrize(("small", "problems"), [((1, 8), []), ((1, 3, 5, 7), []), ((1, 3, 5), ["bad-item"])])
def test_small_files_that_keep_coming_back_are_no_problem(small, problems):
    entries = dumps(small, 90) + dumps({*range(1, 13)} - {*small})
    assert found(entries, keep_last=1) == (names(dumps([2])), problems)


def test_under_max_age_only_the_preset_or_min_keep_minds_small_files():
    entries = dumps((9, 10, 11)) + dumps((0.5, 2), 0)
    assert found(entries, max_age="7d") == NO_DOUBT
    assert found(entries, max_age="7d", min_keep=2) == (names(dumps((9, 10))), ["bad-item"])
    assert found(entries, max_age="7d", preset="backups") == (names(dumps([9])), ["bad-item"])


@pytest.mark.parametrize(("hours", "problems"), [(1, []), (7, ["bad-item"])])
def test_half_a_set_fills_no_slot(hours, problems):
    entries = nightly("%F-db", (hours / 24, 1, 2)) + nightly("%F-files", (1, 2))
    doubted = names(nightly("%F-db", [1]), nightly("%F-files", [1]))
    assert found(entries, name_format="%F-*", set_by="stamp", keep_last=1) == (doubted, problems)


@pytest.mark.parametrize(("days", "problems"), [(0.1, []), (0.5, ["bad-item"]), (2.5, [])])
def test_a_failed_build_is_a_problem_once_it_is_finished_and_while_it_is_the_latest(days, problems):
    entries = nightly("%F-%H", (2, 3), None) + nightly("%F-%H", [days], None, lacks_marker=True)
    assert outcome(entries, keep_last=1, valid_marker="OK").problems == problems


def test_a_failed_full_backup_is_a_problem_behind_good_incrementals():
    entries = nightly("%F-full.tar", [9]) + nightly("%F-full.tar", [3], 0) + nightly("%F-inc.tar", (8, 2, 1))
    assert "the latest full backup" in outcome(entries, keep_last=2, valid_min_size="1KB", **CHAINS).messages


def test_nothing_goes_if_no_item_is_valid():
    entries = nightly("%F", (2, 3, 4), None, lacks_marker=True)
    result = outcome(entries, keep_last=1, valid_marker="REVISION")
    assert not result.goes
    assert "none of the 3 items in /r contains REVISION" in result.messages
    assert outcome(entries, max_age="1d", min_keep=0, valid_marker="REVISION").goes == names(entries)


@pytest.mark.parametrize("pattern", ["%Y%m%d%H%M%S", "build-#", "app-1.#.0", "%s"])
def test_a_touched_old_item_pushes_out_no_newer_name(pattern):
    entries = nightly(pattern, (1, 2, 3, 4, 5), None)
    entries[-1].mtime = NOW
    assert found(entries, keep_last=2) == ({entries[1].name}, [])
    assert found(entries, keep_last=2, order_by="time") == NO_DOUBT


@pytest.mark.parametrize("pattern", ["db-%d%m%y", "db-%d%b%Y", "db-%d-%m-%Y", "db-%u", "web1-%m%d"])
def test_a_day_that_wraps_around_is_no_rising_number(pattern):
    assert found(nightly(pattern, range(19, 26)), keep_last=2) == NO_DOUBT


@pytest.mark.parametrize("numbers", [(4, 3, 2, 1), (812, 20433, 31007, 5120)])
def test_rotated_logs_and_process_ids_go_by_time(numbers):
    entries = [Entry(f"core.{number}", NOW - DAY + at) for at, number in enumerate(numbers)]
    assert found(entries, keep_last=1) == NO_DOUBT


def weekdays(days, resting=("Sat", "Sun")):
    return dumps([day for day in days if named("%a", day) not in resting])


@pytest.mark.parametrize(
    ("entries", "has_stopped"),
    [
        (dumps(range(4, 12)), True),
        (dumps(range(2, 12)), False),
        (dumps(range(9, 13)), False),
        (dumps((5, 6, 10, 12, 13.5, 17)), False),
        (dumps(range(4, 12)) + dumps([70]), True),
        (dumps(range(4, 12)) + dumps((70, 150, 400)), True),
        ([*dumps(range(4, 12)), Entry("backup.log", NOW)], True),
        (dumps(range(4, 12)) + nightly("files-%F", range(4, 12), late=300), True),
        (weekdays(range(5, 20)), False),
        (weekdays(range(6, 20)), True),
        (weekdays(range(5, 20), ("Sun", "Mon")), False),
        ([Entry(f"photo-{n}", NOW - 40 * DAY + n) for n in range(50)], False),
    ],
)
def test_a_producer_has_stopped_if_it_was_steady_and_is_well_overdue(entries, has_stopped):
    now = NOW - HOUR
    assert outcome(entries, now=now, max_age="7d").problems == (["producer-stopped"] if has_stopped else [])


def test_ages_count_from_the_newest_item_until_a_key_settles_it():
    entries = dumps(range(9, 20))
    assert found(entries, max_age="7d") == (names(dumps(range(10, 16))), ["producer-stopped"])
    assert found(entries, max_age="7d", min_keep=0) == found(entries, max_age="7d", expect_every="2d") == NO_DOUBT
    assert found(entries + dumps([0]), max_age="7d") == NO_DOUBT


@pytest.mark.parametrize(("last", "days"), [(30, 6), (33, 7), (35, 6)])  # a Monday, a Friday and a Wednesday
def test_night_after_night_a_stopped_job_is_not_drained_before_it_is_overdue(last, days):
    entries = dumps(range(last, last + days))
    for day in range(last, last - 12, -1):
        result = outcome(entries, now=NOW - (day - 0.3) * DAY, max_age=f"{days}d")
        entries = [each for each in entries if each.name not in result.goes]
        assert len(entries) >= 5
    assert result.problems == ["producer-stopped"]


@pytest.mark.parametrize(
    ("written", "days", "evidence"),
    [
        ("%d-%m-%Y", range(1, 30), "fits only with day and month swapped"),
        ("%d-%m-%Y", range(11, 21), "were written on the days"),
    ],
)
def test_nothing_goes_while_day_and_month_are_swapped(written, days, evidence):
    entries = nightly(written, days)
    result = outcome(entries, name_format="%m-%d-%Y", max_age="25d")
    assert (result.goes, result.problems) == (set(), ["nothing-selected"])
    assert evidence in result.messages
    fix = tomllib.loads(re.search("write (.*)", result.messages)[1])
    assert found(entries, max_age="25d", **fix) == NO_DOUBT


@pytest.mark.parametrize(("renamed", "problems"), [((1, 2, 3), ["nothing-selected"]), ((3,), []), ((1, 9), [])])
def test_it_is_a_problem_if_all_the_newest_names_are_rejected(renamed, problems):
    result = outcome(dumps((4, 5, 6)) + nightly(f"{DB}.zst", renamed), name_format=DB, keep_last=2)
    assert (result.goes, result.problems) == (names(dumps([6])), problems)
