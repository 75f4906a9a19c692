from contextlib import closing
from types import SimpleNamespace

import psutil

from sweeper.config.load import load_config
from sweeper.daemon import runs
from sweeper.daemon.work import ScheduledWork
from sweeper.linux.stopping import Stop
from sweeper.records.locks import Locks
from tests.support import seams
from tests.support.world import DAY


def test_slow_servers_take_no_place_from_a_local_policy(world, monkeypatch):
    remote = 'kind = "s3"\nroot = "s3://backups/db"\nendpoint = "http://127.0.0.1:1"\nkeep_last = 1\n'
    world.policy("keep_last = 1\n" + "".join(f"[policy.r{number}]\n{remote}" for number in range(5)))
    monkeypatch.setattr(*seams.daemon_task.place, lambda *_, stays: SimpleNamespace(age=0, has_ended=False))
    started = runs.Runs(print)
    started.waiting = ["r0", "r1", "r2", "r3", "r4", "p"]
    assert not list(started.advance(ScheduledWork(load_config(str(world.config_file)), execute=False, quiet=True)))
    assert (list(started.active), started.waiting) == (["r0", "r1", "r2", "r3", "p"], ["r4"])


def test_a_long_queue_shares_processes_and_a_crash_costs_one_run(world, daemon):
    names = [f"p{number}" for number in range(12)]
    for name in names:
        world.file(f"{name}/old", 9 * DAY), world.file(f"{name}/new")
    keys = 'max_age = "1d"\nschedule = "@yearly"\n'
    world.config("".join(f'[policy.{name}]\nroot = "@/{name}"\n{keys}' for name in names))
    daemon.miss(*names)
    with closing(Locks(str(world.state_dir), Stop())) as locks:
        locks.lock_paths([str(world / "p5")], 1)
        daemon.start("--execute")
        daemon.wait_for(lambda: daemon.status.endswith("running: p5") and daemon.runs("p11"))
        children = psutil.Process(daemon.process.pid).children
        daemon.wait_for(lambda: len(children()) == 1)
        daemon.child("(several policies)").kill()
        daemon.settle()
    assert [run.problem for run in daemon.runs("p5")] == ["the run was killed (Killed)"]
    assert world.names("p5") == ["new", "old"]
    for name in set(names) - {"p5"}:
        assert (world.names(name), [run.deleted for run in daemon.runs(name)]) == (["new"], [1])
    assert children() == []
