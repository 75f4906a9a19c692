"""Runs that exit with 0, although nothing is cleaned or nothing is recorded."""

import contextlib

import pytest

from tests.support.health import METRICS, problems
from tests.support.receiver import Receiver
from tests.support.world import DAY


@pytest.fixture
def receiver(world):
    world.env["no_proxy"] = "*"
    world.file("data/new"), world.file("data/old", 9 * DAY)
    with Receiver() as made:
        world.policy(f'max_age = "1d"\nschedule = "@daily"\nping_url = "{made.ping_url}"', METRICS)
        yield made


def test_dry_runs_after_real_ones_are_unhealthy_until_a_real_run_or_approval(world, receiver):
    world.run("--record")
    for cure in (["--execute"], ["approve", "p", "--yes"]):
        world.run("--execute")
        for _ in range(2):
            assert "pass --execute again" in world.run("--record").out
        assert problems(world) == {"left-in-dry-run"}
        world.run(*cure)
        assert not problems(world)
    world.run("--record")
    assert receiver.pings == ["ok", "ok", "/fail", "/fail", "ok", "ok", "/fail", "/fail", "ok"]


@pytest.mark.parametrize(("mode", "expected"), [((), set()), (("--execute",), {"left-in-dry-run"})])
def test_dry_runs_that_were_armed_so_are_healthy(world, receiver, mode, expected):
    world.run("--execute")
    world.run("arm", "timer", *mode, "--destdir", world / "image")
    armed = f"seams.armed_files.around(lambda real, _: real('{world.path}/image'))"
    world.run("--record", patch=armed)
    assert problems(world) == expected


@pytest.mark.root
@pytest.mark.parametrize("has_run", [True, False])
def test_a_run_that_a_full_disk_cannot_record_is_unhealthy(world, mounts, receiver, has_run):
    mounts.tmpfs("state")
    if has_run:
        world.run("--execute")
    with contextlib.suppress(OSError), open(world / "state/filler", "wb") as filler:
        filler.write(bytes(9 << 20))
    (world / "data/old").unlink(missing_ok=True)
    assert "this run is not recorded" in world.run("--execute").out
    assert "not-recorded" in world.run("status", "--check", code=1).out
    assert 'problem="not-recorded"} 1' in (world / "metrics/sweeper.prom").read_text()
    (world / "state/filler").unlink()
    world.run("--execute")
    assert (problems(world), receiver.pings[-2:]) == (set(), ["/fail", "ok"])
