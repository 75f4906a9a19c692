"""What a doubt has kept must survive the next run, which sees only what is left."""

import pytest

from tests.support.series import NOW, Entry, named, names, nightly, outcome
from tests.support.world import DAY, HOUR

LOG = [Entry("backup.log", NOW)]


@pytest.mark.parametrize(
    ("producers", "strays", "each"),
    [
        ([nightly("db-%Y%m%d.sql", range(1, 6)), nightly("web-%Y%m%d.tar", range(2, 7))], [], 2),
        ([nightly("web1-#.tar", range(1, 6)), nightly("web2-#.tar", range(1, 6), late=60)], [], 2),
        ([nightly("build-#.tar", range(1, 6))], LOG, 2),
        ([nightly("db-%Y%m%d.sql", range(1, 6)), nightly("web-%Y%m%d.tar", range(1, 6))], [], 2),
        # Here one is enough to show it.
        ([nightly("db-%Y%m%d.sql", range(1, 6))], LOG, 1),
    ],
)
def test_a_second_run_takes_no_producers_last_item(producers, strays, each):
    entries = [entry for its_entries in (*producers, strays) for entry in its_entries]
    gone = outcome(entries, keep_last=1).goes
    assert gone == names(*(its_entries[each:] for its_entries in producers))
    assert not outcome([entry for entry in entries if entry.name not in gone], keep_last=1).goes


@pytest.mark.parametrize("keys", [{"keep_last": 1}, {"keep_last": 3}, {"keep_last": 1, "group_by": "shape"}], ids=str)
@pytest.mark.parametrize(
    ("stops", "goes_on"),
    [
        *[("crm", "shop"), ("web1", "web2"), ("db17", "db18"), ("srv1001", "srv1002"), ("vm-101", "vm-100")],
        *[("cam1", "cam2"), ("cam2", "cam1"), ("100", "101")],
    ],
)
def test_night_after_night_a_job_that_has_stopped_keeps_its_last_items(stops, goes_on, keys):
    stopped, entries = nightly(f"{stops}-%F", range(7, 12)), []
    for day in range(11, 0, -1):
        entries += [each for each in stopped if each.mtime == NOW - day * DAY] + nightly(
            f"{goes_on}-%F", [day], late=60
        )
        if day < 10:
            gone = outcome(entries, **keys).goes
            entries = [each for each in entries if each.name not in gone]
    assert names(stopped[: keys["keep_last"]]) <= names(entries)
    assert len(entries) <= 2 * (keys["keep_last"] + 2)


@pytest.mark.parametrize("keys", [{"keep_last": 1}, {"keep_last": 3}, {"keep_last": 1, "group_by": "shape"}], ids=str)
@pytest.mark.parametrize(
    "pattern",
    [
        "db{count}-%F",
        "%F-web{count}.tar",
        "web1-db{count}-%F",
        "node-{count}-%F",
        "node-{pid}-%F",
        "server{version}-%F",
    ],
)
def test_night_after_night_a_counter_is_no_host(pattern, keys):
    entries, pids = [], (4711, 815, 30210, 1234, 977, 20001)
    for night, pid in enumerate(pids):
        entries += nightly(pattern.format(count=17 + night, pid=pid, version=f"{night // 2}.{night}"), [9 - night])
        result, due = outcome(entries, **keys), entries[: -keys["keep_last"]]
        assert (result.goes, result.problems) == (names(due), [])
        entries = entries[len(due) :]


def night_after_night(entries, first, **keys):
    """Cleans daily from `first` days ago. Returns the names that are left, and each problem that there was."""
    present, problems = [], set()
    for day in range(first, -1, -1):
        now = NOW - day * DAY + HOUR
        present += [each for each in entries if each.mtime <= now and (day == first or each.mtime > now - DAY)]
        result = outcome(present, now=now, **keys)
        present, problems = [each for each in present if each.name not in result.goes], problems | {*result.problems}
    return names(present), problems


@pytest.mark.parametrize("keys", [{"keep_last": 1}, {"keep_daily": 3}, {"keep_last": 1, "group_by": "shape"}], ids=str)
@pytest.mark.parametrize(
    ("pattern", "stops", "goes_on"), [("{}-%F", 7, 8), ("site-{}-%F", 2, 1), ("%F-{}", 100, 101), ("%F-{}", 101, 100)]
)
@pytest.mark.parametrize(
    ("its_days", "first"),
    [(range(5, 10), 7), (range(5, 10), 0), (range(20, 25), 4)],
    ids=["while cleaning", "before the first run", "before the other's oldest"],
)
def test_a_host_with_a_bare_number_keeps_its_last_items_once_it_stops(its_days, first, pattern, stops, goes_on, keys):
    stopped, going = nightly(pattern.format(stops), its_days), nightly(pattern.format(goes_on), range(10), late=60)
    left, problems = night_after_night(stopped + going, first, **keys)
    count = keys.get("keep_daily", 1)
    assert names(stopped[:count], going[:count]) <= left and len(left) <= 2 * (count + 2)
    assert problems == (set() if "group_by" in keys else {"mixed-series"})


