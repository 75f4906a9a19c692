"""`timeout` ends a run in good order, even one that is stuck."""

import os
import signal
import subprocess
import sys
import time

import pytest

from tests.support import seams
from tests.support.databases import Db
from tests.support.needs import require_fuse
from tests.support.patches import setting
from tests.support.world import DAY, REPO, targets

RULES = 'max_age = "1d"\nmin_keep = 0\n'
ONE_A_DAY = 'max_rate = "1/day"\n'
SHORT_GRACE = setting(seams.least_grace_seconds, 0.2)
# The time is up once the run waits for its rate, however long a busy machine takes to get there.
UP_WHEN_THROTTLED = """
    import mmap, time, types
    is_up = mmap.mmap(-1, 1)
    def sleep(seconds):
        is_up[0] = 1
        time.sleep(seconds)
    seams.throttle_clock.set(types.SimpleNamespace(monotonic=time.monotonic, sleep=sleep))
    seams.timeout_clock.set(types.SimpleNamespace(monotonic=lambda: 3600 * is_up[0]))
"""


def health(world):
    return world.run("status", "--json").json()["policies"]["p"]["problems"]


def test_it_stops_between_items_is_unhealthy_and_the_next_run_goes_on(world):
    for name in "abc":
        world.file(f"data/{name}", 9 * DAY)
    world.file("other/old", 9 * DAY)
    world.policy(f'{RULES}{ONE_A_DAY}timeout = "1h"\n[policy.q]\nroot = "@/other"\n{RULES}')
    ran = world.run("--execute", patch=UP_WHEN_THROTTLED, code=1)
    assert "FAILED (timeout: the run took over 1 hour;" in ran.out
    assert "[p] Done. deleted=1 skipped=2 mode=--execute" in world.audit()
    assert len(world.names()) == 2 and world.names("other") == []
    assert "timeout" in health(world)[0]

    world.policy(f'{RULES}timeout = "1h"')
    world.run("--execute")
    assert world.names() == [] and health(world) == []
    assert len(targets(world.audit(), "DELETED")) == 4


def test_a_tree_that_the_rate_draws_out_is_finished_by_the_next_run(world):
    world.tree("data/old", 9 * DAY, files="abc")
    world.policy(f'{RULES}{ONE_A_DAY}timeout = "1h"')
    ran = world.run("--execute", patch=UP_WHEN_THROTTLED, code=1)
    assert ran.targets("DELETED") == [] and "part of the way through" in ran.out
    assert len(world.files()) == 2
    world.policy(RULES)
    assert world.run("--execute").names("DELETED") == ["old"]
    assert world.names() == []


def test_rows_stop_between_transactions(world):
    db = Db(world).fill(old=3, new=1)
    db.policy(max_rate='"1/day"', timeout='"1h"')
    assert len(world.run("--execute", patch=UP_WHEN_THROTTLED, code=1).targets("DELETED")) == 1
    assert db.column() == [2, 3, 4]


def test_a_signal_is_still_a_signal(world):
    for name in "ab":
        world.file(f"data/{name}", 9 * DAY)
    world.policy(f'{RULES}{ONE_A_DAY}timeout = "1h"')
    process = world.start("--execute")
    while "DELETED" not in world.audit():
        assert process.poll() is None
        time.sleep(0.01)
    process.terminate()
    ran = world.finish(process)
    assert ran.code == 1 and "stopped by a signal" in ran.out and "timeout" not in ran.out
    assert len(world.names()) == 1


@pytest.mark.root
def test_a_scan_on_a_dead_mount_is_ended_and_other_policies_run(world, mounts):
    world.file("source/old", 9 * DAY)
    world.file("other/old", 9 * DAY)
    (world / "remote").mkdir()
    require_fuse()
    command = [sys.executable, "-I", REPO / "tests/support/fuse.py", world / "source", world / "remote"]
    server = world.spawn(command, stdout=subprocess.PIPE)
    assert server.stdout.readline() == b"\n"
    world.policy(f'root = "@/remote"\n{RULES}timeout = "0.2s"\n[policy.q]\nroot = "@/other"\n{RULES}')
    server.send_signal(signal.SIGSTOP)
    os.waitpid(server.pid, os.WUNTRACED)
    try:
        ran = world.run("--execute", patch=SHORT_GRACE, code=1)
    finally:
        server.kill()
    assert "look for a dead mount" in ran.out
    assert "[p] Done. deleted=0 skipped=0 mode=--execute" in world.audit()
    assert world.names("source") == ["old"] and world.names("other") == []
    assert "timeout" in health(world)[0]
