"""`calendar = "borg"`, and calendar rules with "all"."""

from datetime import date, timedelta

import pytest

from tests.core.rules.test_rules import kept_stamps

NIGHTS = [str(date(2015, 1, 1) + timedelta(days)) for days in range(366)]


def kept(**keys):
    return " ".join(stamp[2:10] for stamp in kept_stamps([f"{night}T12:00Z" for night in NIGHTS], **keys))


# What `prune_split` of borg 1.2.4 keeps of these archives.
@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        (
            {"keep_daily": 3, "keep_weekly": 2, "keep_monthly": 2},
            "15-10-31 15-11-30 15-12-20 15-12-27 15-12-30 15-12-31 16-01-01",
        ),
        ({"keep_last": 2, "keep_daily": 2, "keep_yearly": 2}, "15-01-01 15-12-29 15-12-30 15-12-31 16-01-01"),
        ({"keep_weekly": 1, "keep_yearly": "all"}, "15-12-31 16-01-01"),
        ({"keep_daily": 1, "keep_monthly": 1, "keep_yearly": 1}, "15-01-01 15-12-31 16-01-01"),
    ],
)
def test_it_keeps_what_borg_keeps(keys, expected):
    assert kept(calendar="borg", **keys) == expected


def test_by_default_each_rule_counts_on_its_own():
    assert kept(keep_daily=3, keep_weekly=2, keep_monthly=2) == "15-12-27 15-12-30 15-12-31 16-01-01"
    assert kept(keep_yearly="All") == "15-01-01 15-12-31 16-01-01"


def test_what_max_age_keeps_uses_no_slot():
    assert kept(calendar="borg", max_age="36h", keep_daily=1) == "15-12-30 15-12-31 16-01-01"
