"""`order_by`: counts and floors go by name or version, and ages by time."""

from array import array
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sweeper.core.items import Items, natural_key
from sweeper.core.naming import version_key
from tests.support import seams


@pytest.mark.parametrize(
    "ascending",
    [
        "1.9 1.10.dev1 1.10-alpha 1.10b2 1.10-rc.9 1.10-rc.10 1.10-other v1.10.0 1.10.0-2 1.10.1",
        "1.0.0-alpha 1.0.0-alpha.1 1.0.0-beta 1.0.0-beta.2 1.0.0-beta.11 1.0.0-rc.1 1.0.0 1.0.0+build5 2.0.0",
        "1.0.dev3 1.0a1 1.0a12 1.0b1 1.0rc1 1.0 1.0.post1 1.1",
        "app_2.0~rc1_amd64.deb app_2.0_amd64.deb app_2.0-1_amd64.deb app_2.0-10_amd64.deb",
        "python3-lib-1.9.tar.gz python3-lib-1.10-RC1.tar.gz python3-lib-1.10.tar.gz",
        "tool-2.0-SNAPSHOT.jar tool-2.0-M1.jar tool-2.0-RC1.jar tool-2.0.jar",
        "app-1.0-rc1-linux-x86_64.tgz app-1.0-linux-x86_64.tgz app-1.1-linux-x86_64.tgz",
        "openssl-1.1.1.tar openssl-1.1.1a.tar openssl-1.1.1w.tar openssl-3.0.0.tar",
        "vmlinuz-6.1.0-9-amd64 vmlinuz-6.1.0-13-amd64 vmlinuz-6.10.0-1-amd64",
        "go1.9.linux.tar go1.21rc2.linux.tar go1.21.0.linux.tar",
        "a-1.2.7z a-1.2.1.7z",
        "x86_64-v9 x86_64-v10-rc1 x86_64-v10",
    ],
)
def test_versions_as_tools_write_them(ascending):
    assert all(earlier < later for earlier, later in pairwise(map(version_key, ascending.split())))


@pytest.mark.parametrize("name", ["latest", "python3", "3fa9c1e", "notes.7z", ""])
def test_a_name_without_a_version(name):
    assert version_key(name) is None


@pytest.mark.parametrize("newest_first", [False, True])
@given(entries=st.lists(st.tuples(st.sampled_from([1.0, 2.0]), st.text("019a/é", max_size=3)), max_size=40))
def test_many_ties_are_ranked_as_one_sort_would(entries, newest_first):
    items = Items(array("d", [time for time, _ in entries]), lambda index: entries[index][1])
    keys = [(time, natural_key(name)) for time, name in entries]
    with seams.most_sort_keys.replaced(3):
        ranked = list(items.ranked(range(len(items)), newest_first=newest_first))
    assert ranked == sorted(range(len(items)), key=keys.__getitem__, reverse=newest_first)


@pytest.mark.parametrize("newest_first", [False, True])
def test_a_long_list_with_one_time_is_ranked_by_name(newest_first):
    items = Items(array("d", [1.0]) * 50_001, lambda index: f"{50_000 - index}")
    assert next(items.ranked(range(len(items)), newest_first=newest_first)) == (0 if newest_first else 50_000)
