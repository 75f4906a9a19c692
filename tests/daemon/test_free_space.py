import os

import pytest

from sweeper.daemon.watches import BackOff
from tests.support import seams
from tests.support.patches import setting
from tests.support.world import HOUR

QUICK_POLLS = setting(seams.free_space_poll_seconds, 0.01)
KEYS = 'min_free = "50%"\nmin_keep = 1\nschedule = "@yearly"\n'
MEBIBYTE = bytes(1 << 20)


def test_the_pause_doubles_up_to_an_hour_and_starts_afresh():
    back_off, pauses = BackOff(), []
    for _ in range(8):
        back_off.lengthen(100)
        pauses.append(back_off.until - 100)
    assert pauses == [60, 120, 240, 480, 960, 1920, 3600, 3600]
    back_off.reset()
    back_off.lengthen(0)
    assert back_off.until == 60


def arrive(world, *numbers):
    """Each file is dated while it is not yet an item."""
    for number in numbers:
        world.file(f"data/.{number}", (50 - number) * HOUR, MEBIBYTE).rename(world / f"data/{number:02}")


@pytest.mark.root
def test_a_filling_disk_is_swept_at_once_and_again(world, mounts, daemon):
    mounts.tmpfs("data", "size=9m")
    world.policy(KEYS)
    arrive(world, 0, 1, 2, 3)
    daemon.start("--execute", patch=QUICK_POLLS)
    daemon.settle()
    assert daemon.runs() == []
    for number in (4, 5):
        arrive(world, number)
        daemon.wait_for(lambda first=number - 4: f"{first:02}" not in world.names())
        daemon.settle()
    assert world.names() == ["02", "03", "04", "05"]
    assert [run.deleted for run in daemon.runs()] == [1, 1]


@pytest.mark.root
@pytest.mark.parametrize(("mode", "keys"), [("--execute", 'min_age = "30d"'), ("--dry-run", "")])
def test_it_backs_off_while_a_sweep_cannot_help(world, mounts, daemon, mode, keys):
    mounts.tmpfs("data", "size=9m")
    world.policy(KEYS + keys)
    arrive(world, *range(6))
    daemon.start(mode, patch=QUICK_POLLS)
    daemon.wait_for(lambda: "will not start another for 1 minute" in daemon.output)
    daemon.reload()
    daemon.wait_for_pings(10)
    daemon.settle()
    assert (len(daemon.runs()), len(world.names())) == (1, 6)

    for name in ("04", "05"):
        os.unlink(world / "data" / name)
    daemon.wait_for_pings(10)
    arrive(world, 6)
    daemon.wait_for(lambda: len(daemon.runs()) == 2)


@pytest.mark.root
def test_manual_and_review_policies_are_not_watched(world, mounts, daemon):
    mounts.tmpfs("data", "size=9m")
    arrive(world, *range(6))
    manual = KEYS.replace("@yearly", "manual")
    world.config(f'[policy.a]\nroot = "@/data"\n{manual}[policy.b]\nroot = "@/data"\nreview = true\n{KEYS}')
    daemon.start("--execute", patch=QUICK_POLLS)
    daemon.wait_for_pings(10)
    daemon.settle()
    assert (daemon.runs("a"), daemon.runs("b"), len(world.names())) == ([], [], 6)
