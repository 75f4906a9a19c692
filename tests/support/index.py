"""A cache of eight directories, and runs that tell which of them they read."""

import os
from types import SimpleNamespace

import sweeper
from tests.support import seams
from tests.support.world import DAY

FILES = 'match = "**/*"\ntype = "file"\nmax_age = "30d"\n'
TREES = 'type = "dir"\nmax_age = "30d"\n'
LEAVES = [f"{top}/{leaf}" for top in "ab" for leaf in "wxyz"]
ALL = {"a", "b", *LEAVES}
NEWEST = {"b/y", "b/z"}


class Runs:
    """Runs a policy in this process, on a clock that is ahead, so that no directory has just changed."""

    def __init__(self, world, monkeypatch):
        self.world, self.ahead, self.read, self.scans = world, 10, set(), 0
        plan = seams.making_plan.get()

        def counting(*arguments, **options):
            self.scans += 1
            return plan(*arguments, **options)

        monkeypatch.setattr(*seams.making_plan.place, counting)
        monkeypatch.setattr(*seams.run_clock.place, SimpleNamespace(time=lambda: int(world.now) + self.ahead))
        monkeypatch.setattr(*seams.walk_alone_seconds.place, 100)
        monkeypatch.setattr(*seams.reading_processes.place, lambda *_: seams.Holdings.get()())
        for name in ("scandir", "listdir"):
            monkeypatch.setattr(os, name, self._watching(getattr(os, name)))

    def _watching(self, real):
        def listing(directory="."):
            if isinstance(directory, int):
                path = os.readlink(f"/proc/self/fd/{directory}")
                if path.startswith(top := f"{self.world.path}/data/"):
                    self.read.add(path.removeprefix(top))
            return real(directory)

        return listing

    def __call__(self, execute=True, incremental=True):
        self.read, self.scans = set(), 0
        config = sweeper.load_config(self.world.config_file)
        return sweeper.run(config, "p", execute=execute, incremental=incremental).policies["p"]

    def like_a_full_scan(self):
        """Returns what a dry run with the index finds, which must be what one without it does."""
        full, found = self(execute=False, incremental=False), self(execute=False)
        assert found == full
        return found

    @property
    def files(self):
        return sorted(self.world.state_dir.glob("index/*"))


def make_cache(world, keys="min_keep = 0", prefix="data"):
    world.policy(FILES + keys)
    for number, leaf in enumerate(LEAVES):
        for name in ("one", "three", "two"):
            world.file(f"{prefix}/{leaf}/{name}", (20 - number) * DAY - len(name) * number**2 * 997)


def paths(world, result, *actions):
    return sorted(each.path.removeprefix(f"{world.path}/data/") for each in result.events if each.action in actions)
