"""A snapshot answers alike in whatever order the server lists, and takes little memory."""

import random
import tracemalloc

import pytest

from sweeper.stores.s3.snapshot import KeySnapshot, Object


def objects(count):
    return (Object(f"db/{n // 700}/backup-{n:09}.sql.gz", f'"{n:032x}"', 1.6e9 + n, n) for n in range(count))


@pytest.mark.parametrize("count", [0, 1, 1000, 3000, 3456])
@pytest.mark.parametrize("order", [list.sort, list.reverse, random.Random(1).shuffle], ids=["up", "down", "mixed"])
def test_objects_are_found_across_pages(count, order):
    expected, listed = sorted(objects(count)), list(objects(count))
    order(listed)
    snapshot = KeySnapshot(listed)
    assert [snapshot[position] for position in range(len(snapshot))] == expected
    assert [snapshot.exactly(each.key) for each in expected] == [range(n, n + 1) for n in range(count)]
    assert not snapshot.exactly("db/1") and not snapshot.starting_with("e")
    directories = [(str(n // 700), range(n, min(n + 700, count)), True) for n in range(0, count, 700)]
    assert list(snapshot.children("db/")) == directories


def test_a_large_listing_takes_far_less_memory_than_its_keys():
    listed = sorted(objects(20_000))
    tracemalloc.start()
    try:
        snapshot = KeySnapshot(listed)
        size, _ = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert size < 25 * len(snapshot)
