"""Spaces removals out, for `max_rate`."""

import mmap
import time
from collections.abc import Callable

_BURST_SECONDS = 0.5
_POLL_SECONDS = 0.05
_CREDIT_SECONDS = 0.01  # a sleep overruns, which at a high rate would lose most of the allowance


class Throttle:
    """One allowance for a run and its forked workers. It has no lock, so only one of them may work at a time."""

    def __init__(self, per_second: float, is_stopping: Callable[[], bool], is_hurried: Callable[[], bool]) -> None:
        self._interval, self._is_stopping, self._is_hurried = 1 / per_second, is_stopping, is_hurried
        self.burst = max(int(per_second * _BURST_SECONDS), 1)
        """How many removals may follow one `wait`."""
        self._paid_until = memoryview(mmap.mmap(-1, 8)).cast("d")

    def wait(self) -> bool:
        """Sleeps until the removals so far are paid for, or the run is hurried. Returns False if it is to stop."""
        while not self._is_stopping():
            if self._is_hurried():
                return not self._is_stopping()
            now = time.monotonic()
            if (left := self._paid_until[0] - now) <= 0:
                self._paid_until[0] = max(self._paid_until[0], now - _CREDIT_SECONDS)
                return True
            time.sleep(min(left, _POLL_SECONDS))
        return False

    def count(self, removals: int) -> None:
        self._paid_until[0] += removals * self._interval
