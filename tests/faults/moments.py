"""Points in a run at which a test can act. Each returns a patch for `forked.run`."""

import os
import signal

from sweeper.pipeline.executor import Executor
from sweeper.pipeline.run_records import RunRecords
from tests.faults.forked import before, die


def after_the_scan(action):
    return before(Executor, "run", action)


def before_batch(nth, action):
    return before(RunRecords, "started", action, nth)


def before_logging(nth, action):
    """The nth batch is gone, and the log does not have it yet."""
    return before(RunRecords, "about_to_log", action, nth)


def after_logging(nth, action):
    """The log has the nth batch, and the journal does not know that yet."""
    return before(RunRecords, "logged", action, nth)


def inside_a_tree(action):
    """In the worker, with the first directory half removed."""
    return before(os, "rmdir", action)


def kill_the_run():
    """From a worker."""
    os.kill(os.getppid(), signal.SIGKILL)
    die()
