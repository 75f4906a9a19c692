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


@pytest.mark.parametrize("home_fulls", [(7, 3), (7,)])
def test_one_jobs_full_backup_does_not_end_anothers_chain(home_fulls):
    home = nightly("home-%F-full.tar", home_fulls) + nightly("home-%F-inc.tar", (5.5, 5, 1.5, 1))
    etc = nightly("etc-%F-full.tar", (6, 2), late=60) + nightly("etc-%F-inc.tar", (4, 1), late=60)
    old = names(etc[::2], [home[0], *home[2:4]] if len(home_fulls) > 1 else [])
    result = outcome(home + etc, keep_chains=1, **CHAINS)
    assert result.problems == ["mixed-series"]
    assert etc[2].name in result.goes <= old
    settled = outcome(home + etc, keep_chains=1, group_by="shape", **CHAINS)
    assert (settled.goes, settled.problems) == (old, [])


@pytest.mark.parametrize("more", [{}, {"group_by": "shape"}], ids=str)
@pytest.mark.parametrize("rule", [{"max_age": "2d"}, {"keep_last": 1}, {"keep_daily": 1}, {"max_count": 2}], ids=str)
@pytest.mark.parametrize(
    ("pattern", "one", "other"),
    [
        ("{}-%F-{}", "home", "etc"),
        ("{}-%F-{}", "web1", "web2"),
        ("{}-%F-{}", "cam2", "cam1"),
        ("{}/%F-{}", "7", "9"),
        ("{}-#.{}", "vm-100", "vm-101"),
        ("{}-#.{}", "db", "db-logs"),
    ],
)
@pytest.mark.parametrize("incrementals", [(1,), (5, 3, 1)])
def test_an_incremental_keeps_its_own_full_backup(pattern, one, other, incrementals, rule, more):
    ours = nightly(pattern.format(one, "full"), [6]) + nightly(pattern.format(one, "inc"), incrementals)
    theirs = nightly(pattern.format(other, "full"), [4]) + nightly(pattern.format(other, "inc"), [1], late=60)
    result = outcome(ours + theirs, chain_start="*full", **rule, **more)
    assert (result.goes, result.problems) == (set(), [] if more else ["mixed-series"])


def test_a_counter_that_two_jobs_share_says_nothing_of_whose_an_incremental_is():
    ours, theirs = nightly("db-#.full", [2]) + nightly("db-#.inc", [1]), nightly("db-logs-#.full", [1], late=60)
    assert not outcome(ours + theirs, chain_start="*full", keep_chains=1).goes


def test_a_first_full_backup_ends_what_came_before_it():
    before = nightly("wal-#", (7, 6, 5))
    result = outcome(before + nightly("base-%F", [4]) + nightly("wal-#", (3, 2, 1)), chain_start="base*", keep_daily=2)
    assert (result.goes, result.problems) == (names(before), [])


def test_hosts_with_bare_numbers_and_full_backups_on_different_days_keep_their_chains():
    ours = nightly("%F-100-full", [7]) + nightly("%F-100-inc", range(1, 7))
    old = nightly("%F-101-full", [7], late=60) + nightly("%F-101-inc", (6, 5, 4), late=60)
    theirs = nightly("%F-101-full", [3], late=60) + nightly("%F-101-inc", [2], late=60)
    result = outcome(ours + old + theirs, chain_start="*full", keep_chains=1)
    assert result.goes <= names(old) and result.problems == ["mixed-series"]


def test_numbered_chains_of_one_job_are_not_mixed():
    old = nightly("12-%F-full", [6]) + nightly("12-%F-inc", (5, 4))
    result = outcome(old + nightly("13-%F-full", [3]) + nightly("13-%F-inc", (2, 1)), chain_start="*full", keep_last=1)
    assert (result.goes, result.problems) == (names(old), [])


def test_incrementals_are_grouped_with_the_backup_and_not_with_its_checksum():
    fulls, sums = nightly("%F-full.tar", (9, 4)), nightly("%F-full.tar.md5", (9, 4), late=-1)
    entries = fulls + sums + nightly("%F-inc.tar", (3, 2, 1)) + nightly("%F-full.tar", [0])
    assert outcome(entries, chain_start="*full*", max_age="2d", group_by="shape").goes == {fulls[0].name, sums[0].name}


@pytest.mark.parametrize(("lone", "problems"), [("etc-%F-full.tar", ["mixed-series"]), ("home-%F-full.tar.tmp", [])])
def test_a_full_backup_that_is_alone_of_its_name_ends_no_chain(lone, problems):
    old, home = nightly("home-%F-full.tar", [9]), nightly("home-%F-full.tar", [5]) + nightly("home-%F-inc.tar", (4, 1))
    result = outcome(old + home + nightly(lone, [3]), chain_start="*full*", max_age="2d")
    assert (result.goes, result.problems) == (names(old), problems)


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


