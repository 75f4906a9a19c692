import os
import signal
import tempfile
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from tests.support.mounts import Mounts
from tests.support.needs import require_root
from tests.support.world import World

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--fresh", action="store_true", help="start a new Python for every command, never a fork (slow)")
    parser.addoption("--no-reuse", action="store_true", help="give every command a fork of its own")


def pytest_configure(config):
    World.always_fresh = config.getoption("--fresh")
    World.reuses_forks = not config.getoption("--no-reuse")
    # A shell has a background job ignore interrupts, and the commands that tests interrupt would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Starts the longest tests first, so that no worker is left running alone at the end."""
    items.sort(key=lambda item: item.path.name != "test_installed.py")
    for item in items:
        if "daemon" in item.fixturenames:  # it waits for timers, and starts a new Python for each run
            item.add_marker(pytest.mark.slow)


def pytest_runtest_setup(item):
    if item.get_closest_marker("root"):
        require_root()


@pytest.fixture
def world():
    # Not tmp_path: other users must be able to reach it, and socket paths must be short.
    path = os.path.realpath(tempfile.mkdtemp(prefix="sweeper-test-"))
    os.chmod(path, 0o755)
    made = World(path)
    yield made
    made.close()


@pytest.fixture
def mounts(world):
    made = Mounts(world)
    yield made
    made.close()


@pytest.fixture
def other_disk(world):
    """`archive`, as a link to a directory on another filesystem."""
    path = Path(tempfile.mkdtemp(prefix="sweeper-test-", dir="/dev/shm"))
    assert path.stat().st_dev != world.path.stat().st_dev, "these tests need TMPDIR on another filesystem than /dev/shm"
    (world / "archive").symlink_to(path)
    yield path
    World(path).close()
