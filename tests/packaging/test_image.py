"""The image, under podman, with a read-only root filesystem and no capabilities."""

import re

import pytest

from tests.packaging.podman import IMAGE
from tests.support.world import DAY, REPO, targets

pytestmark = pytest.mark.root
POLICY = '[policy.builds]\nroot = "/data"\nmax_age = "7d"\n'


@pytest.fixture
def mounted(world):
    """Returns the options for a config, and a volume with two builds."""
    world.file("etc/sweeper.toml", content=POLICY.encode())
    for days in (1, 9):
        world.tree(f"data/{days}d", days * DAY)
    return f"--volume={world / 'etc'}:/etc/sweeper:ro", f"--volume={world / 'data'}:/data"


def test_it_sweeps_a_volume_as_its_own_user_and_remembers_that(podman, world, mounted):
    world.give_to(65532, "data")
    options = (*mounted, "--volume=state:/var/lib/sweeper", IMAGE)
    assert podman.run(*options).targets("DRY-RUN would delete") == ["/data/9d"] and world.names() == ["1d", "9d"]

    real = podman.run(*options, "--execute")
    assert real.targets("DELETED") == ["/data/9d"] and world.names() == ["1d"]
    assert "PID namespace" in real.out

    state = world / podman("volume", "inspect", "--format={{.Mountpoint}}", "state").out.strip()
    assert targets((state / "audit.log").read_text(), "DELETED") == ["/data/9d"]
    assert (state / "audit.log").stat().st_uid == 65532
    assert "deleted 1" in podman.run(*options, "status", "--check").out


def test_the_command_in_the_manual_works(podman, world, mounted):
    world.give_to(1000, "data")
    (world / "etc/state").mkdir()
    shown = re.search(r"^podman run (.*\\\n.*)", (REPO / "docs/guides/fleet.md").read_text(), re.M)[1]
    options = shown.replace("\\\n", "").replace("/srv/builds", str(world / "data")).split()
    assert podman.run(*options, cwd=world / "etc").targets("DELETED") == ["/data/9d"] and world.names() == ["1d"]


def test_roots_audit_log_is_on_the_volume_too(podman, world, mounted):
    (world / "state").mkdir()
    podman.run(*mounted, "--user=0:0", f"--volume={world / 'state'}:/var/lib/sweeper", IMAGE, "--execute")
    assert targets((world / "state/audit.log").read_text(), "DELETED") == ["/data/9d"]


def test_without_a_place_for_its_state_it_deletes_nothing(podman, world, mounted):
    world.give_to(65532, "data")
    refused = podman.run(*mounted, IMAGE, "--execute", code=1)
    assert "Read-only file system" in refused.out + refused.err and world.names() == ["1d", "9d"]


def test_it_cannot_see_a_file_that_is_open_outside_unless_it_shares_the_processes(podman, world, mounted):
    (world / "state").mkdir()
    world.give_to(1000)
    world.spawn(["sleep", "1000"], user=1000, cwd=world / "data/9d")
    options = (*mounted, "--user=1000:1000", f"--volume={world / 'state'}:/var/lib/sweeper")
    shared = podman.run(*options, "--pid=host", IMAGE, "--execute")
    assert shared.targets("SKIPPED (in-use") == ["/data/9d"] and world.names() == ["1d", "9d"]
    assert podman.run(*options, IMAGE, "--execute").targets("DELETED") == ["/data/9d"] and world.names() == ["1d"]
