"""A function call in a fresh process. The daemon has threads, so it must never fork without an exec."""

import contextlib
import os
import pickle
import signal
import subprocess
import sys
import time
from collections.abc import Callable
from typing import Generic, TypeVar

from sweeper._version import __version__
from sweeper.daemon.notify import VARIABLES
from sweeper.linux.syscalls import memory_file

_T = TypeVar("_T")


def installation_problem() -> str | None:
    """Returns why no task can start any more, if an upgrade has taken this version away."""
    if os.path.exists(__file__):
        return None
    return "this version of sweeper is no longer installed; exiting, so that the restart runs the new one"


class Task(Generic[_T]):
    def __init__(self, label: str, call: Callable[[], _T]) -> None:
        """Starts the process. `label` shows in the process list. Raises `OSError`."""
        self.started, self._began = time.time(), time.monotonic()
        environment = {name: value for name, value in os.environ.items() if name not in VARIABLES}
        # In memory, and not a pipe: it needs no disk space, and neither side can block the other.
        self._exchange = open(memory_file("sweeper-task"), "r+b")  # noqa: SIM115
        try:
            pickle.dump(call, self._exchange)
            self._exchange.flush()
            self._reply_at, descriptor = self._exchange.tell(), self._exchange.fileno()
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", "sweeper.daemon.child", __version__, str(descriptor), label],
                stdin=subprocess.DEVNULL,
                pass_fds=[descriptor],
                env=environment,
                process_group=0,  # so that signals from a terminal reach only the daemon
            )
        except BaseException:
            self._exchange.close()
            raise

    @property
    def age(self) -> float:
        return time.monotonic() - self._began

    @property
    def has_ended(self) -> bool:
        return self._process.poll() is not None

    @property
    def exit_description(self) -> str:
        code = self._process.returncode
        return f"was killed ({signal.strsignal(-code)})" if code < 0 else f"exited with {code}"

    def collect(self) -> _T | None:
        """Returns the result of a task that has ended, or None if the call never returned."""
        with self._exchange:
            self._exchange.seek(self._reply_at)
            try:
                reply: _T = pickle.load(self._exchange)
            except (EOFError, pickle.UnpicklingError):
                return None
        return reply

    def stop(self) -> None:
        self._process.terminate()

    def kill(self) -> None:
        if not self.has_ended:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self._process.pid, signal.SIGKILL)
