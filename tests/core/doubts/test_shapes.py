"""What a name says without `name_format`, and which items are one producer's."""

import random

import pytest

from sweeper.core.rules.producers import find_producers
from sweeper.core.shapes import read_name, shape_of
from tests.support.series import NOW, Entry, names, nightly, outcome, policy_of, scanned
from tests.support.world import DAY, HOUR


@pytest.mark.parametrize(
    ("name", "shape"),
    [
        ("db-20260418.sql.gz", "db-*.sql"),
        ("db-20260418.sql.gz.sha256", "db-*.sql.gz.sha256"),
        ("daily_shop_2026-04-18_06h25m_Saturday.sql.gz", "daily_shop_*m_*.sql"),
        ("vzdump-qemu-100-2026_04_18-02_00_03.vma.zst", "vzdump-qemu-*.vma"),
        ("1776477600_2026_04_18_16.9.1-ee_gitlab_backup.tar", "*-ee_gitlab_backup.tar"),
        ("backup Sat Apr 18 02:00:00 UTC 2026.tar", "backup *.tar"),
        ("app-1.10.0-rc1_amd64.deb", "app-*_amd64.deb"),
        ("app-v1.2-14-g1234567.tgz", "app-v*.tgz"),
        ("build-9f3ab1c", "build-*"),
        ("20260418-a3f9", "*"),
        ("db01-20260418", "db*"),
        ("123e4567-e89b-12d3-a456-426614174000.bin", "*.bin"),
        ("2026/04/18/marketing.csv", "*/marketing.csv"),
    ],
)
def test_a_shape_masks_all_that_varies(name, shape):
    assert read_name(name).shape == shape_of(name) == shape


def test_reading_the_extension_apart_changes_no_shape():
    pieces = "20260422 2026-04-22 1305 13 1.2 7 beef 3f9a 3f9a7c21 rc RC1 dev vbk VIB t z pm may x86 _64 md5 7z gz é"
    choices, draw = [*pieces.split(), *"....-_/ \n"], random.Random(1)
    for name in ("".join(draw.choices(choices, k=draw.randint(1, 7))) for _ in range(5000)):
        assert shape_of(name) == read_name(name).shape, name


def producers(entries):
    items, entries = scanned(entries, policy_of(keep_last=1))
    found = find_producers(items, range(len(items)))
    return sorted(map(len, found.series.values())), [entries[index].name for index in found.strays]


def jobs(patterns, nights):
    return [each for at, pattern in enumerate(patterns) for each in nightly(pattern, range(nights), late=60 * at)]


@pytest.mark.parametrize("nights", [1, 4])
@pytest.mark.parametrize(
    "patterns",
    [
        ("crm-%F.sql", "shop-%F.sql"),
        ("a/%F.sql", "b/%F.sql"),
        ("web1-%F.tar", "web2-%F.tar", "web10-%F.tar"),
        ("vzdump-qemu-100-%Y_%m_%d.vma", "vzdump-qemu-101-%Y_%m_%d.vma"),
        ("%F-shard-1.tar", "%F-shard-2.tar"),
        ("home-%F.7z.001", "home-%F.7z.002"),
        ("app-1.#.jar", "app-1.#.jar.md5", "app-1.#.jar.sha1"),
        ("app-1.#-win32.zip", "app-1.#-win64.zip"),
    ],
)
def test_producers_are_told_apart_from_their_first_night(patterns, nights):
    assert producers(jobs(patterns, nights)) == ([nights] * len(patterns), [])


@pytest.mark.parametrize(
    "patterns",
    [
        ("redis-%Y%m%d-6379.rdb", "redis-%Y%m%d-6380.rdb"),
        ("i-0a1b2c3d4e5f-%F.tar", "i-0f9e8d7c6b5a-%F.tar"),
        ("app-1.#-cp310.whl", "app-1.#-cp311.whl"),
        ("101/%F.sql", "102/%F.sql"),
    ],
)
def test_values_that_arrive_together_again_and_again_are_producers(patterns):
    assert producers(jobs(patterns, 3)) == ([3, 3], [])
    assert producers(jobs(patterns, 1) + nightly(patterns[1], [1])) == ([1, 2], []), "after an earlier cleaning"


def test_a_backdated_item_does_not_make_a_counter_tell_producers_apart():
    entries = jobs(("web1-#", "web2-#"), 2)
    entries[-1].mtime -= 400 * DAY
    assert producers(entries) == ([2, 2], [])


@pytest.mark.parametrize("touched", [0, 1])
def test_a_touched_item_does_not_hide_undated_shards(touched):
    entries = [Entry(f"dump-{run}-{shard}", NOW - (9 - run) * DAY + shard) for run in (7, 8) for shard in (1, 2)]
    entries[touched].mtime = NOW
    assert producers(entries) == ([2, 2], [])


def test_sets_are_one_producer_whichever_numbered_part_is_their_head():
    entries = [each for day in range(6) for at in (0, 1) for each in nightly(f"%F-10{at}", [day], late=(day + at) % 2)]
    result = outcome(entries, name_format="%F-{part}", age_from="mtime", set_by="stamp", keep_last=1)
    assert (result.goes, result.problems) == (names(entries[2:]), [])


def test_hosts_that_take_turns_are_producers():
    assert producers(nightly("site-7-%F", (1, 3, 5)) + nightly("site-8-%F", (2, 4, 6))) == ([3, 3], [])


@pytest.mark.parametrize(
    "name",
    [
        lambda n: f"build-{n}-202604{10 + n // 3}",
        lambda n: f"build-202604{10 + n // 3}.{n % 3}",
        lambda n: f"db-{13 + n // 3}-04-2026-{n % 3 * 8:02}00.sql",
        lambda n: f"app-1.{n // 3}-build-{n % 3}",
        lambda n: f"app-1.{n // 4}-202604{10 + n // 3}.tgz",
        lambda n: f"pr-{n % 3}-{n}",
        lambda n: f"202604{10 + n // 2}-{'abcdefghijkl'[n]}.mp4",
    ],
)
def test_counters_versions_and_titles_are_one_producer(name):
    assert producers([Entry(name(n), NOW + n * 8 * HOUR) for n in range(12)]) == ([12], [])


def test_an_odd_name_is_a_stray():
    assert producers([*nightly("db-%F", range(3)), Entry("backup.log", NOW)]) == ([3], ["backup.log"])


@pytest.mark.parametrize(
    "paths",
    [
        [f"{n % 16:02x}/{n}.o" for n in range(64)],
        [f"{'ab'[n % 2]}{n % 2}/{n * 0xABCDEF123456789:032x}" for n in range(6)],
        [f"user{n // 2}x/{'ab'[n % 2]}" for n in range(400)],
    ],
)
def test_a_cache_is_one_pool(paths):
    assert producers([Entry(path, NOW - at * DAY) for at, path in enumerate(paths)]) == ([], [])
