"""The process of a `Task`."""

import contextlib
import gc
import os
import pickle
import signal
import sys

import psutil

from sweeper import _startup
from sweeper._version import __version__

_NICENESS = 10


def main(daemon_version: str, descriptor: int) -> None:
    # A reload is meant for the daemon, even when it is sent to the whole service.
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    if daemon_version != __version__:
        sys.exit(f"sweeper: the daemon is version {daemon_version}, but {__version__} is installed; restart it")
    _startup.prepare()
    gc.disable()
    _lower_priority()
    os.set_inheritable(descriptor, False)
    with open(descriptor, "r+b") as exchange:
        exchange.seek(0)
        reply = pickle.load(exchange)()
        exchange.seek(0, os.SEEK_END)
        pickle.dump(reply, exchange)


def _lower_priority() -> None:
    process = psutil.Process()
    with contextlib.suppress(psutil.Error, OSError):
        process.nice(max(process.nice(), _NICENESS))
    with contextlib.suppress(psutil.Error, OSError):
        process.ionice(psutil.IOPRIO_CLASS_IDLE)


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
