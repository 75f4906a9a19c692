"""Real SIGKILLs at exact steps of a run."""


def kill_at_step(number, functions, victim="parent"):
    """A patch that kills just before or just after some call, in whichever process makes it.

    `functions` are such as "os.unlink". Steps count from 1, two for each call, once the plan is made.
    The victim is the "parent", or "self": the process that got there.
    """
    return f"""
import mmap, os, pkgutil, signal, time
from sweeper.pipeline.executor import Executor
steps, parent = mmap.mmap(-1, 4), os.getpid()
def step():
    steps[:] = (int.from_bytes(steps[:], "little") + 1).to_bytes(4, "little")
    if int.from_bytes(steps[:], "little") == {number}:
        os.kill(parent if {victim == "parent"} else os.getpid(), signal.SIGKILL)
        time.sleep(60)  # a worker dies with its parent
def wrap(real):
    def wrapped(*arguments, **options):
        step()
        result = real(*arguments, **options)
        step()
        return result
    return wrapped
run = Executor.run
def run_and_die(self):
    for function in {list(functions)!r}:
        place, _, name = function.rpartition(".")
        owner = pkgutil.resolve_name(place)
        setattr(owner, name, wrap(getattr(owner, name)))
    run(self)
Executor.run = run_and_die
"""
