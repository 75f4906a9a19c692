"""Ends a run that outlasts its `timeout`, even one that is stuck in a system call."""

import threading
import time
from collections.abc import Callable
from contextlib import ExitStack

from sweeper._text import human_span
from sweeper.errors import SweeperError
from sweeper.linux.stopping import Stop, StoppedError

_POLL_SECONDS = 0.05
_LEAST_GRACE_SECONDS, _MOST_GRACE_SECONDS = 5.0, 60.0


def run_with_timeout(work: Callable[[Stop], None], seconds: float, outer: Stop, cleanup: ExitStack) -> None:
    """Calls `work` with a `Stop` of its own, which follows `outer` and is requested when the time is up.

    Raises what `work` raises, or `SweeperError` for a timeout. No signal handler runs during a call on a dead mount,
    so the work gets a thread that can be left behind. Such a thread keeps what is in `cleanup`, its locks among them.
    """
    stop, failures = Stop(), list[BaseException]()

    def attempt() -> None:
        try:
            work(stop)
        except BaseException as error:
            failures.append(error)

    thread = threading.Thread(target=attempt, daemon=True)
    deadline = time.monotonic() + seconds
    grace = min(max(seconds, _LEAST_GRACE_SECONDS), _MOST_GRACE_SECONDS)
    thread.start()
    try:
        while thread.is_alive() and time.monotonic() < deadline + grace:
            if outer.requested or time.monotonic() >= deadline:
                stop.request()
            thread.join(_POLL_SECONDS)
    finally:
        stop.request()
        if is_stuck := thread.is_alive():
            threading.Thread(target=_close_after, args=(thread, cleanup.pop_all()), daemon=True).start()
    late = f"timeout: the run took over {human_span(seconds)}"
    if is_stuck and not stop.requested:  # the stop is still deferred
        raise SweeperError(
            f"{late}, and did not finish its set in time, so part of the last set in the log may be left; "
            "raise timeout, or look for a dead mount"
        )
    if is_stuck:
        raise SweeperError(f"{late}, and did not stop when asked; look for a dead mount or server")
    if failures and isinstance(failures[0], StoppedError) and not outer.requested:
        raise SweeperError(f"{late}; the next run goes on, but raise timeout if none gets to the end")
    if failures:
        raise failures[0]


def _close_after(thread: threading.Thread, cleanup: ExitStack) -> None:
    with cleanup:
        thread.join()
