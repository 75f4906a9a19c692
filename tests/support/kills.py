"""Real SIGKILLs at exact steps of a run."""

from tests.support import seams


def kill_at_step(number, functions, victim="parent"):
    """A patch that kills just before or just after some call, in whichever process makes it.

    `functions` are seams, or names such as "os.unlink". Steps count from 1, two for each call, once the plan is made.
    The victim is the "parent", or "self": the process that got there.
    """
    return f"""
import mmap, os, signal, time
steps, parent = mmap.mmap(-1, 4), os.getpid()
def step(*_):
    steps[:] = (int.from_bytes(steps[:], "little") + 1).to_bytes(4, "little")
    if int.from_bytes(steps[:], "little") == {number}:
        os.kill(parent if {victim == "parent"} else os.getpid(), signal.SIGKILL)
        time.sleep(60)  # a worker dies with its parent
def arm(*_):
    for seam in {list(map(seams.of, functions))!r}:
        seam.before(step)
        seam.after(step)
seams.acting.before(arm)
"""
