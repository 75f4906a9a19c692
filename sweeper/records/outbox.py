"""What a run leaves in `state_dir/outbox` for whoever sends the alerts. The result itself is in the history.

Closing a file here starts the armed sending unit, even if the run was killed. The files are empty, so once they exist
a full disk cannot stop that.
"""

import fcntl
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import NamedTuple

from sweeper.linux.files import make_directory, open_private


class RunMark(NamedTuple):
    started: float
    is_running: bool


def outbox_path(state_dir: str) -> str:
    return os.path.join(state_dir, "outbox")


def make_outbox(state_dir: str) -> str:
    """Returns its path. Raises `OSError`."""
    make_directory(state_dir)
    make_directory(path := outbox_path(state_dir))
    return path


def wake_sender(state_dir: str) -> None:
    with suppress(OSError):  # it also looks every few minutes
        os.close(open_private(os.path.join(make_outbox(state_dir), "wake"), os.O_WRONLY | os.O_CREAT))


@contextmanager
def marked_as_running(state_dir: str, policy: str, started: float) -> Iterator[None]:
    """Holds a lock that ends with the process. A mark that is later than the history and unlocked shows a crash."""
    with ExitStack() as held:
        with suppress(OSError):  # no trouble with alerts may stop a sweep
            make_outbox(state_dir)
            held.callback(os.close, mark := open_private(_mark_path(state_dir, policy), os.O_WRONLY | os.O_CREAT))
            fcntl.flock(mark, fcntl.LOCK_SH)
            os.utime(mark, (started, started))
        yield


def read_mark(state_dir: str, policy: str) -> RunMark | None:
    """Returns the mark of the policy's latest run, or None if there is none that this user can read."""
    with suppress(OSError), ExitStack() as held:
        held.callback(os.close, mark := os.open(_mark_path(state_dir, policy), os.O_RDONLY | os.O_NONBLOCK))
        try:
            fcntl.flock(mark, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return RunMark(os.fstat(mark).st_mtime, True)
        return RunMark(os.fstat(mark).st_mtime, False)
    return None


def _mark_path(state_dir: str, policy: str) -> str:
    return os.path.join(outbox_path(state_dir), f"{policy}.run")
