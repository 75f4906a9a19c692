"""Bundles change how tasks travel, never whether or on what facts they are done."""

import gc
import itertools
import os
import time
import weakref

import pytest

from sweeper.linux.pool import Crash, Demand, Pool
from tests.support import seams

SLOW = 150


def run(work, tasks, **options):
    """Each context is the next number."""
    waiting, contexts = iter(tasks), itertools.count(1)
    with Pool(work, 1, **options) as pool:
        return list(pool.run(lambda: next(waiting, None), lambda: next(contexts)))


def context_of(context, task):
    time.sleep(0.1 if task == SLOW else 0)
    return context


def test_tasks_behind_a_slow_one_are_done_once_and_with_a_newer_context():
    results = run(context_of, range(300))
    assert [task for task, _ in results] == list(range(300))
    contexts = dict(results)
    assert contexts[SLOW + 1] > contexts[SLOW] and len(set(contexts.values())) < 300


def test_unbundled_tasks_each_get_their_own_context():
    assert run(context_of, range(50), bundled=False) == [(task, task + 1) for task in range(50)]


def test_a_dead_worker_leaves_no_task_unanswered():
    results = run(lambda _, task: os._exit(1) if task == 100 else task, range(200))
    assert [task for task, _ in results] == list(range(200))
    assert isinstance(results[100][1], Crash) and results[-1] == (199, 199)


class Large:
    pass


def test_a_cycle_that_a_task_leaves_is_freed_before_the_next():
    alive = weakref.WeakSet()

    def leave_a_cycle(context, task):
        gc.disable()
        alive.add(each := Large())
        each.itself = each
        return len(alive)

    assert {count for _, count in run(leave_a_cycle, range(20))} == {1}


def test_only_an_inherited_object_comes_back_as_itself():
    inherited, other = Large(), Large()
    (_, first), (_, second) = run(lambda _, task: task, [inherited, other], inherited=[inherited])
    assert first is inherited and second is not other and isinstance(second, Large)


@pytest.mark.timeout(60)
def test_workers_for_the_disk_end_once_the_parent_is_large(monkeypatch):
    size, tasks, done = [40_000_000], itertools.count(), []
    monkeypatch.setattr(*seams.waiting_for_disk.place, lambda _: True)
    monkeypatch.setattr(*seams.own_memory.place, lambda: size[0])
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {0})

    def work_until(is_enough):
        done.extend(result for _, result in pool.run(lambda: None if is_enough() else next(tasks), lambda: None))

    with Pool(lambda _, task: time.sleep(0.02) or task, 16) as pool, Pool(lambda _, task: task, 1) as other:
        work_until(lambda: len(pool.pids) == 16)
        assert list(other.run(iter([7, None]).__next__, lambda: None)) == [(7, 7)]  # it inherits their pipes
        before, size[0] = pool.pids, 115_000_000
        work_until(lambda: len(pool.pids) <= 4)
        assert len(pool.pids) == 4 and {pid for pid in before if os.path.exists(f"/proc/{pid}")} == pool.pids
        other.close()
    assert sorted(done) == list(range(next(tasks)))


@pytest.mark.parametrize(("megabytes", "workers"), [(40, 16), (160, 1), (400, 4)])
def test_no_worker_for_the_disk_takes_a_million_files_past_200_mb(monkeypatch, megabytes, workers):
    """A million files take 160 MB in the parent, and 14 MB in each worker."""
    monkeypatch.setattr(*seams.waiting_for_disk.place, lambda _: True)
    monkeypatch.setattr(*seams.own_memory.place, lambda: megabytes * 1_000_000)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {0})
    tasks, most = itertools.count(), 0
    with Pool(lambda _, task: time.sleep(0.03), 16) as pool:
        for number, _ in pool.run(lambda: next(tasks), lambda: None):
            most = max(most, len(pool.pids))
            if number > 10 and most >= workers:
                break
    assert most == workers


@pytest.mark.parametrize(
    ("waiting", "busy", "doublings"),
    [
        ([2] * 4, 2, 2),
        ([1] * 4, 2, 2),
        ([2, 0] * 20, 2, 0),
        ([2] * 20, 8, 0),  # the cores are busy all the same
        (([0] * 3 + [2] * 12) * 10, 2, 0),  # a journal that fills up again and again
        ([0] * 1000 + [2] * 42, 2, 1),  # a disk that has become slow
    ],
)
def test_only_a_lasting_wait_for_the_disk_calls_for_more_workers(waiting, busy, doublings):
    demand = Demand(cores=2)
    assert sum(demand.calls_for_more(each, busy) for each in waiting) == doublings
