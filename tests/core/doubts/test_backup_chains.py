"""The doubts about chains, in memory: whose full backup an incremental needs, and what was written during one."""

import pytest

from tests.core.doubts.test_tables import CHAINS, found
from tests.support.series import NOW, Entry, names, nightly, outcome
from tests.support.world import DAY, HOUR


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
