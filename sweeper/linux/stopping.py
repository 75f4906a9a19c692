"""A request to stop at the next item boundary, and the pace of `max_rate`. Every worker sees both."""

import mmap
import signal
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

SIGNALS = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP)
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


class StoppedError(Exception):
    """Work was abandoned because a stop was requested."""


class Stop:
    def __init__(self) -> None:
        self.flag = mmap.mmap(-1, 1)
        """Shared across forks. Hot loops read `flag[0]` directly."""
        self._asked = mmap.mmap(-1, 1)
        self._is_deferring = False
        self.throttle: Throttle | None = None
        """Set while a run with `max_rate` acts. The executor paces the items; a worker paces what is inside one."""

    def request(self) -> None:
        self._asked[0] = 1
        if not self._is_deferring:
            self.flag[0] = 1

    def defer(self) -> None:
        """Hides new requests until `resume`, for work that must not be left half done. An earlier one still counts."""
        self._is_deferring = True
        if self._asked[0]:
            self.flag[0] = 1

    def resume(self) -> None:
        self._is_deferring = False
        if self._asked[0]:
            self.flag[0] = 1

    @property
    def is_asked(self) -> bool:
        """Whether there is a request, even a deferred one."""
        return bool(self._asked[0])

    @property
    def requested(self) -> bool:
        return bool(self.flag[0])

    def check(self) -> None:
        if self.flag[0]:
            raise StoppedError

    @contextmanager
    def on_signals(self) -> Iterator[None]:
        """Turns termination signals into a request, but for those that the caller ignores, as nohup does."""
        caught = [number for number in SIGNALS if signal.getsignal(number) != signal.SIG_IGN]
        before = [signal.signal(number, lambda *_: self.request()) for number in caught]
        try:
            yield
        finally:
            for number, handler in zip(caught, before, strict=True):
                signal.signal(number, handler)
