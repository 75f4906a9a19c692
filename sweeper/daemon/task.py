"""Function calls in a fresh process, for all that reads the policies' data and so may hang.

The daemon has threads, so it must never fork without an exec.
"""

import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from typing import Generic, TypeVar

import psutil

from sweeper._version import __version__
from sweeper.daemon import child
from sweeper.daemon.notify import VARIABLES
from sweeper.errors import cause
from sweeper.linux.syscalls import memory_file

_NICENESS = 10
_T = TypeVar("_T")


def installation_problem() -> str | None:
    """Returns why no task can start any more, if an upgrade has taken this version away."""
    if os.path.exists(__file__):
        return None
    return "this version of sweeper is no longer installed; exiting, so that the restart runs the new one"


class Task(Generic[_T]):
    def __init__(self, label: str, function: Callable[..., _T], *arguments: object, stays: bool = False) -> None:
        """Starts the process and its first call. `label` shows in the process list. Raises `OSError`.

        A process that `stays` waits for further calls until it is closed.
        """
        self.function, self._stays = function, stays
        environment = {name: value for name, value in os.environ.items() if name not in VARIABLES}
        with ExitStack() as opened:
            # In memory, and not a pipe: it needs no disk space, and neither side can block the other.
            self._exchange = memory_file("sweeper-task")
            opened.callback(os.close, self._exchange)
            self._control, its_end = map(opened.enter_context, socket.socketpair())
            self._control.setblocking(False)
            child.send(self._exchange, (function, arguments))
            descriptors = [self._exchange, its_end.fileno()]
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", child.__name__, __version__, *map(str, descriptors), label],
                stdin=subprocess.DEVNULL,
                pass_fds=descriptors,
                env=environment,
                process_group=0,  # so that signals from a terminal reach only the daemon
            )
            its_end.close()
            self._opened = opened.pop_all()
        _lower_priority(self._process.pid)
        self._begin()

    def call_again(self, *arguments: object) -> None:
        """The process has kept its function, with all that this has learnt. Raises `OSError`."""
        child.send(self._exchange, (None, arguments))
        self._begin()

    def _begin(self) -> None:
        self.started, self._began, self._has_replied = time.time(), time.monotonic(), False
        with suppress(OSError):  # it has died, as `has_ended` will show
            self._control.send(b".", socket.MSG_NOSIGNAL)
            if not self._stays:
                self._control.shutdown(socket.SHUT_WR)

    @property
    def age(self) -> float:
        """Of the latest call."""
        return time.monotonic() - self._began

    @property
    def has_exited(self) -> bool:
        return self._process.poll() is not None

    @property
    def has_ended(self) -> bool:
        """Whether the latest call has."""
        has_exited = self.has_exited  # first, or a reply that comes in between would be missed
        with suppress(OSError):
            self._has_replied |= bool(self._control.recv(1))
        return has_exited or (self._stays and self._has_replied)

    @property
    def exit_description(self) -> str:
        code = self._process.returncode or 0
        return f"was killed ({signal.strsignal(-code)})" if code < 0 else f"exited with {code}"

    def result(self) -> _T | None:
        """Returns that of a call that has ended, or None if it never returned."""
        return child.receive(self._exchange) if self._has_replied else None

    def close(self) -> None:
        """Lets a process that stays exit."""
        self._opened.close()

    def stop(self) -> None:
        self._process.terminate()

    def kill(self) -> None:
        if not self.has_exited:
            with suppress(ProcessLookupError):
                os.killpg(self._process.pid, signal.SIGKILL)


def _lower_priority(pid: int) -> None:
    with suppress(psutil.Error, OSError):
        psutil.Process(pid).nice(max(os.nice(0), _NICENESS))
    with suppress(psutil.Error, OSError):
        psutil.Process(pid).ionice(psutil.IOPRIO_CLASS_IDLE)


class Errand:
    """A side job that returns warnings. One task at a time does it, so that it holds up no run if it hangs."""

    def __init__(self, purpose: str, warn: Callable[[str], None]) -> None:
        """`purpose` follows "cannot" in messages."""
        self._purpose, self._warn = purpose, warn
        self._task: Task[list[str]] | None = None
        self.next: Callable[[], list[str]] | None = None
        """The call to make once the present one has ended."""
        self.warnings: list[str] = []
        """Those of the latest call."""

    def advance(self) -> None:
        if self._task and self._task.has_ended:
            task, self._task = self._task, None
            warnings = task.result()
            task.close()
            self.warnings = warnings or []
            if warnings is None:
                self._warn(f"cannot {self._purpose}: the process {task.exit_description}")
            for warning in self.warnings:
                self._warn(warning)
        if self.next and not self._task:
            call, self.next = self.next, None
            try:
                self._task = Task(f"({self._purpose})", call)
            except OSError as error:
                self._warn(f"cannot {self._purpose} ({cause(error)})")

    def kill(self) -> None:
        if self._task:
            self._task.kill()
