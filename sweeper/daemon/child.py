"""The process of a `Task`. It loads the engine only once it is set up to do that quickly."""

import gc
import os
import pickle
import signal
import sys
from contextlib import suppress
from typing import Any

from sweeper import _startup
from sweeper._version import __version__


def main(daemon_version: str, *descriptors: str) -> None:
    """Each byte from `control` announces a call in the exchange file. A byte sent back announces its result there."""
    # A reload is meant for the daemon, even when it is sent to the whole service.
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    if daemon_version != __version__:
        sys.exit(f"sweeper: the daemon is version {daemon_version}, but {__version__} is installed; restart it")
    _startup.prepare()
    gc.disable()
    exchange, control = map(int, descriptors)
    for descriptor in (exchange, control):
        os.set_inheritable(descriptor, False)
    function: Any = None
    while os.read(control, 1):
        given, arguments = receive(exchange)
        function = given or function
        send(exchange, function(*arguments))
        with suppress(OSError):  # the daemon was killed meanwhile
            os.write(control, b".")
            os.kill(os.getppid(), signal.SIGCHLD)  # which wakes the daemon's loop
    _startup.leave(0)


def send(exchange: int, value: object) -> None:
    """Replaces what the exchange file holds."""
    with open(exchange, "wb", closefd=False) as file:
        file.seek(0)
        pickle.dump(value, file)


def receive(exchange: int) -> Any:
    with open(exchange, "rb", closefd=False) as file:
        file.seek(0)
        return pickle.load(file)


if __name__ == "__main__":
    main(*sys.argv[1:-1])  # the last is a label for the process list
