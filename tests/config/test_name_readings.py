"""Reading many names at once gives what reading each does."""

from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from sweeper.config.name_format import parse_name_formats

_IMPOSSIBLE = ["b-20260230-1200.x", "b-20260101-2400.x", "b-20260101-1260.x", "b-00000101-1200.x", "other"]


def rows_of(readings):
    fields = ({key: column[row] for key, column in readings.fields.items()} for row in range(len(readings.names)))
    return dict(zip(readings.names, zip(fields, readings.starts, readings.ends, strict=True), strict=True))


def assert_read_alike(formats, names, zone):
    one_by_one = {name: tuple(parsed) for name in names if (parsed := formats.parse(name, zone))}
    assert len(one_by_one) > 8
    assert rows_of(formats.read(names, zone)) == one_by_one


@pytest.mark.parametrize(
    ("zone", "day"),
    [
        ("UTC", "2024-02-29"),
        ("Europe/Berlin", "2026-03-29"),
        ("Europe/Berlin", "2026-10-25"),
        ("Australia/Lord_Howe", "2026-04-05"),  # by half an hour
        ("America/Havana", "2026-03-08"),  # at midnight
        ("America/Havana", "2026-11-01"),
        ("America/St_Johns", "2010-11-07"),  # back into the day before
        ("Pacific/Apia", "2011-12-30"),  # by a whole day
    ],
)
def test_times_around_a_change_of_the_clocks(zone, day):
    moments = (datetime.fromisoformat(day) + timedelta(minutes=minutes) for minutes in range(-2900, 2900, 29))
    names = [*(f"b-{moment:%Y%m%d-%H%M}.x" for moment in moments), *_IMPOSSIBLE]
    assert_read_alike(parse_name_formats(["b-%Y%m%d-%H%M.{part}"]), names, ZoneInfo(zone))


@pytest.mark.parametrize(
    "text",
    [
        "%F",
        "%FT%TZ",
        "%FT%T.%f%z",
        "%a-%d%b%y-%-H",
        "%Y.%j-%H",
        "%G-W%V-%u_%H",
        "%Y/%F_%H",
        "%F_%H-%F_%H",
        "{job}-%s.*",
        "{job}-%F-{part}",
        "{job}.tar",
    ],
)
def test_each_kind_of_format(text):
    formats, start = parse_name_formats([text]), datetime(2025, 12, 20, tzinfo=UTC)
    values = ("a", "b-2026-01-05-c", "d-2026-13-05-e", "7")
    names = [formats.render(values[n % 4] + str(n), start + timedelta(hours=7.3 * n)) for n in range(100)]
    assert_read_alike(formats, [*dict.fromkeys(names), *_IMPOSSIBLE], ZoneInfo("Asia/Kolkata"))


def test_a_name_without_a_reading_gets_a_row_of_none():
    readings = parse_name_formats(["{job}-%s"]).read(["a-1700000000", "other", "b-1800000000"], UTC)
    assert rows_of(readings.only(["b-1800000000", "other"])) == {
        "b-1800000000": ({"job": "b"}, 1800000000, 1800000000),
        "other": ({"job": None}, None, None),
    }
