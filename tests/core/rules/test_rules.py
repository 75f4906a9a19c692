from array import array
from datetime import datetime

import pytest

from sweeper.config.policy import Policy
from sweeper.core.items import Items
from sweeper.core.rules.judge import judge

CALENDAR = [
    "04-21 11",
    "04-22 11",
    "04-23 11",
    "04-24 11",
    "04-25 11",
    "04-25 23",
    "04-28 11",
    "04-29 11",
    "05-01 11",
    "05-02 11",
    "05-02 23",
]


def kept_stamps(stamps, **keys):
    items = Items(array("d", (datetime.fromisoformat(stamp).timestamp() for stamp in stamps)), stamps.__getitem__)
    decision = judge(items, Policy.model_validate({"timezone": "UTC", **keys}), max(items.times), {}, None)
    return [stamp for index, stamp in enumerate(stamps) if decision.stays(index)]


@pytest.mark.parametrize(
    ("keys", "kept"),
    [
        ({"keep_daily": 5}, ["04-25 23", "04-28 11", "04-29 11", "05-01 11", "05-02 23"]),
        ({"keep_daily": 2, "keep_weekly": 2}, ["04-25 23", "05-01 11", "05-02 23"]),
        ({"keep_last": 2, "keep_daily": 2}, ["05-01 11", "05-02 11", "05-02 23"]),
        ({"keep_weekly": 4}, ["04-21 11", "04-25 23", "05-02 23"]),
        ({"keep_hourly": 3}, ["05-01 11", "05-02 11", "05-02 23"]),
        ({"keep_monthly": 2}, ["04-29 11", "05-02 23"]),
        ({"keep_yearly": 1}, ["05-02 23"]),
        ({"keep_daily": 2, "timezone": "Europe/Berlin"}, ["05-02 11", "05-02 23"]),
    ],
)
def test_calendar_rules(keys, kept):
    assert kept_stamps([f"2025-{stamp}:00Z" for stamp in CALENDAR], **keys) == [f"2025-{stamp}:00Z" for stamp in kept]


def test_week_one_of_two_iso_years_are_different_weeks():
    stamps = ["2023-06-01T00:00Z", "2024-01-01T00:00Z", "2024-12-30T00:00Z"]
    assert kept_stamps(stamps, keep_weekly=2) == stamps[1:]


def test_the_hour_that_dst_repeats_is_two_hours():
    stamps = ["2024-10-26T23:30Z", "2024-10-27T00:30Z", "2024-10-27T01:30Z"]
    assert kept_stamps(stamps, keep_hourly=2, timezone="Europe/Berlin") == stamps[1:]