def test_a_small_incremental_stays_while_its_chain_is_the_newest():
    entries = nightly("%F-full.tar", [5]) + nightly("%F-inc.tar", [4]) + nightly("%F-inc.tar", [3], 100)
    keys = {"keep_daily": 14, "valid_min_size": "1KB", **CHAINS}
    assert found(entries, **keys) == ({entries[-1].name}, [])
    assert outcome(entries + nightly("%F-full.tar", [1]), **keys).goes == {entries[-1].name}


def test_a_full_backup_keeps_what_was_written_during_it():
    bases = nightly("base-%Y%m%dT%H%M", (2, 9), late=2 * HOUR)
    before, during = Entry("wal-1", NOW - 2 * DAY - HOUR), Entry("wal-2", NOW - 2 * DAY + HOUR)
    result = outcome([*bases, before, during], chain_start="base-*", max_age="1d")
    assert (result.goes, result.doubted, result.problems) == ({bases[1].name, "wal-1"}, {"wal-2"}, [])


@pytest.mark.parametrize(
    ("full", "other", "hours", "is_needed"),
    [
        ("base-7", "wal-3", 47, True),
        ("base-7", "wal-3", 49, False),
        ("base-20260417", "wal-3", 11, True),
        ("base-20260417", "wal-3", 13, False),
        ("base-20260417T0900", "wal-3", 4, False),
        ("base-20260413T0900", "wal-3", 98, True),  # copied days later, with a new mtime
        ("base-20260419", "wal-3", 47, True),  # a date after its end tells nothing
        ("base-7", "inc-6", 1, False),
        ("base-7", "incremental/binlog.6", 1, True),
        ("base-7", "inc-8", 1, True),
        ("base-20260413", "inc-20260414", 72, True),
    ],
)
def test_only_its_name_tells_when_a_full_backup_began(full, other, hours, is_needed):
    ended = NOW - 5 * DAY
    entries = [Entry("base-1", NOW - 30 * DAY), Entry(other, ended - hours * HOUR), Entry(full, ended)]
    result = outcome(entries, chain_start="base-*", keep_chains=1, group_by="none")
    assert (result.goes, result.problems) == (set() if is_needed else {"base-1", other}, [])


@pytest.mark.parametrize(("hours", "kept"), [(24, 3), (6, 4)])
def test_an_undated_full_backup_began_after_one_that_is_half_a_day_older(hours, kept):
    bases = [Entry(f"base-{20 - run}", NOW - run * hours * HOUR) for run in range(9)]
    wal = [Entry(f"wal-{900 - run}", NOW - (run + 0.25) * HOUR) for run in range(99)]
    goes = outcome(bases + wal, chain_start="base-*", keep_chains=2, group_by="none").goes
    assert goes == {each.name for each in bases + wal if each.mtime < bases[kept - 1].mtime}


def test_full_backups_that_were_copied_in_together_keep_their_wal():
    entries = [Entry("wal-1", NOW - DAY), *(Entry(f"base-{run}", NOW - (9 - run) * 60) for run in range(1, 5))]
    goes = outcome(entries, chain_start="base-*", keep_chains=1, group_by="none").goes
    assert goes == {"base-1", "base-2", "base-3"}


def test_another_hosts_full_backup_does_not_tell_when_one_began():
    entries = [Entry("base-web1-7", NOW - DAY), Entry("wal-3", NOW - 1.5 * DAY), Entry("base-web2-7", NOW)]
    assert "wal-3" not in outcome(entries, chain_start="base-*", keep_chains=1, group_by="none").goes


def test_a_full_backup_that_only_a_doubt_keeps_has_its_wal_too():
    bases = nightly("base-#", (30, 20, 10)) + nightly("base-#", [1], 0)
    wal = nightly("wal-#", (29, 19, 10.1, 9))
    result = outcome(bases + wal, chain_start="base-*", keep_chains=1)
    assert (result.goes, result.problems) == (names([bases[0], wal[0]]), ["bad-item"])


def test_an_incremental_is_compared_only_with_the_full_backups_that_it_may_overlap():
    days = {"base-5": 20, "inc-6": 10.5, "base-7": 10, "base-1": 1}
    entries = [Entry(name, NOW - age * DAY) for name, age in days.items()]
    assert outcome(entries, chain_start="base-*", keep_chains=2).goes == {"base-5", "inc-6"}


def test_strays_of_one_shape_are_one_job():
    odd = [Entry("1.full", NOW - 20 * DAY), Entry("2.full", NOW - 3 * DAY), Entry("notes", NOW - 2 * DAY)]
    result = outcome(odd + nightly("web-%F.full", [2.5]), chain_start="*.full", keep_chains=1)
    assert (result.goes, result.problems) == ({"1.full"}, ["mixed-series"])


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
