"""Policies that are never due by themselves, and a way to keep their runs waiting."""

from contextlib import closing

from sweeper.linux.stopping import Stop
from sweeper.records.locks import Locks
from tests.support.world import DAY

YEARLY = 'max_age = "1d"\nschedule = "@yearly"\n'
NEW_YEAR = 4102444800  # 2100


def two_policies(world):
    for name in "ab":
        world.file(f"{name}/old", 9 * DAY)
        world.file(f"{name}/new")
    world.config(f'[policy.a]\nroot = "@/a"\n{YEARLY}[policy.b]\nroot = "@/b"\n{YEARLY}')


def blocking(world, root):
    """While it is open, a run on that root waits for its turn."""
    locks = Locks(str(world.state_dir), Stop())
    locks.lock_paths([str(world / root)], 1)
    return closing(locks)


def has_lock_open(process):
    return any(file.path.endswith("state/lock") for file in process.open_files())
