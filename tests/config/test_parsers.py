from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sweeper.config import globs, locations, units
from sweeper.config.name_format import parse_name_format
from sweeper.config.schedule import next_run, parse_schedule


@pytest.mark.parametrize(
    ("text", "seconds"),
    [("90min", 5400), ("48H", 172800), ("7d", 604800), (" 2\u00a0Weeks ", 1209600), ("1d12h", 129600), ("1.5h", 5400)],
)
def test_durations(text, seconds):
    assert units.parse_duration(text) == seconds


@pytest.mark.parametrize(
    "value", [30, "30", True, 1.5, "0d", "-30d", "6m", "6M", "1y", "7d 3", "1,5h", "", "1e3s", "٣d"]
)
def test_bad_durations(value):
    with pytest.raises(ValueError, match=r"write|use"):
        units.parse_duration(value)


@pytest.mark.parametrize(
    ("text", "size"), [("10MB", 10**7), ("10MiB", 10 << 20), ("10M", 10 << 20), ("1.5 gb", 15 * 10**8), ("1B", 1)]
)
def test_sizes(text, size):
    assert units.parse_size(text) == size


@pytest.mark.parametrize("value", [10, "10", "1,5GB", "0MB", "-1GB", "10XB", "0.1B", "0%", "101%", "%"])
def test_bad_sizes(value):
    with pytest.raises(ValueError, match="write"):
        units.parse_size_or_share(value)


@pytest.mark.parametrize(
    "text", ["* * * * * *", "0 0 L * *", "0 0 * * 5#2", "@reboot", "60 * * * *", "0 0 30 2 *", "5/10 * * * *"]
)
def test_what_cron_would_not_run_is_refused(text):
    with pytest.raises(ValueError, match="five cron fields"):
        parse_schedule(text)


@pytest.mark.parametrize(
    ("text", "after", "due"),
    [
        ("0 3 * * 0", "2025-01-01T00:00+01:00", "2025-01-05T03:00+01:00"),
        ("0 3 * * 7", "2025-01-01T00:00+01:00", "2025-01-05T03:00+01:00"),
        ("0 3 20 * FRI", "2025-01-01T00:00+01:00", "2025-01-03T03:00+01:00"),
        ("@Daily", "2025-03-30T00:00+01:00", "2025-03-31T00:00+02:00"),
        ("30 2 * * *", "2025-10-26T02:10+01:00", "2025-10-27T02:30+01:00"),
    ],
)
def test_schedules_mean_what_they_do_in_cron(text, after, due):
    after, due = (datetime.fromisoformat(moment).timestamp() for moment in (after, due))
    assert next_run(parse_schedule(text), after, ZoneInfo("Europe/Berlin")) == due


@pytest.mark.parametrize(
    ("pattern", "name", "moment"),
    [
        ("{suite}-%Y%m%d-%H%M%S", "end-to-end-20251108-143022", "2025-11-08T14:30:22Z"),
        ("db_%FT%T%z*", "db_2025-11-08T14:30:22+0100.sql.gz", "2025-11-08T13:30:22Z"),
        ("%d%b%y", "08NOV25", "2025-11-08T00:00:00Z"),
        ("%Y/%Y%j", "2024/2024366", "2024-12-31T00:00:00Z"),
        ("100%%-%s", "100%-1700000000", "2023-11-14T22:13:20Z"),
        ("%Y/%Y%j", "2023/2024100", None),
        ("%Y%j", "2025366", None),
        ("%Y%m%d", "20250230", None),
        ("%Y%m%d", "20250101\n", None),
        ("%Y%m%d", "x20250101", None),
    ],
)
def test_name_formats(pattern, name, moment):
    parsed = parse_name_format(pattern).parse(name, UTC)
    assert (parsed and parsed.start) == (moment and datetime.fromisoformat(moment).timestamp())


@pytest.mark.parametrize("pattern", ["%m%d", "%Y%M%d", "%Q", "{", "{}", "a//b", "/%Y", "%", "%Y%y"])
def test_bad_name_formats(pattern):
    with pytest.raises(ValueError, match=r"write|use|replace"):
        parse_name_format(pattern)


def near(*pieces):
    """Text that is almost right finds more than noise does."""
    return st.text(max_size=12) | st.lists(st.sampled_from(pieces), max_size=12).map("".join)


def value_or_clear_error(parse, value):
    try:
        return parse(value)
    except ValueError as error:
        assert type(error) is ValueError and len(str(error).split()) >= 5
        return None


@given(near("1", "0", "9" * 17, ".", " ", "d", "min", "M", "iB", "%", "-", "e", "²") | st.integers() | st.floats())
@settings(max_examples=500)
def test_units_give_a_positive_value_or_a_clear_error(value):
    for parse in (units.parse_duration, units.parse_size_or_share, units.parse_count_or_share):
        parsed = value_or_clear_error(parse, value)
        assert parsed is None or getattr(parsed, "percent", parsed) > 0


@given(
    st.lists(
        st.sampled_from(["*"] * 3) | near("*", "0", "7", "31", "-", ",", "/", "mon", "feb"), min_size=5, max_size=5
    )
)
@settings(max_examples=500)
def test_schedules_come_due_or_give_a_clear_error(fields):
    schedule = value_or_clear_error(parse_schedule, " ".join(fields))
    assert schedule in (None, "manual") or next_run(schedule, 1.7e9, UTC) > 1.7e9


@given(near(*"%Y %m %d %H %M %S %s %z %j %b %f %% {a} {b} * / - . ( \\ [".split(" ")), st.text(max_size=20))  # noqa: SIM905
@settings(max_examples=500)
def test_name_formats_match_their_own_names_or_give_a_clear_error(text, other):
    if name_format := value_or_clear_error(parse_name_format, text):
        assert name_format.parse(name_format.render("x", datetime(2025, 11, 8, 14, 30, 22, tzinfo=UTC)), UTC)
        name_format.parse(other, None)


@given(near(*"*?[]!-{},/\\.$~a", "**", "..", "${HOME}", "[:digit:]"))
@settings(max_examples=500)
def test_globs_and_paths_compile_or_give_a_clear_error(text):
    for found in value_or_clear_error(lambda each: locations.parse_path_globs(each, "/a[1]"), text) or ():
        assert found.base.startswith("/")
    if patterns := value_or_clear_error(globs.parse_pattern, text):
        for matcher in (globs.Matcher.for_match(patterns), globs.Matcher.for_exclude(patterns)):
            matcher.test("a"), matcher.enter("a").test("a")
