"""Points in a run at which a test can act. Each returns a patch for `forked.run`."""

import os
import signal

from tests.faults.forked import before, die
from tests.support import seams


def after_the_scan(action):
    return before(seams.acting, action)


def before_batch(nth, action):
    return before(seams.batch_started, action, nth)


def before_logging(nth, action):
    """The nth batch is gone, and the log does not have it yet."""
    return before(seams.batch_about_to_be_logged, action, nth)


def after_logging(nth, action):
    """The log has the nth batch, and the journal does not know that yet."""
    return before(seams.batch_logged, action, nth)


def inside_a_tree(action):
    """In the worker, with the first directory half removed."""
    return before("os.rmdir", action)


def kill_the_run():
    """From a worker."""
    os.kill(os.getppid(), signal.SIGKILL)
    die()
