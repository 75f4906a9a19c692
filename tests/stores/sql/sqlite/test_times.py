"""Times are compared as instants, and ones that contradict `time_format` abort."""

from zoneinfo import ZoneInfo

import pytest

from sweeper.stores.sql.listing import read_time, read_uniform_times
from tests.support import seams
from tests.support.databases import Db, row_names
from tests.support.patches import setting

NOW = ("--now", "2025-06-02T12:00:00Z")


def due(world, values, **keys):
    db = Db(world)
    db.insert((number, value, "") for number, value in enumerate(values))
    db.policy(**{"max_age": '"1d"', "time_format": '"iso"', **keys})
    return [values[int(name)] for name in row_names(world.run(*NOW).targets("DRY-RUN would delete"))]


def test_spelling_does_not_change_an_iso_time(world):
    old = ["2025-06-01T01:00:00", "2025-06-01 11:59:59.999", "2025-06-01T13:00:00+02:00", "2025-05-31"]
    new = ["2025-06-01 23:00", "2025-06-01T12:00:01Z", "2025-06-01T08:00:00-05:00", "2025-06-01"]
    assert due(world, old + new) == old


def test_offset_may_follow_a_space_as_sqlite_allows(world):
    old = ["2025-06-01 11:59:59.123 +00:00", "2025-06-01 13:00:00.5 +0200", "2025-06-01t11:00:00.123456789z"]
    new = ["2025-06-01 12:00:01.123 +00:00", "2025-06-01 08:00:00.5 -05:00", "2025-06-01 13:00:00.1 Z"]
    assert due(world, old + new) == old


def test_time_that_names_a_span_is_never_read_as_its_start(world):
    old = ["2025-05-31Z", "2025-05-31-08:00", "2025-W22-6"]
    kept = ["2025-06-01-08:00", "2025-06-01+02:00", "2025-W22-7", "2025-W22", "2025W22", "2025-06"]
    kept += ["2025-06-01 01:00:00.000000 PM +00:00", "2025-06-01T12.5+00:15"]
    assert due(world, old + kept) == old


def test_time_without_a_zone_is_utc_whatever_the_hosts(world):
    world.env["TZ"] = "Asia/Tokyo"
    assert due(world, ["2025-06-01 11:00", "2025-06-01 13:00"]) == ["2025-06-01 11:00"]


def test_timezone_applies_only_to_times_without_one(world):
    values = ["2025-06-01 20:00", "2025-06-01 22:00", "2025-06-01 20:00Z"]
    assert due(world, values, timezone='"Asia/Tokyo"') == values[:1]


@pytest.mark.parametrize(("time_format", "scale"), [('"unix"', 1), ('"unix_ms"', 1000)])
def test_epoch_times_may_be_integers_reals_or_digits(world, time_format, scale):
    old, new = 1748779199 * scale, 1748779201 * scale
    values = [old, old + 0.5, str(old), new, new + 0.5, str(new)]
    assert due(world, values, time_format=time_format) == values[:3]


def test_undated_and_future_rows_stay_and_fill_no_slot(world):
    db = Db(world)
    odd = [None, "soon", "", b"\1", "2025-13-45 00:00", "2099-01-01 00:00"]
    db.insert((n, value, "") for n, value in enumerate([db.iso(9), db.iso(8), *odd]))
    db.policy(time_format='"iso"', max_age=None, keep_last=1, max_count=1)
    ran = world.sweep()
    assert db.column() == [1, 2, 3, 4, 5, 6, 7]
    assert ran.out.count("WARNING: kept, as its time cannot be read") == 5
    assert "WARNING: kept, as it is dated in the future" in ran.out


@pytest.mark.parametrize(
    ("time_format", "good", "bad", "words"),
    [
        ("iso", "2020-01-01", 1750000000, "is a number"),
        ("iso", "2020-01-01", "1750000000", "is a number"),
        ("iso", "2020-01-01", 2460000.5, "is a number"),
        ("iso", "2020-01-01", "0001-01-01T00:00:00Z", "reads as"),
        ("unix", 1600000000, "2025-01-01 10:00:00", 'set time_format to "iso"'),
        ("unix", 1600000000, 1750000000000, "a year after 3000"),
        ("unix", 1600000000, 780000000.5, "the year 1994"),
        ("unix", 1600000000, 0, "the year 1970"),
        ("unix", 1600000000, float("-inf"), "reads as"),
        ("unix_ms", 1600000000000, 1750000000, "the year 1970"),
    ],
)
def test_one_contradicting_time_aborts(world, time_format, good, bad, words):
    db = Db(world)
    db.insert([(1, good, ""), (2, bad, "")])
    db.policy(time_format=f'"{time_format}"')
    (message,) = world.run("--execute", code=3).targets("ABORT (time-format)")
    assert words in message
    assert f"{db.path}#t/2" in message
    assert db.column() == [1, 2]


def test_time_may_be_a_generated_column(world):
    db = Db(world, "CREATE TABLE t (id INTEGER PRIMARY KEY, body, at AS (json_extract(body, '$.at')))")
    db.insert([(1, f'{{"at": {db.ago(90)}}}'), (2, f'{{"at": {db.ago(1)}}}')])
    db.policy()
    world.sweep()
    assert db.column() == [2]


@pytest.mark.parametrize("zone", [None, ZoneInfo("Asia/Tokyo")])
@pytest.mark.parametrize(
    ("values", "time_format", "is_uniform"),
    [
        ([1748779199, 1748779199.5], "unix", True),
        ([1748779199123, 1748779199001], "unix_ms", True),
        (["2025-06-01T01:00:00.123456789Z", "2025-06-01 13:00:00-05:30"], "iso", True),
        (["2025-06-01 01:00:00", "2025-06-01T13:00:00.5"], "iso", "without a zone"),
        (["1969-12-31 23:59:59.999999", "2025-06-01 13:00:00.000001"], "iso", "without a zone"),
        (["2025-06-01 01:00:00", "2025-06-01 01:00:00Z"], "iso", False),
        (["2025-06-01 01:00:00", "2025-06-01 01:00:00\n"], "iso", False),
        (["2025-06-01 01:00:00", ""], "iso", False),
        (["2025-06-01 01:00:00\n2025-06-01 01:00:00"], "iso", False),
        (["2025-13-01 01:00:00Z"], "iso", False),
        (["2025-06-01"], "iso", False),
        ([1748779199, None], "unix", False),
    ],
)
def test_a_column_is_read_as_its_values_are(values, time_format, is_uniform, zone):
    singly = [read_time(value, time_format, zone) for value in values]
    expected = singly if is_uniform is True or (is_uniform and zone is None) else None
    assert read_uniform_times(values, time_format, zone) == expected


@pytest.mark.parametrize("odd", [1600000003.123456789, b"\xa31600000003", "1600000003"])
def test_a_page_that_json_cannot_carry_loses_and_repeats_no_row(world, odd):
    db = Db(world)
    db.insert((n * 7, odd if n == 3 else 1600000000 + n, "") for n in range(-2, 8))
    db.policy(max_age=None, keep_last=2)
    ran = world.run("--execute", patch=setting(seams.rows_per_listing, 2))
    assert "total=10 " in ran.out
    assert db.column() == ([21, 42, 49] if isinstance(odd, bytes) else [42, 49])
