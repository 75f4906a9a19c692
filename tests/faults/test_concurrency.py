"""Several runs at once."""

import fcntl
import os
import signal
from collections import Counter

import pytest

from tests.faults import forked, moments
from tests.faults.estate import POLICY, Estate, logged
from tests.faults.scale import dice, scaled
from tests.support import seams
from tests.support.world import DAY


def add_policy(world, name, root, keys=POLICY):
    with world.config_file.open("a") as file:
        file.write(f'\n[policy.{name}]\nroot = "{root}"\n{keys}'.replace('"@/', f'"{world.path}/'))


def held_run(world):
    gate = forked.Gate()
    return forked.start(world, "--execute", "-p", "p", patches=[moments.before_batch(2, gate.hold)]), gate


def test_the_same_policy_is_busy_but_can_be_previewed(world, estate):
    first, gate = held_run(world)
    with gate:
        gone = estate.gone()
        assert "already running" in forked.run(world, "--execute", code=4).out
        assert forked.run(world).targets("DRY-RUN would delete")
        assert estate.gone() == gone
    assert first.finish().code == 0
    estate.check_swept()


@pytest.mark.parametrize("root", ["data", "data/g2", "data/*", "alias", "."])
def test_an_overlapping_policy_gives_up_after_lock_timeout(world, make_estate, root):
    estate = make_estate(settings='workers = 1\nlock_timeout = "1s"')
    world.link("alias", estate.root)
    add_policy(world, "q", world / root, 'match = "f*"\nmax_age = "1d"\nmin_keep = 0')  # a floor would bind p
    first, gate = held_run(world)
    with gate:
        gone = estate.gone()
        assert "raise lock_timeout" in forked.run(world, "--execute", "-p", "q", code=1).out
        assert estate.gone() == gone
    assert first.finish().code == 0
    estate.check_swept()


def test_a_policy_on_another_root_does_not_wait_or_take_a_live_journal(world, estate):
    add_policy(world, "q", world / "other", "keep_last = 1")
    world.file("other/new")
    old, gate = world.file("other/old", DAY), forked.Gate()
    first = forked.start(world, "--execute", "-p", "p", patches=[moments.before_logging(1, gate.hold)])
    with gate:
        assert forked.run(world, "--execute", "-p", "q").targets("DELETED") == [str(old)]
    assert first.finish().code == 0
    assert logged(world) == Counter([*estate.doomed, str(old)])


def test_sigterm_ends_the_wait_for_a_lock(world, estate):
    add_policy(world, "q", estate.root)
    first, gate = held_run(world)
    with gate:
        stop = forked.before(seams.locking_paths, lambda: os.kill(os.getpid(), signal.SIGTERM))
        assert "stopped by a signal" in forked.run(world, "--execute", "-p", "q", code=1, patches=[stop]).out
    assert first.finish().code == 0


def test_locks_on_the_root_and_the_log_do_not_hold_a_run(world, estate):
    with world.file("log/audit.log", content=b"").open() as log:
        fcntl.lockf(log, fcntl.LOCK_SH)
        world.hold(f"fcntl.flock(os.open({estate.root!r}, os.O_RDONLY), fcntl.LOCK_EX)")
        forked.run(world, "--execute")
    estate.check_swept()


@pytest.mark.timeout(0)  # each run has its own
def test_a_crowd_of_overlapping_runs_logs_each_item_once_though_some_are_killed(world):
    killed = 0
    for trial in range(scaled(5, 40)):
        chance = dice("crowd", trial)
        estate = Estate(world, chance, groups=4)
        add_policy(world, "q", estate.root)
        add_policy(world, "r", estate.groups[0], POLICY.replace("*/", ""))
        runs = []
        for name in chance.choices("pqr", k=6):
            moment = chance.choice((moments.before_logging, moments.after_logging))
            patches = [moment(chance.randint(1, 3), forked.die)] if chance.random() < 0.6 else []
            runs.append(forked.start(world, "--execute", "-p", name, patches=patches))
        codes = Counter(run.finish().code for run in runs)
        assert set(codes) <= {0, 4, -9}
        killed += codes[-9]
        forked.run(world, "--execute")
        estate.check_swept()
        estate.clear()
    assert killed


def test_runs_that_share_a_log_do_not_tear_each_others_lines(world):
    world.config("")
    paths = [str(world.file(f"r{root}/{n:0200}", 30 * DAY)) for root in range(4) for n in range(1100)]
    for root in range(4):
        add_policy(world, f"r{root}", world / f"r{root}", 'max_age = "7d"\nmin_keep = 0')
    runs = [forked.start(world, "--execute", "-p", f"r{root}") for root in range(4)]
    assert [run.finish().code for run in runs] == [0] * 4
    assert logged(world) == Counter(paths)
