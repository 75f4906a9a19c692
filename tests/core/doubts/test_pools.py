import time
from array import array

import pytest

from sweeper.config.policy import FilesPolicy
from sweeper.core.doubts.evidence import Evidence
from sweeper.core.doubts.table import find_doubts
from sweeper.core.items import Items
from sweeper.core.rules.judge import judge


@pytest.mark.parametrize(
    ("keys", "producers"),
    [({"min_keep": 3}, 0), ({"keep_last": 3}, 2), ({"min_keep": 3, "min_free": "1GB"}, 2)],
)
def test_a_huge_series_is_read_only_for_a_count(keys, producers):
    items = Items(array("d", range(51_000)), lambda index: f"/data/{index}.{('jpg', 'json')[index % 2]}", "/data")
    policy = FilesPolicy.model_validate({"root": "/data", "max_age": "1h", **keys})
    decision = judge(items, policy, 51_000, {}, None)
    evidence = Evidence(policy, items, decision, decision.series[0], {}, lambda: 0, None)
    assert len(evidence.producers.series) == producers
    assert not evidence.producers.names


def test_a_floor_alone_finds_a_stray_among_the_newest_of_a_long_series():
    names = [f"/data/db-{20000101 + 10000 * (index // 28) % 990000 + index % 28}-{index}.sql" for index in range(4000)]
    items = Items(array("d", range(4001)), [*names, "/data/backup.log"].__getitem__, "/data")
    policy = FilesPolicy.model_validate({"root": "/data", "max_age": "1h", "min_keep": 3})
    decision = judge(items, policy, 4001, {}, None)
    producers = Evidence(policy, items, decision, decision.series[0], {}, lambda: 0, None).producers
    assert (producers.strays, min(producers.names)) == ([4000], 1998)


@pytest.mark.parametrize(
    ("keys", "bad", "kept"), [({"keep_last": 3}, 59_999, 59_996), ({"keep_daily": 30}, 31_679, 31_678)]
)
def test_a_count_on_a_huge_series_checks_the_sizes_that_fill_its_slots(keys, bad, kept):
    def name(index):
        return time.strftime("/data/db-%Y%m%d-%H%M.sql", time.gmtime(60 * index + start))

    start, looked_at = 20_000 * 86400, set()
    items = Items(array("d", range(start, start + 60 * 60_000, 60)), name, "/data")
    items.file_size = lambda index: looked_at.add(index) or (0 if index == bad else 50_000)
    policy = FilesPolicy.model_validate({"root": "/data", "timezone": "UTC", **keys})
    decision = judge(items, policy, items.times[-1], {}, None)
    evidence = Evidence(policy, items, decision, decision.series[0], {}, lambda: 0, None)
    assert [[*each.kept] for each in find_doubts([evidence], None, False)] == [[kept]]
    assert len(looked_at) < 2100
