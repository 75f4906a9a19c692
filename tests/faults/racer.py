"""A process that rearranges a trial's tree while a run scans and removes it. It stays inside the trial's world."""

import contextlib
import ctypes
import itertools
import json
import mmap
import os
import sys
import time
from collections import Counter

from sweeper.linux import landlock
from sweeper.linux.syscalls import checked, libc
from tests.faults import forked
from tests.faults.estate import Estate, logged, state_of
from tests.faults.scale import dice as dice_for
from tests.support import seams
from tests.support.world import World

_AT_FDCWD, _RENAME_EXCHANGE = -100, 2
_IDLE, _SCAN, _REMOVAL, _OVER = range(4)


def exchange(one, other):
    flags = ctypes.c_uint(_RENAME_EXCHANGE)
    checked(libc.renameat2(_AT_FDCWD, os.fsencode(one), _AT_FDCWD, os.fsencode(other), flags))


class Racer:
    """Moves each time that the run gives it a turn, which is just before some of the run's system calls.

    In between the run stands still, so moves land between a check and its use however few cores there are.
    A free racer moves as fast as it can instead, with no turns.
    """

    def __init__(self, estate, dice, free):
        self._estate, self._dice, self._free = estate, dice, free
        self._away = f"{estate.world.path}/away"
        self._numbers = itertools.count()
        self._phase = mmap.mmap(-1, 1)
        self._turn, self._done = os.eventfd(0, os.EFD_SEMAPHORE), os.eventfd(0, os.EFD_SEMAPHORE)
        self._swapped = {}
        self._live = estate.live
        self._story = {"moves": Counter(), "moved": [], "planted": []}
        # A quiet scan lets more of the plan reach the removal.
        self._odds = {_SCAN: dice.choice((0, 0.005, 0.03)), _REMOVAL: dice.choice((0.02, 0.06, 0.2))}
        os.mkdir(self._away)
        self._child = forked.Child(self._race)

    def patch(self):
        forked.before(seams.opening_records, lambda: self._enter(_SCAN))()
        forked.before(seams.acting, lambda: self._enter(_REMOVAL))()
        for name in () if self._free else ("open", "lstat", "unlink", "rmdir", "listdir", "scandir"):
            setattr(os, name, self._taking_turns(getattr(os, name)))

    def finish(self):
        self._enter(_OVER)
        os.eventfd_write(self._turn, 1)
        ran = self._child.finish()
        os.close(self._turn)
        os.close(self._done)
        return json.loads(ran.out)

    def _enter(self, phase):
        self._phase[0] = phase
        if self._free:
            os.eventfd_write(self._turn, 1)

    def _taking_turns(self, real):
        def call(target, *arguments, **options):
            in_tree = isinstance(target, int) or options.get("dir_fd") is not None
            if in_tree and self._dice.random() < self._odds.get(self._phase[0], 0):
                os.eventfd_write(self._turn, 1)
                os.eventfd_read(self._done)
            return real(target, *arguments, **options)

        return call

    def _race(self):
        os.eventfd_read(self._turn)
        while (phase := self._phase[0]) != _OVER:
            move = self._dice.choices((self._swap, self._move_out, self._repoint), (8, 1, 2))[0]
            with contextlib.suppress(FileNotFoundError, NotADirectoryError):  # the run was quicker
                if move():
                    self._story["moves"][f"{move.__name__[1:]} in {'scan' if phase == _SCAN else 'removal'}"] += 1
            if self._free:
                time.sleep(self._dice.random() / 2000)
            else:
                os.eventfd_write(self._done, 1)
                os.eventfd_read(self._turn)
        print(json.dumps({**self._story, "live": self._live}), flush=True)

    def _target(self):
        """A doomed directory, by the name that it has now: a tree, one inside it, or a whole group."""
        group = self._dice.choice(self._estate.groups[1:])
        if group in self._swapped or self._dice.random() < 0.1:
            return group
        names = sorted(name for name in os.listdir(group) if name.startswith(("t", ".sweeper-")))
        aside = [name for name in names if name[0] == "."]
        tree = f"{group}/{self._dice.choice(aside or names or ['none'])}"
        return tree if os.path.islink(tree) or self._dice.random() < 0.4 else f"{tree}/sub"

    def _swap(self):
        """Puts a link to the sentinels in a directory's place, or the directory back."""
        path = self._target()
        if path not in self._swapped:
            spare = f"{self._away}/{next(self._numbers)}"
            os.symlink(self._estate.outside, spare)
            exchange(path, spare)
            self._swapped[path] = spare
        elif os.path.islink(path):
            exchange(path, self._swapped.pop(path))
        else:
            return False
        self._story["moved"].append(path)
        return True

    def _move_out(self):
        """What is put into the directory afterwards has never been inside the root."""
        path, spare = self._target(), f"{self._away}/{next(self._numbers)}"
        if path in self._swapped or os.path.islink(path):
            return False
        os.rename(path, spare)
        self._story["moved"].append(path)
        os.close(os.open(f"{spare}/planted", os.O_CREAT | os.O_WRONLY))
        self._story["planted"].append(f"{spare}/planted")
        return True

    def _repoint(self):
        """Once, as a rollback would: it counts only if the build is still there when the link is."""
        if self._live != self._estate.live:
            return False
        build = self._dice.choice([tree for tree in self._estate.trees if tree.startswith(self._estate.groups[0])])
        link = self._estate.world / "current"
        for target in (build, self._live):
            os.symlink(target, f"{link}.new")
            os.replace(f"{link}.new", link)
            if os.path.exists(target):
                self._live = target
                return target == build
        raise AssertionError("wrong deletion of the live build")


