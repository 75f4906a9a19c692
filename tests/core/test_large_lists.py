"""What stands in for a list or a set where there can be a million items."""

import random
from array import array

import pytest

from sweeper.core.digests import Digests
from sweeper.core.items import Items


@pytest.mark.parametrize("newest_first", [False, True])
def test_a_long_series_is_ranked_by_time_and_then_by_name(newest_first):
    times = array("d", random.Random(1).choices(range(400_000), k=60_000))
    ranked = Items(times, str).ranked(range(len(times)), newest_first=newest_first)
    assert list(ranked) == sorted(range(len(times)), key=lambda index: (times[index], index), reverse=newest_first)


def test_digests_hold_their_members_and_no_others():
    digests = Digests(map(str, range(0, 2000, 2)))
    assert [number for number in range(2000) if str(number) in digests] == list(range(0, 2000, 2))
    assert "0" not in Digests(())
