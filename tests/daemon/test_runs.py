from types import SimpleNamespace

from sweeper.config.load import load_config
from sweeper.daemon import runs
from tests.support import seams


def test_slow_servers_take_no_place_from_a_local_policy(world, monkeypatch):
    remote = 'kind = "s3"\nroot = "s3://backups/db"\nendpoint = "http://127.0.0.1:1"\nkeep_last = 1\n'
    world.policy("keep_last = 1\n" + "".join(f"[policy.r{number}]\n{remote}" for number in range(5)))
    monkeypatch.setattr(*seams.daemon_task.place, lambda name, call: SimpleNamespace(age=0, has_ended=False))
    started = runs.Runs(SimpleNamespace(execute=False, quiet=True))
    started.waiting = ["r0", "r1", "r2", "r3", "r4", "p"]
    assert not list(started.advance(load_config(str(world.config_file))))
    assert (list(started.active), started.waiting) == (["r0", "r1", "r2", "r3", "p"], ["r4"])
