"""A filesystem that reports no size is not a full one."""

import os

import pytest

from tests.support import seams
from tests.support.databases import Db
from tests.support.patches import before
from tests.support.world import DAY

pytestmark = pytest.mark.root


def test_a_database_is_backed_up_and_vacuumed(world, mounts):
    for name in ("app", "copies"):
        mounts.tmpfs(name, "size=0")
    db = Db(world).fill(3000, 1)
    db.policy(backup_dir='"@/copies"', vacuum="true")
    assert world.run("--execute").targets("ALSO (vacuum)") == [str(db.path)]
    assert (db.column(), len(os.listdir(world / "copies"))) == ([3001], 1)


def test_the_forecast_says_that_it_cannot_tell(world, mounts):
    mounts.tmpfs("data", "size=0")
    for number in range(4):
        world.file(f"data/{number}", number * DAY + 60, bytes(100_000))
    world.policy('max_age = "14d"\nschedule = "@daily"')
    out = world.run("forecast").out
    assert "it reports no size" in " ".join(out.split())
    assert "will not fit" not in out


def test_the_journal_is_not_written_in_small_windows(world, mounts):
    mounts.tmpfs("state", "size=0,mode=750")
    for number in range(500):
        world.file(f"data/{number}", 9 * DAY)
    world.policy('max_age = "7d"\nmin_keep = 0')
    announce_windows = before(seams.window_begun, "os.write(2, b'window')")
    assert world.run("--execute", patch=announce_windows).err.count("window") == 1
    assert world.names() == []