@pytest.mark.parametrize("keys", [{"keep_last": 1}, {"keep_daily": 3}, {"keep_last": 1, "group_by": "shape"}], ids=str)
@pytest.mark.parametrize("first", [8, 0], ids=["while cleaning", "before the first run"])
@pytest.mark.parametrize(
    ("pattern", "one", "other"),
    [
        ("{}-#.tar", "101", "102"),
        ("{}/#.tar", "7", "8"),
        ("{}-#.tar", "cam1", "cam2"),
        ("{}-ab#cd.tar", "web1", "web2"),
        ("dump-#-{}.tar", "web1", "web2"),
        ("dump-#-{}.tar", "101", "102"),
        ("{}-%F", "1200", "1300"),
        ("%F-{}", "10.0.0.5", "10.0.0.6"),
    ],
)
def test_either_of_two_hosts_that_ran_side_by_side_keeps_its_last_items(pattern, one, other, first, keys):
    for stops, goes_on in ((one, other), (other, one)):
        stopped = nightly(pattern.format(stops), range(6, 11))
        going = nightly(pattern.format(goes_on), range(11), late=60)
        left, _ = night_after_night(stopped + going, first, **keys)
        count = keys.get("keep_daily", 1)
        assert names(stopped[:count], going[:count]) <= left and len(left) <= 2 * (count + 2)


@pytest.mark.parametrize("pattern", ["db-%d-%m", "db-%d-%b-%Y", "db-%y-%m-%d", "db-%d%m%y-%H%M", "db-#-%H%M"])
def test_the_parts_of_an_unknown_date_are_no_hosts(pattern):
    entries = nightly(pattern, [day + half for day in range(70) for half in ((0, 0.5) if "%H" in pattern else (0,))])
    result = outcome(entries, keep_last=3, order_by="time")
    assert (result.goes, result.problems) == (names(entries[3:]), [])


@pytest.mark.parametrize("late", [60, 5.5 * HOUR], ids=["in UTC", "in another zone"])
@pytest.mark.parametrize(
    ("pattern", "hours"),
    [("%H", 1), ("%H", 12), ("%H%M", 6), ("%H%M%S", 6), ("%H-%M-%S", 2), ("%u", 24), ("%w", 24)],
)
def test_an_hour_or_a_weekday_before_a_counter_is_no_host(pattern, hours, late):
    entries = [
        each for run in range(60) for each in nightly(f"db-{pattern}-{900 - run}", [1 + run * hours / 24], late=late)
    ]
    result = outcome(entries, keep_last=3, order_by="time")
    assert (result.goes, result.problems) == (names(entries[3:]), [])


@pytest.mark.parametrize(
    ("hosts", "hours_apart", "days"),
    [(["01", "02", "03"], 1, 1), (["02", "14"], 0.1, 1), (["1", "2", "3", "4", "5", "6", "7"], 24, 7)],
    ids=["an hour apart", "together", "each on its night"],
)
def test_hosts_whose_numbers_could_be_times_keep_their_last_items(hosts, hours_apart, days):
    runs = [1 + days * run for run in range(1, 6)]
    each_host = [nightly(f"{host}-#", runs, late=at * hours_apart * HOUR) for at, host in enumerate(hosts)]
    result = outcome([entry for its in each_host for entry in its], keep_last=2)
    assert (result.goes, result.problems) == (names(*(its[2:] for its in each_host)), ["mixed-series"])


