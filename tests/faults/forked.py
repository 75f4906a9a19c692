"""Runs the real command's main() in a fork of this process, which saves each trial the imports."""

import functools
import gc
import os
import select
import signal
import sys
import tempfile
import traceback

import sweeper.cli.sweeping
import sweeper.commands.run
import sweeper.pipeline.executor
import sweeper.records.history
import sweeper.stores.files.kind  # noqa: F401
from sweeper.cli.main import main
from sweeper.config.load import load_config
from tests.support import seams
from tests.support.patches import no_new_names
from tests.support.world import Ran

PATIENCE = 90


class Child:
    """A forked function, and all that it forks in turn."""

    def __init__(self, function):
        self._out, self._err = os.memfd_create("out"), os.memfd_create("err")
        self._gone, alive = os.pipe()
        self.pid = os.fork()
        if not self.pid:
            self._serve(function)
        os.close(alive)

    def _serve(self, function):
        code = 99
        try:
            gc.freeze()
            os.setpgid(0, 0)
            os.dup2(self._out, 1)
            os.dup2(self._err, 2)
            sys.stdout, sys.stderr = open(1, "w", closefd=False), open(2, "w", closefd=False)  # noqa: SIM115
            code = function() or 0
        except SystemExit as end:
            code = end.code
        except BaseException:
            traceback.print_exc()
            sys.stderr.flush()
        finally:
            os._exit(code)

    def finish(self, workers_may_fail=False):
        """Waits until the workers are gone too, so one that outlives its parent counts as a hang."""
        hung = not select.select([self._gone], [], [], PATIENCE)[0]
        if hung:
            os.killpg(self.pid, signal.SIGKILL)
        code = os.waitstatus_to_exitcode(os.waitpid(self.pid, 0)[1])
        ran = Ran(code, *(os.pread(each, 1 << 26, 0).decode(errors="replace") for each in (self._out, self._err)))
        for descriptor in (self._out, self._err, self._gone):
            os.close(descriptor)
        assert not hung, f"it hung\n{ran.out[-2000:]}"
        assert "Traceback" not in ran.err, ran.err
        assert "internal error" not in ran.out, ran.out[-3000:]
        assert workers_may_fail or "worker process failed" not in ran.out, ran.out[-3000:]
        return ran


@functools.cache
def _warm_up():
    """The config's validators are built on first use, which takes longer than a trial."""
    with tempfile.NamedTemporaryFile("w") as file:
        print('[settings]\n[policy.p]\nroot = "/nonexistent"\nmax_age = "1d"', file=file, flush=True)
        load_config(file.name, drop_ins=False)


def start(world, *arguments, patches=()):
    """Each patch is a function that runs first, in the fork. The product has no switches for tests."""

    def command():
        os.environ["SWEEPER_CONFIG"] = str(world.config_file)
        sys.argv = ["sweeper", *map(str, arguments)]
        with no_new_names():
            for patch in patches:
                patch()
        main()

    _warm_up()
    return Child(command)


def run(world, *arguments, code=0, patches=()):
    ran = start(world, *arguments, patches=patches).finish()
    assert code in (None, ran.code), f"exit {ran.code}\n{ran.out[-3000:]}\n{ran.err[-3000:]}"
    return ran


def before(seam, action, nth=1):
    """A patch that calls `action` just before the nth call of a function, in each process that gets that far."""
    return lambda: seams.of(seam).before(lambda *_: action(), nth)


def die():
    os.kill(os.getpid(), signal.SIGKILL)


class Gate:
    """Holds a run at one point, while the test does something."""

    def __init__(self):
        self._arrived, self._opened = os.eventfd(0), os.eventfd(0)

    def hold(self):
        os.eventfd_write(self._arrived, 1)
        select.select([self._opened], [], [], PATIENCE)

    def __enter__(self):
        assert select.select([self._arrived], [], [], PATIENCE)[0], "the run never came to the gate"

    def __exit__(self, *_):
        os.eventfd_write(self._opened, 1)
        os.close(self._arrived)
        os.close(self._opened)
