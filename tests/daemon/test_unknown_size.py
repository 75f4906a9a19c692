import pytest

from tests.support import seams
from tests.support.patches import setting
from tests.support.world import DAY


@pytest.mark.root
def test_a_filesystem_of_unknown_size_starts_no_run(world, mounts, daemon):
    mounts.tmpfs("data", "size=0")
    world.file("data/old", 9 * DAY)
    world.file("data/new")
    world.policy('min_free = "1GB"\nmin_keep = 1\nschedule = "@yearly"')
    daemon.start("--execute", patch=setting(seams.free_space_poll_seconds, 0.01))
    daemon.wait_for_pings(10)
    daemon.settle()
    assert (daemon.runs(), world.names()) == ([], ["new", "old"])
