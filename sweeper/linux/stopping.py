"""A request to stop at the next item boundary, visible in every worker."""

import mmap
import signal
from collections.abc import Iterator
from contextlib import contextmanager

from sweeper.linux.throttle import Throttle

SIGNALS = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP)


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
