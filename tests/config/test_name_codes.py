"""Names as tools write them: lists of formats, unpadded numbers, weeks, weekdays, two stamps and `{field:int}`."""

import os
import subprocess
from datetime import UTC, datetime

import pytest

from sweeper.config.name_format import parse_name_formats
from tests.support.recipes import use_recipe
from tests.support.world import DAY


def read(formats, name):
    return parse_name_formats(formats.split(" | ")).parse(name, UTC)


@pytest.mark.parametrize(
    ("formats", "name", "last_second"),
    [
        ("%Y-%-m-%-d", "2026-3-7", "2026-03-07 23:59:59"),
        ("%Y-%-m-%-d", "2026-03-17", "2026-03-17 23:59:59"),
        ("%Y-%-m-%-d", "2026-13-1", None),
        ("*%-d.%-m.%Y", "x15.3.2026", "2026-03-15 23:59:59"),
        ("%Y.%-m.%-d{rest}", "2026.3.15", None),
        ("%F_*%-H%M", "2026-03-07_x1930", "2026-03-07 19:30:00"),
        ("%F_%-H%M", "2026-03-07_930", "2026-03-07 09:30:00"),
        ("%a-%F", "SAT-2026-03-07", "2026-03-07 23:59:59"),
        ("%A-%F", "Sunday-2026-03-07", None),
        ("%G%V", "202601", "2026-01-04 23:59:59"),
        ("%G-W%V", "2026-W53", "2027-01-03 23:59:59"),
        ("%G-W%V", "2025-W53", None),
        ("%G-W%V-%a", "2026-W01-Mon", "2025-12-29 23:59:59"),
        ("%F-W%V", "2025-12-29-W01", "2025-12-29 23:59:59"),
        ("%FT%T%z", "2026-03-07T12:00:00+01", "2026-03-07 11:00:00"),
        ("%FT%T%z*", "2026-03-07T12:00:00-05:30.gz", "2026-03-07 17:30:00"),
        ("%FT%T%z{rest}", "2026-03-07T12:00:00-0530", None),
        ("%F_%F", "2026-03-01_2026-03-07", "2026-03-07 23:59:59"),
        ("%F_%F", "2026-03-07_2026-03-01", "2026-03-07 23:59:59"),
        ("%F_%F", "2026-03-01_2026-02-30", None),
        ("*.%Y%m%dT%H%M%SZ.to.%Y%m%dT%H%M%SZ.*", "i.20260301T010000Z.to.20260307T020000Z.gz", "2026-03-07 02:00:00"),
        ("%s-%s", "1700000000-1772884800", "2026-03-07 12:00:00"),
        ("%s-*%s", "1700000000-11772884800", None),
        ("%F/%F", "2026-03-01/2026-03-07", None),
        ("%Y-report-%F", "2025-report-2026-03-07", None),
        ("%s%f", "1772884800123", "2026-03-07 12:00:00"),
        ("%Y%m%d | %Y%d%m", "20260307", "2026-07-03 23:59:59"),
        ("%Y%m%d | %Y%d%m", "20260317", "2026-03-17 23:59:59"),
        ("%Y%m%d | %F", "2026_03_17", None),
    ],
)
def test_a_name_gives_its_time_or_is_rejected(formats, name, last_second):
    parsed = read(formats, name)
    assert (parsed and f"{datetime.fromtimestamp(parsed.end, UTC):%F %T}") == last_second


@pytest.mark.parametrize(
    "text", ["%Y-%-m-%-d_%-H.%-M.%-S", "%a %b %e %T %Y", "%G-W%-V-%u", "%A-%G%V", "%Y.%-j", "%G%V"]
)
def test_what_date_writes_is_read_back(text):
    moments = range(1_766_000_000, 1_800_000_000, 100_003)
    dates = "".join(f"@{moment}\n" for moment in moments)
    command, env = ["date", "-u", "-f", "-", f"+{text}"], os.environ | {"LC_ALL": "C"}
    names = subprocess.run(command, input=dates, env=env, text=True, capture_output=True, check=True).stdout
    formats = parse_name_formats([text])
    for moment, name in zip(moments, names.splitlines(), strict=True):
        parsed = formats.parse(name, UTC)
        assert parsed.start <= moment <= parsed.end < parsed.start + (7 * DAY if text == "%G%V" else DAY), name


