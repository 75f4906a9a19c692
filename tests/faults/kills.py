"""A trial that kills runs at random system calls of their removal or their recovery."""

import mmap
import os
import signal
import sys
from collections import Counter, defaultdict

from tests.faults import forked
from tests.faults.estate import Estate, logged, rotate
from tests.support import seams

_STEPS = {os.write, os.open, os.lstat, os.unlink, os.rmdir, os.fdatasync, os.fsync, os.ftruncate, os.close}
_STEPS |= {os.rename, os.mkdir}
# The phase, the process whose system calls are counted, and the one that is killed.
_IN_REMOVAL = [("removal", "parent", "parent"), ("removal", "worker", "parent"), ("removal", "worker", "worker")]
_IN_RECOVERY = ("recovery", "parent", "parent")


class Tripwire:
    """Sends SIGKILL at the nth step of a phase. The other processes are then wherever they happen to be."""

    def __init__(self, kind, nth):
        self._phase, self._counted, self._victim = kind
        self._nth = nth
        self._shared = memoryview(mmap.mmap(-1, 16)).cast("q")

    @property
    def steps(self):
        return self._shared[0]

    @property
    def fired(self):
        return bool(self._shared[1])

    def __call__(self):
        self._parent = os.getpid()
        phase = seams.acting if self._phase == "removal" else seams.recovering

        def watched(real, *arguments):
            sys.setprofile(self._step)  # workers inherit it
            try:
                return real(*arguments)
            finally:
                sys.setprofile(None)

        phase.around(watched)

    def _step(self, frame, event, function):
        if event == "c_call" and function in _STEPS and (os.getpid() == self._parent) == (self._counted == "parent"):
            self._shared[0] += 1
            if self._shared[0] >= self._nth and not self.fired:
                self._shared[1] = 1
                os.kill(self._parent if self._victim == "parent" else os.getpid(), signal.SIGKILL)


class Killer:
    def __init__(self, world, patches=()):
        self._world, self._patches = world, patches
        self._reach = defaultdict(lambda: 100.0)
        self.kills, self.seen = Counter(), Counter()

    def trial(self, dice):
        estate = Estate(self._world, dice, settings=f"workers = {dice.randint(1, 3)}")
        window = dice.choice((1, 2, 4096))
        patches = [*self._patches, lambda: seams.most_batches.set(window)]
        for _ in range(dice.randint(1, 5)):
            kind = _IN_RECOVERY if estate.journals() and dice.random() < 0.6 else dice.choice(_IN_REMOVAL)
            if not self._kill(kind, dice, patches):
                break
            estate.check_at_any_moment()
            self.seen["left a directory set aside"] += bool(estate.remnants())
            self.seen["left lines to infer"] += len(estate.gone()) > (
                logged(self._world, torn_ok=True).total() + len(estate.remnants())
            )
            if dice.random() < 0.3:
                self._rotate(dice)
        forked.run(self._world, "--execute", patches=patches)
        estate.check_swept()
        if estate.journals():  # one that named a remnant goes with the run after
            forked.run(self._world, "--execute", patches=patches)
            estate.check_swept()
            assert not estate.journals()
        estate.clear()

    def _kill(self, kind, dice, patches):
        wire = Tripwire(kind, 1 + int(dice.random() * self._reach[kind]))
        ran = forked.run(self._world, "--execute", code=None, patches=[*patches, wire])
        # Keeps the aim just past the end of the phase, so that every part of it is hit.
        self._reach[kind] *= 1.05 if wire.fired else 0.85
        phase, _, victim = kind
        if not wire.fired:
            assert ran.code == 0, ran
        elif victim == "parent" and ran.code == -signal.SIGKILL:
            self.kills[f"parent in {phase}"] += 1
        else:
            assert ran.code in (0, 1) and ran.footer.startswith("Done."), ran
            # An idle worker's death does not count.
            self.kills["worker"] += victim == "worker" and "killed by signal 9" in ran.out
        return wire.fired

    def _rotate(self, dice):
        log = self._world.audit_log
        whole = log.exists() and log.read_bytes().endswith(b"\n")  # nothing can mend a line inside an archive
        rotate(self._world, dice.choice(("create", "nocreate", "copytruncate", "compress")[: 3 + whole]))
        self.seen["were followed by a rotation"] += 1
