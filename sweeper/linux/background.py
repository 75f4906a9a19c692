"""Calls a function in a forked process, so that it runs on another core meanwhile."""

import contextlib
import os
import signal
from collections.abc import Callable
from typing import Generic, TypeVar

from sweeper.linux import stopping
from sweeper.linux.pool import Messages, pipe
from sweeper.linux.syscalls import die_with

_T = TypeVar("_T")


class BackgroundCall(Generic[_T]):
    """For work that changes nothing, and that the caller can do itself. End it with `result` or `cancel`, once."""

    def __init__(self, function: Callable[[], _T]) -> None:
        """Raises `OSError` if no process can be started."""
        parent, self._messages = os.getpid(), Messages(())
        with contextlib.ExitStack() as own_end, contextlib.ExitStack() as child_end:
            self._answer, give = pipe(own_end, child_end)
            self._pid = os.fork()
            if self._pid:
                own_end.pop_all()
                return
            try:
                die_with(parent)
                for number in stopping.SIGNALS:  # the parent decides where to stop
                    signal.signal(number, signal.SIG_IGN)
                self._messages.send(give, function())
            finally:
                os._exit(0)

    def result(self) -> _T | None:
        """Waits for what the function returns. Returns None if it raised, or its process died."""
        try:
            answer: _T = self._messages.receive(self._answer)
        except EOFError:
            return None
        finally:
            self.cancel()
        return answer

    def cancel(self) -> None:
        os.close(self._answer)
        with contextlib.suppress(ChildProcessError, ProcessLookupError):  # SIGCHLD is ignored
            if not os.waitpid(self._pid, os.WNOHANG)[0]:  # so the pid is still this child's
                os.kill(self._pid, signal.SIGKILL)
                os.waitpid(self._pid, 0)