@pytest.mark.parametrize("keys", [{"keep_last": 3}, {"keep_daily": 2, "keep_weekly": 3}], ids=str)
@pytest.mark.parametrize(
    "pattern", ["build-#-%F", "%F-#", "app-{version}-%F", "%F-{version}", "{version}-#-%F", "w%V-%F", "%F-{pid}"]
)
def test_night_after_night_a_number_that_gives_way_to_the_next_is_no_host(pattern, keys):
    days = [day for day in range(24) if named("%a", day) not in ("Sat", "Sun")]
    texts = {day: pattern.format(version=110 - day // 6, pid=(7711, 30270, 8164, 27001)[day // 6]) for day in days}
    entries = [each for day, text in texts.items() for each in nightly(text, [day])]
    left, problems = night_after_night(entries, 16, **keys)
    assert (left, problems) == (night_after_night(entries, 16, group_by="none", **keys)[0], set())


@pytest.mark.parametrize(
    ("old", "new", "pause"),
    [
        ("db-%FT03:00:00+0200", "db-%FT03:00:00+0100", 0),
        ("db-0300-%F", "db-0130-%F", 0),
        ("app_2_9_%F", "app_3_0_%F", 0),
        ("release-41-%F", "release-42-%F", 20),
        ("app-v7-%F", "app-v8-%F", 20),
        ("app_1_8_0_%F", "app_1_9_0_%F", 20),
        ("app-1-2-7-%F", "app-1-3-2-%F", 0),
        ("app-812-%F", "app-640-%F", 0),
        ("pid812-%F", "pid640-%F", 20),
    ],
)
def test_a_new_offset_time_of_day_or_release_is_no_new_host(old, new, pause):
    entries = nightly(new, range(4)) + nightly(old, range(4 + pause, 8 + pause))
    result = outcome(entries, keep_last=3)
    assert (result.goes, result.problems) == (names(entries[3:]), [])


@pytest.mark.parametrize(("old", "new", "pause"), [(102, 101, 0), (812, 640, 2)])
def test_a_lower_number_is_another_host_if_it_is_close_or_follows_a_pause(old, new, pause):
    stopped, going = nightly(f"{old}-%F", range(4 + pause, 8 + pause)), nightly(f"{new}-%F", range(4))
    result = outcome(stopped + going, keep_last=3)
    assert (result.goes, result.problems) == (names(stopped[3:], going[3:]), ["mixed-series"])


def test_a_month_before_its_year_is_no_host():
    entries = nightly("db-%m-%Y", [30.4 * month for month in range(30)])
    result = outcome(entries, keep_last=3, order_by="time")
    assert (result.goes, result.problems) == (names(entries[3:]), [])


def test_hosts_are_no_days_just_because_their_numbers_fit_for_a_night():
    stopped, going = nightly("20-#", (1, 2)), nightly("21-1#", (0, 1, 2), late=60)
    assert not names(stopped) & outcome(stopped + going, keep_last=2).goes


def test_the_first_week_of_a_year_is_no_host():
    entries = nightly("w%V-%F", range(110, 120))
    assert outcome(entries, keep_last=2).goes == names(entries[2:])


@pytest.mark.parametrize("hosts", [("web1", "web2", "web3"), ("vm-100", "vm-101", "vm-102")])
def test_hosts_with_a_night_each_are_no_counter(hosts):
    entries = [each for night, host in enumerate(hosts) for each in nightly(f"{host}-%F", [9 - night])]
    result = outcome(entries, keep_last=1)
    assert (result.goes, result.problems) == (set(), ["mixed-series"])


def test_a_host_with_one_chain_is_no_counter():
    stopped = nightly("db17-%F-full", [9]) + nightly("db17-%F-inc", (8, 7))
    entries = stopped + nightly("db18-%F-full", [3]) + nightly("db18-%F-inc", (2, 1))
    assert not outcome(entries, chain_start="*-full", keep_chains=1).goes


@pytest.mark.parametrize("more", [{}, {"group_by": "shape"}], ids=str)
@pytest.mark.parametrize("pattern", ["{}-%F-{}", "%F-{}-{}"])
def test_a_stopped_host_with_a_bare_number_keeps_its_only_chain(pattern, more):
    def chain(host, full, *incrementals):
        return nightly(pattern.format(host, "full"), [full]) + nightly(pattern.format(host, "inc"), incrementals)

    stopped, old, new = chain(100, 30, 29, 28), chain(101, 8, 7, 6), chain(101, 4, 3, 2)
    keys = {"chain_start": "*full", "keep_chains": 1, **more}
    assert outcome(stopped + old + new, **keys).goes == names(old)
    assert not outcome(stopped + new, **keys).goes


def test_a_job_that_is_left_with_one_full_backup_is_still_known_by_it():
    home, etc = nightly("home-%F-full", (9, 16)), nightly("etc-%F-full", (3, 6)) + nightly("etc-%F-inc", (2, 4, 5))
    keys = {"chain_start": "*-full", "keep_chains": 1}
    gone = outcome(home + etc, **keys).goes
    assert gone == names(home[1:], [etc[1]], etc[3:])
    left = [each for each in home + etc if each.name not in gone]
    assert not outcome(left, **keys).goes
    assert outcome(left + nightly("etc-%F-full", [1]), **keys).goes == {etc[0].name, etc[2].name}
