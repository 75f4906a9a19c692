"""A chain starts when its full backup began, also if that has several volumes."""

import os
import time

from tests.support.world import DAY


def test_a_full_backup_in_two_volumes_keeps_what_was_written_during_it(world):
    world.policy('chain_start = "*-full"\nkeep_chains = 1\ntimezone = "UTC"')
    for name, days in {"vol1-20200101-0300-full": 5, "2-inc": 4, "3-inc": 0.75}.items():
        world.file(f"data/{name}", days * DAY)
    began, ended = time.strftime("%Y%m%d-%H%M", time.gmtime(time.time() - DAY)), time.time() - DAY / 2
    volumes = [f"vol{number}-{began}-full" for number in (1, 2)]
    for name in volumes:
        os.utime(world.file(f"data/{name}"), (ended, ended))
    world.sweep()
    assert sorted(world.names()) == ["3-inc", *volumes]


def test_a_full_backup_that_was_copied_in_keeps_its_wal(world):
    world.policy('chain_start = "base-*"\nkeep_chains = 1')
    for name, days in {"base-1": 30, "wal-1": 29, "base-2": 20, "wal-2": 7.1, "base-3": 7, "wal-3": 6}.items():
        world.file(f"data/{name}", days * DAY)
    assert world.sweep().names("DELETED") == ["base-1", "wal-1"]
    assert world.names() == ["base-2", "base-3", "wal-2", "wal-3"]
