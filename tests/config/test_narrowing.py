"""Which of two selections is narrower."""

import pytest

from sweeper.config.narrowing import is_narrower
from sweeper.config.policy import KINDS

ROWS = {"kind": "rows", "database": "/db", "table": "t", "time_column": "at", "time_format": "unix"}
DEEP = {"match": "**/*", "type": "file"}


def side(keys):
    keys = keys if "table" in keys else {"root": "/data", **keys}
    return KINDS[keys.get("kind", "paths")].model_validate(keys, context={"directory": "/"}), keys.get("root", "/db#t")


@pytest.mark.parametrize(
    ("one", "other", "narrower"),
    [
        ({"match": "monthly-*"}, {}, True),
        ({"match": "db-[0-9]?.tar"}, {"match": ["*.tar", "*.zip"]}, True),
        ({"match": "a1"}, {"match": "a[0-9]"}, True),
        ({"name_format": "monthly-%Y%m%d.tar"}, {"name_format": "{kind}-%Y%m%d.tar"}, True),
        ({"name_format": "db-%F.tar"}, {"match": "*.tar"}, True),
        ({"root": "/data/sub"}, DEEP, True),
        ({"match": "*.tmp"}, {"type": "file", "exclude": "keep"}, True),
        ({"type": "file"}, {}, True),
        ({"exclude": "keep"}, {}, True),
        ({"larger_than": "2GB"}, {"larger_than": "1GB"}, True),
        (ROWS | {"where": "a = 1"}, ROWS, True),
        (ROWS | {"where": "a = 1 AND b = 2"}, ROWS | {"where": "a = 1"}, True),
        ({"name_format": "%Y%m%d-db-*"}, {"name_format": "%Y%m%d-*"}, True),
        ({"root": "/data/2020-01-31"}, {"name_format": "%F/*"}, True),
        ({"root": "/data/2020/Jan", "name_format": "%Y-%b-%d"}, {"name_format": "%Y/%b/%Y-%b-%d"}, True),
        ({"name_format": "%Y-%m-%d-db"}, {"name_format": "%F-*"}, True),
        ({"root": "/data/2020x"}, {"name_format": "%Y/%m%d-*"}, False),
        ({"match": "2020*"}, {"name_format": "%Y%m*"}, False),
        ({"match": "202011*"}, {"name_format": "%Y%m%d*"}, False),
        ({"match": "20201105*"}, {"name_format": "%Y%m%d*"}, True),
        ({}, {}, False),
        ({"match": "*-a-*"}, {"name_format": "%Y%m%d-%H%M-*"}, False),
        ({"name_format": "%Y%m%d.tar"}, {"match": "???.tar"}, False),
        ({"match": "db-*"}, {"match": "*.tar"}, False),
        ({"match": "*.tmp"}, {"larger_than": "1GB"}, False),
        ({"root": "/data/sub"}, DEEP | {"match": "**/*.log"}, False),
        (ROWS | {"where": "a = 1 AND b = 2 OR c"}, ROWS | {"where": "a = 1"}, False),
    ],
)
def test_only_a_strictly_smaller_selection_is_narrower(one, other, narrower):
    assert is_narrower(*side(one), *side(other)) == narrower
    assert not is_narrower(*side(other), *side(one))
