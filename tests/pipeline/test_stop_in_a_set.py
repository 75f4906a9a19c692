"""A timeout or a signal ends a run between two sets, never inside one."""

import signal
import time

import pytest

from tests.pipeline.test_timeout import ONE_A_DAY, UP_WHEN_THROTTLED
from tests.planning.rules.test_sets import PARTS, SETS, backups, whole
from tests.support import seams
from tests.support.meddling import between_plan_and_removal
from tests.support.patches import after

ONE_BY_ONE = 'max_rate = "1000/s"'


@pytest.mark.parametrize(("keys", "word"), [("", "DELETED"), ('trash = "7d"', "TRASHED")])
def test_a_timeout_finishes_the_set_and_starts_no_other(world, keys, word):
    backups(world, f'max_total_size = "32KiB"\n{ONE_A_DAY}timeout = "1h"\n{keys}')
    ran = world.run("--execute", patch=UP_WHEN_THROTTLED, code=1)
    assert "FAILED (timeout: the run took over 1 hour;" in ran.out and ran.names(word) == whole(1)
    assert [name for name in world.names() if name != ".sweeper-trash"] == whole(2, 3, 4)


def test_a_signal_inside_a_tree_finishes_its_set(world):
    world.policy(f"{SETS}keep_last = 1\n{ONE_A_DAY}")
    for name in whole(1, 2, 3):
        world.tree(f"data/{name}")
    process, deadline = world.start("--execute"), time.monotonic() + 60
    while len(set(world.names()).intersection(whole(1))) == len(PARTS) and time.monotonic() < deadline:
        time.sleep(0.01)
    process.send_signal(signal.SIGTERM)
    ran = world.finish(process)
    assert ran.code == 1 and ran.names("DELETED") == whole(1) and world.names() == whole(2, 3)


SIGNAL_AFTER_THE_FIRST_FILE = """
    import signal, time
    def send_signal(unlinker, *_):
        os.kill(os.getppid(), signal.SIGTERM)
        while not unlinker._stopping[0]:
            time.sleep(0.01)
    seams.unlinking.after(send_signal)
"""


def test_a_signal_inside_a_batch_of_sets_finishes_just_one(world):
    backups(world, "keep_last = 1")
    ran = world.run("--execute", patch=SIGNAL_AFTER_THE_FIRST_FILE, code=1)
    assert ran.names("DELETED") == whole(1) and world.names() == whole(2, 3, 4)


@pytest.mark.parametrize("part", PARTS)
@pytest.mark.parametrize("trash", ["", 'trash = "7d"'])
def test_a_change_inside_a_batch_of_sets_keeps_just_its_set(world, trash, part):
    backups(world, f"keep_last = 1\n{trash}")
    world.run("--execute", patch=between_plan_and_removal(f"os.utime('{world.path}/data/20200102-{part}', (1, 1))"))
    assert [name for name in world.names() if name != ".sweeper-trash"] == whole(2, 4)


SIGNAL_WHILE_ASKING_GUARDS = after(seams.rechecking_ties, "import signal; signal.raise_signal(signal.SIGTERM)")


def test_a_signal_while_the_guards_are_asked_starts_no_set(world):
    backups(world, f"keep_last = 1\n{ONE_BY_ONE}")
    ran = world.run("--execute", patch=SIGNAL_WHILE_ASKING_GUARDS, code=1)
    assert "stopped by a signal" in ran.out and ran.names("DELETED") == [] and world.names() == whole(1, 2, 3, 4)


UP_IN_AN_ENDLESS_SET = """
    import time, types
    clock = [0]
    def hang(*_):
        clock[0] = 7200
        time.sleep(100)
    seams.telling.after(hang)
    seams.timeout_clock.set(types.SimpleNamespace(monotonic=lambda: clock[0]))
"""


def test_a_run_that_is_abandoned_inside_a_set_says_so(world):
    backups(world, f'keep_last = 1\ntimeout = "1h"\n{ONE_BY_ONE}')
    ran = world.run("--execute", patch=UP_IN_AN_ENDLESS_SET, code=1)
    assert "did not finish its set in time" in ran.out
    assert ran.names("DELETED") == whole(1)[:1] and world.names() == whole(1, 2, 3, 4)[1:]


SIGNAL_WHILE_SPACE_SETTLES = """
    import signal, types, time
    seams.seconds_until_shown.set(lambda root: 3600)
    seams.pending_space.set(lambda root: types.SimpleNamespace(free=0, size=1))
    sleep = lambda seconds: (signal.raise_signal(signal.SIGTERM), time.sleep(0.1))
    seams.pending_space_clock.set(types.SimpleNamespace(monotonic=time.monotonic, sleep=sleep))
"""


@pytest.mark.root
def test_a_stopping_run_does_not_wait_for_freed_space_to_show(world, mounts):
    mounts.tmpfs("data")
    backups(world, 'min_free = "100%"\nmin_keep = 1', size=1 << 16)
    ran = world.run("--execute", patch=SIGNAL_WHILE_SPACE_SETTLES, code=1)
    assert ran.names("DELETED") == whole(1) and world.names() == whole(2, 3, 4)
