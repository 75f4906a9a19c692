"""What protects a row binds a policy that names its database by a hard link."""

import os

import pytest

from tests.support.databases import Db


def with_second_name(world, keys):
    """The policy `p` takes all five rows, and `q` names the same file differently."""
    db = Db(world).fill(3, 2)
    os.link(db.path, world / "app/link.db")
    table = 'table = "t"\ntime_column = "at"\ntime_format = "unix"\nmax_age = "30d"'
    db.policy(max_age='"1h"', more=f'[policy.q]\nkind = "rows"\ndatabase = "@/app/link.db"\n{table}\n{keys}')
    return db


@pytest.mark.parametrize(
    ("keys", "left"),
    [
        ('min_keep = 1\nwhere = "id IN (3, 4)"', [4]),
        ("min_keep = 0\nkeep_first = 1", [1, 4, 5]),
        ('review = true\nwhere = "id = 3"', [3]),
    ],
)
def test_another_policy_binds_through_a_hard_link(world, keys, left):
    db = with_second_name(world, keys)
    world.sweep("-p", "p")
    assert db.column() == left


@pytest.mark.parametrize(("held", "left"), [("#t/2", [2]), ("#t", [1, 2, 3, 4, 5]), ("", [1, 2, 3, 4, 5])])
def test_a_hold_binds_through_a_hard_link(world, held, left):
    db = with_second_name(world, 'min_keep = 0\nwhere = "id < 4"')
    world.run("hold", f"app/link.db{held}")
    world.sweep("-p", "p")
    assert db.column() == left
