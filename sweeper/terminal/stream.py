"""Standard output for log lines, safe against a reader that leaves or stalls."""

import contextlib
import os
import select
import stat
import time

from sweeper.linux.files import write_all
from sweeper.linux.stopping import Stop
from sweeper.linux.syscalls import Identity, identity
from sweeper.records.run_log import Importance

_STALL_SECONDS = 10.0
_POLL_MILLISECONDS = 200


class Stream:
    def __init__(self, stop: Stop, *, quiet: bool = False, expendable: bool = False, descriptor: int = 1) -> None:
        """`expendable`: the audit log has every line, so a stalled reader may miss some rather than hold the run."""
        self._stop, self._quiet, self._expendable, self._descriptor = stop, quiet, expendable, descriptor
        self.identity: Identity | None = None
        self.failure: OSError | None = None
        self.dropped = False
        self._stalled = self._mid_line = False
        try:
            status = os.fstat(descriptor)
        except OSError as error:
            self.failure = error
            return
        self.identity = identity(status)
        is_device = stat.S_ISCHR(status.st_mode) and not os.isatty(descriptor)
        self._may_block = not (stat.S_ISREG(status.st_mode) or is_device)
        self._poller = select.poll()
        self._poller.register(descriptor, select.POLLOUT)

    def write(self, data: bytes, importance: Importance) -> bool:
        if self._quiet and importance is Importance.ROUTINE:
            return True
        if self.failure:
            return False
        try:
            if self._may_block:
                return self._write_in_pieces(data, self._expendable and importance is not Importance.ONLY_RECORD)
            write_all(self._descriptor, data)
        except OSError as error:
            self.failure = error
        return not self.failure

    def _write_in_pieces(self, data: bytes, expendable: bool) -> bool:
        """Writes PIPE_BUF bytes at a time, which a pipe that polls as writable takes without blocking."""
        data, start = b"\\ [cut]\n" + data if self._mid_line else data, 0
        while start < len(data):
            if not self._wait(expendable):
                self.dropped = self._stalled = True
                return False
            # Whole lines, so that neither a stall nor another writer to the pipe can split a path.
            end = data.rfind(b"\n", start, start + select.PIPE_BUF) + 1 or start + select.PIPE_BUF
            with contextlib.suppress(BlockingIOError):  # a non-blocking pipe that another writer has just filled
                start += os.write(self._descriptor, data[start:end])
                self._stalled, self._mid_line = False, data[start - 1] != ord("\n")
        return True

    def _wait(self, expendable: bool) -> bool:
        if self._stalled:
            return bool(self._poller.poll(0))
        deadline = time.monotonic() + _STALL_SECONDS
        while not self._poller.poll(_POLL_MILLISECONDS):
            if self._stop.requested or (expendable and time.monotonic() > deadline):
                return False
        return True
