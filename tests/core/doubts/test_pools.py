from array import array

import pytest

from sweeper.config.policy import PlainPathsPolicy
from sweeper.core.doubts.evidence import Evidence
from sweeper.core.items import Items
from sweeper.core.rules.judge import judge


@pytest.mark.parametrize(("key", "producers"), [("min_keep", 0), ("keep_last", 2)])
def test_a_huge_series_is_read_only_for_a_count(key, producers):
    items = Items(array("d", range(51_000)), lambda index: f"/data/{index}.{('jpg', 'json')[index % 2]}", "/data")
    policy = PlainPathsPolicy.model_validate({"root": "/data", "max_age": "1h", key: 3})
    decision = judge(items, policy, 51_000, {}, None)
    evidence = Evidence(policy, items, decision, decision.series[0], {}, lambda: 0, None)
    assert len(evidence.producers.series) == producers