def race(world, dice, patches=(), confined=True):
    """One round: a fresh tree, one real run and one racer. Returns the racer's moves."""
    estate = Estate(world, dice, groups=3, files=1, trees=2, settings=f"workers = {dice.randint(1, 2)}")
    os.utime(estate.live)  # so that it stays when `current` leaves it
    estate.protected[estate.live] = state_of(estate.live)
    racer = Racer(estate, dice, free=dice.random() < 0.2)
    try:
        ran = forked.run(world, "--execute", code=None, patches=[*patches, racer.patch])
    finally:
        story = racer.finish()
    estate.check_protected()
    assert ran.code in (0, 1, 3) and ran.footer.startswith("Done."), ran
    live = story["live"]
    assert state_of(live) == {**estate.doomed, **estate.protected}[live], f"wrong deletion of the live {live!r}"
    assert not confined or all(map(os.path.exists, story["planted"])), "wrong deletion outside the root"
    _check_log(estate, story, ran)
    estate.clear()
    return Counter(story["moves"])


def _check_log(estate, story, ran):
    """An item that the racer took has no line, or one if the run got there first. All others are exact."""
    lines = logged(estate.world)
    assert lines == Counter(ran.targets("DELETED")) and f"deleted={lines.total()} " in ran.footer
    assert set(lines) <= set(estate.doomed) and set(lines.values()) <= {1}, f"false or doubled line: {lines}"
    touched = story["moved"]
    for path, state in estate.doomed.items():
        beside = f"{os.path.dirname(path)}/.sweeper-"
        if not any(each.startswith((path, beside)) or path.startswith(each + "/") for each in touched):
            assert state_of(path) == ({} if path in lines else state), f"the log and the disk differ on {path!r}"
        elif path in lines and os.path.isdir(path) and not os.path.islink(path):
            assert os.lstat(path).st_ino != state[""][0], f"false line: {path!r}"


def unconfined():
    seams.confining.switch_off()


def _main(directory, rounds):
    """Every other round runs without Landlock, which would hide a fault in the walk."""
    world, moves, left = World(directory), Counter(), int(rounds)
    numbers = itertools.count()
    while left:
        number = next(numbers)
        confined = bool(number % 2 and landlock.version())
        made = race(world, dice_for(world.path.name, number), [] if confined else [unconfined], confined)
        moves, left = moves + made, left - bool(made)  # a round in which the racer got no move does not count
        print(json.dumps({"rounds": int(rounds) - left, "moves": moves}), flush=True)


if __name__ == "__main__":
    _main(*sys.argv[1:])
