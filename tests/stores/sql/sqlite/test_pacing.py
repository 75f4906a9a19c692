"""Transactions are sized to fit a turn, whatever makes them slow."""

import pytest

from sweeper.stores.sql.sqlite.deletion import TURN_SECONDS, Pacer


def settled_size(working, committing, subquery=0.0):
    """Returns the size after many transactions, whose costs are functions of their size."""
    pacer = Pacer()
    pacer.subquery_seconds = subquery
    for _ in range(30):
        size = pacer.next_size()
        pacer.record_work(size, working(size), committing(size))
    return pacer.next_size()


@pytest.mark.parametrize(("work", "commit"), [(1e-6, 0), (1e-6, 5e-5), (1e-3, 0)])
def test_work_and_commit_together_fill_a_turn(work, commit):
    size = settled_size(work.__mul__, lambda rows: rows * commit)
    assert size * (work + commit) == pytest.approx(TURN_SECONDS, rel=0.05)


def test_slow_disk_does_not_shrink_transactions_to_a_single_row():
    assert settled_size(lambda rows: rows * 1e-6, lambda rows: 0.2) > 100


def test_costly_subquery_is_shared_by_more_rows():
    assert settled_size(lambda rows: rows * 1e-5, lambda rows: 0, subquery=0.5) * 1e-5 == pytest.approx(1, rel=0.05)