@pytest.mark.parametrize(
    ("formats", "name", "fields"),
    [
        ("v{major:int}.*", "v12.2.0", {"major": "12"}),
        ("v{major:int}.*", "vx.2", None),
        ("{build:int}", "\N{ARABIC-INDIC DIGIT ONE}", None),
        ("*{build:int}", "build120", {"build": "120"}),
        ("backup-%a.tar", "backup-Mon.tar", {}),
        ("{db}-%F | all.%F", "all.2026-03-07", {"db": ""}),
    ],
)
def test_a_name_gives_its_fields(formats, name, fields):
    parsed = read(formats, name)
    assert (parsed and parsed.fields) == fields


def test_a_field_of_digits_has_one_reading():
    assert parse_name_formats(["v{major:int}*"]).other_reading("v12.2.0", "major") is None


@pytest.mark.parametrize(
    ("formats", "message"),
    [
        ("%Y%-m%-d", "put a separator"),
        ("%Y%m%-d%H%M%S%f", "put a separator"),
        ("{a:int}{b:int}", "put a separator"),
        ("%Y-%V", "a year off"),
        ("%G", "not the week"),
        ("%G%V-%H", "not the day"),
        ("{n:float}", "unknown type"),
        ("%-Y", "not a supported code"),
        ("%F | %Y/%m", "different depths"),
        ("%F | %a", "has a date"),
    ],
)
def test_a_format_that_could_misread_is_refused(formats, message):
    with pytest.raises(ValueError, match=message):
        read(formats, "")


def test_a_rejected_name_is_compared_with_the_nearest_format():
    phrase = parse_name_formats(["db-%F", "web-{n:int}-%F"]).mismatch("web-x")
    assert phrase == '"web-{n:int}-%F" after "web-", where {n:int} expects digits'


def test_the_recipe_ranks_names_of_several_formats_together(world):
    use_recipe(world, "site")
    old = ["site-2024-2-9.tar", "site-2024-W05.tar", "site-1700000000123.tar"]
    kept = ["site-1730000000123.tar", "site-2024-10-1.tar", "site-2024-W11.tar", "site-notes.tar"]
    for name in (*kept, *old):
        world.file(f"var/backups/site/{name}")
    world.sweep("run")
    assert world.names("var/backups/site") == kept


@pytest.mark.parametrize(
    ("text", "name", "end"),
    [
        ("%s_%F", "1700000000_2026-09-01", "2026-09-01 23:59"),
        ("%s_%F", "1700000000_2023-11-15", "2023-11-14 22:13"),
        ("%s_%F", "1700000000_2020-01-01", "2023-11-14 22:13"),
        ("%s_%G-W%V", "1700000000_2026-W40", "2026-10-04 23:59"),
        ("%G-W%V_%F", "2026-W40_2026-01-01", "2026-10-04 23:59"),
        ("%G-W%V_%F", "2026-W01_2025-12-29", "2025-12-29 23:59"),
        ("%G-W%V_%Y-%m", "2026-W01_2026-09", "2026-09-30 23:59"),
        ("%F-*%F*", "2026-01-01-2026-02-01_2026-09-01_2026-03-01", "2026-09-01 23:59"),
        ("%s%f-%s%f", "1700000000123-1760000000123", "2025-10-09 08:53"),
        ("%s%f-%s%f", "1700000000123-1760000000", None),
    ],
)
def test_a_name_with_several_dates_is_never_read_as_an_earlier_one(text, name, end):
    parsed = parse_name_formats([text]).parse(name, UTC)
    assert (parsed and f"{datetime.fromtimestamp(parsed.end, UTC):%F %H:%M}") == end
