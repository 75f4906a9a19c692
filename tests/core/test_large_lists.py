"""What stands in for a list or a set where there can be a million items."""

import random
from array import array
from dataclasses import replace

import pytest

from sweeper.core.compact import Digests, Packed
from sweeper.core.decision import count_ones
from sweeper.core.items import Items, natural_key


@pytest.mark.parametrize("newest_first", [False, True])
def test_a_long_series_is_ranked_by_time_and_then_by_name(newest_first):
    times = array("d", random.Random(1).choices(range(400_000), k=60_000))
    ranked = Items(times, str).ranked(range(len(times)), newest_first=newest_first)
    assert list(ranked) == sorted(range(len(times)), key=lambda index: (times[index], index), reverse=newest_first)


@pytest.mark.parametrize("spans", [[], [range(8)], [range(3), range(3, 5)], [range(1, 3), range(5, 8)]])
def test_known_bounds_change_no_answer(spans):
    items = Items(times := array("d", [5, 3, 4, 7, 7, 1, 9, 2]), str)
    items.time_bounds += [(span, min(times[i] for i in span), max(times[i] for i in span)) for span in spans]
    assert items.latest_time() == 9
    for moment in range(11):
        assert list(items.dated_up_to(moment)) == [time <= moment for time in times]
    assert replace(items, times=array("d", [20] * 8)).latest_time() == 20


@pytest.mark.parametrize("mask", [b"", b"\0", b"\1", b"\0\0\0", b"\1\0\1", b"\0\1\0\1\1\0"])
def test_ones_are_counted_wherever_they_lie(mask):
    assert count_ones(bytearray(mask)) == sum(mask)


def test_digests_hold_their_members_and_no_others():
    digests = Digests([map(str, range(0, 1000, 2)), map(str, range(1000, 2000, 2))])
    assert [number for number in range(2000) if str(number) in digests] == list(range(0, 2000, 2))
    assert "0" not in Digests(())


@pytest.mark.parametrize(("asked", "lacking"), [("abc", []), ("cba", []), ("abx", [2]), ("xabcd", [0]), ("", [])])
def test_digests_answer_alike_for_a_group_and_for_any_other_members(asked, lacking):
    digests = Digests(["abc", "d"])
    assert list(digests.lacking(asked)) == list(digests.lacking(asked)) == lacking


def test_packed_paths_come_back_exactly():
    paths = ["a\0b", "\udcff", "", "é\n"]
    assert (Packed(paths).unpack(), len(Packed(paths))) == (paths, 4)


@pytest.mark.parametrize("names", [["b10", "b09", "b11"], ["b10", "b9", "b09"], ["2/b", "1/b", "10/a"]])
def test_equal_times_are_ranked_by_name_beside_unequal_ones(names):
    names, times = ["z", *names, "a", *names], array("d", [1, 2, 2, 2, 3, 4, 4, 4])
    expected = sorted(range(8), key=lambda index: (times[index], natural_key(names[index])))
    assert list(Items(times, names.__getitem__).ranked(range(8), newest_first=False)) == expected
    assert list(Items(times, names.__getitem__).ranked(range(8), newest_first=True)) == expected[::-1]
